//! One server's folder in `packages/`: its installs, and which of them is in use.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use config::files::{self, failed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::install::Install;
use crate::runtime::Node;
use crate::{Result, sys};

const LOCK: &str = "lock";
const STATUS: &str = "status.json";
const CHECKED: &str = "checked";

pub struct Store {
    pub folder: PathBuf,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The install that has the server's saved files.
    pub current: Option<String>,
    /// That of the lock before, for `--undo`.
    pub previous: Option<String>,
    /// Nothing else ran when `current` got the saved files, so a start need not look for more.
    pub is_settled: bool,
    /// The one that `current` last ran on.
    pub node: Option<Node>,
}

/// A shared lock on a file, which says that a server runs.
#[derive(Clone)]
pub struct InUse(Arc<File>);

impl InUse {
    /// Waits while saved files are being moved.
    pub(crate) fn take(path: &Path) -> Result<InUse> {
        let file = open(path)?;
        file.lock_shared().map_err(failed("lock", path))?;
        Ok(InUse(Arc::new(file)))
    }

    /// Makes it last as long as the command's process, whatever becomes of this one.
    pub fn pass_to(&self, command: &mut Command) {
        sys::pass_on(self.0.clone(), command);
    }
}

/// Keeps [`InUse::take`] waiting. `None` while a server runs.
pub fn exclude(path: &Path) -> Result<Option<File>> {
    let file = open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(failed("lock", path)(cause)),
    }
}

/// For reading only, since a sandboxed server gets it too.
fn open(path: &Path) -> Result<File> {
    let create = |_| File::create(path).and_then(|_| File::open(path));
    File::open(path).or_else(create).map_err(failed("open", path))
}

impl Store {
    pub fn at(folder: PathBuf) -> Store {
        Store { folder }
    }

    pub fn all() -> Vec<Store> {
        let folders = crate::place::stores().map(|stores| subfolders(&stores)).unwrap_or_default();
        folders.into_iter().map(Store::at).collect()
    }

    pub fn create(&self) -> Result<()> {
        files::prepare_state_dir()?;
        files::create_private_dir(&self.folder)
    }

    /// Whoever installs, removes or moves anything here holds this.
    pub fn lock(&self) -> Result<File> {
        self.create()?;
        files::lock(&self.folder.join(LOCK))
    }

    /// A damaged one only costs a look at every install.
    pub fn status(&self) -> Status {
        read_json(&self.folder.join(STATUS)).ok().flatten().unwrap_or_default()
    }

    pub fn set_status(&self, status: &Status) -> Result<()> {
        if *status == self.status() {
            Ok(())
        } else {
            write_json(&self.folder.join(STATUS), status)
        }
    }

    pub fn install(&self, name: &str) -> Option<Install> {
        Install::open(self.folder.join(name))
    }

    /// The whole ones, the current first.
    pub fn installs(&self) -> Vec<Install> {
        let mut all =
            Vec::from_iter(subfolders(&self.folder).into_iter().filter_map(Install::open));
        let current = self.status().current;
        all.sort_by_key(|install| Some(install.name()) != current);
        all
    }

    /// It is removed when dropped, and by [`Store::sweep`] after a kill.
    pub fn scratch(&self, prefix: &str) -> Result<tempfile::TempDir> {
        let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(&self.folder);
        folder.map_err(failed("write in", &self.folder))
    }

    pub fn checked(&self) -> Option<SystemTime> {
        fs::metadata(self.folder.join(CHECKED)).and_then(|file| file.modified()).ok()
    }

    pub fn note_checked(&self) -> Result<()> {
        files::write_private(&self.folder.join(CHECKED), b"")
    }

    /// Removes what was left half made, and each install that nothing needs. The next sweep tries
    /// again what this one cannot remove.
    pub fn sweep(&self) {
        let Status { current, previous, .. } = self.status();
        for folder in subfolders(&self.folder) {
            if Install::is_partial(&folder) {
                let _ = fs::remove_dir_all(folder);
            } else if let Some(install) = Install::open(folder)
                && ![&current, &previous].contains(&&Some(install.name()))
                && !install.is_named_by_its_lock()
                && let Ok(Some(_idle)) = exclude(&install.running())
                && install.saved().is_ok_and(|files| files.is_empty())
            {
                let _ = install.remove();
            }
        }
    }

    /// For a server that is gone: only installs that run or have saved files stay. Returns those files.
    pub fn retire(&self) -> Result<Vec<PathBuf>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let _alone = self.lock()?;
        self.set_status(&Status::default())?;
        self.sweep();
        Ok(self.saved_files())
    }

    pub fn saved_files(&self) -> Vec<PathBuf> {
        let of = |install: Install| {
            install.saved().into_iter().flatten().map(move |file| install.modules().join(file))
        };
        self.installs().into_iter().flat_map(of).collect()
    }

    /// What `new` has already stays, and its next start sorts out the saved files.
    pub fn move_into(&self, new: &Store) -> Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        let _alone = (self.lock()?, new.lock()?);
        self.set_status(&Status { is_settled: false, ..self.status() })?;
        for entry in fs::read_dir(&self.folder)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if name != LOCK {
                fs::rename(&path, new.folder.join(name)).map_err(failed("move", &path))?;
            }
        }
        fs::remove_dir_all(&self.folder).map_err(failed("remove", &self.folder))
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(files::children(folder).filter(|path| path.is_dir()));
    all.sort();
    all
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse =
        |text: String| serde_json::from_str(&text).map_err(|it| failed("read", path)(it.into()));
    files::read_if_present(path)?.map(parse).transpose()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    files::write_private(path, &serde_json::to_vec(value)?)
}
