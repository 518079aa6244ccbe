//! Threads that each take a job from a shared source and run it themselves.
//!
//! Waking a thread costs more than a quick job does. So a job that may wait first calls for relief,
//! and quick jobs are run by one worker in a row, while a watchman makes sure that it keeps moving.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::Duration;

/// More idle workers than this are not worth their memory.
const MAX_IDLE: usize = 64;
/// After this many quick jobs in a row, spare workers only get in the way.
const QUICK_STREAK: usize = 100;
/// A job that has not called for relief holds up the others for one or two of these at most.
const WATCH_INTERVAL: Duration = Duration::from_millis(2);
const QUIET_ROUNDS: usize = 50;

pub enum Next<Job> {
    Job(Job),
    /// Nothing has come for a while, so spare workers may go.
    Quiet,
    End,
}

/// Makes sure that another worker is free. Returns false if there is none and none can be added.
pub type Relief<'a> = &'a dyn Fn() -> bool;

pub trait Source: Sync {
    type Job;
    const MAX_WORKERS: usize;
    /// Whether some jobs run without calling for relief. Such a source must never end.
    const HAS_QUICK_JOBS: bool;

    /// `alone` means that no other worker is waiting for a job.
    fn next(&self, alone: bool) -> Next<Self::Job>;

    fn run(&self, job: Self::Job, relief: Relief);
}

/// Returns when the source has ended and every job is done.
pub fn drain(source: &impl Source) {
    crate::sys::heap::reuse_buffers();
    let (idle, size) = (AtomicUsize::new(1), AtomicUsize::new(1));
    let (jobs, quick_streak, watched) = Default::default();
    let crew = Crew { source, idle, size, jobs, quick_streak, watched };
    thread::scope(|scope| crew.work(scope));
}

struct Crew<'a, S> {
    source: &'a S,
    idle: AtomicUsize,
    size: AtomicUsize,
    jobs: AtomicUsize,
    quick_streak: AtomicUsize,
    watched: AtomicBool,
}

impl<S: Source> Crew<'_, S> {
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        loop {
            let keep = match self.source.next(self.idle.load(SeqCst) == 1) {
                Next::Job(job) => self.run(job, scope),
                Next::Quiet => 1,
                Next::End => 0,
            };
            let leave = |idle: usize| (idle > keep).then(|| idle - 1);
            if self.idle.fetch_update(SeqCst, SeqCst, leave).is_ok() {
                self.size.fetch_sub(1, SeqCst);
                return;
            }
        }
    }

    /// Returns how many idle workers are worth keeping now.
    fn run<'scope>(&'scope self, job: S::Job, scope: &'scope Scope<'scope, '_>) -> usize {
        self.jobs.fetch_add(1, SeqCst);
        if self.idle.fetch_sub(1, SeqCst) == 1
            && S::HAS_QUICK_JOBS
            && !self.watched.swap(true, SeqCst)
        {
            let watchman = thread::Builder::new().name("watchman".into());
            if watchman.spawn_scoped(scope, || self.watch(scope)).is_err() {
                self.watched.store(false, SeqCst);
            }
        }
        let relieved = Cell::new(false);
        self.source.run(job, &|| {
            relieved.set(true);
            self.idle.load(SeqCst) > 0 || self.hire(scope)
        });
        self.idle.fetch_add(1, SeqCst);
        if relieved.get() {
            self.quick_streak.store(0, SeqCst);
        } else if self.quick_streak.fetch_add(1, SeqCst) >= QUICK_STREAK {
            return 1;
        }
        MAX_IDLE
    }

    /// Hires when nobody is free and no job has begun for a while. Leaves when all is quiet.
    fn watch<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let mut quiet_rounds = 0;
        loop {
            let jobs = self.jobs.load(SeqCst);
            thread::sleep(WATCH_INTERVAL);
            quiet_rounds = if self.jobs.load(SeqCst) == jobs { quiet_rounds + 1 } else { 0 };
            if quiet_rounds > 0 && self.idle.load(SeqCst) == 0 {
                self.hire(scope);
            } else if quiet_rounds > QUIET_ROUNDS {
                self.watched.store(false, SeqCst);
                // The last free worker may have taken a job just now, counting on us.
                if self.idle.load(SeqCst) > 0 || self.watched.swap(true, SeqCst) {
                    return;
                }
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
