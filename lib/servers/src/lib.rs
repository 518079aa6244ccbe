//! The built-in servers, and the way from a name to a `Server`. Knows nothing of transports.

mod address;
mod auth;
mod bridge;
pub mod builtin;
mod entry;
mod environment;
mod example;
mod filter;
mod launcher;
mod personas;
mod registry;
mod slot;
mod variables;

pub use address::{Address, Found};
pub use auth::Login;
pub use bridge::Bridge;
pub use builtin::Settings;
pub use entry::Entry;
pub use launcher::{Launcher, Role};
pub use oauth::SignOut;
pub use registry::Registry;
pub use variables::Variables;
