//! Where a server's lock and its installs are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use config::files::{self, Access, Staged};
use config::{Config, Layer};

use crate::launch::Ecosystem;
use crate::store::Store;
use crate::{Lock, Result, fail};

/// A team's locks, in a project's root.
pub const TEAM_LOCKS: &str = ".twmcp.locks";
const ECOSYSTEMS: [Ecosystem; 2] = [Ecosystem::Npm, Ecosystem::Python];
/// Holds the locks of projects' servers. No server's folder can have this name.
const PROJECTS: &str = "@projects";

/// Whose lock it is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    User,
    Team,
}

/// The user's servers for all projects, or those of one project.
#[derive(Clone)]
pub struct Group {
    /// Where the user's own locks are.
    locks: PathBuf,
    root: Option<PathBuf>,
}

/// Those of one server.
#[derive(Clone)]
pub struct Places {
    /// Fit to be a file's name.
    pub name: String,
    pub group: Group,
    pub own: LockFolder,
    /// With the project's root, for a server that the team's file defines.
    pub team: Option<(PathBuf, LockFolder)>,
}

/// The folder of one server's lock. It need not exist.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LockFolder(pub PathBuf);

impl Group {
    pub fn of(config: &Config, root: Option<&Path>) -> Group {
        let mut locks = config.locks_folder();
        if let Some(root) = root {
            locks.extend([PROJECTS, &project_name(root)]);
        }
        Group { locks, root: root.map(PathBuf::from) }
    }

    pub fn own(&self, name: &str) -> LockFolder {
        LockFolder(self.locks.join(name))
    }

    pub fn team(&self, name: &str) -> Option<LockFolder> {
        Some(LockFolder(self.root.as_ref()?.join(TEAM_LOCKS).join(name)))
    }

    /// It is the same whoever owns the lock, and in every worktree.
    pub fn store(&self, name: &str) -> Result<Store> {
        Ok(Store::at(stores()?.join(format!("{name}{}", self.suffix()))))
    }

    /// All that have a lock or a store.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let names_in = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.flat_map(|entry| entry.file_name().into_string())
        };
        let suffix = self.suffix();
        let stored =
            names_in(stores()?).filter_map(|it| Some(it.strip_suffix(&suffix)?.to_owned()));
        let team = self.root.iter().flat_map(|root| names_in(root.join(TEAM_LOCKS)));
        Ok(stored
            .chain(team)
            .chain(names_in(self.locks.clone()))
            .filter(|it| it != PROJECTS)
            .collect())
    }

    /// Follows no symlink: moving the locks into one's dotfiles must not part a server from its files.
    fn suffix(&self) -> String {
        format!("-{}", &crate::sha256(portable(&self.locks).as_bytes())[..12])
    }
}

impl Places {
    /// `agent` is one whose overrides ask for other packages.
    pub fn of(config: &Config, server: &str, agent: Option<&str>) -> Places {
        let name =
            Vec::from_iter([Some(server), agent].into_iter().flatten().map(escaped)).join("@");
        let group = Group::of(config, config.defining_project(server));
        let is_teams = config.defining_layer(server) == Some(Layer::Team);
        let team = group.root.clone().zip(group.team(&name)).filter(|_| is_teams);
        Places { own: group.own(&name), team, group, name }
    }
}

/// Whether a lock's name is this server's, for any agent.
pub fn is_variant_of(name: &str, server: &str) -> bool {
    name.split('@').next() == Some(&escaped(server))
}

pub fn stores() -> Result<PathBuf> {
    Ok(config::paths::state_dir()?.join("packages"))
}

/// Whether the user or this project's team has taken to locking.
pub fn any_is_locked(config: &Config) -> bool {
    let team = config.project().map(|root| root.join(TEAM_LOCKS));
    let is_filled = |folder| fs::read_dir(folder).is_ok_and(|mut it| it.next().is_some());
    [config.locks_folder()].into_iter().chain(team).any(is_filled)
}

fn project_name(root: &Path) -> String {
    let root = config::repository(root);
    let name = escaped(&root.file_name().unwrap_or_default().to_string_lossy());
    format!("{name}-{}", &crate::sha256(portable(&root).as_bytes())[..8])
}

/// From the home folder, so that it is the same on another machine with the same dotfiles.
fn portable(path: &Path) -> String {
    let homes =
        config::paths::home().into_iter().flat_map(|home| [files::real_path(&home), Ok(home)]);
    let below = homes.flatten().find_map(|home| path.strip_prefix(home).ok());
    below.unwrap_or(path).to_string_lossy().replace('\\', "/")
}

pub fn escaped(name: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}

impl LockFolder {
    /// Each file that a lock may be.
    pub fn candidates(&self) -> [PathBuf; 2] {
        ECOSYSTEMS.map(|it| self.0.join(it.lock_file()))
    }

    pub fn exists(&self) -> bool {
        self.candidates().iter().any(|path| path.symlink_metadata().is_ok())
    }

    pub fn read(&self) -> Result<Option<Lock>> {
        let mut found = ECOSYSTEMS.into_iter().zip(self.candidates());
        let Some((ecosystem, path)) = found.find(|(_, path)| path.symlink_metadata().is_ok())
        else {
            return Ok(None);
        };
        match Lock::parse(ecosystem, &files::read_text(&path)?) {
            Ok(lock) => Ok(Some(lock)),
            Err(flaw) => fail(format!("the lock {} is refused: {flaw}", path.display())),
        }
    }

    pub fn write(&self, lock: &Lock) -> Result<()> {
        let path = self.0.join(lock.ecosystem.lock_file());
        files::remove_stale(&path);
        Staged::new(&path, lock.text().as_bytes(), Access::Unchanged)?.replace()?;
        self.candidates().iter().filter(|other| **other != path).try_for_each(|it| remove(it))
    }

    /// A repository's symlink must not lead a write out of it.
    pub fn check_inside(&self, root: &Path) -> Result<()> {
        let is_plain = |path: &PathBuf| config::is_inside(root, path) && !path.is_symlink();
        match self.candidates().iter().all(is_plain) {
            true => Ok(()),
            false => fail(format!("{} is reached through a symlink", self.0.display())),
        }
    }

    pub fn remove(&self) -> Result<()> {
        self.candidates().iter().try_for_each(|path| remove(path))?;
        // Fails unless it is empty.
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.map_err(files::failed("remove", path)),
    }
}
