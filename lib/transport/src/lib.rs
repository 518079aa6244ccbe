//! Serves any `Server` on stdio, Streamable HTTP and legacy SSE.
//!
//! Every difference between protocol revisions that a client can see is settled here. This crate
//! never knows which server it serves.

mod downgrade;
mod handshake;
pub mod http;
mod questions;
pub mod service;
mod session;
mod stateless;
pub mod stdio;
mod subscriptions;
mod sys;
mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};

use mcp::{Error, Outcome};

/// Which kinds of client are served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Eras {
    #[default]
    Both,
    /// 2024-11-05 to 2025-11-25.
    Handshake,
    /// 2026-07-28.
    Stateless,
}

/// Takes encoded messages towards a client.
trait Outlet: Send + Sync {
    fn send(&self, json: Vec<u8>);

    /// Runs `hook` if this way to the client breaks while its session lives on.
    fn on_break(&self, _hook: Box<dyn FnOnce() + Send>) {}
}

/// Makes a panic cost one request.
fn contained(answer: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(answer))
        .unwrap_or_else(|_| Err(Error::internal("the server panicked")))
}
