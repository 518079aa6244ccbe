//! Runs short jobs on threads that are kept for a while, which is quicker than a new one for each.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::Error;
use crate::sync::Lock;

const KEPT_FOR: Duration = Duration::from_secs(5);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    idle: usize,
    jobs: VecDeque<Job>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: 0, jobs: VecDeque::new() });
static JOB_ADDED: Condvar = Condvar::new();

/// Starts `job` at once, whatever else is running.
pub fn run(job: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let mut pool = POOL.locked();
    if pool.idle > pool.jobs.len() {
        pool.jobs.push_back(Box::new(job));
        drop(pool);
        JOB_ADDED.notify_one();
        return Ok(());
    }
    drop(pool);
    spawn("worker", move || {
        job();
        while let Some(job) = next_job() {
            job();
        }
    })
}

fn next_job() -> Option<Job> {
    let mut pool = POOL.locked();
    pool.idle += 1;
    let waited = JOB_ADDED.wait_timeout_while(pool, KEPT_FOR, |pool| pool.jobs.is_empty());
    let (mut pool, _) = waited.unwrap_or_else(PoisonError::into_inner);
    pool.idle -= 1;
    pool.jobs.pop_front()
}

/// For a job that lasts.
pub fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(job);
    spawned.map(drop).map_err(|cause| Error::unavailable(format!("cannot start a thread: {cause}")))
}
