use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Error;
use crate::sync::{Lock, Mailbox};

type Hook = Box<dyn FnOnce() + Send>;

/// Tells a running call that nobody wants its answer any more. Clones share the signal.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    cancelled: bool,
    hooks: Vec<Hook>,
}

impl Cancel {
    pub fn cancel(&self) {
        let hooks = {
            let mut state = self.0.locked();
            state.cancelled = true;
            std::mem::take(&mut state.hooks)
        };
        hooks.into_iter().for_each(|hook| hook());
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.locked().cancelled
    }

    /// Runs `hook`, which must not block, on cancellation; at once if that is past.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) {
        let mut state = self.0.locked();
        if state.cancelled {
            drop(state);
            hook();
        } else {
            state.hooks.push(Box::new(hook));
        }
    }

    /// Sleeps, and fails as soon as the call is cancelled.
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        let alarm = Arc::new(Mailbox::default());
        let ring = alarm.clone();
        self.on_cancel(move || ring.push(()));
        match alarm.pop(Instant::now().checked_add(duration)) {
            Some(()) => Err(Error::cancelled()),
            None => Ok(()),
        }
    }
}
