//! One client's conversation: sorts what arrives, and keeps track of the calls that are running.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use httpd::{Budget, STACK_BYTES};
use mcp::backpressure::ResultCharge;
use mcp::sync::Lock;
use mcp::{
    Cancel, Error, Id, Malformed, Message, Object, Outcome, Packet, Request, Revision, Server,
    encode, method,
};

use crate::eras::Eras;
use crate::handshake::{Handshake, greeting_bytes};
use crate::outlet::Outlet;
use crate::questions::{OutletPeer, Questions};
use crate::stateless;

/// How many calls of one batch run at once.
const BATCH_WIDTH: usize = 32;
/// The threads that all batches together may add. Without any, a batch runs its calls in a row.
static BATCH_THREADS: LazyLock<Budget> = LazyLock::new(|| Budget::new(2 * BATCH_WIDTH));

/// Makes a panic cost one request.
pub fn contained(answer: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(answer))
        .unwrap_or_else(|_| Err(Error::internal("the server panicked")))
}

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

    /// What cancels each of its calls.
    pub fn cancels(&self) -> Vec<Cancel> {
        self.calls.iter().map(|call| call.cancel.clone()).collect()
    }
}

impl Session {
    pub fn new(server: Arc<dyn Server>, eras: Eras, outlet: Arc<dyn Outlet>) -> Session {
        Session { server, eras, outlet, questions: Arc::default(), state: Mutex::default() }
    }

    /// Goes on as if `greeting` had been the client's `initialize`, unless it has sent one.
    pub fn resume(&self, greeting: impl FnOnce() -> Object) -> Arc<Handshake> {
        let mut state = self.state.locked();
        let handshake = state.handshake.get_or_insert_with(|| {
            let handshake = self.new_handshake(&greeting());
            handshake.open();
            handshake
        });
        handshake.clone()
    }

    /// For a client that skipped `initialize`, as people with `curl` do.
    pub fn assume(&self, revision: Revision) -> Arc<Handshake> {
        self.resume(|| Object::new().with("protocolVersion", revision.name()))
    }

    pub fn check_batch(&self) -> Result<(), Error> {
        match self.state.locked().handshake.as_ref().map(|handshake| handshake.revision()) {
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
                Ok(Message::Notification(notification)) => self.hear(notification),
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
        let charge = ResultCharge::default();
        deliver(self.answer(call, outlet, charge.clone()));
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
            if let Some(handshake) = call.handshake {
                handshake.open();
            }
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
        for call in state.running.values().filter(|call| call.endless) {
            call.cancel.cancel();
        }
    }

    /// The client is gone, and so is the need for its calls.
    pub fn cancel_all(&self) {
        self.questions.abandon();
        let running = std::mem::take(&mut self.state.locked().running);
        for call in running.values() {
            call.cancel.cancel();
        }
    }

    /// Cancels, and gives up the client's subscriptions, which may wait for the server.
    pub fn close(&self) {
        self.cancel_all();
        let handshake = self.state.locked().handshake.take();
        if let Some(handshake) = handshake {
            handshake.close();
        }
    }

    fn new_handshake(&self, params: &Object) -> Arc<Handshake> {
        Handshake::new(self.server.clone(), self.outlet.clone(), self.questions.clone(), params)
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
                return Err(self.eras.unsupported(&request.text("protocolVersion")?));
            }
            Eras::Stateless => None,
            _ if opens => {
                greeting_bytes(&request.params)?;
                let handshake = self.new_handshake(&request.params);
                self.state.locked().handshake = Some(handshake.clone());
                Some(handshake)
            }
            _ => Some(self.assume(Revision::V2025_03_26)),
        };
        let (cancel, mut state) = (Cancel::default(), self.state.locked());
        state.last_serial += 1;
        let serial = state.last_serial;
        let endless = request.method == method::LISTEN;
        state.running.insert(serial, Running { id: id.clone(), cancel: cancel.clone(), endless });
        Ok(Admitted { serial, id: id.clone(), cancel, call, handshake })
    }

    fn hear(&self, notification: Request) {
        let mut state = self.state.locked();
        if notification.method == method::CANCELLED {
            let id = notification.params.get::<Id>("requestId");
            let cancelled: Vec<_> =
                state.running.extract_if(|_, call| Some(&call.id) == id.as_ref()).collect();
            drop(state);
            for (_, call) in cancelled {
                call.cancel.cancel();
            }
            return;
        }
        let handshake = state.handshake.clone();
        drop(state);
        match handshake {
            Some(handshake) => handshake.hear(&notification),
            None => stateless::Call::new(notification).notify(&*self.server),
        }
    }

    /// The replies are in the order of the calls.
    fn answer_all(&self, calls: Vec<Admitted>, outlet: &Arc<dyn Outlet>) -> Vec<Vec<u8>> {
        let width = calls.len().min(BATCH_WIDTH);
        let threads: Vec<_> = (1..width).map_while(|_| BATCH_THREADS.take(1)).collect();
        let (calls, replies) = (Mutex::new(calls.into_iter()), Mutex::new(BTreeMap::new()));
        let answer_some = || {
            for call in std::iter::from_fn(|| calls.locked().next()) {
                // No charge is kept for the reply, since the next call would wait for it in vain.
                let (serial, reply) =
                    (call.serial, self.answer(call, outlet, ResultCharge::default()));
                replies.locked().insert(serial, reply);
            }
        };
        thread::scope(|scope| {
            for _ in &threads {
                // Where no thread is to be had, the others take its share.
                let _ =
                    thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, answer_some);
            }
            answer_some();
        });
        std::mem::take(&mut *replies.locked()).into_values().flatten().collect()
    }

    fn answer(
        &self,
        admitted: Admitted,
        outlet: &Arc<dyn Outlet>,
        charge: ResultCharge,
    ) -> Option<Vec<u8>> {
        let Admitted { serial, id, cancel, call, handshake } = admitted;
        let outlet = outlet.clone();
        let outcome: Outcome = contained(|| match handshake {
            Some(handshake) => {
                let peer = OutletPeer { outlet, questions: Some(self.questions.clone()) };
                handshake.answer(call.request, Arc::new(peer), cancel, charge)
            }
            None => {
                call.check(self.eras)?;
                let (request, context) = call.into_parts(outlet.clone(), cancel, charge)?;
                stateless::answer(&self.server, self.eras, &id, &request, &context, &*outlet)
            }
        });
        self.state.locked().running.remove(&serial)?;
        Some(encode::response(Some(&id), &outcome))
    }
}

