//! A server as one agent in one folder gets it.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Config, Connection, paths};

use crate::definitions::environment::Neighbours;

pub struct Definition {
    pub server: config::Server,
    pub neighbours: Arc<Neighbours>,
    /// Where a child runs, or the project whose clients a remote is for. `None` is our own folder.
    pub folder: Option<PathBuf>,
    /// A version that is tried in place of the locked one.
    pub trial: Option<packages::Start>,
}

impl Definition {
    /// One that runs in its `cwd`, or else in our own folder.
    pub fn here(server: config::Server, neighbours: Arc<Neighbours>) -> Definition {
        let folder = match &server.connection {
            Connection::Stdio(process) => process.cwd.as_ref().map(PathBuf::from),
            _ => None,
        };
        Definition { server, neighbours, folder, trial: None }
    }

    /// One that runs in its `cwd`, or else in `project`, or else in a folder of its own: never
    /// wherever the gateway happens to have been started.
    pub fn in_gateway(
        server: config::Server,
        neighbours: Arc<Neighbours>,
        project: Option<&Path>,
    ) -> Result<Definition, String> {
        let mut definition = Definition::here(server, neighbours);
        let own = || paths::server_dir(&definition.server.name).map_err(|it| it.to_string());
        definition.folder = match (&definition.server.connection, definition.folder, project) {
            (Connection::Builtin(_), ..) => None,
            (Connection::Remote(_), _, project) => project.map(PathBuf::from),
            (_, Some(cwd), _) if cwd.is_absolute() => Some(cwd),
            (_, Some(cwd), Some(project)) => Some(project.join(cwd)),
            (_, None, Some(project)) => Some(project.into()),
            (_, Some(cwd), None) => Some(own()?.join(cwd)),
            (_, None, None) => Some(own()?),
        };
        Ok(definition)
    }

    /// The config that defines it, if one does.
    pub fn config(&self) -> Option<&Config> {
        self.neighbours.config.as_deref()
    }

    /// What to mask in this server's words, given those that it was started with. A child may read
    /// the dotenv file, or be given another server's key.
    pub fn secrets(&self, mut own: Vec<String>) -> Vec<String> {
        if self.config().is_some() {
            // The config knows better which of its values are only paths.
            own.retain(|secret| !self.server.secrets.contains(secret));
            own.extend(self.neighbours.secrets().iter().cloned());
        }
        own.extend(self.passed_secrets());
        own
    }

    /// The values of the variables in a child's `pass_env`, by name.
    pub fn passed(&self) -> Vec<(&str, String)> {
        let Connection::Stdio(process) = &self.server.connection else { return Vec::new() };
        process.pass_env.iter().flat_map(|name| Some((&**name, env::var(name).ok()?))).collect()
    }

    pub fn passed_secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for (name, value) in self.passed() {
            let found = config::secret::find(name, &value);
            secrets.extend(found.into_iter().map(|found| value[found.range].to_owned()));
        }
        secrets
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.server.connection, Connection::Builtin(_))
    }

    /// Whether a process that was started for one will do for the other.
    pub fn launches_like(&self, other: &Definition) -> bool {
        let (one, another) = (&self.server, &other.server);
        (&one.name, &one.connection, &one.commands, &self.folder)
            == (&another.name, &another.connection, &another.commands, &other.folder)
            && self.sandbox() == other.sandbox()
    }

    /// Its grants, with the project that they and its home belong to.
    fn sandbox(&self) -> Option<(&config::Sandbox, Option<&Path>)> {
        Some((self.server.sandbox.as_ref()?, self.config().and_then(Config::project)))
    }
}
