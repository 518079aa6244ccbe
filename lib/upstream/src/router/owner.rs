//! Whom a message is for when its server names no call.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mcp::Logs;

use super::{Pending, SIBLING_WINDOW, State};
use crate::home::{Home, may_be_one, speaks_for_many};

/// Why a message goes to nobody.
pub(super) type Doubt = &'static str;

pub(super) const NOBODY: Doubt = "no client is there to ask";
const SEVERAL: Doubt = "several clients have calls running or waiting for input, so it is not clear which to ask; set `share = false` for this server";
const STRAY: Doubt = "this server also asks between calls, so it is not clear which to ask of the clients that it has served; set `share = false` for it";

/// The calls that a connection has taken, any of which may have left work running behind it.
#[derive(Default)]
pub(super) struct Served {
    calls: usize,
    latest: u64,
    several: bool,
}

impl Served {
    pub fn add(&mut self, identity: u64) {
        self.several |= self.calls > 0 && identity != self.latest;
        (self.calls, self.latest) = (self.calls + 1, identity);
    }

    fn is_only(&self, call: &Pending) -> bool {
        match self.calls {
            0 => true,
            _ if self.several || self.latest != call.identity => false,
            calls => calls == 1 || !speaks_for_many(&call.client),
        }
    }
}

impl State {
    pub(super) fn owner_of_log(&self, home: &Home) -> Option<u64> {
        // A stateless server logs only within the requests that ask it to.
        if self.is_stateless() {
            return self.latest_of_one_client(|_, call| call.logs != Logs::Off).ok();
        }
        let id = self.likely_owner(&home.logs_between_calls, |_, _| true).ok()?;
        // A client that has not asked for logs gets only those that can be nobody else's.
        let call = &self.calls[&id];
        (call.logs != Logs::ServersChoice || self.served.is_only(call)).then_some(id)
    }

    pub(super) fn owner_of_question(&self, home: &Home) -> Result<u64, Doubt> {
        let old = self.questions.values().filter(|open| open.since.elapsed() >= SIBLING_WINDOW);
        let parked: HashSet<u64> = old.filter_map(|open| open.call).collect();
        // A call that waits for its answer asks no more. That is trusted only until the server shows
        // otherwise, and only if the other call may be the same client's, which nothing can prove.
        let active = self.calls.iter().find(|(id, call)| call.may_ask && !parked.contains(id));
        let trusted = active.filter(|_| !home.asks_while_waiting.load(Relaxed));
        if active.is_none() && !parked.is_empty() {
            home.asks_while_waiting.store(true, Relaxed);
        }
        let is_silent = |id, call: &Pending| {
            parked.contains(&id)
                && trusted.is_some_and(|(_, active)| may_be_one(&call.client, &active.client))
        };
        let latest = self.likely_owner(&home.asks_between_calls, |id, call| {
            call.may_ask && !is_silent(id, call)
        })?;
        // All are one client's. It may never return to a parked call, so any other is preferred.
        let attended = self.calls.iter().rfind(|(id, call)| {
            call.may_ask
                && call.cancelled.is_none()
                && (call.client.answers_live() || !parked.contains(id))
        });
        Ok(attended.map_or(latest, |(id, _)| *id))
    }

    /// A running call explains a message, until the server has `strayed`: sent such a message with
    /// no call running. From then on, the calls that have ended count too.
    fn likely_owner(
        &self,
        strayed: &AtomicBool,
        is_candidate: impl Fn(u64, &Pending) -> bool,
    ) -> Result<u64, Doubt> {
        if self.served.calls > 0 && !self.calls.iter().any(|(id, call)| is_candidate(*id, call)) {
            strayed.store(true, Relaxed);
        }
        let id = self.latest_of_one_client(is_candidate)?;
        if strayed.load(Relaxed) && !self.served.is_only(&self.calls[&id]) {
            return Err(STRAY);
        }
        Ok(id)
    }

    fn latest_of_one_client(
        &self,
        is_candidate: impl Fn(u64, &Pending) -> bool,
    ) -> Result<u64, Doubt> {
        let mut candidates = self.calls.iter().filter(|(id, call)| is_candidate(**id, call));
        let mut calls = candidates.clone().map(|(_, call)| call);
        let first = calls.next().ok_or(NOBODY)?;
        if calls.any(|call| call.identity != first.identity || speaks_for_many(&call.client)) {
            return Err(SEVERAL);
        }
        candidates.rfind(|(_, call)| call.cancelled.is_none()).map(|(id, _)| *id).ok_or(NOBODY)
    }
}
