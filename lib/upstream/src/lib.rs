//! A child process or a remote URL as a [`mcp::Server`].
//!
//! Every difference between protocol revisions that a server can show is settled here. This crate
//! never decides who shares a server: it is told that its calls are one client's, or that they are not.
//!
//! The `supervisor` keeps one `connection`. A `call` on it gets an id from the `channel`, which sorts
//! what comes back over the `link`.

mod backoff;
mod call;
mod channel;
mod child;
mod connection;
mod greeting;
mod in_use;
mod link;
mod log;
mod options;
mod parking;
mod pending;
mod pipe;
mod program;
mod remote;
mod request_state;
mod running;
mod shutdown;
mod status;
mod supervisor;
mod sys;
mod tasks;
mod upstream;

pub use greeting::{REFUSED_OPENING, Target};
pub use log::without_quotes;
pub use options::{BeginRun, Options, START_TIMEOUT, masked};
pub use program::{Program, Spawned};
pub use remote::{Credentials, Outbound, Refused, Remote, Verdict, merge_headers};
pub use running::Running;
pub use shutdown::shut_down;
pub use status::{Details, Idle, Status};
pub use supervisor::Launch;
pub use sys::become_command;
pub use upstream::Upstream;
