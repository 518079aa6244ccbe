//! One file's way from its old text to its new.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use config::files::{self, Access, Staged};

use super::backup::{Backup, Undo};
use super::git::{self, Exposure};
use crate::Result;
use crate::text::shown;

/// An agent that saves in place first empties its file, and has filled it again after this long.
const SAVING: Duration = Duration::from_secs(5);

pub struct Change {
    /// As the user knows it.
    pub path: PathBuf,
    pub real_path: PathBuf,
    /// Each is `None` where there is no file.
    pub before: Option<String>,
    pub after: Option<String>,
    pub was_secret: bool,
    /// Whether we put secrets in it, which keeps it private and out of git.
    pub secret: bool,
    /// Whether those secrets were there before we came. Then git's tracking it is no refusal.
    pub is_users_secret: bool,
    /// Whether to write it at mode 0600 even so.
    pub private: bool,
    /// Whether to keep it out of git even so, if that can be done.
    pub personal: bool,
    /// Other ways to keep the secrets out of git than to untrack the file.
    pub ways_out: String,
    /// False on a Windows drive, whose files have no modes of their own.
    pub has_modes: bool,
    /// The empty folders above it that go if it does.
    pub made_folders: usize,
    /// The folders above it that are yet to be made.
    pub(super) missing_folders: usize,
    /// Whether it has only just been emptied.
    pub(crate) is_being_saved: bool,
    pub undo: Option<Undo>,
    pub(super) exposure: Exposure,
    /// Why it cannot be written, once [`Change::check`] has looked.
    pub refusal: Option<String>,
}

#[derive(Default)]
pub struct Outcome {
    pub written: bool,
    /// The content was right, and only the mode was tightened.
    pub made_private: bool,
    /// The git exclude list that the file was added to.
    pub excluded_in: Option<PathBuf>,
}

impl Change {
    /// No change yet.
    pub fn read(path: &Path) -> Result<Change> {
        Change::read_at(path, real_path(path)?)
    }

    pub(crate) fn read_at(path: &Path, real_path: PathBuf) -> Result<Change> {
        let missing_folders = real_path.ancestors().skip(1).take_while(|it| !it.exists()).count();
        let text = files::read_if_present(path)?;
        let is_being_saved = is_being_saved(path, text.as_deref());
        Ok(Change { missing_folders, is_being_saved, ..Change::of(path, real_path, text) })
    }

    pub fn of(path: &Path, real_path: PathBuf, text: Option<String>) -> Change {
        Change {
            path: path.into(),
            real_path,
            after: text.clone(),
            before: text,
            was_secret: false,
            secret: false,
            is_users_secret: false,
            private: false,
            personal: false,
            ways_out: String::new(),
            has_modes: true,
            made_folders: 0,
            missing_folders: 0,
            is_being_saved: false,
            undo: None,
            exposure: Exposure::None,
            refusal: None,
        }
    }

    /// No change yet to the file that this one has read, which the user knows as `path`.
    pub(crate) fn anew(&self, path: &Path) -> Change {
        let change = Change::of(path, self.real_path.clone(), self.before.clone());
        Change {
            missing_folders: self.missing_folders,
            is_being_saved: self.is_being_saved,
            ..change
        }
    }

    pub fn text(&self) -> &str {
        self.before.as_deref().unwrap_or_default()
    }

    pub fn alters_text(&self) -> bool {
        self.before != self.after
    }

    pub fn holds_secrets(&self) -> bool {
        self.secret
    }

    /// Whether others can read a secret in it.
    pub fn is_exposed(&self) -> bool {
        self.secret
            && self.has_modes
            && self.before.is_some()
            && !files::is_private(&self.real_path)
    }

    /// Finds out, without writing, what git needs for each change and which would be refused.
    pub fn check(mut changes: Vec<&mut Change>) {
        let matters = |it: &Change| {
            it.after.is_some() && (it.secret || it.alters_text() && (it.private || it.personal))
        };
        let guarded = changes.iter().filter(|it| matters(it)).map(|it| it.real_path.as_path());
        let mut exposures = git::exposures(guarded);
        for change in &mut changes {
            change.exposure = match exposures.remove(&change.real_path).unwrap_or(Exposure::None) {
                Exposure::Unavoidable(_) if change.is_users_secret => {
                    change.secret = false;
                    Exposure::StagedCopy
                }
                Exposure::Unavoidable(problem) if change.secret => {
                    let (path, ways_out) = (shown(&change.path), &change.ways_out);
                    change.refusal =
                        Some(format!("refusing to keep secrets in {path}: {problem}{ways_out}"));
                    continue;
                }
                Exposure::File if !change.secret && !change.personal => Exposure::StagedCopy,
                other => other,
            };
            if change.alters_text() {
                change.refusal =
                    files::check_writable(&change.real_path).err().map(|it| it.to_string());
            }
        }
    }

    pub(super) fn write(&self, run: SystemTime) -> Result<Outcome> {
        let path = &self.real_path;
        if !self.alters_text() {
            let made_private = self.is_exposed();
            if made_private {
                files::make_private(path)?;
            }
            return Ok(Outcome { made_private, ..Outcome::default() });
        }
        files::remove_stale(path);
        let access = if self.secret || self.private { Access::Private } else { Access::Unchanged };
        let staged =
            self.after.as_ref().map(|it| Staged::new(path, it.as_bytes(), access)).transpose()?;
        let earlier = Backup::list(path, path)?;
        let (before, undo) = (self.before.as_deref(), self.undo.as_ref());
        let backup = Backup::make(path, &earlier, before, self.was_secret, undo, run)?;
        let replaced = self.replace(staged);
        match replaced {
            Ok(()) => Backup::prune(&earlier),
            Err(_) => backup.discard(),
        }
        replaced.map(|()| Outcome { written: true, ..Outcome::default() })
    }

    fn replace(&self, staged: Option<Staged>) -> Result<()> {
        let path = &self.real_path;
        // Agents take no lock of ours, so this last look comes as late as it can.
        if files::read_if_present(path)? != self.before {
            let path = shown(&self.path);
            Err(format!("{path} changed while twmcp worked, and was left alone; run it again"))?;
        }
        if let Some(staged) = staged {
            return Ok(staged.replace()?);
        }
        fs::remove_file(path).map_err(files::failed("remove", path))?;
        for folder in path.ancestors().skip(1).take(self.made_folders) {
            // This fails on a folder that has gained something else, as it should.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

pub fn real_path(path: &Path) -> Result<PathBuf> {
    Ok(files::real_path(path).map_err(files::failed("read", path))?)
}

/// Whether a file, of which `text` was just read, has 0 bytes and has had them only briefly.
pub fn is_being_saved(path: &Path, text: Option<&str>) -> bool {
    // Another machine's clock may be ahead of ours.
    let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    let modified = || fs::metadata(path).and_then(|it| it.modified());
    text == Some("") && modified().is_ok_and(|time| age(time) < SAVING)
}
