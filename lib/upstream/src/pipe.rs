//! A child's standard input, which no caller ever waits for.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::sync::{Arc, Mutex};

use mcp::MAX_MESSAGE_BYTES;
use mcp::sync::{Lock, Outbox};

use crate::sys;

/// What the pipe has no room for waits in a queue, for the thread that runs [`Pipe::drain`].
pub struct Pipe {
    state: Mutex<State>,
    queue: Outbox,
    can_try: bool,
}

struct State {
    writer: Option<Arc<PipeWriter>>,
    /// Bytes that are in the queue, or that `drain` is writing.
    behind: usize,
}

impl Pipe {
    pub fn open() -> io::Result<(PipeReader, Pipe)> {
        let (reader, writer) = io::pipe()?;
        let can_try = sys::never_block(&writer);
        let state = Mutex::new(State { writer: Some(Arc::new(writer)), behind: 0 });
        Ok((reader, Pipe { state, queue: Outbox::default(), can_try }))
    }

    /// Fails if the pipe is closed, or too much is waiting already.
    pub fn send(&self, mut bytes: Vec<u8>) -> bool {
        let mut state = self.state.locked();
        if let Some(mut writer) =
            state.writer.as_deref().filter(|_| self.can_try && state.behind == 0)
        {
            // A broken pipe is left for `drain` to find.
            bytes.drain(..writer.write(&bytes).unwrap_or(0));
        }
        let rest = bytes.len();
        let taken = rest == 0 || self.queue.push(bytes, MAX_MESSAGE_BYTES);
        state.behind += if taken { rest } else { 0 };
        taken
    }

    pub fn has_unread(&self) -> bool {
        self.state.locked().writer.as_deref().is_some_and(sys::has_unread)
    }

    /// What is queued is still written.
    pub fn close(&self) {
        self.queue.close();
    }

    /// Returns when the pipe is closed, by us or by the child.
    pub fn drain(&self) {
        let Some(writer) = self.state.locked().writer.clone() else { return };
        while let Some(bytes) = self.queue.take(None)
            && write_all(&writer, &bytes).is_ok()
        {
            self.state.locked().behind -= bytes.len();
        }
        self.state.locked().writer = None;
    }
}

fn write_all(mut writer: &PipeWriter, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match writer.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => sys::await_room(writer),
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
