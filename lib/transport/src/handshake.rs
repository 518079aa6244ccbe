//! Answers clients of the revisions that open with `initialize`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use mcp::backpressure::ResultCharge;
use mcp::sync::Lock;
use mcp::{
    Cancel, Client, Context, Error, InputRequired, Logs, Object, OnAnswer, Outcome, Peer, Request,
    Retry, Revision, Server, Watch, meta, method,
};

use crate::downgrade;
use crate::outlet::{Gate, Outlet};
use crate::questions::{OutletPeer, Questions};
use crate::subscriptions::Subscriptions;

const MAX_INPUT_ROUNDS: usize = 100;
/// Between repeats of a call whose server asks for nothing but to be called again.
const POLL_PAUSE: Duration = Duration::from_millis(250);

/// The most memory that a client's `initialize` may take for the length of its session.
const MAX_GREETING_BYTES: usize = 256 << 10;

/// About the memory that is kept of the parameters of `initialize`.
pub fn greeting_bytes(params: &Object) -> Result<usize, Error> {
    let mut bytes = 2 * params.size() + 128 * params.len();
    if bytes <= MAX_GREETING_BYTES {
        bytes += 128 * params.object("capabilities").map_or(0, |declared| declared.len());
    }
    if bytes > MAX_GREETING_BYTES {
        let limit = MAX_GREETING_BYTES >> 11;
        return Err(Error::invalid_params(format!("`initialize` may be {limit} KiB at most")));
    }
    Ok(bytes)
}

/// What one `initialize` agreed on, and what the client has set since.
pub struct Handshake {
    client: Arc<Client>,
    server: Arc<dyn Server>,
    gate: Arc<Gate>,
    /// For messages that belong to no call.
    peer: OutletPeer,
    logs: Mutex<Logs>,
    subscriptions: Subscriptions,
    _events: Watch,
    /// Set once `initialize` is answered. Other requests wait for that.
    opened: OnceLock<()>,
    greeted: AtomicBool,
}

impl Handshake {
    /// `params` are those of `initialize`.
    pub fn new(
        server: Arc<dyn Server>,
        outlet: Arc<dyn Outlet>,
        questions: Arc<Questions>,
        params: &Object,
    ) -> Arc<Handshake> {
        let wanted = params.text("protocolVersion").and_then(|name| Revision::parse(&name));
        let revision =
            wanted.filter(|revision| !revision.is_stateless()).unwrap_or(Revision::LAST_HANDSHAKE);
        let gate = Arc::new(Gate::new(outlet));
        Arc::new_cyclic(|this: &Weak<Handshake>| {
            let listener = this.clone();
            Handshake {
                client: Client::in_session(params, revision, this.clone()),
                subscriptions: Subscriptions::new(server.clone()),
                _events: server.events().watch(move |event| {
                    if let Some(listener) = listener.upgrade() {
                        listener.notify(event);
                    }
                }),
                server,
                peer: OutletPeer { outlet: gate.clone(), questions: Some(questions) },
                gate,
                logs: Mutex::default(),
                opened: OnceLock::new(),
                greeted: AtomicBool::new(false),
            }
        })
    }

    pub fn revision(&self) -> Revision {
        self.client.revision
    }

    pub fn open(&self) {
        self.opened.get_or_init(|| self.gate.open());
    }

    /// Whether `initialize` has succeeded.
    pub fn is_greeted(&self) -> bool {
        self.greeted.load(Relaxed)
    }

    pub fn close(&self) {
        self.subscriptions.clear();
    }

    pub fn answer(
        &self,
        mut request: Request,
        peer: Arc<dyn Peer>,
        cancel: Cancel,
        charge: ResultCharge,
    ) -> Outcome {
        if request.method != method::INITIALIZE {
            self.opened.wait();
        }
        let mut context = Context {
            peer: Some(peer),
            cancel,
            logs: *self.logs.locked(),
            charge,
            ..Context::new(self.client.clone())
        };
        if request.params.may_mention(meta::META, meta::PROGRESS_TOKEN) {
            let take =
                |meta: &mut Object| context.progress_token = meta.remove(meta::PROGRESS_TOKEN);
            request.params.edit(meta::META, take);
        }
        match &*request.method {
            method::INITIALIZE => self.greeting(&context),
            method::PING => Ok(Object::new()),
            method::SET_LOG_LEVEL => {
                let level = request
                    .params
                    .get("level")
                    .ok_or_else(|| Error::invalid_params("unknown log level"))?;
                *self.logs.locked() = Logs::From(level);
                self.server.notify(&request, &self.client);
                Ok(Object::new())
            }
            method::SUBSCRIBE => self.subscriptions.add(&request.text("uri")?, &context),
            method::UNSUBSCRIBE => self.subscriptions.remove(&request.text("uri")?, &context),
            method::DISCOVER | method::LISTEN => Err(Error::method_not_found(&request.method)),
            _ => {
                let mut result = self.call_until_complete(&request, context)?;
                downgrade::result(&request.method, &mut result, self.revision());
                Ok(result)
            }
        }
    }

    pub fn hear(&self, notification: &Request) {
        if notification.method != method::INITIALIZED {
            self.server.notify(notification, &self.client);
        }
    }

    fn greeting(&self, context: &Context) -> Outcome {
        let description = self.server.describe(context)?;
        self.greeted.store(true, Relaxed);
        let result = description.introduction().with("protocolVersion", self.revision().name());
        Ok(result.with("serverInfo", &description.info))
    }

    /// This client cannot repeat a call that needs input, so we ask it and repeat the call for it.
    fn call_until_complete(&self, request: &Request, mut context: Context) -> Outcome {
        for _ in 0..MAX_INPUT_ROUNDS {
            let InputRequired { questions, state } = match self.server.call(request, &context) {
                Err(Error { needs: Some(input), .. }) => *input,
                outcome => return outcome,
            };
            if questions.is_empty() {
                context.cancel.sleep(POLL_PAUSE)?;
            }
            context.retry = Retry { answers: context.ask_all(questions)?, state };
        }
        Err(Error::unavailable(format!(
            "the server still needs input after {MAX_INPUT_ROUNDS} rounds"
        )))
    }
}

impl Peer for Handshake {
    fn notify(&self, notification: &Request) {
        let wanted = match &*notification.method {
            method::RESOURCE_UPDATED => self.subscriptions.covers(notification),
            method::LOG => self.logs.locked().admit(&notification.params),
            _ => true,
        };
        if wanted {
            self.peer.notify(notification);
        }
    }

    fn ask(&self, question: &Request, withdrawn: &Cancel, on_answer: OnAnswer) {
        self.peer.ask(question, withdrawn, on_answer);
    }
}
