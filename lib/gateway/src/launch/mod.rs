//! From a server's definition to a `Server` that starts at its first call.

pub mod lock;
mod sandbox;
mod start;

use std::sync::{Arc, Weak};
use std::time::Duration;

use activity::Source;
use builtins::Settings;
use config::{Config, Connection};
use mcp::{Error, Revision, Server};
use upstream::{Options, Upstream};

use crate::catalog::Catalog;
use crate::clients::endpoint::Endpoint;
use crate::clients::sharing::Sharing;
use crate::definitions::definition::Definition;
use crate::history;
pub use sandbox::SandboxReport;
use start::Start;

/// What the program is for.
#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    /// It serves one client, for as long as that wants.
    Stdio,
    /// It serves all comers. Its requests carry this mark.
    Http { mark: String },
    /// It looks at a server and reports on it, so children are quiet and nothing asks the user.
    Inspect { start_timeout: Option<Duration> },
}

/// For whom a server runs.
#[derive(Clone)]
pub struct Requester {
    /// As `?client=` names it.
    pub client: Option<String>,
    /// What its events are logged under. Its agent is the one that `--agent` or `?agent=` names.
    pub source: Source,
    /// Whether we only pass calls on to the gateway, which logs them itself.
    pub is_for_gateway: bool,
}

/// A server that nothing filters or counts yet.
#[derive(Clone)]
pub struct Launched {
    pub server: Arc<dyn Server>,
    /// The process or connection behind it, unless it is built in.
    pub upstream: Option<Arc<Upstream>>,
    pub(crate) catalog: Option<Arc<Catalog>>,
    pub sandbox: Option<Arc<SandboxReport>>,
}

#[derive(Clone)]
pub struct Launcher {
    pub settings: Settings,
    pub role: Role,
}

impl Requester {
    pub fn new(agent: Option<&str>, definition: &Definition) -> Requester {
        let Definition { server, .. } = definition;
        let is_for_gateway = matches!(&server.connection, Connection::Remote(it) if it.is_gateway);
        Requester {
            is_for_gateway,
            ..Requester::in_config(definition.config(), &server.name, agent)
        }
    }

    pub fn at(endpoint: &Endpoint, definition: &Definition) -> Requester {
        let client = endpoint.client.clone();
        Requester { client, ..Requester::new(endpoint.agent.as_deref(), definition) }
    }

    /// For a name without a definition: a hub, or a server that is misconfigured.
    pub fn in_config(config: Option<&Config>, name: &str, agent: Option<&str>) -> Requester {
        Requester {
            client: None,
            source: history::source(config, name, agent),
            is_for_gateway: false,
        }
    }
}

impl Launcher {
    /// Starts no process and makes no connection. Before each start, `admit` may refuse it, and
    /// otherwise gives the definition as it is by then, which launches like this one.
    pub fn launch(
        &self,
        definition: &Definition,
        requester: Requester,
        sharing: Sharing,
        admit: impl Fn() -> Result<Arc<Definition>, Error> + Send + Sync + 'static,
    ) -> Result<Launched, String> {
        let server = &definition.server;
        if let Connection::Builtin(name) = &server.connection {
            return Ok(Launched {
                server: builtins::find(name)?(&self.settings)?,
                upstream: None,
                catalog: None,
                sandbox: None,
            });
        }
        let inspects = matches!(self.role, Role::Inspect { .. });
        let options = Options {
            shared: sharing != Sharing::Own,
            revision: (sharing == Sharing::PassThrough).then_some(Revision::STATELESS),
            listen: !inspects,
            quiet: inspects,
            reconnect_on_401: !server.commands.is_empty(),
            secrets: server.secrets.clone(),
            ..Options::new(&server.name)
        };
        let sandbox = server.sandbox.as_ref().map(|_| Arc::default());
        let upstream = Arc::new_cyclic(|this: &Weak<Upstream>| {
            let (this, role, sandbox) = (this.clone(), self.role.clone(), sandbox.clone());
            let start = move |options: &mut Options| {
                let client = this.upgrade().and_then(|upstream| upstream.details().client);
                let (requester, role, sandbox) = (requester.clone(), role.clone(), sandbox.clone());
                let start = Start { definition: admit()?, requester, client, role, sandbox };
                start.run(options).map_err(Error::unavailable)
            };
            Upstream::launched_by(Box::new(start), options)
        });
        let catalog =
            Catalog::new(upstream.clone(), definition, sharing != Sharing::Own, !inspects);
        Ok(Launched {
            server: catalog.clone(),
            catalog: Some(catalog),
            upstream: Some(upstream),
            sandbox,
        })
    }
}
