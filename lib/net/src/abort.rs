//! Ends a blocked request from another thread.

use std::cell::RefCell;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

thread_local! {
    /// ureq gives a pooled connection no sign of which request it serves; the thread tells.
    static CURRENT: RefCell<Option<Abort>> = const { RefCell::new(None) };
}

/// A switch that fails the requests made inside [`Abort::watch`] and closes their connections.
#[derive(Clone, Default)]
pub struct Abort(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    aborted: bool,
    /// Set only during a read or write, so that a connection back in the pool is never hit.
    blocked_on: Option<Weak<TcpStream>>,
}

impl Abort {
    /// Runs `work`, whose requests and body reads on this thread answer to the switch.
    /// One thread at a time may watch a switch.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Abort>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Fails the present read or write and every later one. A request that is still connecting
    /// fails once connected, having sent nothing.
    pub fn abort(&self) {
        let mut state = self.state();
        state.aborted = true;
        if let Some(socket) = state.blocked_on.as_ref().and_then(Weak::upgrade) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn block_on(&self, socket: Option<Weak<TcpStream>>) -> io::Result<()> {
        let mut state = self.state();
        if state.aborted {
            return Err(io::Error::other("the request was cancelled"));
        }
        state.blocked_on = socket;
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Does one read or write on `socket` under this thread's switch, if it has one.
pub(crate) fn abortable<T>(
    socket: &Arc<TcpStream>,
    io: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let Some(abort) = CURRENT.with_borrow(Clone::clone) else { return io() };
    abort.block_on(Some(Arc::downgrade(socket)))?;
    let result = io();
    abort.block_on(None)?;
    result
}
