//! Works on several files at once.

use std::panic::resume_unwind;
use std::thread::{Builder, scope};

/// `work` of each item, in order. Those that are `heavy` get a thread, if the system has one.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    heavy: impl Fn(&T) -> bool,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let work = &work;
    scope(|scope| {
        let start = |item| {
            heavy(item).then(|| Builder::new().spawn_scoped(scope, move || work(item)).ok())?
        };
        let threads: Vec<_> = items.iter().map(start).collect();
        let results = items.iter().zip(threads).map(|(item, thread)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            None => work(item),
        });
        results.collect()
    })
}
