//! The latest snapshot of the config for each folder that has clients, and for none.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use config::Config;
use mcp::log;
use mcp::sync::Lock;
use serde::Serialize;

use super::snapshot::{Hosting, Key, Snapshot};
use crate::clients::endpoint::Refusal;

/// Past this many projects, those without clients are forgotten.
const MAX_PROJECTS: usize = 256;

/// Why a file cannot be used as it is.
#[derive(Clone, PartialEq, Serialize)]
pub struct ConfigFault {
    pub message: String,
    /// If not, none of its servers is served.
    pub keeps_last_good: bool,
}

pub struct Configs {
    hosting: Arc<Hosting>,
    state: Mutex<State>,
}

#[derive(Clone)]
struct State {
    /// Counts the reloads.
    version: u64,
    user: Arc<Snapshot>,
    /// By folder, as its clients spell it.
    projects: HashMap<PathBuf, Project>,
    faults: Vec<ConfigFault>,
}

#[derive(Clone)]
struct Project {
    snapshot: Arc<Snapshot>,
    /// Why the snapshot is out of date, and only says which files to watch.
    refusal: Option<String>,
}

impl Project {
    /// Whether its folder was missing when it was read, so that it has the user's servers alone.
    fn was_deleted(&self) -> bool {
        self.snapshot.folder.is_none()
    }
}

/// What a reload has found.
#[derive(Default)]
pub struct Report {
    /// Lines for the log, each under a name.
    pub news: BTreeSet<(String, String)>,
    pub changed: Vec<Key>,
    faults: Vec<ConfigFault>,
}

impl Report {
    fn fault(&mut self, message: String, keeps_last_good: bool) {
        let consequence = match keeps_last_good {
            true => "keeping the last good config",
            false => "serving none of it until it is mended",
        };
        if self.news.insert(("config".to_owned(), format!("{consequence}: {message}"))) {
            self.faults.push(ConfigFault { message, keeps_last_good });
        }
    }
}

/// For a program that has no file to follow.
pub fn no_config() -> Config {
    Config::parse(Path::new(""), "").expect("an empty config is valid")
}

pub fn require_folder(project: &Path) -> Result<(), String> {
    if project.is_absolute() && project.is_dir() {
        return Ok(());
    }
    Err(format!(
        "the project must be an existing folder's absolute path, not {}",
        project.display()
    ))
}

impl Configs {
    pub fn new(user: Config, hosting: Hosting) -> Configs {
        let hosting = Arc::new(hosting);
        let user = Arc::new(Snapshot::new(user, None, hosting.clone()));
        let state = State { version: 0, user, projects: HashMap::new(), faults: Vec::new() };
        Configs { hosting, state: Mutex::new(state) }
    }

    pub fn user(&self) -> Arc<Snapshot> {
        self.state.locked().user.clone()
    }

    /// Those of the last reload, and each team's file that does not parse or is not trusted.
    pub fn faults(&self) -> Vec<ConfigFault> {
        let untrusted =
            BTreeSet::from_iter(self.projects().iter().filter_map(|it| it.config.untrusted()));
        let untrusted =
            untrusted.into_iter().map(|message| ConfigFault { message, keeps_last_good: false });
        self.state.locked().faults.iter().cloned().chain(untrusted).collect()
    }

    pub fn of(&self, project: Option<&Path>) -> Result<Arc<Snapshot>, Refusal> {
        let Some(folder) = project else { return Ok(self.user()) };
        let mut state = self.state.locked();
        let is_current = |project: &Project| !(project.was_deleted() && folder.is_dir());
        while !state.projects.get(folder).is_some_and(is_current) {
            let (user, version) = (state.user.clone(), state.version);
            // A folder may be slow to read.
            drop(state);
            let mut snapshot = self.in_folder(&user, folder).map_err(Refusal::Invalid)?;
            state = self.state.locked();
            state.make_room()?;
            if state.version == version {
                if let Some(earlier) = state.projects.get(folder) {
                    snapshot.clients = earlier.snapshot.clients.clone();
                }
                let project = Project { snapshot: Arc::new(snapshot), refusal: None };
                state.projects.insert(folder.into(), project);
            }
        }
        let Project { snapshot, refusal } = state.projects[folder].clone();
        refusal.map_or(Ok(snapshot), |cause| Err(Refusal::Invalid(cause)))
    }

    pub fn projects(&self) -> Vec<Arc<Snapshot>> {
        let state = self.state.locked();
        let served = state.projects.values().filter(|project| project.refusal.is_none());
        served.map(|project| project.snapshot.clone()).collect()
    }

