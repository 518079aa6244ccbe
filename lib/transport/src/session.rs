//! One client's conversation: sorts what arrives, and keeps track of the calls that are running.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::thread;

use mcp::sync::Lock;
use mcp::{
    Cancel, Error, Id, Malformed, Message, Object, Outcome, Packet, Request, Revision, Server,
    encode, method,
};

use crate::handshake::Handshake;
use crate::questions::{Line, Questions};
use crate::{Eras, Outlet, contained, stateless};

/// How many calls of one batch run at once.
const BATCH_LANES: usize = 32;

pub struct Session {
    server: Arc<dyn Server>,
    eras: Eras,
    /// For messages that belong to no call.
    outlet: Arc<dyn Outlet>,
    questions: Arc<Questions>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    handshake: Option<Arc<Handshake>>,
    last_serial: u64,
    /// Answering and cancelling both remove the entry, so only one of them wins.
    running: HashMap<u64, Running>,
}

struct Running {
    id: Id,
    cancel: Cancel,
    endless: bool,
}

/// What is left to do for a packet once it has been taken in.
#[derive(Default)]
pub struct Work {
    calls: Vec<Admitted>,
    refusals: Vec<Vec<u8>>,
    batch: bool,
}

struct Admitted {
    serial: u64,
    id: Id,
    cancel: Cancel,
    call: stateless::Call,
    /// `None` for a stateless request.
    handshake: Option<Arc<Handshake>>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.refusals.is_empty()
    }

    /// Whether it only asks what the server is and offers.
    pub fn is_opening(&self) -> bool {
        use method::{DISCOVER, INITIALIZE, LIST_PROMPTS, LIST_TOOLS};
        self.calls.iter().all(|admitted| {
            matches!(
                &*admitted.call.request.method,
                INITIALIZE | DISCOVER | LIST_TOOLS | LIST_PROMPTS
            )
        })
    }
}

impl Session {
    pub fn new(server: Arc<dyn Server>, eras: Eras, outlet: Arc<dyn Outlet>) -> Session {
        Session { server, eras, outlet, questions: Arc::default(), state: Mutex::default() }
    }

    /// For a client that skipped `initialize`, as people with `curl` do.
    pub fn assume(&self, revision: Revision) -> Arc<Handshake> {
        let mut state = self.state.locked();
        let handshake = state.handshake.get_or_insert_with(|| {
            let handshake =
                self.new_handshake(&Object::new().with("protocolVersion", revision.name()));
            handshake.open();
            handshake
        });
        handshake.clone()
    }

    pub fn check_batch(&self) -> Result<(), Error> {
        match self.state.locked().handshake.as_ref().map(|handshake| handshake.revision) {
            Some(revision) if !revision.has_batches() => {
                Err(Error::invalid_request(format!("revision {} has no batches", revision.name())))
            }
            _ => Ok(()),
        }
    }

    /// Does all that must happen in the order of arrival, and never waits for the server.
    pub fn admit(&self, mut packet: Packet) -> Work {
        if matches!(packet, Packet::Batch(_))
            && let Err(error) = self.check_batch()
        {
            packet = Packet::One(Err(error.into()));
        }
        let mut work = Work { batch: matches!(packet, Packet::Batch(_)), ..Work::default() };
        for message in packet.into_messages() {
            match message {
                Ok(Message::Request(id, request)) => {
                    match self.admit_call(&id, request, work.batch) {
                        Ok(call) => work.calls.push(call),
                        Err(error) => work.refusals.push(encode::response(Some(&id), &Err(error))),
                    }
                }
                Ok(Message::Notification(notification)) => self.hear(&notification),
                Ok(Message::Response(Some(id), outcome)) => self.questions.answer(&id, outcome),
                Ok(Message::Response(None, _)) => {}
                Err(Malformed { id, error }) => {
                    work.refusals.push(encode::response(id.as_ref(), &Err(error)))
                }
            }
        }
        work
    }

    /// Runs the calls, whose own messages go to `outlet`, and hands the reply to `deliver`.
    pub fn run(
        &self,
        mut work: Work,
        outlet: &Arc<dyn Outlet>,
        deliver: impl FnOnce(Option<Vec<u8>>),
    ) {
        if work.batch {
            let mut replies = work.refusals;
            replies.extend(self.answer_all(work.calls, outlet));
            return deliver(
                (!replies.is_empty()).then(|| [&b"["[..], &replies.join(&b','), b"]"].concat()),
            );
        }
        let Some(call) = work.calls.pop() else { return deliver(work.refusals.pop()) };
        let opening =
            call.handshake.clone().filter(|_| call.call.request.method == method::INITIALIZE);
        deliver(self.answer(call, outlet));
        if let Some(handshake) = opening {
            handshake.open();
        }
    }

