//! A server that can be exchanged for another while its clients stay connected.

use std::sync::{Arc, Mutex};
use std::thread;

use mcp::sync::Lock;
use mcp::{
    Client, Context, Description, Error, Events, Object, Outcome, Request, Server, Watch, method,
};

pub struct Slot {
    occupant: Mutex<Occupant>,
    events: Events,
}

struct Occupant {
    server: Arc<dyn Server>,
    _watch: Watch,
    /// The server's latest description, and ours made from it.
    described: Option<(Arc<Description>, Arc<Description>)>,
}

impl Occupant {
    fn new(server: Arc<dyn Server>, events: &Events) -> Occupant {
        let events = events.clone();
        Occupant {
            _watch: server.events().watch(move |event| events.announce(event)),
            server,
            described: None,
        }
    }
}

impl Slot {
    pub fn new(server: Arc<dyn Server>) -> Slot {
        let events = Events::default();
        Slot { occupant: Mutex::new(Occupant::new(server, &events)), events }
    }

    /// Running calls finish on the old server.
    pub fn replace(&self, server: Arc<dyn Server>) {
        let old = std::mem::replace(
            &mut *self.occupant.locked(),
            Occupant::new(server.clone(), &self.events),
        );
        let offered = |list: &&method::List| {
            old.described
                .as_ref()
                .is_none_or(|(_, ours)| ours.offers(list.capability, "listChanged"))
        };
        method::LISTS
            .iter()
            .filter(offered)
            .for_each(|list| self.events.list_changed(list.notification));
        let uris = self.events.subscribed_uris();
        if !uris.is_empty() {
            // The new server may be slow to start, and may lack some of the resources.
            let subscribe = move |uri: &String| {
                server.call(
                    &Request::new(method::SUBSCRIBE, Object::new().with("uri", uri)),
                    &Context::detached(),
                )
            };
            let _ = thread::Builder::new().spawn(move || uris.iter().map(subscribe).for_each(drop));
        }
    }

    fn server(&self) -> Arc<dyn Server> {
        self.occupant.locked().server.clone()
    }
}

impl Server for Slot {
    /// Any list may change here, whatever the server says of its own.
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let theirs = self.server().describe(context)?;
        let described = &mut self.occupant.locked().described;
        described.take_if(|(known, _)| !Arc::ptr_eq(known, &theirs));
        let (_, ours) = described.get_or_insert_with(|| {
            let mut ours = Description::clone(&theirs);
            for list in &method::LISTS {
                if let Some(capability) = ours
                    .capabilities
                    .get_mut(list.capability)
                    .filter(|capability| capability.is_object())
                {
                    capability["listChanged"] = true.into();
                }
            }
            (theirs, Arc::new(ours))
        });
        Ok(ours.clone())
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        self.server().call(request, context)
    }

    fn events(&self) -> &Events {
        &self.events
    }

    fn notify(&self, notification: &Request, from: &Client) {
        self.server().notify(notification, from);
    }
}
