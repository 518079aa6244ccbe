//! `twmcp`, run as its users run it.
#![cfg(unix)]

mod agents;
mod backups;
mod commands;
mod config_file;
mod daily;
mod doctor;
mod hub;
mod import;
mod keys;
mod laws;
mod layers;
mod losses;
mod merge;
mod notes;
mod pasted;
mod projects;
mod properties;
mod quirks;
mod refinements;
mod renames;
mod routes;
mod rules;
mod secret_command;
mod secrets;
mod setup;
mod shared_file;
mod show;
mod team;
mod teams;
mod terminal;
mod trust;
mod upgrade;
mod windows;
mod world;
mod writes;
