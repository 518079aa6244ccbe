//! Calls that have stopped for input. Only the server that issued a call's state can continue it,
//! so that server is kept even if an edit replaces it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Context, Outcome, Peer, Request, Server};

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_PAUSED: usize = 1000;

/// Oldest first.
#[derive(Default)]
pub struct PausedCalls(Mutex<VecDeque<Paused>>);

struct Paused {
    fingerprint: u64,
    server: Arc<dyn Server>,
    since: Instant,
    /// Where we ask the client ourselves, this lasts as long as the call.
    live_call: Option<Weak<dyn Peer>>,
}

impl PausedCalls {
    /// Remembers the call if that is how it has ended.
    pub fn note(
        &self,
        request: &Request,
        context: &Context,
        outcome: &Outcome,
        server: Arc<dyn Server>,
    ) {
        let needs = outcome.as_ref().err().and_then(|error| error.needs.as_ref());
        let Some(state) = needs.and_then(|needs| needs.state.as_ref()) else { return };
        let mut calls = self.0.locked();
        if calls.len() == MAX_PAUSED {
            calls.pop_front();
        }
        let (fingerprint, live_call) = (fingerprint(request, state), live_call(context));
        calls.push_back(Paused { fingerprint, server, since: Instant::now(), live_call });
    }

    /// A server may give many calls the same state, so a live call continues none but itself.
    pub fn resume(&self, request: &Request, context: &Context) -> Option<Arc<dyn Server>> {
        let address = |call: &Option<Weak<dyn Peer>>| call.as_ref().map(|it| it.as_ptr().addr());
        let own =
            (fingerprint(request, context.retry.state.as_ref()?), address(&live_call(context)));
        let mut calls = self.0.locked();
        let index = calls.iter().rposition(|it| (it.fingerprint, address(&it.live_call)) == own)?;
        calls.remove(index).map(|paused| paused.server)
    }

    pub fn forget_abandoned(&self) {
        self.0.locked().retain(|paused| match &paused.live_call {
            Some(call) => call.upgrade().is_some(),
            None => paused.since.elapsed() < LIFETIME,
        });
    }
}

fn live_call(context: &Context) -> Option<Weak<dyn Peer>> {
    context.peer.as_ref().filter(|_| context.client.answers_live()).map(Arc::downgrade)
}

fn fingerprint(request: &Request, state: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&request.method, request.subject(), state))
}
