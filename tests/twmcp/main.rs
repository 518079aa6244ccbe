//! `twmcp`, run as its users run it.
#![cfg(unix)]

mod agents;
mod commands;
mod config_file;
mod import;
mod merge;
mod properties;
mod routes;
mod secrets;
mod shared_file;
mod terminal;
mod windows;
mod world;
mod writes;
