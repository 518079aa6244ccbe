//! The built-in servers, and the registry from name to `Server`.
