//! The built-in servers, and the registry from name to `Server`. Knows nothing of transports.

pub mod builtin;
mod example;
mod personas;

pub use builtin::Settings;
