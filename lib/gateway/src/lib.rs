//! The way from a name and a client to a `Server`. Knows nothing of transports.
//!
//! The `gateway` asks the `registry`, which looks the name up in `definitions`, decides in `clients`
//! whether the client gets a process of its own or a shared one, has `launch` make it, and wraps it in
//! `layers`.

mod auth;
pub mod catalog;
mod clients;
mod definitions;
mod gateway;
pub mod history;
mod launch;
mod layers;
pub mod lists;
mod registry;
mod status;
mod users;
mod variables;

pub use auth::Login;
pub use builtins::Settings;
pub use clients::endpoint::{Caller, ClientKind, Endpoint, Refusal};
pub use definitions::address::{Address, config_here};
pub use definitions::configs::no_config;
pub use definitions::resolved::Resolved;
pub use gateway::Gateway;
pub use launch::Launched;
pub use layers::log::log_every_call;
pub use layers::log::outcome::of as outcome_of;
pub use layers::wrap_undefined;
pub use lists::all_tools;
pub use registry::Registry;
pub use status::metrics::Metrics;
pub use status::overview::Overview;
pub use status::tickets::Tickets;
pub use variables::Variables;
