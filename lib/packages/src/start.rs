//! What runs in place of a launcher.

use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use config::Process;

use crate::activate::{activate, refuse_if_saving};
use crate::install::{Install, Runtime};
use crate::launch::{Ecosystem, Launcher};
use crate::manager::Manager;
use crate::runtime::Node;
use crate::store::{InUse, Store, exclude};
use crate::{Lock, Package, Refusal, Result, State, fail, npx};

/// One start of a package server.
#[derive(Clone, Default)]
pub struct Start {
    /// `None` if it runs as it is written.
    pub installed: Option<Installed>,
    /// Its process must be given this.
    pub in_use: Option<InUse>,
    /// What became of its saved files.
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Installed {
    pub process: Process,
    /// Holds the package and all below it.
    pub folder: PathBuf,
    pub version: String,
}

impl Package {
    /// Runs no package manager, unless the locked files are missing. Then it installs them first.
    pub fn start(&self) -> Result<Start> {
        match self.state() {
            State::Refused(why) => fail(format!("'{}' is refused: {why}", self.server.name)),
            State::Locked(lock) => self.start_locked(&lock).or_else(|cause| {
                let (package, version) = (lock.package(), lock.version());
                fail(format!("cannot start {package} {version}, as it is locked: {cause}"))
            }),
            State::Unlocked | State::AsWritten(_) => match self.sandbox_obstacle() {
                Some(why) => fail(format!("'{}' is refused: {why}", self.server.name)),
                None => Ok(self.start_as_written()),
            },
        }
    }

    /// In a sandbox its launcher would have neither its cache nor the registry.
    pub fn sandbox_obstacle(&self) -> Option<Refusal> {
        const RULE: &str = "a sandboxed server that npx or uvx fetches has to be locked";
        self.server.sandbox.as_ref()?;
        let (cause, fix) = match self.state() {
            State::Unlocked => (RULE.into(), self.install_command()),
            State::AsWritten(why) => {
                (format!("{RULE}, and this one cannot be: {why}"), "twmcp edit".into())
            }
            State::Locked(_) | State::Refused(_) => return None,
        };
        Some(Refusal { cause, fix })
    }

    /// Whether a start would find everything in place.
    pub fn is_installed(&self) -> bool {
        self.installed_program().is_some()
    }

    /// What such a start would run, without the server's own arguments.
    pub fn installed_program(&self) -> Option<Vec<String>> {
        let State::Locked(lock) = self.state() else { return None };
        let start = self.settled(&self.store().ok()?, &Manager::of(self).ok()?, &lock).ok()??;
        let Process { command, mut args, .. } = start.installed?.process;
        args.truncate(args.len() - self.launch.as_ref().ok()?.args.len());
        Some([vec![command], args].concat())
    }

    /// Such a server needs nothing of ours, so no failure here stops it.
    fn start_as_written(&self) -> Start {
        let Ok(store) = self.store() else { return Start::default() };
        let launch = self.launch.as_ref().ok().filter(|it| it.launcher == Launcher::Npx);
        Start {
            installed: None,
            notes: npx::return_saved(&store, self).unwrap_or_else(|it| vec![it.to_string()]),
            in_use: launch.and_then(|_| npx::in_use(&store).ok()),
        }
    }

    fn start_locked(&self, lock: &Lock) -> Result<Start> {
        let (store, manager) = (self.store()?, Manager::of(self)?);
        if let Some(start) = self.settled(&store, &manager, lock)? {
            return Ok(start);
        }
        let _alone = store.lock()?;
        // An update may have ended while we waited.
        let State::Locked(lock) = &self.state() else { return fail("its lock has just changed") };
        if let Some(busy) = holder_of_saved_files(&store, &manager, lock) {
            return start(&manager, (&busy, lock), None, &busy.running());
        }
        let node = find_node(&store, &manager)?;
        let install = self.find_or_install(&store, (lock, self.owner()), node.as_ref())?.0;
        let notes = activate(&store, &manager, (&install, lock), node.as_ref())?;
        store.sweep();
        Ok(Start { notes, ..start(&manager, (&install, lock), node.as_ref(), &install.running())? })
    }

