//! Gives each client the server of a name, and keeps that in step with the config.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use config::Config;
use mcp::sync::Lock;
use mcp::{Context, Error, Events, Presence, Server, log};

use crate::clients::endpoint::{Caller, ClientKind, Endpoint, Refusal};
use crate::clients::instance::{Instance, Instances};
use crate::clients::sharing::{self, Sharing};
use crate::clients::slot::{Assignment, Audience, Slot};
use crate::clients::unavailable::Unavailable;
use crate::definitions::configs::{ConfigFault, Configs};
use crate::definitions::snapshot::{Key, Lookup, Snapshot};
use crate::history;
use crate::launch::{Launcher, Requester, Role};
use crate::layers;
use crate::status::live::LiveCalls;
use crate::status::server::ServerStatus;
use crate::users::living;

pub struct Registry {
    pub(crate) configs: Configs,
    instances: Instances,
    live_calls: Mutex<BTreeMap<Key, Arc<LiveCalls>>>,
    /// Held while one is added or all are reassigned, so that none misses an edit.
    slots: Mutex<Vec<Weak<Slot>>>,
    edits: Events,
}

impl Registry {
    pub(crate) fn new(launcher: Launcher, configs: Configs) -> Registry {
        history::follow(&configs.user().config);
        let (live_calls, slots, edits) = Default::default();
        Registry { configs, instances: Instances::new(launcher), live_calls, slots, edits }
    }

    /// The config as it is now, with the layers of this folder's project.
    pub fn config(&self, project: Option<&Path>) -> Result<Arc<Config>, Refusal> {
        Ok(self.configs.of(project)?.config.clone())
    }

    /// The files that are not in use as they are now.
    pub fn config_faults(&self) -> Vec<ConfigFault> {
        self.configs.faults()
    }

    /// Announces each time that the config has been read again.
    pub fn edits(&self) -> &Events {
        &self.edits
    }

    /// A hub's member. It follows edits by itself, and then announces all its lists.
    pub fn server(&self, endpoint: &Endpoint, caller: &Caller) -> Result<Arc<dyn Server>, Refusal> {
        self.slot(endpoint, caller, Audience::Hub)
    }

    /// The server for one more client. It starts at its first call, and stops when it is dropped.
    pub(crate) fn slot(
        &self,
        endpoint: &Endpoint,
        caller: &Caller,
        audience: Audience,
    ) -> Result<Arc<dyn Server>, Refusal> {
        // Reading a project's files need not hold up the other clients.
        self.configs.of(endpoint.project.as_deref())?;
        let mut slots = self.slots.locked();
        let assignment = self.assign(endpoint, caller, None)?;
        let slot = Arc::new(Slot::new(endpoint.clone(), caller.clone(), audience, assignment));
        slots.push(Arc::downgrade(&slot));
        Ok(slot)
    }

    /// Whether such a client is served now. It may wait to learn whether a remote is stateless.
    pub(crate) fn check(&self, endpoint: &Endpoint, kind: &ClientKind) -> Result<(), Refusal> {
        let (_, lookup) = self.find(endpoint)?;
        let Ok(definition) = &lookup.definition else { return Ok(()) };
        let sharing = self.sharing(&definition.server, kind)?;
        if sharing != Sharing::PassThrough {
            return Ok(());
        }
        let (nobody, server) = (Presence::default(), (&lookup.key, definition));
        let lease = self.instances.lease(endpoint, &nobody, server, sharing, None);
        match lease
            .map_err(Refusal::Invalid)?
            .instance
            .launched
            .server
            .describe(&Context::detached())
        {
            Ok(_) => Ok(()),
            Err(error) if error.code == Error::UNSUPPORTED_VERSION => Err(Refusal::needs_name()),
            // A session may fare better, since it can be answered from the catalog.
            Err(error) => Err(Refusal::NeedsName(error.message)),
        }
    }

    pub(crate) fn find(
        &self,
        endpoint: &Endpoint,
    ) -> Result<(Arc<Snapshot>, Arc<Lookup>), Refusal> {
        let snapshot = self.configs.of(endpoint.project.as_deref())?;
        let lookup = snapshot.find(&endpoint.name, endpoint.agent.as_deref()).ok_or_else(|| {
            Refusal::NotFound("no server has this name; /health lists them".into())
        })?;
        Ok((snapshot, lookup))
    }

    /// The user's servers that are fit to serve, without the private ones unless `all`.
    pub fn names(&self, all: bool) -> Vec<String> {
        let mut names = Vec::new();
        for lookup in self.configs.user().all() {
            if lookup.key.agent.is_none()
                && lookup.fault().is_none()
                && (all || !lookup.is_private())
            {
                names.push(lookup.key.name.clone());
            }
        }
        names.dedup();
        names
    }

    /// The user's servers, and those of the projects that are followed, in order. Starts nothing.
    pub(crate) fn statuses(&self) -> Vec<ServerStatus> {
        let (mut statuses, mut ids) = (BTreeMap::new(), BTreeMap::new());
        for snapshot in [self.configs.user()].into_iter().chain(self.configs.projects()) {
            for lookup in snapshot.all() {
                let Key { name, agent, .. } = &lookup.key;
                let id = history::server_id(Some(&snapshot.config), name, agent.as_deref());
                let is_new = ids.insert(lookup.key.clone(), id.clone()).is_none();
                let new = || ServerStatus::new(id.clone(), snapshot.config.clone(), lookup.clone());
                let status = statuses.entry(id.clone()).or_insert_with(new);
                status.calls.extend(is_new.then(|| self.live_calls(&lookup.key)));
                if status.lookup.needs_project {
                    status.lookup = lookup;
                }
            }
        }
        for instance in self.instances.all() {
            if let Some(status) = ids.get(&instance.key()).and_then(|id| statuses.get_mut(id)) {
                match instance.connection() {
                    Some(connection) => status.connections.push(connection),
                    None => status.builtin = Some(instance.launched.server.clone()),
                }
            }
        }
        for slot in self.slots().iter().filter(|slot| slot.is_in_use()) {
            if let Some(status) = slot.key().and_then(|key| statuses.get_mut(ids.get(&key)?)) {
                status.clients.push(slot.caller.presence.id());
            }
        }
        statuses.into_values().collect()
    }

