//! `twisp-mcp` against stand-ins for Twisp and for each source of AWS credentials.
#![cfg(unix)]

mod aws_files;
mod aws_sources;
mod cloud;
mod codex;
mod graphql;
mod options;
mod stand_ins;
mod tokens;
mod world;
