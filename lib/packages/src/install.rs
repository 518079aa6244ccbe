//! One lock, installed for one runtime. Its record is written last and removed first, so a folder
//! that has one is whole. Each attempt has a new folder: a killed one's npm may still be writing.

use std::fs;
use std::path::{Path, PathBuf};

use config::files::{self, failed};
use serde::{Deserialize, Serialize};

use crate::launch::Ecosystem;
use crate::manager::{Manager, npm, uv};
use crate::place::LockFolder;
use crate::runtime::Node;
use crate::saved::{self, Shipped};
use crate::store::{Store, read_json, write_json};
use crate::{Lock, Owner, Result, fail};

const RECORD: &str = "install.json";
const SHIPPED: &str = "shipped.json";
pub const PROGRAMS_OF_A_VENV: &str = if cfg!(windows) { "venv/Scripts" } else { "venv/bin" };

#[derive(Clone)]
pub struct Install {
    pub folder: PathBuf,
    pub record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub digest: String,
    /// Where its lock was, or was to be written.
    lock: LockFolder,
    pub ran_scripts: bool,
    pub runtime: Runtime,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Node(Node),
    /// A virtual environment links to one Python, and its scripts name their own folder.
    Python {
        path: PathBuf,
        folder: PathBuf,
    },
}

impl Install {
    pub fn open(folder: PathBuf) -> Option<Install> {
        Some(Install { record: read_json(&folder.join(RECORD)).ok()??, folder })
    }

    pub fn is_partial(folder: &Path) -> bool {
        folder.join(RECORD).try_exists().is_ok_and(|exists| !exists)
    }

    /// `node` is `None` for Python.
    pub fn create(
        store: &Store,
        manager: &Manager,
        (lock, owner): (&Lock, Owner),
        node: Option<&Node>,
    ) -> Result<Install> {
        let scratch = store.scratch(&format!("{}-", lock.version()))?;
        let folder = scratch.path().to_owned();
        let runtime = match node {
            Some(node) => {
                npm::install(manager, node, lock, &folder, manager.package.server.install_scripts)?;
                Runtime::Node(node.clone())
            }
            None => {
                uv::install(manager, lock, &folder)?;
                Runtime::Python { path: python_of(&folder)?, folder: folder.clone() }
            }
        };
        LockFolder(folder.join("lock")).write(lock)?;
        let record = Record {
            digest: lock.digest.clone(),
            lock: manager.package.lock_folder(owner).clone(),
            ran_scripts: manager.package.server.install_scripts,
            runtime,
        };
        let install = Install { folder, record };
        install.program(manager, lock)?;
        install.note_shipped(lock)?;
        write_json(&install.folder.join(RECORD), &install.record)?;
        let _ = scratch.keep();
        Ok(install)
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn lock(&self) -> Option<Lock> {
        LockFolder(self.folder.join("lock")).read().ok()?
    }

    pub fn modules(&self) -> PathBuf {
        self.folder.join("node_modules")
    }

    /// The file that each server running from here has locked.
    pub fn running(&self) -> PathBuf {
        self.folder.join("running")
    }

    pub fn programs(&self) -> PathBuf {
        match self.record.runtime {
            Runtime::Node(_) => self.modules().join(".bin"),
            Runtime::Python { .. } => self.folder.join(PROGRAMS_OF_A_VENV),
        }
    }

    pub fn program(&self, manager: &Manager, lock: &Lock) -> Result<PathBuf> {
        let package = lock.package();
        let Some(name) = manager.launch.program.as_deref().or(lock.default_program()) else {
            return fail(format!(
                "{package} has several programs or none; name one after --package"
            ));
        };
        let suffix = match lock.ecosystem {
            Ecosystem::Npm if cfg!(windows) => ".cmd",
            _ => std::env::consts::EXE_SUFFIX,
        };
        let path = self.programs().join(format!("{name}{suffix}"));
        match path.is_file() && !name.contains(std::path::is_separator) {
            true => Ok(path),
            false => fail(format!("{package} {} has no program {name}", lock.version())),
        }
    }

    pub fn serves(&self, manager: &Manager, lock: &Lock, node: Option<&Node>) -> bool {
        self.record.digest == lock.digest
            && self.record.ran_scripts == manager.package.server.install_scripts
            && self.program(manager, lock).is_ok()
            && match (&self.record.runtime, node) {
                (Runtime::Node(own), Some(node)) => own.kind == node.kind,
                _ => self.has_its_runtime(),
            }
    }

    pub fn has_its_runtime(&self) -> bool {
        match &self.record.runtime {
            Runtime::Node(node) => node.path.exists(),
            Runtime::Python { path, folder } => {
                *folder == self.folder
                    && python_of(folder).is_ok_and(|now| now == *path && now.exists())
            }
        }
    }

    /// As in another worktree, or under another Node.
    pub fn is_named_by_its_lock(&self) -> bool {
        let lock = self.record.lock.read().ok().flatten();
        lock.is_some_and(|lock| lock.digest == self.record.digest) && self.has_its_runtime()
    }

    /// Empty for Python, whose servers have no habit of saving beside their code.
    pub fn shipped(&self) -> Result<Shipped> {
        let path = self.folder.join(SHIPPED);
        read_json(&path)?.map_or_else(|| fail(format!("{} is missing", path.display())), Ok)
    }

    /// Below [`Install::modules`].
    pub fn saved(&self) -> Result<Vec<PathBuf>> {
        saved::find(&self.modules(), &self.shipped()?)
    }

    /// What a trial has saved, such as an empty database, would keep the real one out.
    pub fn forget_trial(&self, lock: &Lock) -> Result<()> {
        let shipped = self.shipped()?;
        let saved = saved::find(&self.modules(), &shipped)?;
        for file in saved.iter().filter(|file| !shipped.contains_key(&saved::key(file))) {
            let path = self.modules().join(file);
            fs::remove_file(&path).map_err(failed("remove", &path))?;
        }
        if saved.is_empty() { Ok(()) } else { self.note_shipped(lock) }
    }

    /// Takes the files as they are now for the package's own.
    fn note_shipped(&self, lock: &Lock) -> Result<()> {
        write_json(&self.folder.join(SHIPPED), &saved::inventory(&self.modules(), lock.names())?)
    }

    pub fn remove(&self) -> Result<()> {
        let remove = || {
            fs::remove_file(self.folder.join(RECORD))
                .and_then(|()| fs::remove_dir_all(&self.folder))
        };
        remove().map_err(failed("remove", &self.folder))
    }
}

fn python_of(folder: &Path) -> Result<PathBuf> {
    let name = format!("python{}", std::env::consts::EXE_SUFFIX);
    files::real_path(&folder.join(PROGRAMS_OF_A_VENV).join(name))
}