    /// The usual start, which waits for nobody.
    fn settled(&self, store: &Store, manager: &Manager, lock: &Lock) -> Result<Option<Start>> {
        let status = store.status();
        let current = status.current.as_ref().filter(|_| status.is_settled);
        let Some(install) = current.and_then(|name| store.install(name)) else { return Ok(None) };
        let node = find_node(store, manager)?;
        if node != status.node || !install.serves(manager, lock, node.as_ref()) {
            return Ok(None);
        }
        let start = start(manager, (&install, lock), node.as_ref(), &install.running())?;
        // Its files may have left before it was marked as in use.
        Ok((store.status() == status).then_some(start))
    }

    /// Also returns whether it is new. The caller holds the store's lock.
    pub(crate) fn find_or_install(
        &self,
        store: &Store,
        (lock, owner): (&Lock, crate::Owner),
        node: Option<&Node>,
    ) -> Result<(Install, bool)> {
        let manager = Manager::of(self)?;
        match store.installs().into_iter().find(|it| it.serves(&manager, lock, node)) {
            Some(install) => Ok((install, false)),
            None => Ok((Install::create(store, &manager, (lock, owner), node)?, true)),
        }
    }
}

/// `None` for Python.
pub(crate) fn find_node(store: &Store, manager: &Manager) -> Result<Option<Node>> {
    let is_npm = manager.launch.ecosystem() == Ecosystem::Npm;
    is_npm.then(|| Node::find(manager, store.status().node.as_ref())).transpose()
}

/// Two agents may have two Nodes. While one runs the locked version with saved files, the other
/// joins it on that Node, so that both see the same data.
fn holder_of_saved_files(store: &Store, manager: &Manager, lock: &Lock) -> Option<Install> {
    let status = store.status();
    let current = store.install(status.current.as_ref().filter(|_| status.is_settled)?)?;
    let is_busy = matches!(exclude(&current.running()), Ok(None));
    (is_busy && current.serves(manager, lock, None) && refuse_if_saving(&current).is_err())
        .then_some(current)
}

/// Marks `running` as in use. Without `node`, an npm package gets the one that installed it.
pub(crate) fn start(
    manager: &Manager,
    (install, lock): (&Install, &Lock),
    node: Option<&Node>,
    running: &Path,
) -> Result<Start> {
    let (launch, written) = (manager.launch, &manager.package.process);
    let program = install.program(manager, lock)?;
    let runtime = match &install.record.runtime {
        Runtime::Node(own) => node.unwrap_or(own).path.clone(),
        Runtime::Python { path, .. } => path.clone(),
    };
    let interpreter =
        (lock.ecosystem == Ecosystem::Npm && is_for_node(&program)).then_some(&runtime);
    let words = interpreter.into_iter().chain([&program]).map(|it| it.display().to_string());
    let mut words = words.chain(launch.args.iter().cloned());
    // As under npx and uvx, the programs of its packages come first.
    let search_path = [install.programs()].into_iter().chain(manager.search_path());
    let search_path = env::join_paths(search_path).map_err(std::io::Error::other)?;
    let mut env = written.env.clone();
    env.extend(launch.env.iter().cloned());
    env.retain(|(name, _)| name != "PATH");
    env.push(("PATH".into(), search_path.to_string_lossy().into()));
    let command = words.next().unwrap_or_default();
    let installed = Installed {
        process: Process { command, args: words.collect(), env, ..written.clone() },
        folder: install.folder.clone(),
        version: lock.version().into(),
    };
    Ok(Start { installed: Some(installed), in_use: Some(InUse::take(running)?), notes: Vec::new() })
}

/// A program may also be native, or give Node flags of its own. The system starts those.
fn is_for_node(program: &Path) -> bool {
    let mut line = Vec::new();
    let read =
        File::open(program).and_then(|it| BufReader::new(it.take(64)).read_until(b'\n', &mut line));
    read.is_ok() && line.trim_ascii() == b"#!/usr/bin/env node"
}
