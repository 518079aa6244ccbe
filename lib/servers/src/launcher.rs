//! From a server's definition to a running `Server`.

use std::collections::HashSet;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use config::{Config, Connection, Process, Transport};
use mcp::Server;
use mcp::sync::Lock;
use upstream::{Options, Remote, Target, Upstream};

use crate::filter::Filter;
use crate::{Settings, auth, builtin, environment};

/// Holds the marks of the gateways above a process, so that each knows its own requests again.
const VIA_VARIABLE: &str = "WMCP_VIA";
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// What the program is for.
#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    /// It serves one client, for as long as that wants.
    Bridge,
    /// It serves all comers. Its requests carry this mark.
    Gateway { mark: String },
    /// It looks at a server and reports on it, so children are quiet and nothing asks the user.
    Inspect,
}

pub struct Launched {
    pub server: Arc<dyn Server>,
    /// The process or connection behind it, unless it is built in.
    pub upstream: Option<Arc<Upstream>>,
}

pub struct Launcher {
    settings: Settings,
    role: Role,
    start_timeout: Option<Duration>,
    /// The latest, since what a child must not see changes with the other servers.
    config: Mutex<Option<Arc<Config>>>,
}

impl Launcher {
    pub fn new(settings: Settings, role: Role, config: Option<Arc<Config>>) -> Arc<Launcher> {
        Arc::new(Launcher { settings, role, start_timeout: None, config: Mutex::new(config) })
    }

    pub fn inspecting(
        settings: Settings,
        config: Option<Arc<Config>>,
        start_timeout: Duration,
    ) -> Arc<Launcher> {
        let (start_timeout, config) = (Some(start_timeout), Mutex::new(config));
        Arc::new(Launcher { settings, role: Role::Inspect, start_timeout, config })
    }

    pub fn set_config(&self, config: Arc<Config>) {
        *self.config.locked() = Some(config);
    }

    /// Starts no process and makes no connection: the first call does.
    pub fn start(
        self: &Arc<Self>,
        definition: &config::Server,
        shared: bool,
    ) -> Result<Launched, String> {
        let mut upstream = None;
        let mut kept = |made: Upstream| upstream.insert(Arc::new(made)).clone();
        let server: Arc<dyn Server> = match &definition.connection {
            Connection::Builtin(name) => builtin::start(name, &self.settings)?,
            Connection::Stdio(process) => {
                let (launcher, server, process) =
                    (self.clone(), definition.clone(), process.clone());
                let idle_timeout = definition.idle_timeout.unwrap_or(IDLE_TIMEOUT);
                let stops_idle = matches!(self.role, Role::Gateway { .. });
                let idle_timeout = (stops_idle && !idle_timeout.is_zero()).then_some(idle_timeout);
                let target = Target::Child(Box::new(move || launcher.command(&server, &process)));
                kept(Upstream::new(
                    target,
                    Options { idle_timeout, ..self.options(definition, shared) },
                ))
            }
            Connection::Remote(remote) => {
                let mut options = self.options(definition, shared);
                if self.role == Role::Bridge {
                    options.start_timeout += auth::time_for_the_user(remote);
                }
                kept(Upstream::new(Target::Remote(self.remote(&definition.name, remote)), options))
            }
        };
        let server = match definition.tool_filter() {
            Some(allowed) => {
                Arc::new(Filter { server, allowed: HashSet::from_iter(allowed.iter().cloned()) })
            }
            None => server,
        };
        Ok(Launched { server, upstream })
    }

    pub fn command(&self, definition: &config::Server, process: &Process) -> Command {
        let mut command = Command::new(&process.command);
        let config = self.config.locked().clone();
        for name in environment::withheld(config.as_deref(), definition) {
            command.env_remove(name);
        }
        command
            .args(&process.args)
            .envs(self.via().map(|via| (VIA_VARIABLE, via)))
            .envs(process.env.iter().cloned());
        if let Some(folder) = &process.cwd {
            command.current_dir(folder);
        }
        command
    }

    fn remote(&self, name: &str, remote: &config::Remote) -> Remote {
        let via = self.via().map(|via| ("Via".to_owned(), via));
        let (config, may_ask) = (self.config.locked().clone(), self.role == Role::Bridge);
        Remote {
            url: remote.url.clone(),
            credentials: auth::credentials(name, remote, config, may_ask),
            headers: remote.headers.iter().cloned().chain(via).collect(),
            legacy_sse: remote.transport == Transport::Sse,
        }
    }

    fn via(&self) -> Option<String> {
        let own = if let Role::Gateway { mark } = &self.role {
            Some(format!("1.1 {mark}"))
        } else {
            None
        };
        std::env::var(VIA_VARIABLE)
            .ok()
            .into_iter()
            .chain(own)
            .reduce(|above, own| format!("{above}, {own}"))
    }

    fn options(&self, definition: &config::Server, shared: bool) -> Options {
        let usual = Options::new(&definition.name);
        Options {
            shared,
            start_timeout: self.start_timeout.unwrap_or(usual.start_timeout),
            secrets: definition.secrets.clone(),
            listen: self.role != Role::Inspect,
            quiet: self.role == Role::Inspect,
            ..usual
        }
    }
}
