//! What the status page knows of a server's calls beyond the history.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use activity::Time;
use mcp::sync::Lock;

const FIRST_BYTES: usize = 400;
const LAST_BYTES: usize = 3000;

/// Of one name. It outlasts the servers that are started under it.
#[derive(Default)]
pub struct LiveCalls {
    running: AtomicU64,
    /// What the client was told of the last failure, with that failure's time in the history. It may
    /// repeat the call's arguments, so it is never stored.
    last_message: Mutex<Option<(Time, String)>>,
    /// What happened before this was of another definition.
    edited: Mutex<Time>,
}

impl LiveCalls {
    pub fn begin(&self) {
        self.running.fetch_add(1, Relaxed);
    }

    pub fn end(&self) {
        self.running.fetch_sub(1, Relaxed);
    }

    pub fn running(&self) -> u64 {
        self.running.load(Relaxed)
    }

    pub fn note_failure(&self, time: Time, message: &str) {
        *self.last_message.locked() = Some((time, shortened(message)));
    }

    pub fn message_at(&self, time: Time) -> Option<String> {
        self.last_message.locked().clone().filter(|(at, _)| *at == time).map(|(_, text)| text)
    }

    pub fn note_edit(&self) {
        *self.edited.locked() = Time::now();
    }

    pub fn edited(&self) -> Time {
        *self.edited.locked()
    }
}

/// Leaves out the middle: a message begins with what failed, and a stack trace ends with why.
fn shortened(message: &str) -> String {
    if message.len() <= FIRST_BYTES + LAST_BYTES {
        return message.to_owned();
    }
    let head = &message[..message.floor_char_boundary(FIRST_BYTES)];
    let tail = &message[message.ceil_char_boundary(message.len() - LAST_BYTES)..];
    format!("{head}\n…\n{tail}")
}
