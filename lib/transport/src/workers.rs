//! Threads that each take a job from a shared source and run it themselves.
//!
//! No job changes threads, and one worker is always free, however long the others' jobs last.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Scope};

/// More idle workers than this are not worth their memory.
const MAX_IDLE: usize = 64;

pub enum Next<Job> {
    Job(Job),
    /// Nothing has come for a while, so spare workers may go.
    Quiet,
    End,
}

pub trait Source: Sync {
    type Job;
    const MAX_WORKERS: usize;

    fn next(&self) -> Next<Self::Job>;

    /// `last` means that no other worker is free and none can be added.
    fn run(&self, job: Self::Job, last: bool);
}

/// Returns when the source has ended and every job is done.
pub fn drain(source: &impl Source) {
    let crew = Crew { source, idle: AtomicUsize::new(1), size: AtomicUsize::new(1) };
    thread::scope(|scope| crew.work(scope));
}

struct Crew<'a, S> {
    source: &'a S,
    idle: AtomicUsize,
    size: AtomicUsize,
}

impl<S: Source> Crew<'_, S> {
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        loop {
            let keep = match self.source.next() {
                Next::Job(job) => {
                    let last = self.idle.fetch_sub(1, SeqCst) == 1 && !self.hire(scope);
                    self.source.run(job, last);
                    self.idle.fetch_add(1, SeqCst);
                    MAX_IDLE
                }
                Next::Quiet => 1,
                Next::End => 0,
            };
            if self
                .idle
                .fetch_update(SeqCst, SeqCst, |idle| (idle > keep).then(|| idle - 1))
                .is_ok()
            {
                self.size.fetch_sub(1, SeqCst);
                return;
            }
        }
    }

    fn hire<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> bool {
        self.idle.fetch_add(1, SeqCst);
        let worker = thread::Builder::new().name("worker".into());
        let hired = self.size.fetch_add(1, SeqCst) < S::MAX_WORKERS
            && worker.spawn_scoped(scope, || self.work(scope)).is_ok();
        if !hired {
            self.idle.fetch_sub(1, SeqCst);
            self.size.fetch_sub(1, SeqCst);
        }
        hired
    }
}
