//! One name in the registry: its present definition, and the servers made from it.

use std::sync::{Arc, Mutex, Weak};

use config::Connection;
use mcp::sync::Lock;
use mcp::{Context, Description, Error, Events, Outcome, Request, Server};
use upstream::Upstream;

use crate::Launcher;
use crate::launcher::Launched;
use crate::meter::Meter;
use crate::overview::Health;
use crate::slot::Slot;

/// A server as configured, or what is wrong with it.
pub type Definition = Result<config::Server, String>;

pub struct Entry {
    name: String,
    launcher: Arc<Launcher>,
    meter: Arc<Meter>,
    state: Mutex<State>,
}

struct State {
    definition: Definition,
    /// For all clients, unless the server says `share = false`.
    common: Option<Arc<Slot>>,
    /// Every slot that a client may still hold, and whether it is shared.
    slots: Vec<(Weak<Slot>, bool)>,
    /// Those of the present definition.
    upstreams: Vec<Weak<Upstream>>,
}

impl Entry {
    pub fn new(name: &str, launcher: &Arc<Launcher>, definition: Definition) -> Arc<Entry> {
        let entry = Entry {
            name: name.to_owned(),
            launcher: launcher.clone(),
            meter: Arc::default(),
            state: Mutex::new(State {
                definition,
                common: None,
                slots: Vec::new(),
                upstreams: Vec::new(),
            }),
        };
        entry.provide_common(&mut entry.state.locked());
        Arc::new(entry)
    }

    /// The server that all clients share; `None` if each needs [`Entry::for_one_client`].
    pub fn common(&self) -> Option<Arc<dyn Server>> {
        self.state.locked().common.clone().map(|slot| slot as _)
    }

    pub fn for_one_client(&self) -> Arc<dyn Server> {
        self.add_slot(&mut self.state.locked(), false)
    }

    /// Whether it may act with the user's credentials, as all but the built-in servers do.
    pub fn is_private(&self) -> bool {
        !self
            .state
            .locked()
            .definition
            .as_ref()
            .is_ok_and(|server| matches!(server.connection, Connection::Builtin(_)))
    }

    pub fn fault(&self) -> Option<String> {
        self.state.locked().definition.as_ref().err().cloned()
    }

    pub(crate) fn forget_abandoned(&self) {
        let slots = self.state.locked().slots.clone();
        slots
            .iter()
            .filter_map(|(slot, _)| slot.upgrade())
            .for_each(|slot| slot.forget_abandoned());
    }

    pub(crate) fn definition(&self) -> Definition {
        self.state.locked().definition.clone()
    }

    pub(crate) fn health(&self) -> Health {
        let state = self.state.locked();
        let definition = state.definition.clone();
        let upstreams: Vec<_> = state.upstreams.iter().filter_map(Weak::upgrade).collect();
        let slots: Vec<_> = state.slots.iter().filter_map(|(slot, _)| slot.upgrade()).collect();
        // Calls need the lock, and must not wait for us.
        drop(state);
        let statuses: Vec<_> = upstreams.iter().map(|upstream| upstream.status()).collect();
        let clients = slots.iter().map(|slot| slot.events().watcher_count()).sum();
        Health::new(definition.as_ref(), &statuses, clients, self.meter.read())
    }

    /// Returns whether the definition is new. Clients stay connected.
    pub(crate) fn redefine(&self, definition: Definition) -> bool {
        let mut state = self.state.locked();
        if state.definition == definition {
            return false;
        }
        state.definition = definition;
        state.upstreams.clear();
        self.meter.start_afresh();
        for (slot, shared) in state.slots.clone() {
            slot.upgrade().inspect(|slot| slot.replace(self.start(&mut state, shared)));
        }
        self.provide_common(&mut state);
        true
    }

    fn provide_common(&self, state: &mut State) {
        if state.definition.as_ref().is_ok_and(|server| !server.share) {
            state.common = None;
        } else if state.common.is_none() {
            state.common = Some(self.add_slot(state, true));
        }
    }

    fn add_slot(&self, state: &mut State, shared: bool) -> Arc<Slot> {
        let slot = Arc::new(Slot::new(self.start(state, shared)));
        state.slots.retain(|(slot, _)| slot.strong_count() > 0);
        state.slots.push((Arc::downgrade(&slot), shared));
        slot
    }

    fn start(&self, state: &mut State, shared: bool) -> Arc<dyn Server> {
        let definition = state.definition.as_ref().map_err(String::clone);
        let server = match definition.and_then(|server| self.launcher.start(server, shared)) {
            Ok(Launched { server, upstream: Some(upstream) }) => {
                state.upstreams.retain(|upstream| upstream.strong_count() > 0);
                state.upstreams.push(Arc::downgrade(&upstream));
                server
            }
            Ok(Launched { server, upstream: None }) => {
                self.meter.list_tools_of(&*server);
                server
            }
            Err(fault) => {
                state.definition = Err(fault.clone());
                Arc::new(Broken { fault, events: Events::default() })
            }
        };
        let secrets = state.definition.as_ref().map_or(&[][..], |server| &server.secrets);
        self.meter.around(server, &self.name, secrets)
    }
}

/// Tells each caller why there is no server.
struct Broken {
    fault: String,
    events: Events,
}

impl Server for Broken {
    fn describe(&self, _: &Context) -> Result<Arc<Description>, Error> {
        Err(Error::unavailable(&self.fault))
    }

    fn call(&self, _: &Request, _: &Context) -> Outcome {
        Err(Error::unavailable(&self.fault))
    }

    fn events(&self) -> &Events {
        &self.events
    }
}
