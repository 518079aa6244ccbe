//! The config as the clients in one folder see it at one time, with each server's last good definition.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use config::{Config, Connection, Layer};
use mcp::sync::Lock;

use super::configs::Report;
use super::definition::Definition;
use super::environment::Neighbours;
use crate::users::Users;

/// What is served whatever the config says, and how.
pub struct Hosting {
    /// The config's own of the same name win.
    pub servers: Vec<config::Server>,
    /// Whether children run in our own folder, as on stdio.
    pub inherits_folder: bool,
}

/// What the figures of a server are kept under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    /// Set if that agent's overrides change anything.
    pub agent: Option<String>,
    /// Set for a project's own server.
    pub project: Option<PathBuf>,
}

/// What a name means to one agent.
#[derive(Clone)]
pub struct Lookup {
    pub key: Key,
    pub definition: Result<Arc<Definition>, String>,
    /// The definition is sound, but only for a client that names its project.
    pub needs_project: bool,
    /// Why this is the definition from before an edit.
    pub faulty_edit: Option<String>,
}

pub struct Snapshot {
    pub config: Arc<Config>,
    /// A real path.
    pub folder: Option<PathBuf>,
    /// Of this snapshot, and of those that it follows.
    pub clients: Users,
    hosting: Arc<Hosting>,
    neighbours: Arc<Neighbours>,
    files: OnceLock<Vec<PathBuf>>,
    /// Those that have been asked for, by name.
    servers: Mutex<BTreeMap<String, Variants>>,
}

/// Under `None`, and under each agent that has overrides. An agent that may not have it gets `None`.
type Variants = Vec<(Option<String>, Option<Arc<Lookup>>)>;

fn each(variants: &Variants) -> impl Iterator<Item = &Arc<Lookup>> {
    variants.iter().filter_map(|(_, lookup)| lookup.as_ref())
}

impl Snapshot {
    pub fn new(config: Config, folder: Option<PathBuf>, hosting: Arc<Hosting>) -> Snapshot {
        let config = Arc::new(config);
        let neighbours = Neighbours::of(config.clone());
        let (clients, files, servers) = Default::default();
        Snapshot { config, folder, clients, hosting, neighbours, files, servers }
    }

    pub fn find(&self, name: &str, agent: Option<&str>) -> Option<Arc<Lookup>> {
        let mut servers = self.servers.locked();
        if !servers.contains_key(name) {
            servers.insert(name.to_owned(), self.variants(name)?);
        }
        let variants = &servers[name];
        if let Some((_, own)) = variants.iter().find(|(whose, _)| whose.as_deref() == agent) {
            return own.clone();
        }
        let (_, plain) = &variants[0];
        plain.clone().filter(|_| self.config.is_enabled(name, agent))
    }

    /// Those whose edit, or coming into being, changes this snapshot.
    pub fn files(&self) -> &[PathBuf] {
        self.files.get_or_init(|| self.config.files())
    }

    /// Every server, with each agent's overrides of it.
    pub fn all(&self) -> Vec<Arc<Lookup>> {
        let fixed = self.hosting.servers.iter().map(|server| server.name.as_str());
        for name in fixed.chain(self.config.server_names()) {
            self.find(name, None);
        }
        self.servers.locked().values().flat_map(each).cloned().collect()
    }

    /// Takes the place of `earlier`, and keeps those of its definitions that an edit has only spoiled.
    pub fn after(mut self, earlier: &Snapshot, report: &mut Report) -> Snapshot {
        let Report { news, changed, .. } = report;
        self.clients = earlier.clients.clone();
        for (name, old) in earlier.servers.locked().iter() {
            let Some(mut new) = self.variants(name) else {
                changed.extend(each(old).map(|lookup| lookup.key.clone()));
                continue;
            };
            let fault = each(&new).find_map(|lookup| lookup.fault());
            if let Some(fault) = fault.filter(|_| self.may_keep(name, old)) {
                news.insert((name.clone(), format!("keeping its last good definition: {fault}")));
                let faulty_edit = Some(fault.to_owned());
                new.clone_from(old);
                for lookup in new.iter_mut().filter_map(|(_, lookup)| lookup.as_mut()) {
                    Arc::make_mut(lookup).faulty_edit.clone_from(&faulty_edit);
                }
            }
            for lookup in each(&new).filter(|lookup| !each(old).any(|old| old.is_like(lookup))) {
                news.insert((name.clone(), lookup.fault().unwrap_or("reloaded").to_owned()));
                changed.push(lookup.key.clone());
            }
            self.servers.locked().insert(name.clone(), new);
        }
        self
    }

