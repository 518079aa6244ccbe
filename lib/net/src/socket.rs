//! A TCP connection that sends a small request in one packet, and answers to [`crate::Abort`].

use std::sync::Weak;

use ureq::Error;
use ureq::unversioned::transport::{Buffers, NextTimeout, ShutdownHandle, Transport};

use crate::BUFFER_BYTES;
use crate::abort::abortable;

const MOST_HELD_BYTES: usize = BUFFER_BYTES / 4;

#[derive(Debug)]
pub struct Socket<T> {
    inner: T,
    handle: Weak<dyn ShutdownHandle>,
    /// ureq writes a request's head and body apart, which wakes the server twice. Small writes
    /// wait here for the read that follows every request.
    held: Vec<u8>,
}

impl<T: Transport> Socket<T> {
    pub fn new(inner: T, handle: Weak<dyn ShutdownHandle>) -> Socket<T> {
        Socket { inner, handle, held: Vec::new() }
    }

    fn send(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        abortable(&self.handle, || self.inner.transmit_output(amount, timeout))
    }

    fn send_held(&mut self, timeout: NextTimeout) -> Result<(), Error> {
        for piece in std::mem::take(&mut self.held).chunks(BUFFER_BYTES) {
            self.buffers().output()[..piece.len()].copy_from_slice(piece);
            self.send(piece.len(), timeout)?;
        }
        Ok(())
    }
}

impl<T: Transport> Transport for Socket<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.held.is_empty() && amount > MOST_HELD_BYTES {
            return self.send(amount, timeout);
        }
        self.held.extend_from_slice(&self.inner.buffers().output()[..amount]);
        if self.held.len() > MOST_HELD_BYTES { self.send_held(timeout) } else { Ok(()) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.send_held(timeout)?;
        abortable(&self.handle, || self.inner.await_input(timeout))
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }
}
