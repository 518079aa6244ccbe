use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Error;
use crate::sync::Monitor;

type Hook = Box<dyn FnOnce() + Send>;

/// Tells a running call that nobody wants its answer any more. Clones share the signal.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Monitor<State>>);

#[derive(Default)]
struct State {
    cancelled: bool,
    hooks: Vec<Hook>,
}

impl Cancel {
    pub fn cancel(&self) {
        let hooks = self.0.change(|state| {
            state.cancelled = true;
            std::mem::take(&mut state.hooks)
        });
        hooks.into_iter().for_each(|hook| hook());
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.peek().cancelled
    }

    /// Runs `hook`, which must not block, on cancellation; at once if that is past.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) {
        let mut state = self.0.peek();
        if state.cancelled {
            drop(state);
            hook();
        } else {
            state.hooks.push(Box::new(hook));
        }
    }

    /// Sleeps, and fails as soon as the call is cancelled.
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        let state = self.0.wait(Instant::now().checked_add(duration), |state| state.cancelled);
        if state.cancelled { Err(Error::cancelled()) } else { Ok(()) }
    }
}