    fn may_keep(&self, name: &str, old: &Variants) -> bool {
        let was_sound = old[0].1.is_some() && each(old).all(|lookup| lookup.fault().is_none());
        // The last good definition may have more access than the user now means to give.
        let is_barred = self.config.is_refused(name) || self.config.asks_for_sandbox(name);
        was_sound && !is_barred && self.config.is_enabled(name, None)
    }

    fn variants(&self, name: &str) -> Option<Variants> {
        if !self.config.has_server(name) {
            let server = self.hosting.servers.iter().find(|server| server.name == name)?;
            let definition = Ok(Arc::new(Definition::here(server.clone(), Arc::default())));
            let key = Key { name: name.to_owned(), agent: None, project: None };
            let lookup = Lookup { key, definition, needs_project: false, faulty_edit: None };
            return Some(vec![(None, Some(Arc::new(lookup)))]);
        }
        let plain = self.resolve(name, None);
        let mut variants = vec![(None, plain.clone())];
        for agent in self.config.overridden_agents(name) {
            let own = self.resolve(name, Some(agent));
            let changes_nothing =
                plain.as_ref().zip(own.as_ref()).is_some_and(|(a, b)| a.is_like(b));
            variants
                .push((Some(agent.to_owned()), if changes_nothing { plain.clone() } else { own }));
        }
        Some(variants)
    }

    fn resolve(&self, name: &str, agent: Option<&str>) -> Option<Arc<Lookup>> {
        if !self.config.is_enabled(name, agent) {
            return None;
        }
        let is_projects = self.config.layer(name) != Some(Layer::User);
        let project = self.config.project().filter(|_| is_projects).map(PathBuf::from);
        let key = Key { name: name.to_owned(), agent: agent.map(str::to_owned), project };
        let needs_project = self.folder.is_none()
            && !self.hosting.inherits_folder
            && self.config.needs_project(name, agent);
        let definition = match needs_project {
            true => Err(format!(
                "the server '{name}' works in a project's folder: add `?project=PATH` to the URL, \
                 give it an absolute `cwd`, or reach it with `wmcp serve`"
            )),
            false => self.define(name, agent).map(Arc::new),
        };
        Some(Arc::new(Lookup { key, definition, needs_project, faulty_edit: None }))
    }

    fn define(&self, name: &str, agent: Option<&str>) -> Result<Definition, String> {
        let server = self.config.resolve(name, agent).map_err(|error| error.to_string())?;
        if let Connection::Builtin(builtin) = &server.connection {
            builtins::find(builtin)?;
        }
        match self.hosting.inherits_folder {
            true => Ok(Definition::here(server, self.neighbours.clone())),
            false => {
                Definition::in_gateway(server, self.neighbours.clone(), self.folder.as_deref())
            }
        }
    }
}

impl Lookup {
    /// What the user has to mend.
    pub fn fault(&self) -> Option<&str> {
        self.definition.as_ref().err().filter(|_| !self.needs_project).map(String::as_str)
    }

    /// Whether it may act with the user's credentials, as all but the built-in servers do.
    pub fn is_private(&self) -> bool {
        !self.definition.as_ref().is_ok_and(|definition| definition.is_builtin())
    }

    pub fn is_like(&self, other: &Lookup) -> bool {
        match (&self.definition, &other.definition) {
            (Ok(one), Ok(other)) => one.server == other.server && one.folder == other.folder,
            (Err(one), Err(other)) => one == other,
            _ => false,
        }
    }
}
