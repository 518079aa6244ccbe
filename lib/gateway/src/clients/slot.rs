//! One client's server, which can be exchanged for another while the client stays connected.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use mcp::sync::Lock;
use mcp::{
    Client, Context, Description, Error, Events, Object, OpenStream, Outcome, Request, Server,
    Streams, Watch, method,
};

use crate::clients::endpoint::{Caller, Endpoint};
use crate::clients::instance::{Instance, Lease};
use crate::clients::paused::PausedCalls;
use crate::definitions::snapshot::{Key, Lookup};
use crate::users::{Use, Users};

pub struct Slot {
    pub endpoint: Endpoint,
    pub caller: Caller,
    audience: Audience,
    state: Mutex<State>,
    paused: PausedCalls,
    events: Events,
    requests: Users,
}

/// Who hears a slot's announcements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// It knows only the lists that it was offered.
    Client,
    /// It takes up any list that a server has gained.
    Hub,
}

/// What the config gives a client.
pub struct Assignment {
    pub server: Arc<dyn Server>,
    pub lookup: Option<Arc<Lookup>>,
    pub lease: Option<Lease>,
    /// Keeps the client's project among those that are followed.
    pub _project: Option<Use>,
}

struct State {
    assignment: Assignment,
    _watch: Watch,
    /// What the client was last told of the server.
    described: Option<Arc<Description>>,
    /// Other slots may hold the same server, so each counts there as one subscriber of these.
    uris: BTreeSet<String>,
    /// The latest to subscribe, in whose name the next server is subscribed to.
    subscriber: Option<Arc<Client>>,
}

impl Assignment {
    fn instance(&self) -> Option<&Arc<Instance>> {
        self.lease.as_ref().map(|lease| &lease.instance)
    }

    /// Whether a client could tell no difference.
    fn is_like(&self, other: &Assignment) -> bool {
        let defines_alike = match (&self.lookup, &other.lookup) {
            (Some(one), Some(other)) => one.is_like(other),
            (one, other) => one.is_none() && other.is_none(),
        };
        defines_alike && self.instance().map(|it| it.id) == other.instance().map(|it| it.id)
    }
}

impl State {
    fn new(assignment: Assignment, events: &Events) -> State {
        let events = events.clone();
        State {
            _watch: assignment.server.events().watch(move |event| events.announce(event)),
            assignment,
            described: None,
            uris: BTreeSet::new(),
            subscriber: None,
        }
    }

    fn subscribe(&mut self, uri: &str) -> bool {
        let is_new = self.uris.insert(uri.to_owned());
        if is_new {
            self.assignment.server.events().add_subscriber(uri);
        }
        is_new
    }

    fn unsubscribe(&mut self, uri: &str) {
        if self.uris.remove(uri) {
            self.assignment.server.events().remove_subscriber(uri);
        }
    }

    /// May wait for both servers. The next one may lack some of the resources.
    fn move_subscriptions(&self, next: &dyn Server) {
        let context = self.subscriber.clone().map_or_else(Context::detached, |client| Context {
            peer: client.session.as_ref().and_then(Weak::upgrade),
            ..Context::new(client)
        });
        for uri in &self.uris {
            let request = |method| Request::new(method, Object::new().with("uri", uri));
            let _ = next.call(&request(method::SUBSCRIBE), &context);
            self.assignment.server.events().remove_subscriber(uri);
            let _ = self.assignment.server.call(&request(method::UNSUBSCRIBE), &context);
        }
    }
}

impl Slot {
    pub fn new(
        endpoint: Endpoint,
        caller: Caller,
        audience: Audience,
        assignment: Assignment,
    ) -> Slot {
        let events = Events::default();
        let state = Mutex::new(State::new(assignment, &events));
        Slot {
            endpoint,
            caller,
            audience,
            state,
            paused: PausedCalls::default(),
            events,
            requests: Users::default(),
        }
    }

    pub fn instance(&self) -> Option<Arc<Instance>> {
        self.state.locked().assignment.instance().cloned()
    }

    /// Whether its client has a stream open or a request running.
    pub fn is_in_use(&self) -> bool {
        self.requests.any() || self.caller.presence.streams() == Streams::Open
    }

    pub fn key(&self) -> Option<Key> {
        self.state.locked().assignment.lookup.as_ref().map(|lookup| lookup.key.clone())
    }

    /// Running calls finish on the old server.
    pub fn reassign(&self, assignment: Assignment) {
        let mut state = self.state.locked();
        if state.assignment.is_like(&assignment) {
            state.assignment = assignment;
            return;
        }
        if let Some((old, new)) = state.assignment.instance().zip(assignment.instance()) {
            new.succeed(old);
        }
        let next = assignment.server.clone();
        let old = std::mem::replace(&mut *state, State::new(assignment, &self.events));
        for uri in &old.uris {
            state.subscribe(uri);
        }
        state.subscriber.clone_from(&old.subscriber);
        drop(state);
        let offered = old.described.as_ref().filter(|_| self.audience == Audience::Client);
        for list in &method::LISTS {
            if offered.is_none_or(|it| it.offers(list.capability, "listChanged")) {
                self.events.list_changed(list.notification);
            }
        }
        if !old.uris.is_empty() {
            let _ = thread::Builder::new().spawn(move || old.move_subscriptions(&*next));
        }
    }

    /// Lets an old server go once the calls that it has paused are abandoned.
    pub fn forget_abandoned(&self) {
        self.paused.forget_abandoned();
    }

    fn change_subscription(&self, request: &Request, context: &Context) -> Outcome {
        let (uri, mut state) = (request.text("uri")?, self.state.locked());
        let is_new = request.method == method::SUBSCRIBE && state.subscribe(&uri);
        if is_new {
            state.subscriber = Some(context.client.clone());
        } else if request.method == method::UNSUBSCRIBE {
            state.unsubscribe(&uri);
        }
        let server = state.assignment.server.clone();
        drop(state);
        let outcome = server.call(request, context);
        if is_new && outcome.is_err() {
            self.state.locked().unsubscribe(&uri);
        }
        outcome
    }

    fn server(&self) -> Arc<dyn Server> {
        self.state.locked().assignment.server.clone()
    }
}

impl Server for Slot {
    /// Any list may change here, whatever the server says of its own.
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let _running = self.requests.add();
        let mut description = Arc::unwrap_or_clone(self.server().describe(context)?);
        for list in &method::LISTS {
            let capability = description.capabilities.get_mut(list.capability);
            if let Some(capability) = capability.filter(|capability| capability.is_object()) {
                capability["listChanged"] = true.into();
            }
        }
        Ok(self.state.locked().described.insert(Arc::new(description)).clone())
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        if matches!(&*request.method, method::SUBSCRIBE | method::UNSUBSCRIBE) {
            return self.change_subscription(request, context);
        }
        let _running = self.requests.add();
        let server = self.paused.resume(request, context).unwrap_or_else(|| self.server());
        let outcome = server.call(request, context);
        self.paused.note(request, context, &outcome, server);
        outcome
    }

    fn events(&self) -> &Events {
        &self.events
    }

    fn notify(&self, notification: &Request, from: &Client) {
        self.server().notify(notification, from);
    }

    fn open_stream(&self) -> Option<OpenStream> {
        Some(self.caller.presence.open_stream())
    }
}
