//! The calls that a server has yet to answer, and which of them carries a message to the client.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp::backpressure::Charge;
use mcp::sync::Mailbox;
use mcp::{Cancel, Id, Object, Outcome, Request};

use crate::link::Failure;

/// What a waiting call is told.
pub enum Event {
    Ended(Result<Outcome, Failure>, Charge),
    Progress(Object),
    Notification(Request),
    Question(Question),
    /// The server has taken up a listen request.
    Acknowledged,
    /// The caller has cancelled.
    Cancelled,
}

/// A request from the server.
pub struct Question {
    pub id: Id,
    pub request: Request,
    /// Fires once it is answered, or the answer is no longer wanted.
    pub settled: Cancel,
}

pub struct Pending {
    pub events: Arc<Mailbox<Event>>,
    pub caller: Caller,
    pub wants_logs: bool,
    /// Whether its client can be asked something on the way.
    pub takes_questions: bool,
}

/// Who waits for a call, from the least to the most fit to carry a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// We made the request ourselves.
    Ourselves,
    /// A stateless client is gathering input, and will be back.
    Parked,
    Waiting,
}

#[derive(Clone, Copy)]
pub enum Cargo {
    Log,
    Notification,
    Question,
}

#[derive(Default)]
pub struct Calls {
    last_id: u64,
    pub by_id: BTreeMap<u64, Pending>,
}

impl Calls {
    /// Returns an id that is never used again.
    pub fn add(&mut self, call: Pending) -> u64 {
        self.last_id += 1;
        self.by_id.insert(self.last_id, call);
        self.last_id
    }

    /// The call to carry a message that came on the stream of `origin`, or on none.
    ///
    /// Where all calls are one client's, any of them reaches it, and the newest is taken. Where they
    /// are `shared` among clients, only the origin will do.
    pub fn carrier(&self, cargo: Cargo, origin: Option<u64>, shared: bool) -> Option<&Pending> {
        let is_fit = |call: &&Pending| match cargo {
            Cargo::Log => call.caller == Caller::Waiting && call.wants_logs,
            Cargo::Notification => call.caller == Caller::Waiting,
            Cargo::Question => call.caller != Caller::Ourselves && call.takes_questions,
        };
        let own = origin.and_then(|id| self.by_id.get(&id)).filter(is_fit);
        if own.is_some() || shared {
            return own;
        }
        self.by_id.values().filter(is_fit).max_by_key(|call| call.caller)
    }
}

#[cfg(test)]
mod tests {
    use super::Caller::{Ourselves, Parked, Waiting};
    use super::*;

    /// The calls get the ids 1, 2, … and only odd ones want logs.
    fn carrier(callers: &[Caller], cargo: Cargo, origin: Option<u64>, shared: bool) -> Option<u64> {
        let mut calls = Calls::default();
        for (index, &caller) in callers.iter().enumerate() {
            let wants_logs = index % 2 == 0;
            calls.add(Pending {
                events: Arc::default(),
                caller,
                wants_logs,
                takes_questions: true,
            });
        }
        let found = calls.carrier(cargo, origin, shared)?;
        calls.by_id.iter().find(|(_, call)| std::ptr::eq(*call, found)).map(|(id, _)| *id)
    }

    #[test]
    fn among_shared_calls_only_the_origin_carries_a_message() {
        for cargo in [Cargo::Log, Cargo::Notification, Cargo::Question] {
            assert_eq!(carrier(&[Waiting], cargo, None, true), None);
            assert_eq!(carrier(&[Waiting], cargo, Some(7), true), None);
            assert_eq!(carrier(&[Waiting; 3], cargo, Some(1), true), Some(1));
        }
    }

    #[test]
    fn one_clients_newest_fit_call_carries_a_message() {
        let callers = [Waiting, Waiting, Parked, Ourselves];
        assert_eq!(carrier(&callers, Cargo::Question, None, false), Some(2));
        assert_eq!(carrier(&callers, Cargo::Question, Some(1), false), Some(1));
        assert_eq!(carrier(&callers, Cargo::Notification, Some(4), false), Some(2));
        assert_eq!(carrier(&callers, Cargo::Log, None, false), Some(1));
    }

    #[test]
    fn a_parked_call_takes_only_questions_and_our_own_nothing() {
        assert_eq!(carrier(&[Parked, Ourselves], Cargo::Question, None, false), Some(1));
        assert_eq!(carrier(&[Parked, Ourselves], Cargo::Notification, None, false), None);
        assert_eq!(carrier(&[Ourselves], Cargo::Question, Some(1), false), None);
    }
}
