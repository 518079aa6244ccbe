//! The one way by which twmcp changes a user's file: guarded, backed up, and atomic.

mod backup;
mod change;
mod expiry;
pub mod git;
mod update;

use std::fs::File;
use std::time::SystemTime;

use config::files;

pub use backup::Backup;
pub use change::{Change, Outcome, is_being_saved, real_path};
use git::Exposure;
pub use update::{Update, is_as_we_left_it};

use crate::Result;
use crate::record::Record;

/// So many files wait for the disk together.
const WRITERS: usize = 32;

/// The right to write. Take it before reading what is to be changed.
pub struct Store {
    _lock: File,
    taken: SystemTime,
}

/// Backups expire last, so that a restore still finds those that are about to.
impl Drop for Store {
    fn drop(&mut self) {
        // The command's own work is done, and the next one tries again.
        let _ = expiry::delete_old();
    }
}

impl Store {
    /// Waits for any other twmcp to finish.
    pub fn lock() -> Result<Store> {
        let _lock = files::lock(&files::prepare_state_dir()?.join("compile.lock"))?;
        Ok(Store { _lock, taken: SystemTime::now() })
    }

    /// Deletes all backups and undo data. Returns how many copies there were.
    pub fn forget_backups(&self) -> Result<usize> {
        expiry::delete_all()
    }

    /// Writes agents' files, and tells `report` of each by its position. The record learns of an
    /// entry before the file gets it, and forgets it only after the file has lost it.
    pub fn update(
        &self,
        record: &Record,
        updates: &[&Update],
        mut report: impl FnMut(usize, Result<Outcome>),
    ) -> Result<Record> {
        let mut next = record.clone();
        for update in
            updates.iter().filter(|it| it.change.alters_text() && it.change.refusal.is_none())
        {
            next.set(&update.change.real_path, update.while_writing());
        }
        let is_saved = next != *record;
        if is_saved {
            next.save()?;
        }
        let outcomes = self.write(&Vec::from_iter(updates.iter().map(|it| &it.change)));
        for (position, (update, outcome)) in updates.iter().zip(outcomes).enumerate() {
            let mut file = if outcome.is_ok() { &update.new } else { &update.old }.clone();
            file.is_excluded |= outcome.as_ref().is_ok_and(|it| it.excluded_in.is_some());
            next.set(&update.change.real_path, file);
            report(position, outcome);
        }
        if is_saved || next != *record {
            next.save()?;
        }
        Ok(next)
    }

    /// Each change, which [`Change::check`] has seen, succeeds or fails by itself.
    pub fn write(&self, changes: &[&Change]) -> Vec<Result<Outcome>> {
        let allowed = changes.iter().filter(|change| change.refusal.is_none());
        let excluded = git::exclude(allowed.map(|it| (it.real_path.as_path(), &it.exposure)));
        let write = |change: &Change| {
            change.refusal.clone().map_or(Ok(()), Err)?;
            let list = excluded.get(change.real_path.as_path()).cloned().transpose()?;
            let excluded_in = list.filter(|_| change.exposure == Exposure::File);
            Ok(Outcome { excluded_in, ..change.write(self.taken)? })
        };
        let mut outcomes = Vec::new();
        for batch in changes.chunks(WRITERS) {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(
                    batch.iter().map(|it| it.alters_text().then(|| scope.spawn(|| write(it)))),
                );
                outcomes.extend(batch.iter().zip(threads).map(|(change, thread)| match thread {
                    Some(thread) => thread.join().expect("writing does not panic"),
                    None => write(change),
                }));
            });
        }
        outcomes
    }
}
