//! From `npx` or `uvx` to a locked, installed program.
//!
//! This crate has no network code and knows no MCP: the user's own `npm` and `uv` do all fetching.
//! A server with a lock never falls back to its launcher, and what it has saved is never deleted.
//!
//! A `launch` is what a command asks for, and a `lock` is the exact answer. A `manager` makes locks
//! and fills an `install` from one. Each server's installs are in its `store`. [`Package`] joins them.

mod activate;
mod change;
mod install;
mod launch;
mod lock;
mod manager;
mod npx;
mod package;
mod place;
mod rename;
mod runtime;
mod saved;
mod start;
mod store;
mod sys;
pub mod trust;

pub use change::{Done, Outcome, Trial, Updated};
pub use lock::Lock;
pub use npx::{Stranded, empty_after_return, return_all, stranded_files};
pub use package::{Package, Refusal, State};
pub use place::{Owner, TEAM_LOCKS, any_is_locked};
pub use rename::{check_rename, forget_server, move_project, rename_server, rename_team_lock};
pub use start::{Installed, Start};
pub use store::InUse;

/// Every error is a sentence for the user, and holds no secret.
pub type Result<T> = std::io::Result<T>;

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(std::io::Error::other(message.into()))
}

fn sha256(bytes: &[u8]) -> String {
    config::text::hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}
