//! Counts who is using something.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

/// Clones share the count.
#[derive(Clone, Default)]
pub struct Users(Arc<AtomicUsize>);

/// Counts until it is dropped.
pub struct Use(Users);

impl Users {
    pub fn add(&self) -> Use {
        self.0.fetch_add(1, SeqCst);
        Use(self.clone())
    }

    pub fn any(&self) -> bool {
        self.0.load(SeqCst) > 0
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

/// Forgets those that have been dropped, and returns the others.
pub fn living<T>(all: &mut Vec<Weak<T>>) -> Vec<Arc<T>> {
    let living = Vec::from_iter(all.iter().filter_map(Weak::upgrade));
    *all = living.iter().map(Arc::downgrade).collect();
    living
}
