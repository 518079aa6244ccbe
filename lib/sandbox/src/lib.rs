//! From a command and its grants to a confined command, and the filter for its hosts.
//!
//! A [`FileSystem`] is a list of what a server may see, over an empty root. A [`Sandbox`] has bubblewrap
//! build it. Its network has only loopback, where a [`Proxy`] in this process listens. Nothing here
//! falls back to more access: what cannot be confined does not run.
//!
//! This crate knows no MCP. Only [`Sandbox::spawn`] leads to the proxy, so a program that merely
//! looks at a sandbox gets no network code.

mod bubblewrap;
mod environment;
mod file_system;
mod grants;
mod home;
mod mounts;
mod path;
mod proxy;
mod runtime;
mod sandbox;
mod sys;
mod system;

pub use bubblewrap::machine_obstacle;
pub use file_system::{FileSystem, Request};
pub use grants::Access;
pub use home::{move_homes, rename_homes, set_homes_aside};
pub use proxy::{Proxy, Refusal, UserProxy};
pub use sandbox::{Running, Sandbox};