    /// Makes `error` the answer to each call, in place of running it.
    pub fn refuse(&self, work: &mut Work, error: &Error) {
        for call in work.calls.drain(..) {
            self.state.locked().running.remove(&call.serial);
            work.refusals.push(encode::response(Some(&call.id), &Err(error.clone())));
            // Later requests wait for their `initialize` to be answered.
            call.handshake.inspect(|handshake| handshake.open());
        }
    }

    pub fn is_greeted(&self) -> bool {
        self.state.locked().handshake.as_ref().is_some_and(|handshake| handshake.is_greeted())
    }

    pub fn is_busy(&self) -> bool {
        !self.state.locked().running.is_empty()
    }

    /// The client will send no more, but may still read: only what waits for it is ended.
    pub fn end_of_input(&self) {
        self.questions.abandon();
        let state = self.state.locked();
        state.running.values().filter(|call| call.endless).for_each(|call| call.cancel.cancel());
    }

    /// The client is gone, and so is the need for its calls.
    pub fn cancel_all(&self) {
        self.questions.abandon();
        let running = std::mem::take(&mut self.state.locked().running);
        running.values().for_each(|call| call.cancel.cancel());
    }

    /// Cancels, and gives up the client's subscriptions, which may wait for the server.
    pub fn close(&self) {
        self.cancel_all();
        let handshake = self.state.locked().handshake.take();
        handshake.inspect(|handshake| handshake.close());
    }

    fn new_handshake(&self, params: &Object) -> Arc<Handshake> {
        let line = Line { outlet: self.outlet.clone(), questions: Some(self.questions.clone()) };
        Handshake::new(self.server.clone(), line, params)
    }

    fn admit_call(&self, id: &Id, request: Request, in_batch: bool) -> Result<Admitted, Error> {
        let call = stateless::Call::new(request);
        let request = &call.request;
        let opens = request.method == method::INITIALIZE;
        if in_batch && (opens || call.is_stateless()) {
            return Err(Error::invalid_request("this request cannot be part of a batch"));
        }
        let is_stateless =
            call.is_stateless() || matches!(&*request.method, method::DISCOVER | method::LISTEN);
        let handshake = match self.eras {
            Eras::Handshake if is_stateless => {
                return Err(Error::method_not_found(&request.method));
            }
            _ if is_stateless => None,
            Eras::Stateless if opens => {
                return Err(stateless::unsupported(&request.text("protocolVersion")?, self.eras));
            }
            Eras::Stateless => None,
            _ if opens => Some(
                self.state.locked().handshake.insert(self.new_handshake(&request.params)).clone(),
            ),
            _ => Some(self.assume(Revision::V2025_03_26)),
        };
        let (cancel, mut state) = (Cancel::default(), self.state.locked());
        state.last_serial += 1;
        let serial = state.last_serial;
        let endless = request.method == method::LISTEN;
        state.running.insert(serial, Running { id: id.clone(), cancel: cancel.clone(), endless });
        Ok(Admitted { serial, id: id.clone(), cancel, call, handshake })
    }

    fn hear(&self, notification: &Request) {
        if notification.method == method::CANCELLED {
            let id = notification.params.get::<Id>("requestId");
            let mut state = self.state.locked();
            let cancelled: Vec<_> =
                state.running.extract_if(|_, call| Some(&call.id) == id.as_ref()).collect();
            drop(state);
            return cancelled.iter().for_each(|(_, call)| call.cancel.cancel());
        }
        let handshake = self.state.locked().handshake.clone();
        handshake.inspect(|handshake| handshake.hear(notification));
    }

    /// The replies are in the order of the calls.
    fn answer_all(&self, calls: Vec<Admitted>, outlet: &Arc<dyn Outlet>) -> Vec<Vec<u8>> {
        let lanes = calls.len().min(BATCH_LANES);
        let (calls, replies) = (Mutex::new(calls.into_iter()), Mutex::new(BTreeMap::new()));
        let lane = || {
            for call in std::iter::from_fn(|| calls.locked().next()) {
                let (serial, reply) = (call.serial, self.answer(call, outlet));
                replies.locked().insert(serial, reply);
            }
        };
        thread::scope(|scope| {
            // Where no thread is to be had, the other lanes take its share.
            (1..lanes).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, lane)));
            lane();
        });
        std::mem::take(&mut *replies.locked()).into_values().flatten().collect()
    }

    fn answer(&self, admitted: Admitted, outlet: &Arc<dyn Outlet>) -> Option<Vec<u8>> {
        let Admitted { serial, id, cancel, call, handshake } = admitted;
        let outlet = outlet.clone();
        let outcome: Outcome = contained(|| match handshake {
            Some(handshake) => {
                let line = Line { outlet, questions: Some(self.questions.clone()) };
                handshake.answer(call.request, Arc::new(line), cancel)
            }
            None => call.answer(&self.server, self.eras, &id, outlet, cancel),
        });
        self.state.locked().running.remove(&serial)?;
        Some(encode::response(Some(&id), &outcome))
    }
}
