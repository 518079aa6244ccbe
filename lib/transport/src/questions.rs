//! Requests from the server to a client that has a session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcp::sync::{Lock, Mailbox};
use mcp::{Cancel, Error, Id, Object, Outcome, Peer, Request, encode, method};

use crate::Outlet;

/// An answer under its request's id, or `None` when the call is cancelled.
type Answers = Arc<Mailbox<Option<(u64, Outcome)>>>;

/// The questions that one client has yet to answer.
#[derive(Default)]
pub struct Questions(Mutex<Open>);

#[derive(Default)]
struct Open {
    last_id: u64,
    waiting: HashMap<u64, Answers>,
    client_left: bool,
}

impl Questions {
    pub fn answer(&self, id: &Id, outcome: Outcome) {
        if let Some((id, answers)) =
            id.number().and_then(|id| self.0.locked().waiting.remove_entry(&id))
        {
            answers.push(Some((id, outcome)));
        }
    }

    /// Fails all questions, now and later.
    pub fn abandon(&self) {
        let mut open = self.0.locked();
        open.client_left = true;
        open.waiting.drain().for_each(|(id, answers)| answers.push(Some((id, Err(client_left())))));
    }

    fn ask(&self, questions: &[&Request], outlet: &dyn Outlet, cancel: &Cancel) -> Vec<Outcome> {
        let answers = Answers::default();
        let ids = {
            let mut open = self.0.locked();
            if open.client_left {
                return vec![Err(client_left()); questions.len()];
            }
            let ids = open.last_id + 1..=open.last_id + questions.len() as u64;
            open.last_id = *ids.end();
            open.waiting.extend(ids.clone().map(|id| (id, answers.clone())));
            ids
        };
        for (id, question) in ids.clone().zip(questions) {
            outlet.send(encode::request(id, question, &required_by_handshake_era(question)));
        }
        let alarm = answers.clone();
        let give_up = move || alarm.push(None);
        outlet.on_break(Box::new(give_up.clone()));
        cancel.on_cancel(give_up);
        let mut outcomes: HashMap<u64, Outcome> =
            std::iter::from_fn(|| answers.pop(None).flatten()).take(questions.len()).collect();
        ids.map(|id| outcomes.remove(&id).unwrap_or_else(|| self.withdraw(id, outlet))).collect()
    }

    fn withdraw(&self, id: u64, outlet: &dyn Outlet) -> Outcome {
        self.0.locked().waiting.remove(&id);
        outlet.send(encode::notification(&Request::new(
            method::CANCELLED,
            Object::new().with("requestId", &id),
        )));
        Err(Error::cancelled())
    }
}

fn required_by_handshake_era(question: &Request) -> Object {
    let lacks_id =
        question.params.get("mode") == Some("url") && !question.params.has("elicitationId");
    if lacks_id {
        Object::new().with("elicitationId", &mcp::secret::unguessable())
    } else {
        Object::new()
    }
}

fn client_left() -> Error {
    Error::unavailable("the client has left")
}

/// A way to a client: the stream of one call, or the session's own.
pub struct Line {
    pub outlet: Arc<dyn Outlet>,
    /// A stateless client takes no requests.
    pub questions: Option<Arc<Questions>>,
}

impl Peer for Line {
    fn notify(&self, notification: &Request) {
        self.outlet.send(encode::notification(notification));
    }

    fn ask(&self, questions: &[&Request], cancel: &Cancel) -> Vec<Outcome> {
        match &self.questions {
            Some(open) => open.ask(questions, &*self.outlet, cancel),
            None => {
                vec![Err(Error::internal("a stateless client takes no requests")); questions.len()]
            }
        }
    }
}
