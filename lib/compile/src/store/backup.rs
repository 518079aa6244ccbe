//! Earlier contents of the files that we changed: one folder a file, one numbered copy a change.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use config::hash::stable_hash;
use config::{files, paths};

use crate::{Result, sort};

/// Besides the very first, which is the file as it was before twmcp.
const KEPT: usize = 10;
const SECRET_MARK: &str = ".secret";

pub struct Backup {
    /// The file that it is a copy of.
    pub file: PathBuf,
    pub path: PathBuf,
    number: usize,
    /// The same for all the copies that one run made.
    made: SystemTime,
    /// Whether it held secrets that we had put there.
    pub(super) secret: bool,
}

impl Backup {
    /// For each run that changed any of these files, newest first, the copies that it made.
    pub fn history<'a>(files: impl Iterator<Item = &'a Path>) -> Result<Vec<Vec<Backup>>> {
        let (mut lists, mut runs) = (Vec::new(), Vec::new());
        for file in files {
            lists.push(Backup::list(file, &files::real_path(file)?)?.into_iter().peekable());
        }
        while let Some(made) = lists.iter_mut().filter_map(|list| Some(list.peek()?.made)).max() {
            runs.push(
                lists.iter_mut().filter_map(|list| list.next_if(|it| it.made == made)).collect(),
            );
        }
        Ok(runs)
    }

    /// The backups of a file, newest first.
    pub(super) fn list(file: &Path, real_path: &Path) -> Result<Vec<Backup>> {
        let entries = fs::read_dir(folder(real_path)?).into_iter().flatten().flatten();
        let mut backups = Vec::from_iter(entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let number = name.trim_end_matches(SECRET_MARK).parse().ok()?;
            let made = entry.metadata().and_then(|it| it.modified()).ok()?;
            let secret = name.ends_with(SECRET_MARK);
            Some(Backup { file: file.into(), path: entry.path(), number, made, secret })
        }));
        sort(&mut backups, |backup| usize::MAX - backup.number);
        Ok(backups)
    }

    /// How long ago it was made, such as "5 minutes".
    pub fn age(&self) -> String {
        match self.made.elapsed().unwrap_or_default().as_secs() {
            seconds @ ..120 => format!("{seconds} seconds"),
            seconds @ ..7200 => format!("{} minutes", seconds / 60),
            seconds @ ..172_800 => format!("{} hours", seconds / 3600),
            seconds => format!("{} days", seconds / 86_400),
        }
    }

    pub(super) fn make(
        real_path: &Path,
        earlier: &[Backup],
        content: &str,
        secret: bool,
        made: SystemTime,
    ) -> Result<Backup> {
        let number = earlier.first().map_or(1, |newest| newest.number + 1);
        let mark = if secret { SECRET_MARK } else { "" };
        let path = folder(real_path)?.join(format!("{number}{mark}"));
        files::remove_stale(&path);
        files::write_private(&path, content.as_bytes())?;
        // Where times cannot be set, a run's copies are restored one by one.
        let _ = File::options().write(true).open(&path).and_then(|copy| copy.set_modified(made));
        Ok(Backup { file: real_path.into(), path, number, made, secret })
    }

    pub(super) fn discard(&self) {
        let _ = fs::remove_file(&self.path);
    }

    /// Makes room for the one that was made after these.
    pub(super) fn prune(earlier: &[Backup]) {
        earlier.iter().rev().skip(1).rev().skip(KEPT - 1).for_each(Backup::discard);
    }
}

fn folder(real_path: &Path) -> Result<PathBuf> {
    let name = real_path.file_name().unwrap_or_default().to_string_lossy();
    let hash = stable_hash(real_path.to_string_lossy().bytes());
    let name = format!("{}-{hash:016x}", name.trim_start_matches('.'));
    Ok(paths::state_dir()?.join("backups").join(name))
}