#[cfg(test)]
mod tests {
    use mcp::tools::Tools;
    use serde_json::{Value, json};

    use super::*;

    struct Conversation {
        session: Session,
        server: Arc<dyn Server>,
        sent: Arc<Mutex<Vec<Value>>>,
    }

    impl Conversation {
        fn new() -> Conversation {
            let (server, sent) = (Tools::default().into_server("a"), Arc::new(Mutex::default()));
            Conversation {
                session: Session::new(server.clone(), Eras::Both, sent.clone()),
                server,
                sent,
            }
        }

        fn admit(&self, members: &str) -> Work {
            let message = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
            self.session.admit(Packet::parse(message.as_bytes()))
        }

        /// Returns all that the client has been sent so far.
        fn run(&self, work: Work) -> Vec<Value> {
            let outlet: Arc<dyn Outlet> = self.sent.clone();
            self.session.run(work, &outlet, |reply| {
                if let Some(reply) = reply {
                    outlet.send(reply);
                }
            });
            self.sent.locked().clone()
        }
    }

    #[test]
    fn an_announcement_waits_for_the_reply_to_initialize() {
        let conversation = Conversation::new();
        let work = conversation.admit(r#""id":1,"method":"initialize""#);
        conversation.server.events().list_changed(method::TOOLS_CHANGED);
        let sent = conversation.run(work);
        assert_eq!(
            (&sent[0]["id"], &sent[1]["method"]),
            (&json!(1), &json!(method::TOOLS_CHANGED))
        );
    }

    #[test]
    fn a_call_is_answered_unless_its_own_id_is_cancelled() {
        for (id, cancelled, replies) in
            [("1", "1", 0), (r#""a""#, r#""\u0061""#, 0), ("1", r#""1""#, 1)]
        {
            let conversation = Conversation::new();
            let work = conversation.admit(&format!(r#""id":{id},"method":"ping""#));
            conversation.admit(&format!(
                r#""method":"notifications/cancelled","params":{{"requestId":{cancelled}}}"#
            ));
            assert_eq!(conversation.run(work).len(), replies, "{id} {cancelled}");
            assert!(!conversation.session.is_busy());
        }
    }

    #[test]
    fn a_refused_initialize_holds_up_no_later_call() {
        let conversation = Conversation::new();
        let mut work = conversation.admit(r#""id":1,"method":"initialize""#);
        conversation.session.refuse(&mut work, &Error::unavailable("full"));
        assert_eq!(conversation.run(work)[0]["error"]["message"], "full");
        let sent = conversation.run(conversation.admit(r#""id":2,"method":"ping""#));
        assert_eq!(sent[1]["result"], json!({}));
    }
}
