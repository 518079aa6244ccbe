//! MCP messages, framing, revisions and the [`Server`] seam.
//!
//! Knows nothing of sockets, processes or config. Payloads stay raw JSON, so unknown fields and
//! number literals pass through intact.

pub mod backpressure;
mod cancel;
mod client;
mod context;
pub mod encode;
mod error;
mod events;
mod input;
mod json;
pub mod lines;
pub mod log;
mod message;
pub mod meta;
pub mod method;
pub mod mirror;
mod object;
mod packet;
pub mod page;
mod presence;
mod request;
mod retry;
mod revision;
pub mod secret;
mod server;

pub mod sse;
pub mod sync;
pub mod threads;
pub mod tools;

pub use cancel::Cancel;
pub use client::{Client, OnAnswer, Peer};
pub use context::{Context, Level, Logs};
pub use error::{Error, InputRequired, Outcome};
pub use events::{Events, Watch};
pub use json::{Raw, id_of_damaged_reply, raw, text};
pub use message::{Id, Message};
pub use object::Object;
pub use packet::{Malformed, Packet};
pub use presence::{OpenStream, Presence, Streams};
pub use request::Request;
pub use retry::Retry;
pub use revision::Revision;
pub use server::{Description, Server};

/// The largest message that is read from anyone.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
