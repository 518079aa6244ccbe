//! The config's three layers, its variables, the toolkit's paths and safe file writes.
//!
//! This crate knows neither the agents' formats nor MCP. A fault in one server's table is that
//! server's alone: the config still loads, and [`Config::resolve`] reports it. No error holds a
//! value from the config or a dotenv file.

pub mod command;
pub mod dotenv;
pub mod files;
pub mod gateway;
pub mod hash;
pub mod host;
mod hub;
pub mod paths;
pub mod program;
pub mod secret;
pub mod template;
pub mod text;
pub mod trust;

mod auth;
mod definition;
mod error;
mod keys;
mod mask;
mod project;
mod resolve;
mod sandbox;
mod server;
mod settings;
mod source;
mod sys;
mod top_level;
mod variable_command;
mod variables;
mod view;

pub use auth::{Auth, Aws, OAuth};
pub use error::Error;
pub use mask::Mask;
pub use project::{TEAM_FILE, Worktree, git_root, holds_everything, is_inside};
pub use project::{jujutsu_root, main_checkout, repository};
pub use sandbox::{Sandbox, obstacle as sandbox_obstacle};
pub use server::{Connection, Field, Process, Remote, Server, Transport};
pub use settings::{AgentSettings, Expose, Grant, Layer, Scope, Secrets, Via};
pub use source::{did_you_mean, line_of};
pub use sys::{KillOnClose, in_own_group};
pub use top_level::json_schema;
pub use variable_command::Starting;
pub use variables::{FORWARDED, Origin, Provider, Variables};
pub use view::{Config, Location};
