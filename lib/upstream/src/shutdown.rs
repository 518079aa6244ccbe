//! Leaving no child and no remote session behind when the program ends.

use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use mcp::Error;
use mcp::sync::Monitor;

use crate::channel::Channel;

/// Longer than the steps in which a child is stopped.
const PATIENCE: Duration = Duration::from_secs(6);

#[derive(Default)]
struct Open {
    channels: Vec<Weak<Channel>>,
    cleanups: usize,
    closing: bool,
}

static OPEN: LazyLock<Monitor<Open>> = LazyLock::new(Monitor::default);

/// Closes every connection of this process, and waits until its children are gone.
pub fn shut_down() {
    let channels = OPEN.change(|open| {
        open.closing = true;
        std::mem::take(&mut open.channels)
    });
    for channel in channels.iter().filter_map(Weak::upgrade) {
        channel.close(stopping());
    }
    drop(OPEN.wait(Some(Instant::now() + PATIENCE), |open| open.cleanups == 0));
    net::finish_rotations();
}

impl crate::Upstream {
    /// Whether [`shut_down`] has begun, after which a failure says nothing about its server.
    pub fn are_all_closing() -> bool {
        OPEN.peek().closing
    }
}

fn stopping() -> Error {
    Error::unavailable("the service is stopping")
}

pub(crate) fn register(channel: &Arc<Channel>) -> Result<(), Error> {
    let mut open = OPEN.peek();
    open.channels.retain(|channel| channel.strong_count() > 0);
    open.channels.push(Arc::downgrade(channel));
    if open.closing { Err(stopping()) } else { Ok(()) }
}

/// Holds up [`shut_down`] until it is dropped.
pub struct Cleanup(());

impl Cleanup {
    pub fn begin() -> Cleanup {
        OPEN.peek().cleanups += 1;
        Cleanup(())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        OPEN.change(|open| open.cleanups -= 1);
    }
}
