//! Earlier contents of the files that we changed: one folder a file, one numbered copy a change.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agents::At;
use config::hash::stable_hash;
use config::{files, paths};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::record::FileRecord;

/// Two folders of the state folder, which have one folder each for a file.
pub(super) const BACKUPS: &str = "backups";
pub(super) const UNDO: &str = "undo";
/// Beside a file's undo data, this holds the file's path.
pub(super) const ORIGIN: &str = "path";
/// Besides the very first, which is the file as it was before twmcp.
const KEPT: usize = 10;
const SECRET_MARK: &str = "secret";
/// Marks the empty copy of a file that did not exist.
const ABSENT_MARK: &str = "absent";

pub struct Backup {
    /// The file that it is a copy of.
    pub file: PathBuf,
    pub path: PathBuf,
    pub number: usize,
    /// The same for all the copies that one run made.
    made: SystemTime,
    undo_path: PathBuf,
}

/// What it takes to undo a change entry by entry. It holds no value.
#[derive(Serialize, Deserialize)]
pub struct Undo {
    /// The entries that the change set or removed.
    pub touched: Vec<(At, String)>,
    /// As it was before.
    pub record: FileRecord,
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
    pub fn list(file: &Path, real_path: &Path) -> Result<Vec<Backup>> {
        let entries = fs::read_dir(folder(BACKUPS, real_path)?).into_iter().flatten().flatten();
        let undo_folder = folder(UNDO, real_path)?;
        let mut backups = Vec::from_iter(entries.filter_map(|entry| {
            let path = entry.path();
            let number: usize = path.file_stem()?.to_str()?.parse().ok()?;
            let made = entry.metadata().and_then(|it| it.modified()).ok()?;
            let undo_path = undo_folder.join(number.to_string());
            Some(Backup { file: file.into(), path, number, made, undo_path })
        }));
        backups.sort_by_key(|backup| std::cmp::Reverse(backup.number));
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

    /// Whether the file did not exist.
    pub fn is_absent(&self) -> bool {
        self.path.extension().is_some_and(|mark| mark == ABSENT_MARK)
    }

    /// Whether it held secrets that we had put there.
    pub fn is_secret(&self) -> bool {
        self.path.extension().is_some_and(|mark| mark == SECRET_MARK)
    }

    pub fn content(&self) -> Result<Option<String>> {
        Ok(Some(files::read_text(&self.path)?).filter(|_| !self.is_absent()))
    }

    /// `None` for a backup of version 0.1.
    pub fn undo(&self) -> Option<Undo> {
        serde_json::from_slice(&fs::read(&self.undo_path).ok()?).ok()
    }

    pub(super) fn make(
        real_path: &Path,
        earlier: &[Backup],
        content: Option<&str>,
        secret: bool,
        undo: Option<&Undo>,
        made: SystemTime,
    ) -> Result<Backup> {
        let number = earlier.first().map_or(1, |newest| newest.number + 1);
        let mark = content.map_or(ABSENT_MARK, |_| if secret { SECRET_MARK } else { "" });
        let path = folder(BACKUPS, real_path)?.join(number.to_string()).with_extension(mark);
        files::remove_stale(&path);
        files::write_private(&path, content.unwrap_or_default().as_bytes())?;
        // Where times cannot be set, a run's copies are restored one by one.
        let _ = File::options().write(true).open(&path).and_then(|copy| copy.set_modified(made));
        let undo_folder = folder(UNDO, real_path)?;
        let undo_path = undo_folder.join(number.to_string());
        let origin = undo_folder.join(ORIGIN);
        if !origin.exists() {
            files::create_private_dir(&undo_folder)?;
            fs::write(&origin, real_path.as_os_str().as_encoded_bytes())
                .map_err(files::failed("write", &origin))?;
        }
        if let Some(undo) = undo {
            // A restore can do without it, so it does not wait for the disk.
            let text = serde_json::to_vec(undo).map_err(|error| error.to_string())?;
            fs::write(&undo_path, text).map_err(files::failed("write", &undo_path))?;
        }
        Ok(Backup { file: real_path.into(), path, number, made, undo_path })
    }

    pub(super) fn discard(&self) {
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_file(&self.undo_path);
    }

    /// Makes room for the one that was made after these.
    pub(super) fn prune(earlier: &[Backup]) {
        earlier.iter().rev().skip(1).rev().skip(KEPT - 1).for_each(Backup::discard);
    }
}

fn folder(purpose: &str, real_path: &Path) -> Result<PathBuf> {
    Ok(paths::state_dir()?.join(purpose).join(folder_name(real_path)))
}

pub(super) fn folder_name(real_path: &Path) -> String {
    let name = real_path.file_name().unwrap_or_default().to_string_lossy();
    let hash = stable_hash(real_path.to_string_lossy().bytes());
    format!("{}-{hash:016x}", name.trim_start_matches('.'))
}
