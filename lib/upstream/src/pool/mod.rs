//! A server's connections: usually one, started on first use and stopped when idle or spent.

mod keeper;
mod lease;
mod seats;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use mcp::sync::Lock;
use mcp::{Context, Description, Error, Object, Outcome, method};

use crate::connection::Connection;
use crate::home::Home;
use crate::parking::Parking;
use crate::{Options, Status, Target};
pub use lease::Lease;
use seats::{Seat, State};

pub struct Pool {
    pub home: Arc<Home>,
    pub parking: Parking,
    state: Mutex<State>,
    /// Held while the servers are told of a change, so that they hear of changes in order.
    /// Taken before `state`.
    subscriptions: Mutex<BTreeSet<String>>,
}

impl Pool {
    pub fn new(target: Target, options: Options) -> Arc<Pool> {
        let (parking, state, subscriptions) = Default::default();
        Arc::new(Pool { home: Arc::new(Home::new(target, options)), parking, state, subscriptions })
    }

    pub fn describe(self: &Arc<Self>, context: &Context) -> Result<Arc<Description>, Error> {
        self.home.meet(context);
        let known = self.state.locked().description.clone();
        known.map_or_else(
            || Ok(self.lease(None, None, context)?.connection().description.clone()),
            Ok,
        )
    }

    pub fn status(&self) -> Status {
        let mut state = self.state.locked();
        state.drop_spent();
        let running = state.seats.iter().filter(|seat| seat.connection().is_some()).count();
        Status { running, starting: state.seats.len() - running, ..state.status.clone() }
    }

    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.state.locked().seats.iter().filter_map(Seat::connection).collect()
    }

    pub fn subscribe(&self, lease: &Lease, uri: &str) -> Outcome {
        let mut uris = self.subscriptions.locked();
        if !uris.insert(uri.to_owned()) {
            return Ok(Object::new());
        }
        let outcome = lease.connection().change_subscription(method::SUBSCRIBE, uri, &uris);
        if outcome.is_err() {
            uris.remove(uri);
            return outcome;
        }
        for other in
            self.connections().iter().filter(|other| !std::ptr::eq(&***other, lease.connection()))
        {
            // Under other roots the resource may not exist.
            let _ = other.change_subscription(method::SUBSCRIBE, uri, &uris);
        }
        outcome
    }

    /// Does nothing while the resource has a subscriber by another way.
    pub fn unsubscribe(&self, uri: &str) {
        let mut uris = self.subscriptions.locked();
        if !self.home.events.has_subscriber(uri) && uris.remove(uri) {
            // Updates that still come are dropped for want of a subscriber.
            self.connections().iter().for_each(|connection| {
                drop(connection.change_subscription(method::UNSUBSCRIBE, uri, &uris))
            });
        }
    }
}
