//! One package server, and what its lock says. Nothing here runs a program.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use config::text::{shell_word, with_plain_lines};
use config::{Config, Connection, Process, Server, files};

use crate::launch::{self, Launch, Unlockable};
use crate::place::{LockFolder, Places};
use crate::store::Store;
use crate::{Lock, Owner, Result, trust};

/// A server that a launcher such as `npx` or `uvx` fetches.
#[derive(Clone)]
pub struct Package {
    pub(crate) server: Server,
    pub(crate) process: Process,
    pub(crate) launch: std::result::Result<Launch, Unlockable>,
    pub(crate) places: Places,
    /// Where it runs.
    pub(crate) folder: Option<PathBuf>,
    /// The project whose server it is, if it is not the user's for all of them.
    pub(crate) project: Option<PathBuf>,
    pub(crate) min_release_age: Duration,
    pub(crate) withheld: Vec<OsString>,
}

pub enum State {
    /// It runs as it is written, and `wmcp install` would lock it.
    Unlocked,
    /// It runs as it is written, for this reason.
    AsWritten(String),
    Locked(Lock),
    /// It does not run.
    Refused(Refusal),
}

pub struct Refusal {
    pub cause: String,
    /// A line for a shell.
    pub fix: String,
}

impl Package {
    /// `None` unless `server`, which `config` defines, is a package server.
    pub fn of(config: &Config, server: &Server) -> Option<Package> {
        let Connection::Stdio(process) = &server.connection else { return None };
        let mut launch = launch::parse(&process.command, &process.args)?;
        if server.windows && !cfg!(windows) {
            launch = Err("it is a Windows program".into());
        }
        Some(Package {
            places: Places::of(config, &server.name, agent_of(config, &server.name, &launch)),
            folder: process
                .cwd
                .as_ref()
                .map(PathBuf::from)
                .or_else(|| std::env::current_dir().ok()),
            project: config.defining_project(&server.name).map(PathBuf::from),
            min_release_age: config.min_release_age(),
            withheld: Vec::new(),
            server: server.clone(),
            process: process.clone(),
            launch,
        })
    }

    /// The same by name, even for a server that is switched off or lacks a secret.
    pub fn named(config: &Config, name: &str, agent: Option<&str>) -> Option<Package> {
        Package::of(config, &best_known(config, name, agent)?)
    }

