//! Runs the user's own npm and uv, with the variables that the launcher would have had.

pub mod npm;
pub mod uv;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use config::files;

use crate::launch::Launch;
use crate::runtime::Node;
use crate::store::Store;
use crate::{Lock, Package, Result, fail};

/// How much of a failed program's output is quoted.
const QUOTED_LINES: usize = 12;

pub struct Manager<'a> {
    pub package: &'a Package,
    pub launch: &'a Launch,
}

impl<'a> Manager<'a> {
    pub fn of(package: &'a Package) -> Result<Manager<'a>> {
        package.launch.as_ref().map(|launch| Manager { package, launch }).or_else(fail)
    }

    /// The newest releases that the command and `min_release_age` allow. `node` is `None` for Python.
    pub fn resolve(&self, store: &Store, node: Option<&Node>) -> Result<Lock> {
        let resolve = |cutoff: Option<&str>| {
            let scratch = store.scratch("resolve-")?;
            match node {
                Some(node) => npm::resolve(self, node, cutoff, scratch.path()),
                None => uv::resolve(self, cutoff, scratch.path()),
            }
        };
        let age = self.package.min_release_age;
        let cutoff = SystemTime::now().checked_sub(age).filter(|_| !age.is_zero());
        let Some(cutoff) = cutoff.map(|it| it.max(SystemTime::UNIX_EPOCH)) else {
            return resolve(None);
        };
        resolve(Some(&humantime::format_rfc3339_seconds(cutoff).to_string())).or_else(|error| {
            let text = error.to_string();
            let found_nothing = ["ETARGET", "ENOVERSIONS", "No solution found"];
            if !found_nothing.iter().any(|it| text.contains(it)) || resolve(None).is_err() {
                return Err(error);
            }
            fail(format!(
                "what it needs is younger than `min_release_age` ({}), or has no date in its \
                 registry; wait, or lower that key: {text}",
                humantime::format_duration(age)
            ))
        })
    }

    /// Why the launcher runs a copy that is already on this machine, if it does.
    pub fn provided_elsewhere(&self, store: &Store, node: Option<&Node>) -> Result<Option<String>> {
        let scratch = store.scratch("look-")?;
        match node {
            Some(node) => npm::provided_elsewhere(self, node, scratch.path()),
            None => uv::provided_elsewhere(self, scratch.path()),
        }
    }

    /// The server's `PATH`.
    pub fn search_path(&self) -> Vec<PathBuf> {
        env::split_paths(&self.variable("PATH").unwrap_or_default()).collect()
    }

    /// As the launcher would see it.
    fn variable(&self, name: &str) -> Option<String> {
        let own = self.package.process.env.iter().chain(&self.launch.settings);
        own.rev().find(|it| it.0 == name).map(|it| it.1.clone()).or_else(|| env::var(name).ok())
    }

    /// The one on `PATH`, which is what `npx` itself runs on.
    pub fn node(&self) -> Result<PathBuf> {
        self.find("node", self.search_path().into_iter().chain(self.launchers_folder()))
    }

    /// The one that belongs to the launcher.
    fn program(&self, name: &str) -> Result<PathBuf> {
        self.find(name, self.launchers_folder().into_iter().chain(self.search_path()))
    }

    fn launchers_folder(&self) -> Option<PathBuf> {
        Path::new(&self.package.process.command).parent().map(PathBuf::from)
    }

    fn find(&self, name: &str, folders: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
        let found = config::program::installed(name, folders).next();
        found.map_or_else(|| fail(format!("{name} is not on PATH; install it")), Ok)
    }

    pub fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        for name in &self.package.withheld {
            command.env_remove(name);
        }
        for (name, _) in &self.launch.settings {
            command.env_remove(name.to_uppercase());
        }
        let variables = self.package.process.env.iter().chain(&self.launch.settings).cloned();
        command.envs(variables).env("NO_COLOR", "1").current_dir(folder).stdin(Stdio::null());
        command
    }

    /// Returns what it printed.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        let program = PathBuf::from(command.get_program());
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(files::failed("run", &program))?;
        let ends_with_us = config::KillOnClose::new(child.id(), false)?;
        let output = child.wait_with_output()?;
        ends_with_us.disarm();
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        let said = config::Mask::new(&self.package.server.secrets)
            .hide(&String::from_utf8_lossy(&output.stderr));
        let lines = Vec::from_iter(said.lines().filter(|line| !line.trim().is_empty()));
        // npm says first what kind of failure it is, and uv says last.
        let quoted = match lines.len().checked_sub(QUOTED_LINES) {
            Some(cut @ 1..) => {
                [&lines[..QUOTED_LINES / 2], &["..."], &lines[cut + QUOTED_LINES / 2..]].concat()
            }
            _ => lines,
        };
        let name = program.file_stem().unwrap_or_default().display();
        fail(format!("{name} failed ({}):\n{}", output.status, quoted.join("\n")))
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).map_err(files::failed("write", path))
}

/// For what a package manager has just resolved.
fn checked(lock: std::result::Result<Lock, String>) -> Result<Lock> {
    lock.or_else(|flaw| fail(format!("it cannot be locked: {flaw}")))
}
