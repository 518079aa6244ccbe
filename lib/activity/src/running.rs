//! The children that run now.
//!
//! Each has a file, which its parent keeps locked. The system lets go of the lock however the parent
//! ends, so no process id has to be trusted, and a file that can be locked is a leftover.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{ServerId, Time, memory, segments, sys, writer};

const FOLDER: &str = "running";

#[derive(Clone, Serialize, Deserialize)]
pub struct Process {
    pub server: ServerId,
    pub agent: Option<String>,
    /// Its `?client=` name, or what its client calls itself. A shared child has none.
    pub client: Option<String>,
    pub project: Option<String>,
    pub pid: u32,
    pub since: Time,
    /// Resident, with its own children, on Linux.
    pub memory_bytes: Option<u64>,
}

/// The children of all processes, the oldest first.
pub fn running() -> Vec<Process> {
    let mut processes = segments::folder().map(|folder| sweep(&folder)).unwrap_or_default();
    let memory = memory::of_groups(&processes.iter().map(|it| it.pid).collect::<Vec<_>>());
    for process in &mut processes {
        process.memory_bytes = memory.get(&process.pid).copied();
    }
    // One that has died while its parent is suspended holds no memory.
    processes.retain(|process| process.memory_bytes != Some(0));
    processes.sort_by_key(|process| process.since);
    processes
}

/// Deletes the leftovers, and returns the rest.
pub fn sweep(activity: &Path) -> Vec<Process> {
    let live = |path: PathBuf| {
        let file = File::open(&path).ok()?;
        // Read first: a parent writes its file only once it has the lock.
        let process = serde_json::from_str(&io::read_to_string(&file).ok()?).ok()?;
        if file.try_lock_shared().is_ok() {
            let _ = fs::remove_file(path);
            return None;
        }
        Some(process)
    };
    let entries = fs::read_dir(activity.join(FOLDER)).into_iter().flatten().flatten();
    entries.filter_map(|entry| live(entry.path())).collect()
}

/// Shows a child as running until it is dropped.
pub struct Registration {
    path: PathBuf,
    file: File,
}

impl Registration {
    pub fn new(process: &Process) -> io::Result<Registration> {
        let folder = writer::prepare_folder()?.join(FOLDER);
        config::files::create_private_dir(&folder)?;
        let path = folder.join(format!("{}-{}.json", std::process::id(), process.pid));
        let file = sys::private_file().create(true).write(true).truncate(true).open(&path)?;
        let mut registration = Registration { path, file };
        registration.file.try_lock()?;
        registration.file.write_all(&serde_json::to_vec(process)?)?;
        Ok(registration)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
