//! Which client gets which process, and for how long.

pub mod endpoint;
pub mod instance;
pub mod lifetime;
pub mod paused;
pub mod sharing;
pub mod slot;
pub mod sources;
pub mod unavailable;
