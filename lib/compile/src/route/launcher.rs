//! The command line that has wmcp start a server, for an agent with no shell environment.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use config::program::{self, STORED_PATH, lasting_folders};
use config::{Config, Process, paths};

#[derive(Default)]
pub struct Launcher {
    wmcp: String,
    /// Unless wmcp would find it by itself.
    config: Option<String>,
    /// Of this shell's PATH, which is how `npx` from nvm is found, and `node` after it.
    folders: Vec<PathBuf>,
    state_home: Option<String>,
    /// Their folders are never stored.
    projects: Vec<PathBuf>,
    /// What is left of each search path that an entry has stored.
    stored: RefCell<HashMap<String, Vec<PathBuf>>>,
}

/// What `wmcp serve` is to serve.
#[derive(Default)]
pub struct Serving<'a> {
    /// `None` for the hub.
    pub server: Option<&'a str>,
    pub flags: Vec<&'a str>,
    pub agent: Option<&'a str>,
    /// To be a bridge to this gateway, and not run the server.
    pub gateway: Option<&'a str>,
    pub starts_children: bool,
}

impl Launcher {
    pub fn find(config: &Config) -> Result<Launcher, String> {
        let here = config.project().map(Path::to_owned);
        let projects = Vec::from_iter(config.known_projects().into_iter().chain(here));
        let search_path = env::var_os("PATH").unwrap_or_default();
        let folders = lasting_folders(&search_path, &projects);

        let beside = env::current_exe().ok().and_then(|it| wmcp_in([it.parent()?.into()]).pop());
        let on_path = wmcp_in(folders.iter().cloned().chain(env::split_paths(&search_path)));
        let found = beside.as_ref().or(on_path.first());
        let found = found.ok_or("wmcp is neither beside twmcp nor on PATH")?;
        // A package manager's link outlives the versioned folder that it points into.
        let link = on_path.iter().find(|it| it.canonicalize().is_ok_and(|real| real == *found));

        let path = std::path::absolute(config.path()).map_err(|error| error.to_string())?;
        let is_usual = paths::home_config().is_ok_and(|usual| usual == path);
        Ok(Launcher {
            wmcp: text(link.unwrap_or(found))?,
            config: (!is_usual).then(|| text(&path)).transpose()?,
            state_home: paths::from_variable("XDG_STATE_HOME").map(|it| text(&it)).transpose()?,
            stored: RefCell::default(),
            folders,
            projects,
        })
    }

    /// The search path for an entry that has `stored`. A shell with fewer folders, such as cron's,
    /// takes none away. One with others counts only in a compile, or once a stored folder is gone.
    pub fn renewed_path(&self, stored: &str, is_compile: bool) -> Option<String> {
        let mut known = self.stored.borrow_mut();
        let left = known.entry(stored.into());
        let left = &*left.or_insert_with(|| lasting_folders(stored.as_ref(), &self.projects));
        let added = Vec::from_iter(self.folders.iter().filter(|it| !left.contains(it)));
        match is_compile {
            true if !added.is_empty() => joined(&self.folders),
            false if joined(left).as_deref() != Some(stored) => {
                joined(added.into_iter().chain(left))
            }
            _ => joined(left),
        }
    }

    /// One that says nothing of this machine, for a tracked file in `folder`. The servers are
    /// those of `config`, or else of the team's file.
    pub fn portable(config: Option<&Path>, folder: Option<&Path>) -> Result<Launcher, String> {
        let within = |path: &Path| {
            let rest = folder.and_then(|folder| path.strip_prefix(folder).ok());
            text(rest.ok_or("a tracked file cannot name a config outside the project")?)
        };
        let config = config.map(within).transpose()?;
        Ok(Launcher { wmcp: "wmcp".into(), config, ..Launcher::default() })
    }

    pub fn process(&self, serving: &Serving) -> Process {
        let Serving { server, agent, gateway, .. } = *serving;
        let config = self.config.as_deref().filter(|_| gateway.is_none());
        let flags = [("--gateway", gateway), ("--config", config), ("--agent", agent)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let flags = serving.flags.iter().copied().chain(flags);
        let args: Vec<&str> = match server {
            Some(name) if name.starts_with('-') => {
                ["serve"].into_iter().chain(flags).chain(["--", name]).collect()
            }
            name => ["serve"].into_iter().chain(name).chain(flags).collect(),
        };
        let search_path = serving.starts_children.then(|| joined(&self.folders)).flatten();
        let env = [(STORED_PATH, search_path), ("XDG_STATE_HOME", self.state_home.clone())];
        Process {
            command: self.wmcp.clone(),
            args: args.into_iter().map(str::to_owned).collect(),
            env: env.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
            ..Process::default()
        }
    }
}

/// The `wmcp` that entries are given.
pub fn wmcp_path(config: &Config) -> Result<String, String> {
    Ok(Launcher::find(config)?.wmcp)
}

/// Whether this command has wmcp serve a server of the config, and so only points at one.
pub fn is_launcher(process: &Process) -> bool {
    let words: Vec<_> = [&process.command].into_iter().chain(&process.args).collect();
    words.windows(3).any(|run| {
        Path::new(run[0]).file_stem().is_some_and(|stem| stem == "wmcp")
            && run[1] == "serve"
            && !run[2].contains("://")
    })
}

fn joined<'a>(folders: impl IntoIterator<Item = &'a PathBuf>) -> Option<String> {
    env::join_paths(folders).ok()?.into_string().ok().filter(|joined| !joined.is_empty())
}

fn text(path: &Path) -> Result<String, String> {
    path.to_str()
        .map(str::to_owned)
        .ok_or_else(|| format!("{} is not valid Unicode", path.display()))
}

fn wmcp_in(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    program::installed("wmcp", folders.into_iter()).map(|it| it.components().collect()).collect()
}
