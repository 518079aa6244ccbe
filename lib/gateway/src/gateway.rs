//! The way in, on stdio and HTTP alike: from an endpoint and a kind of client to a `Server`.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use builtins::Settings;
use config::{Config, Connection};
use mcp::sync::Lock;
use mcp::{Presence, Server, log};

use crate::clients::endpoint::{Caller, ClientKind, Endpoint, Refusal};
use crate::clients::slot::Audience;
use crate::definitions::configs::{Configs, require_folder};
use crate::definitions::poller::Poller;
use crate::definitions::snapshot::Hosting;
use crate::launch::{Launcher, Role};
use crate::registry::Registry;

const LOOK_INTERVAL: Duration = Duration::from_millis(400);
/// An editor may write a file in several steps.
const SETTLING_TIME: Duration = Duration::from_millis(100);
/// Of the private servers, and as many again of the others.
const MAX_SESSIONLESS_CLIENTS: usize = 1000;
const MAX_NAME_BYTES: usize = 256;

/// Makes the server for an endpoint that is named `@all` or `@PROFILE`.
pub type OpenHub = fn(&Arc<Registry>, &Endpoint, Caller) -> Result<Arc<dyn Server>, Refusal>;

pub struct Gateway {
    pub registry: Arc<Registry>,
    /// What this gateway's own requests say in their `Via` header, if it serves HTTP.
    pub mark: Option<String>,
    open_hub: Option<OpenHub>,
    /// Clients that have no session to hold their servers.
    sessionless: Mutex<HashMap<(Endpoint, ClientKind), SessionlessClient>>,
}

struct SessionlessClient {
    server: Arc<dyn Server>,
    client: Presence,
    is_private: bool,
    last_used: Instant,
}

impl Gateway {
    /// For all comers. A built-in server that fails to start is reported and left out.
    pub fn for_http(
        settings: Settings,
        config: Config,
        builtins: &[&str],
        open_hub: OpenHub,
    ) -> io::Result<Gateway> {
        let mut servers = Vec::new();
        for name in builtins {
            match builtins::find(name).and_then(|start| start(&settings)) {
                Ok(_) => {
                    servers.push(config::Server::new(name, Connection::Builtin(name.to_string())))
                }
                Err(fault) => log::line(name, format_args!("skipped: {fault}")),
            }
        }
        let mark = format!("wmcp-{}", config::secret::random_token());
        let launcher = Launcher { settings, role: Role::Http { mark: mark.clone() } };
        let gateway = Gateway::new(launcher, config, Hosting { servers, inherits_folder: false });
        for lookup in gateway.registry.configs.user().all() {
            match lookup.fault() {
                Some(fault) => log::line(&lookup.key.name, format_args!("skipped: {fault}")),
                None if !lookup.is_private() => gateway.registry.start_builtin(&lookup.key.name),
                None => {}
            }
        }
        Gateway { mark: Some(mark), open_hub: Some(open_hub), ..gateway }.maintained()
    }

    /// For one client, whose folder the children inherit. `servers` are served beside the config's.
    pub fn for_stdio(
        settings: Settings,
        config: &Config,
        servers: Vec<config::Server>,
    ) -> io::Result<Gateway> {
        let launcher = Launcher { settings, role: Role::Stdio };
        let hosting = Hosting { servers, inherits_folder: true };
        Gateway::new(launcher, config.without_project(), hosting).maintained()
    }

    /// For a look at the servers: children are quiet, nothing asks the user, and edits go unseen.
    pub fn for_inspection(
        settings: Settings,
        config: &Config,
        start_timeout: Option<Duration>,
    ) -> Gateway {
        let launcher = Launcher { settings, role: Role::Inspect { start_timeout } };
        let hosting = Hosting { servers: Vec::new(), inherits_folder: true };
        Gateway::new(launcher, config.without_project(), hosting)
    }

    fn new(launcher: Launcher, config: Config, hosting: Hosting) -> Gateway {
        let registry = Arc::new(Registry::new(launcher, Configs::new(config, hosting)));
        Gateway { registry, mark: None, open_hub: None, sessionless: Mutex::default() }
    }

    fn maintained(self) -> io::Result<Gateway> {
        let registry = self.registry.clone();
        thread::Builder::new().name("gateway".into()).spawn(move || maintain(&registry))?;
        Ok(self)
    }

