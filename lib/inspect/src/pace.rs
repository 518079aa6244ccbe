//! Starts one more server only while a processor is free, so that none is slow because of the
//! others. Servers that wait, as for the network, hold nobody back.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use mcp::sync::Monitor;

const MAX_AT_ONCE: usize = 64;
/// Nothing tells us when a process begins to wait.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Runs `start` for each item on a thread of its own, and returns the results in order.
pub fn map<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    start: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let processors = thread::available_parallelism().map_or(1, usize::from);
    let sees_children = Path::new("/proc/thread-self/children").exists();
    let most = if sees_children { MAX_AT_ONCE.max(processors) } else { 2 * processors };
    let under_way = Monitor::<usize>::default();
    let await_turn = || {
        let mut count = *under_way.wait(None, |count| *count < most);
        // The thread that counts is running too.
        while count >= processors && running_threads(Path::new("/proc/self")) > processors {
            let before = count;
            count = *under_way.wait(Some(Instant::now() + CHECK_INTERVAL), |now| *now < before);
        }
        *under_way.peek() += 1;
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.map(|item| {
            await_turn();
            scope.spawn(|| {
                let result = start(item);
                under_way.change(|count| *count -= 1);
                result
            })
        }));
        threads.into_iter().map(|thread| thread.join().expect("a check does not panic")).collect()
    })
}

/// Of a process and all below it: those that run, or wait for a processor or the disk.
fn running_threads(process: &Path) -> usize {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let count = |thread: fs::DirEntry| {
        let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let is_running =
            read("stat").rsplit_once(") ").is_some_and(|it| it.1.starts_with(['R', 'D']));
        let below = |id| running_threads(&Path::new("/proc").join(id));
        usize::from(is_running) + read("children").split_whitespace().map(below).sum::<usize>()
    };
    threads.map(count).sum()
}
