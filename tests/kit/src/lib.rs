//! What the end-to-end tests share.

mod rng;
mod sandbox;

pub use rng::Rng;
pub use sandbox::{Run, Sandbox};
