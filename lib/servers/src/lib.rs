//! The built-in servers, and the way from a name to a `Server`. Knows nothing of transports.

mod address;
mod auth;
mod bridge;
pub mod builtin;
pub mod check;
mod entry;
mod environment;
mod example;
mod filter;
mod inspector;
mod launcher;
mod meter;
mod metrics;
mod overview;
mod passes;
mod personas;
mod registry;
mod slot;
mod variables;

pub use address::{Address, Found};
pub use auth::Login;
pub use bridge::Bridge;
pub use builtin::Settings;
pub use entry::Entry;
pub use inspector::Inspector;
pub use meter::{Ending, log_every_call};
pub use metrics::Metrics;
pub use oauth::SignOut;
pub use overview::Overview;
pub use passes::Passes;
pub use registry::Registry;
pub use variables::Variables;

use launcher::{Launcher, Role};