    pub fn has_private_servers(&self) -> bool {
        self.configs.user().all().iter().any(|lookup| lookup.is_private())
    }

    /// The ids of the clients that have a stream open or a request running.
    pub(crate) fn busy_clients(&self) -> HashSet<usize> {
        let slots = self.slots();
        slots.iter().filter(|it| it.is_in_use()).map(|it| it.caller.presence.id()).collect()
    }

    /// Does what is due between calls.
    pub(crate) fn maintain(&self) {
        for slot in self.slots() {
            slot.forget_abandoned();
        }
        self.instances.maintain();
        self.forget_unused();
    }

    fn forget_unused(&self) {
        self.instances.retain_shared(|endpoint| Some(self.find(endpoint).ok()?.1));
    }

    /// Clients stay connected, and keep their processes unless those are launched differently now.
    pub(crate) fn reload(&self, edited: &BTreeSet<PathBuf>) {
        let changed = self.configs.reload(edited);
        history::follow(&self.configs.user().config);
        let slots = self.slots.locked();
        for slot in slots.iter().filter_map(Weak::upgrade) {
            let assignment = self.assign(&slot.endpoint, &slot.caller, slot.instance());
            slot.reassign(
                assignment.unwrap_or_else(|refusal| self.refused(&slot.endpoint, refusal)),
            );
        }
        drop(slots);
        self.forget_unused();
        changed.iter().for_each(|key| self.live_calls(key).note_edit());
        self.edits.list_changed(mcp::method::TOOLS_CHANGED);
    }

    /// Starts a built-in server, so that a fault of its shows at once.
    pub(crate) fn start_builtin(&self, name: &str) {
        let caller = Caller::new(ClientKind::Unnamed);
        let endpoint = Endpoint { name: name.to_owned(), ..Endpoint::default() };
        if let Err(refusal) = self.assign(&endpoint, &caller, None) {
            log::line(name, refusal);
        }
    }

    fn assign(
        &self,
        endpoint: &Endpoint,
        caller: &Caller,
        present: Option<Arc<Instance>>,
    ) -> Result<Assignment, Refusal> {
        let (snapshot, lookup) = self.find(endpoint)?;
        let calls = self.live_calls(&lookup.key);
        let is_in_place = caller.sources.follow(endpoint, &snapshot.config);
        let leased = match is_in_place.as_ref().and(lookup.definition.as_ref()) {
            Ok(definition) => {
                let sharing = self.sharing(&definition.server, &caller.kind)?;
                let server = (&lookup.key, definition);
                let lease =
                    self.instances.lease(endpoint, &caller.presence, server, sharing, present);
                lease.map(|lease| (lease, definition))
            }
            Err(fault) => Err(fault.clone()),
        };
        let (server, lease) = match leased {
            Ok((lease, definition)) => {
                let requester = Requester::at(endpoint, definition);
                (
                    layers::wrap(&lease.instance.launched, definition, &requester, Some(calls)),
                    Some(lease),
                )
            }
            Err(fault) => {
                let (server, config) = (Unavailable::server(&fault), snapshot.config.clone());
                (layers::wrap_undefined(server, config, endpoint, Some(calls)), None)
            }
        };
        Ok(Assignment {
            server,
            lookup: Some(lookup),
            lease,
            _project: Some(snapshot.clients.add()),
        })
    }

    /// For a client that is still there when an edit has taken its server away.
    fn refused(&self, endpoint: &Endpoint, refusal: Refusal) -> Assignment {
        let snapshot = self.configs.of(endpoint.project.as_deref()).ok();
        let mut reason = refusal.to_string();
        if let Refusal::NotFound(_) = refusal {
            reason = format!("the server '{}' has left the config", endpoint.name);
            if let Some(untrusted) =
                snapshot.as_ref().and_then(|snapshot| snapshot.config.untrusted())
            {
                reason += &format!("; {untrusted}");
            }
        }
        let config = snapshot.clone().unwrap_or_else(|| self.configs.user()).config.clone();
        let server = layers::wrap_undefined(Unavailable::server(&reason), config, endpoint, None);
        let _project = snapshot.map(|snapshot| snapshot.clients.add());
        Assignment { server, lookup: None, lease: None, _project }
    }

    fn sharing(&self, server: &config::Server, kind: &ClientKind) -> Result<Sharing, Refusal> {
        match self.instances.launcher.role {
            Role::Http { .. } => sharing::of(server, kind).ok_or_else(Refusal::needs_name),
            Role::Stdio | Role::Inspect { .. } => Ok(Sharing::Own),
        }
    }

    fn live_calls(&self, key: &Key) -> Arc<LiveCalls> {
        self.live_calls.locked().entry(key.clone()).or_default().clone()
    }

    fn slots(&self) -> Vec<Arc<Slot>> {
        living(&mut self.slots.locked())
    }
}
