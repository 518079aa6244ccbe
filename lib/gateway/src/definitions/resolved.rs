//! The one server that a command line names.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use builtins::Settings;
use config::Config;
use mcp::Server;

use super::configs::no_config;
use super::definition::Definition;
use super::environment::Neighbours;
use crate::clients::endpoint::{ClientKind, Endpoint};
use crate::clients::sharing::Sharing;
use crate::gateway::Gateway;
use crate::launch::{Launched, Launcher, Requester, Role, lock};
use crate::layers;
use crate::status::live::LiveCalls;

#[derive(Clone)]
pub struct Resolved {
    pub definition: config::Server,
    neighbours: Arc<Neighbours>,
    agent: Option<String>,
    /// The project that we are in, or else our folder.
    folder: Option<PathBuf>,
    trial: Option<packages::Start>,
}

impl Resolved {
    pub fn in_config(
        config: &Arc<Config>,
        name: &str,
        agent: Option<&str>,
    ) -> Result<Resolved, String> {
        Ok(Resolved {
            definition: config.resolve(name, agent).map_err(|error| error.to_string())?,
            neighbours: Neighbours::of(config.clone()),
            agent: agent.map(str::to_owned),
            folder: config.folder().map(PathBuf::from),
            trial: None,
        })
    }

    /// One that no config defines.
    pub(crate) fn alone(
        definition: config::Server,
        agent: Option<&str>,
        here: Option<&Config>,
    ) -> Resolved {
        let folder = here.and_then(Config::folder).map(PathBuf::from);
        let agent = agent.map(str::to_owned);
        Resolved { definition, neighbours: Arc::default(), agent, folder, trial: None }
    }

    /// The config that defines it, if one does.
    pub fn config(&self) -> Option<&Config> {
        self.neighbours.config.as_deref()
    }

    /// `None` unless a launcher such as `npx` fetches it.
    pub fn package(&self) -> Option<packages::Package> {
        lock::package(&self.here(), &self.definition)
    }

    /// The same server on a version that is not locked yet, and so has no place in the catalog.
    pub fn trying(&self, version: packages::Start) -> Resolved {
        Resolved { trial: Some(version), ..self.clone() }
    }

    /// For the one client on stdio. It follows edits of the config.
    pub fn serve(self, settings: Settings) -> Result<Arc<dyn Server>, String> {
        // There is nothing to follow or look after, and its start is worth saving a thread.
        if matches!(self.definition.connection, config::Connection::Builtin(_)) {
            let launcher = Launcher { settings, role: Role::Stdio };
            return Ok(self.launch(&launcher, Some(Arc::default()))?.server);
        }
        let (name, agent) = (self.definition.name.clone(), self.agent.clone());
        let (gateway, project) = match self.config() {
            Some(config) => {
                (Gateway::for_stdio(settings, config, Vec::new()), std::env::current_dir().ok())
            }
            None => (Gateway::for_stdio(settings, &no_config(), vec![self.definition]), None),
        };
        let endpoint = Endpoint { name, agent, project, ..Endpoint::default() };
        let gateway = gateway.map_err(|cause| cause.to_string())?;
        gateway.connect(&endpoint, ClientKind::Session).map_err(|refusal| refusal.to_string())
    }

    /// For a look at the server: a child is quiet, and nothing asks the user.
    /// `start_timeout` wins over the server's own.
    pub fn inspect(
        &self,
        settings: Settings,
        start_timeout: Option<Duration>,
    ) -> Result<Launched, String> {
        self.launch(&Launcher { settings, role: Role::Inspect { start_timeout } }, None)
    }

    fn here(&self) -> Definition {
        let definition = Definition::here(self.definition.clone(), self.neighbours.clone());
        Definition { trial: self.trial.clone(), ..definition }
    }

    fn launch(
        &self,
        launcher: &Launcher,
        calls: Option<Arc<LiveCalls>>,
    ) -> Result<Launched, String> {
        let definition = Arc::new(self.here());
        let (mut requester, same) =
            (Requester::new(self.agent.as_deref(), &definition), definition.clone());
        requester.source.project = self.folder.as_ref().map(|folder| folder.display().to_string());
        requester.client = matches!(launcher.role, Role::Inspect { .. }).then(|| "wmcp".to_owned());
        let launched =
            launcher
                .launch(&definition, requester.clone(), Sharing::Own, move || Ok(same.clone()))?;
        Ok(Launched { server: layers::wrap(&launched, &definition, &requester, calls), ..launched })
    }
}