    /// The files and the projects' folders that the snapshots were made from.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        let State { user, projects, .. } = self.state.locked().clone();
        let mut paths = BTreeSet::from_iter(user.files().to_vec());
        for (folder, project) in projects {
            // A team's file that comes or returns on the way up makes another project of it.
            let above = project.snapshot.folder.iter().flat_map(|real| real.ancestors());
            paths.extend(above.map(|it| it.join(config::TEAM_FILE)));
            paths.extend(project.snapshot.files().iter().cloned().chain([folder]));
        }
        paths
    }

    /// Reads all files again, since the `edited` paths have changed. Returns the servers that have.
    pub fn reload(&self, edited: &BTreeSet<PathBuf>) -> Vec<Key> {
        let (old, mut report) = (self.state.locked().clone(), Report::default());
        let loaded = load_again(&old, &mut report);
        let user_has_edited =
            loaded.is_some() && old.user.files().iter().any(|file| edited.contains(file));
        let config = loaded.unwrap_or_else(|| Config::clone(&old.user.config));
        let user = Snapshot::new(config, None, self.hosting.clone());
        let user = Arc::new(user.after(&old.user, &mut report));
        if !self.hosting.inherits_folder {
            for added in user.all().iter().filter(|it| !old.user.config.has_server(&it.key.name)) {
                if let Some(fault) = added.fault() {
                    report.news.insert((added.key.name.clone(), format!("skipped: {fault}")));
                }
            }
        }

        let mut projects = old.projects;
        projects.retain(|folder, project| project.snapshot.clients.any() || folder.is_dir());
        for (folder, project) in &mut projects {
            let snapshot = match self.in_folder(&user, folder) {
                Err(_) if !folder.is_dir() => {
                    Ok(Snapshot::new(Config::clone(&user.config), None, self.hosting.clone()))
                }
                read => read,
            };
            match snapshot {
                Ok(snapshot) => {
                    let snapshot = Arc::new(snapshot.after(&project.snapshot, &mut report));
                    *project = Project { snapshot, refusal: None };
                }
                Err(cause) => {
                    // A snapshot holds the user's config too, so it would hide a new filter.
                    let keeps_last_good = !user_has_edited && project.refusal.is_none();
                    project.refusal = (!keeps_last_good).then(|| cause.clone());
                    report.fault(cause, keeps_last_good);
                }
            }
        }
        *self.state.locked() =
            State { version: old.version + 1, user, projects, faults: report.faults };
        for (name, line) in report.news {
            log::line(&name, line);
        }
        report.changed
    }

    fn in_folder(&self, user: &Snapshot, folder: &Path) -> Result<Snapshot, String> {
        require_folder(folder)?;
        let real = config::files::real_path(folder).map_err(|cause| cause.to_string())?;
        let config = user.config.in_folder(&real).map_err(|error| error.to_string())?;
        Ok(Snapshot::new(config, Some(real), self.hosting.clone()))
    }
}

impl State {
    fn make_room(&mut self) -> Result<(), Refusal> {
        if self.projects.len() >= MAX_PROJECTS {
            self.projects.retain(|_, project| project.snapshot.clients.any());
        }
        // A stateless client never says that it has left, so a deleted folder may keep its clients.
        if self.projects.len() >= MAX_PROJECTS
            && self.projects.keys().filter(|folder| folder.is_dir()).count() >= MAX_PROJECTS
        {
            return Err(Refusal::Full(format!("{MAX_PROJECTS} projects have clients already")));
        }
        Ok(())
    }
}

/// The user's file, or `None` if the last good one is to stay.
fn load_again(old: &State, report: &mut Report) -> Option<Config> {
    let path = old.user.config.path();
    if path.as_os_str().is_empty() {
        return Some(no_config());
    }
    let mut snapshots = old.projects.values().map(|it| &it.snapshot).chain([&old.user]);
    let had_servers = snapshots.any(|snapshot| snapshot.config.server_names().len() > 0);
    // Editors remove or empty a file while they save it, so neither says what the user wants.
    let fault = match config::files::read_if_present(path) {
        Ok(Some(text)) if !text.is_empty() => match Config::parse(path, &text) {
            Ok(config) => return Some(config),
            Err(error) => error.to_string(),
        },
        Err(error) => error.to_string(),
        Ok(_) if old.user.config.server_names().len() == 0 => return None,
        Ok(Some(_)) => {
            format!("{} is empty; to serve nothing, leave a comment in it", path.display())
        }
        Ok(None) => config::Error::NoFile(path.into()).to_string(),
    };
    report.fault(fault, had_servers);
    None
}
