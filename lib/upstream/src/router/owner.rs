//! Whom a message is for when its server names no call.

use std::collections::HashSet;

use super::{Pending, SIBLING_WINDOW, State};

pub(super) enum Owner {
    Call(u64),
    Nobody,
    Unclear,
}

impl State {
    /// A stateless server logs only for the requests that ask it to.
    pub(super) fn owner_of_log(&self) -> Owner {
        self.owner_among(|_, call| call.wants_logs || !self.is_stateless())
    }

    /// A stateless client may abandon a parked call without a word, so such a call is not taken to
    /// be the one that asks now, if another can be.
    pub(super) fn owner_of_question(&self) -> Owner {
        let old = self.questions.values().filter(|open| open.since.elapsed() >= SIBLING_WINDOW);
        let waiting: HashSet<u64> = old.filter_map(|open| open.call).collect();
        let is_parked = |id, call: &Pending| !call.client.answers_live() && waiting.contains(&id);
        match self.owner_among(|id, call| call.may_ask && !is_parked(id, call)) {
            Owner::Nobody => self.owner_among(|_, call| call.may_ask),
            owner => owner,
        }
    }

    fn owner_among(&self, is_candidate: impl Fn(u64, &Pending) -> bool) -> Owner {
        let mut candidates = self.calls.iter().filter(|(id, call)| is_candidate(**id, call));
        let Some((_, first)) = candidates.clone().next() else { return Owner::Nobody };
        if candidates.clone().any(|(_, call)| call.identity != first.identity) {
            return Owner::Unclear;
        }
        candidates
            .rfind(|(_, call)| call.cancelled.is_none())
            .map_or(Owner::Nobody, |(id, _)| Owner::Call(*id))
    }
}
