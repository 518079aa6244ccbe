//! What a name means: to one agent, in one folder, as the config is now.

pub mod address;
pub mod configs;
pub mod definition;
pub mod environment;
pub mod poller;
pub mod resolved;
pub mod snapshot;
