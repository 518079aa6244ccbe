//! The processes and remote sessions that clients have, and the limits on them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use config::Connection;
use mcp::sync::Lock;
use mcp::{Error, Presence, Streams};
use upstream::Status;

use crate::clients::endpoint::Endpoint;
use crate::clients::lifetime;
use crate::clients::sharing::Sharing;
use crate::definitions::definition::Definition;
use crate::definitions::snapshot::{Key, Lookup};
use crate::launch::{Launched, Launcher, Requester, Role};
use crate::status;
use crate::users::living;

/// Of one server, whatever their projects.
const MAX_CHILDREN: usize = 64;

/// One process or remote session, whether or not it is running. Dropping it stops it.
pub struct Instance {
    pub id: u64,
    pub launched: Launched,
    pub sharing: Sharing,
    /// That of its first client.
    endpoint: Endpoint,
    usage: Arc<Mutex<Usage>>,
}

/// Counts a client among an instance's until it is dropped.
pub struct Lease {
    pub instance: Arc<Instance>,
    client: usize,
}

struct Usage {
    key: Key,
    /// The latest of those that launch alike.
    definition: Arc<Definition>,
    /// One for each lease.
    clients: Vec<Presence>,
    /// Whether its latest start was found room for, among [`MAX_CHILDREN`].
    is_admitted: bool,
}

pub struct Instances {
    pub launcher: Launcher,
    all: Arc<Mutex<Vec<Weak<Instance>>>>,
    /// These outlast their clients, for the next.
    shared: Mutex<Vec<Arc<Instance>>>,
}

impl Instance {
    fn lease(self: Arc<Self>, client: &Presence, key: &Key, definition: &Arc<Definition>) -> Lease {
        let mut usage = self.usage.locked();
        usage.clients.push(client.clone());
        (usage.key, usage.definition) = (key.clone(), definition.clone());
        drop(usage);
        Lease { instance: self, client: client.id() }
    }

    /// Takes the place of `earlier` for a client, after an edit.
    pub fn succeed(&self, earlier: &Instance) {
        if let Some((upstream, replaced)) =
            self.launched.upstream.as_ref().zip(earlier.launched.upstream.as_ref())
            && self.id != earlier.id
        {
            upstream.succeed(replaced, "its definition has changed");
        }
    }

    /// Whether this shared one is what some client of `lookup` would get.
    fn is_current(&self, lookup: &Lookup) -> bool {
        let Ok(definition) = &lookup.definition else { return false };
        let for_everyone = definition.server.share || definition.is_builtin();
        self.suits(definition, self.sharing) && for_everyone == (self.sharing == Sharing::Everyone)
    }

    fn suits(&self, definition: &Definition, sharing: Sharing) -> bool {
        self.sharing == sharing && self.usage.locked().definition.launches_like(definition)
    }

    pub fn key(&self) -> Key {
        self.usage.locked().key.clone()
    }

    /// `None` for a built-in server.
    pub fn connection(&self) -> Option<status::server::Connection> {
        let upstream = self.launched.upstream.as_ref()?;
        Some(status::server::Connection {
            status: upstream.status(),
            details: upstream.details(),
            is_shared: self.sharing != Sharing::Own,
            agent: self.endpoint.agent.clone(),
            client: self.endpoint.client.clone(),
            project: self.endpoint.project.clone(),
        })
    }

    fn status(&self) -> Option<Status> {
        self.launched.upstream.as_ref().map(|upstream| upstream.status())
    }

    fn is_active(&self) -> bool {
        self.status().is_none_or(|status| status.starting || status.running)
    }

    fn streams(&self) -> Streams {
        let usage = self.usage.locked();
        let mut all = usage.clients.iter().map(Presence::streams);
        match self.sharing {
            Sharing::Own => all.next_back().unwrap_or(Streams::NeverOpened),
            // Whoever has left, others may come.
            _ => all.find(|streams| *streams == Streams::Open).unwrap_or(Streams::NeverOpened),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let clients = &mut self.instance.usage.locked().clients;
        if let Some(index) = clients.iter().position(|client| client.id() == self.client) {
            clients.remove(index);
        }
    }
}

impl Instances {
    pub fn new(launcher: Launcher) -> Instances {
        let (all, shared) = Default::default();
        Instances { launcher, all, shared }
    }

