//! Bounds the memory of large results in sum, by reading no further until there is room.
//!
//! A result is charged from its first bytes until it has been written to its client.

use std::io::{self, Read};
use std::sync::{Arc, LazyLock, Mutex};

use crate::sync::{Lock, Monitor};

/// This much of each message is never charged, so that small ones do not wait for large ones.
const FREE_BYTES: usize = 1 << 20;
/// For all messages together, but for the one that may go past it.
const LIMIT_BYTES: usize = 64 << 20;

static USAGE: LazyLock<Monitor<Usage>> = LazyLock::new(Monitor::default);

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// One message at a time may go past the limit, or several half-read ones would wait for ever.
    is_exceeded: bool,
}

/// What one message counts for, until this is dropped.
#[derive(Default)]
pub struct Charge {
    bytes: usize,
    exceeds: bool,
}

impl Charge {
    fn add(&mut self, bytes: usize) {
        let fits = |usage: &Usage| usage.bytes + bytes <= LIMIT_BYTES;
        if self.exceeds {
            return;
        }
        let mut usage = USAGE.wait(None, |usage| fits(usage) || !usage.is_exceeded);
        if fits(&usage) {
            usage.bytes += bytes;
            self.bytes += bytes;
        } else {
            (usage.is_exceeded, self.exceeds) = (true, true);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 || self.exceeds {
            USAGE.change(|usage| {
                usage.bytes -= self.bytes;
                usage.is_exceeded &= !self.exceeds;
            });
        }
    }
}

/// A stream of messages, each of which is charged as it arrives.
pub struct Charged<R> {
    input: R,
    /// Since the last message ended.
    bytes: usize,
    charge: Charge,
}

impl<R> Charged<R> {
    pub fn new(input: R) -> Charged<R> {
        Charged { input, bytes: 0, charge: Charge::default() }
    }

    /// Call at the end of each message.
    pub fn take_charge(&mut self) -> Charge {
        self.bytes = 0;
        std::mem::take(&mut self.charge)
    }
}

impl<R: Read> Read for Charged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.bytes += count;
        if self.bytes > FREE_BYTES {
            self.charge.add(count);
        }
        Ok(count)
    }
}

/// Where the charge for a call's result stays. A transport keeps a clone until it has replied.
#[derive(Clone, Default)]
pub struct ResultCharge(Arc<Mutex<Charge>>);

impl ResultCharge {
    pub fn set(&self, charge: Charge) {
        *self.0.locked() = charge;
    }
}
