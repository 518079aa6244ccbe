//! A client for people: it looks at servers and reports on them.

pub mod check;
mod hub;
mod inspector;
pub mod locks;
mod pace;

pub use hub::HubInspector;
pub use inspector::Inspector;
