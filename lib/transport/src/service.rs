//! Living under a service manager: inherited sockets, readiness, and the order to stop.

pub use crate::sys::{inherited_listeners, notify_manager, on_termination};
