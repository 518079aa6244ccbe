//! What runs and what has happened, across all of a user's processes and with no service running.
//!
//! A [`Source`] turns what a server does into [`Event`]s, which the `writer` appends to the
//! `segments` in the state folder. A [`Reader`] gives them back, and a [`Summary`] counts them.
//! `running` holds a file for each live child.
//!
//! Recording never fails and never waits for another process. This crate masks nothing: callers
//! give it no argument, result or secret.

mod event;
mod memory;
mod reader;
mod refusal;
mod running;
mod segments;
mod source;
mod summary;
mod sys;
mod time;
mod usage;
mod writer;

pub use event::{Event, Kind, Outcome, ServerId};
pub use reader::{Filter, Reader, add_stderr};
pub use refusal::{Refusal, refuse};
pub use running::{Process, running};
pub use source::{Call, Run, Source, clipped};
pub use summary::Summary;
pub use time::Time;
pub use usage::{Counter, LATENCY_BOUNDS, ToolUsage, Usage};
pub use writer::{keep_history, keeps_history};

/// How long events are kept and counted.
pub const KEPT_DAYS: u64 = 30;
