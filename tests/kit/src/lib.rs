//! What the end-to-end tests share.

mod client;
mod rng;
mod sandbox;
mod service;
mod skipping;
pub mod stand_in;
mod web;

pub use client::{Client, STATELESS, text_of};
pub use rng::Rng;
pub use sandbox::{Run, Sandbox};
pub use service::{Service, eventually, is_running, signal, test_server};
pub use skipping::{has_bubblewrap, skip};
pub use web::{Web, WebResponse};

/// How long a test waits for what should happen at once, on however busy a machine.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
