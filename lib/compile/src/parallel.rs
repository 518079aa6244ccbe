//! Works on several files at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, available_parallelism, scope};

/// `work` of each item, in order, on at most `threads` threads, of which this is one. Those of
/// the greatest `weight` are begun first, so that the threads end together.
pub fn map<T: Sync, R: Send + Sync>(
    items: &[T],
    threads: usize,
    weight: impl Fn(&T) -> usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
    let mut queue = Vec::from_iter(0..items.len());
    crate::sort(&mut queue, |&at| usize::MAX - weight(&items[at]));
    let next = AtomicUsize::new(0);
    let take_turns = || {
        while let Some(&at) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
            results[at].get_or_init(|| work(&items[at]));
        }
    };
    helped(threads.min(items.len()), &take_turns, take_turns);
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Does `work` on this thread, and `help` on the rest of `threads`, if the system has them.
pub fn helped<R>(threads: usize, help: &(dyn Fn() + Sync), work: impl FnOnce() -> R) -> R {
    scope(|scope| {
        for _ in 1..threads {
            let _ = Builder::new().spawn_scoped(scope, help);
        }
        work()
    })
}

pub fn cores() -> usize {
    available_parallelism().map_or(1, usize::from)
}