    /// A server's package, and that of each agent whose overrides ask for another.
    pub fn variants<'a>(config: &'a Config, name: &'a str) -> Vec<(Option<&'a str>, Package)> {
        let mut found = Vec::<(_, Package)>::new();
        let mut agents = Vec::from_iter(config.variants(name));
        agents.sort_by_key(|agent| !config.is_enabled(name, *agent));
        for agent in agents {
            let is_new =
                |it: &Package| found.iter().all(|(_, known)| known.places.own != it.places.own);
            let package = Package::named(config, name, agent).filter(is_new);
            found.extend(package.map(|package| (agent, package)));
        }
        found
    }

    /// Runs npm and uv as the server itself would run: in `folder`, and without these variables.
    pub fn within(self, folder: Option<PathBuf>, withheld: Vec<OsString>) -> Package {
        Package { folder: folder.or(self.folder), withheld, ..self }
    }

    pub fn state(&self) -> State {
        if !self.server.lock {
            return State::AsWritten("it has `lock = false`".into());
        }
        match (self.stored_lock(), &self.launch) {
            (Err(refusal), _) => State::Refused(refusal),
            (Ok(None), Ok(_)) => State::Unlocked,
            (Ok(None), Err(why)) => State::AsWritten(why.clone()),
            (Ok(Some(lock)), Ok(launch)) if lock.fits(launch) => State::Locked(lock),
            (Ok(Some(lock)), launch) => {
                let (package, version) = (lock.package(), lock.version());
                let asked = match launch {
                    Ok(launch) => format!("asks for {}", launch.request()),
                    Err(why) => format!("cannot be locked, since {why}"),
                };
                let mend = match self.places.team {
                    Some(_) => "mend .twmcp.toml",
                    None => "mend it with `twmcp edit`",
                };
                let cause = format!(
                    "its lock, of {package} {version}, does not fit its command, which {asked}. \
                     If that is a mistake, {mend}. If not, the lock has to follow"
                );
                State::Refused(Refusal { cause, fix: self.install_command() })
            }
        }
    }

    /// The locked version.
    pub fn version(&self) -> Option<String> {
        match self.state() {
            State::Locked(lock) => Some(lock.version().into()),
            _ => None,
        }
    }

    /// Whose lock counts. A team's comes before the user's own.
    pub fn owner(&self) -> Owner {
        match &self.places.team {
            Some((_, folder)) if folder.exists() => Owner::Team,
            _ => Owner::User,
        }
    }

    /// Changes whenever the lock does, and is the same in every checkout that has it.
    pub fn fingerprint(&self) -> Option<u64> {
        let files = self.lock_folder(self.owner()).candidates().into_iter();
        let text =
            files.filter(|_| self.server.lock).find_map(|file| files::read_text(&file).ok())?;
        Some(config::hash::stable_hash(with_plain_lines(&text).bytes()))
    }

    /// How long ago a lock was last written, or found to be the newest.
    pub fn age(&self, lock: &Lock) -> Option<Duration> {
        let checked = self.store().ok().and_then(|store| store.checked());
        SystemTime::now().duration_since(lock.updated().max(checked)?).ok()
    }

    /// What the server has saved inside its installed package.
    pub fn saved_files(&self) -> Vec<PathBuf> {
        self.store().map(|store| store.saved_files()).unwrap_or_default()
    }

    /// For a server that can no longer be locked.
    pub(crate) fn remove_lock(&self) -> Result<()> {
        if let Some((root, folder)) = self.places.team.as_ref().filter(|it| it.1.exists()) {
            folder.check_inside(root)?;
            folder.remove()?;
            trust::renew(root, &self.places.name, None)?;
        }
        self.places.own.remove()
    }

    /// The lock that counts, whether or not it fits the command.
    pub(crate) fn stored_lock(&self) -> std::result::Result<Option<Lock>, Refusal> {
        let folder = self.lock_folder(self.owner());
        let lock = folder.read().map_err(|flaw| {
            let folder = shell_word(&folder.0.to_string_lossy());
            let fix = format!("rm -r {folder} && {}", self.install_command());
            Refusal { cause: format!("{flaw}; restore it, or lock anew"), fix }
        })?;
        let Some((root, folder)) = &self.places.team else { return Ok(lock) };
        let name = &self.places.name;
        let change = match (&lock, self.owner()) {
            (Some(lock), Owner::Team) if !trust::holds(root, name, lock) => "is not trusted",
            (None, _) if trust::is_missing(root, name) => "was removed",
            _ => return Ok(lock),
        };
        let cause = format!("its lock {} {change}", folder.0.display());
        Err(Refusal { cause, fix: "twmcp trust".into() })
    }

    pub(crate) fn write_lock(&self, owner: Owner, lock: &Lock) -> Result<()> {
        let Some((root, folder)) = self.places.team.as_ref().filter(|_| owner == Owner::Team)
        else {
            return self.places.own.write(lock);
        };
        folder.check_inside(root)?;
        folder.write(lock)?;
        trust::renew(root, &self.places.name, Some(lock))?;
        self.places.own.remove()
    }

    pub(crate) fn lock_folder(&self, owner: Owner) -> &LockFolder {
        let team = self.places.team.as_ref().filter(|_| owner == Owner::Team);
        team.map_or(&self.places.own, |(_, folder)| folder)
    }

    pub(crate) fn store(&self) -> Result<Store> {
        self.places.group.store(&self.places.name)
    }

    pub(crate) fn install_command(&self) -> String {
        let scope = if self.owner() == Owner::Team { " --scope project" } else { "" };
        format!("wmcp install{scope} {}", shell_word(&self.server.name))
    }
}

fn best_known(config: &Config, name: &str, agent: Option<&str>) -> Option<Server> {
    let written = config.unexpanded(name, agent).ok()?;
    let expanded = || config.expand(written.clone(), agent);
    Some(config.resolve(name, agent).or_else(|_| expanded()).unwrap_or(written))
}

/// The first agent whose overrides ask for these packages, unless the server itself does.
fn agent_of<'a>(
    config: &'a Config,
    name: &'a str,
    launch: &std::result::Result<Launch, Unlockable>,
) -> Option<&'a str> {
    config.overridden_agents(name).next()?;
    let asks_alike = |agent: &Option<&str>| {
        let Some(Connection::Stdio(process)) =
            best_known(config, name, *agent).map(|it| it.connection)
        else {
            return false;
        };
        match (launch::parse(&process.command, &process.args), launch) {
            (Some(Ok(theirs)), Ok(ours)) => theirs.asks_like(ours),
            (theirs, ours) => matches!((theirs, ours), (Some(Err(_)), Err(_))),
        }
    };
    config.variants(name).find(asks_alike)?
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}; run `{}`", self.cause, self.fix)
    }
}

impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> std::io::Error {
        std::io::Error::other(refusal.to_string())
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            State::Unlocked => out.write_str("not locked; `wmcp install` locks it"),
            State::AsWritten(why) => write!(out, "runs as it is written: {why}"),
            State::Locked(lock) => write!(out, "locked at {} {}", lock.package(), lock.version()),
            State::Refused(why) => write!(out, "refused: {why}"),
        }
    }
}