    /// The client's `present` one if that will still do, or else a shared or a new one.
    pub fn lease(
        &self,
        endpoint: &Endpoint,
        client: &Presence,
        (key, definition): (&Key, &Arc<Definition>),
        sharing: Sharing,
        present: Option<Arc<Instance>>,
    ) -> Result<Lease, String> {
        let mut shared = self.shared.locked();
        let existing = present.iter().chain(&*shared).find(|it| it.suits(definition, sharing));
        let instance = match existing {
            Some(instance) => instance.clone(),
            None => {
                let instance = self.create(endpoint, key, definition, sharing)?;
                shared.extend((sharing != Sharing::Own).then(|| instance.clone()));
                instance
            }
        };
        Ok(instance.lease(client, key, definition))
    }

    pub fn all(&self) -> Vec<Arc<Instance>> {
        living(&mut self.all.locked())
    }

    /// Lets go of each shared one without clients that its endpoint no longer leads to.
    pub fn retain_shared(&self, lookup_at: impl Fn(&Endpoint) -> Option<Arc<Lookup>>) {
        self.shared.locked().retain(|instance| {
            let has_clients = !instance.usage.locked().clients.is_empty();
            let is_current =
                || lookup_at(&instance.endpoint).is_some_and(|it| instance.is_current(&it));
            has_clients || instance.is_active() && is_current()
        });
    }

    /// Stops those whose time has come.
    pub fn maintain(&self) {
        for instance in self.all() {
            let Some(upstream) = &instance.launched.upstream else { continue };
            upstream.maintain();
            let Some(idle) = upstream.status().idle else { continue };
            let streams = match self.launcher.role {
                Role::Stdio => Streams::Open,
                _ => instance.streams(),
            };
            let idle_timeout = instance.usage.locked().definition.server.idle_timeout;
            if let Some(reason) =
                lifetime::reason_to_stop(idle, streams, idle_timeout, Instant::now())
            {
                upstream.stop_if_idle(reason);
            } else if let Some(catalog) = &instance.launched.catalog {
                catalog.maintain(idle, idle_timeout != Some(Duration::ZERO));
            }
        }
    }

    fn create(
        &self,
        endpoint: &Endpoint,
        key: &Key,
        definition: &Arc<Definition>,
        sharing: Sharing,
    ) -> Result<Arc<Instance>, String> {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let id = CREATED.fetch_add(1, Relaxed);
        let usage = Arc::new(Mutex::new(Usage {
            key: key.clone(),
            definition: definition.clone(),
            clients: Vec::new(),
            is_admitted: false,
        }));
        let (own, all) = (usage.clone(), self.all.clone());
        let requester = Requester::at(endpoint, definition);
        let launched =
            self.launcher.launch(definition, requester, sharing, move || admit(&own, &all))?;
        let endpoint = endpoint.clone();
        let instance = Arc::new(Instance { id, launched, sharing, endpoint, usage });
        self.all.locked().push(Arc::downgrade(&instance));
        Ok(instance)
    }
}

/// Finds room for one more child, and gives the definition that it is to start with.
fn admit(usage: &Mutex<Usage>, all: &Mutex<Vec<Weak<Instance>>>) -> Result<Arc<Definition>, Error> {
    let (all, definition) = (all.locked(), usage.locked().definition.clone());
    usage.locked().is_admitted = false;
    let Connection::Stdio(_) = definition.server.connection else { return Ok(definition) };
    let name = &definition.server.name;
    let is_rival = |other: &Arc<Instance>| {
        other.endpoint.name == *name && other.usage.locked().is_admitted && other.is_active()
    };
    let rivals = Vec::from_iter(all.iter().filter_map(Weak::upgrade).filter(is_rival));
    if rivals.len() >= MAX_CHILDREN && !stop_longest_idle(&rivals) {
        return Err(Error::unavailable(format!(
            "'{name}' runs {MAX_CHILDREN} times already, each for a client that is still there; \
             close one, or set `share = true` if its clients may see each other's state"
        )));
    }
    usage.locked().is_admitted = true;
    Ok(definition)
}

/// Among those whose client has no stream. Returns whether there was one.
fn stop_longest_idle(instances: &[Arc<Instance>]) -> bool {
    let mut idle: Vec<_> = (instances.iter())
        .filter(|instance| instance.streams() != Streams::Open)
        .filter_map(|instance| {
            Some((instance.status()?.idle?.since, instance.launched.upstream.as_ref()?))
        })
        .collect();
    idle.sort_by_key(|(since, _)| *since);
    for (_, upstream) in idle {
        // It may have got a call meanwhile.
        if upstream.stop_if_idle("it was stopped to make room for another client's") {
            return true;
        }
    }
    false
}