    /// Whether the endpoint needs the token even on loopback.
    pub fn is_private(&self, endpoint: &Endpoint) -> bool {
        match self.registry.find(endpoint) {
            Ok((_, lookup)) => lookup.is_private(),
            // What a folder holds, or lacks, is not for callers without the token to learn.
            Err(_) => endpoint.project.is_some() || self.is_hub(endpoint),
        }
    }

    /// A session holds its server until it ends. Any other client asks again for each request.
    pub fn connect(
        &self,
        endpoint: &Endpoint,
        kind: ClientKind,
    ) -> Result<Arc<dyn Server>, Refusal> {
        let names = [&endpoint.client, &endpoint.agent, &endpoint.expose];
        if names.into_iter().flatten().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Refusal::Invalid(format!(
                "a name in the URL may be {MAX_NAME_BYTES} bytes"
            )));
        }
        // Only a few projects are followed, and callers without the token must not use them up.
        if endpoint.project.is_some()
            && let Ok((_, lookup)) = self.registry.find(endpoint)
            && !lookup.is_private()
            && lookup.key.project.is_none()
        {
            return self.connect(&Endpoint { project: None, ..endpoint.clone() }, kind);
        }
        if !self.is_hub(endpoint) {
            self.registry.check(endpoint, &kind)?;
        }
        match kind {
            ClientKind::Session => self.open(endpoint, Caller::new(kind)),
            _ => self.keep_open(endpoint, kind),
        }
    }

    /// The server that this client got the last time, or else a new one.
    fn keep_open(&self, endpoint: &Endpoint, kind: ClientKind) -> Result<Arc<dyn Server>, Refusal> {
        let key = (endpoint.clone(), kind.clone());
        if let Some(kept) = self.sessionless.locked().get_mut(&key) {
            kept.last_used = Instant::now();
            return Ok(kept.server.clone());
        }
        let (caller, is_private) = (Caller::new(kind), self.is_private(endpoint));
        let client = caller.presence.clone();
        let server = self.open(endpoint, caller)?;
        let mut sessionless = self.sessionless.locked();
        make_room(&mut sessionless, is_private, &self.registry)?;
        let kept = SessionlessClient { server, client, is_private, last_used: Instant::now() };
        Ok(sessionless.entry(key).or_insert(kept).server.clone())
    }

    fn open(&self, endpoint: &Endpoint, caller: Caller) -> Result<Arc<dyn Server>, Refusal> {
        // Only those who were there already are served without their folder.
        endpoint.project.as_deref().map(require_folder).transpose().map_err(Refusal::Invalid)?;
        match self.open_hub.filter(|_| self.is_hub(endpoint)) {
            Some(open_hub) => open_hub(&self.registry, endpoint, caller),
            None => self.registry.slot(endpoint, &caller, Audience::Client),
        }
    }

    /// A server whose own name begins with `@` keeps its URL.
    fn is_hub(&self, endpoint: &Endpoint) -> bool {
        endpoint.name.starts_with('@') && self.registry.find(endpoint).is_err()
    }
}

/// Callers without the token can push out only each other.
fn make_room(
    kept: &mut HashMap<(Endpoint, ClientKind), SessionlessClient>,
    is_private: bool,
    registry: &Registry,
) -> Result<(), Refusal> {
    let rivals = kept.iter().filter(|(_, kept)| kept.is_private == is_private);
    if rivals.clone().count() < MAX_SESSIONLESS_CLIENTS {
        return Ok(());
    }
    let busy = registry.busy_clients();
    let unused = rivals.filter(|(_, kept)| !busy.contains(&kept.client.id()));
    let Some((oldest, _)) = unused.min_by_key(|(_, kept)| kept.last_used) else {
        return Err(Refusal::Full("too many stateless clients have requests running".into()));
    };
    kept.remove(&oldest.clone());
    Ok(())
}

/// Follows edits and stops what is idle, for as long as the program runs.
fn maintain(registry: &Registry) {
    let mut poller = Poller::default();
    loop {
        thread::sleep(if poller.is_unsettled() { SETTLING_TIME } else { LOOK_INTERVAL });
        let edited = poller.look(registry.configs.paths());
        if !edited.is_empty() {
            registry.reload(&edited);
        }
        registry.maintain();
    }
}
