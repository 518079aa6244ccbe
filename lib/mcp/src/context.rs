use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::backpressure::ResultCharge;
use crate::{Cancel, Client, Object, Peer, Raw, Request, Retry, meta, method};

/// What a server knows of a call besides its request, and its way to the caller.
#[derive(Clone)]
pub struct Context {
    pub client: Arc<Client>,
    /// Carries messages that belong to this call.
    pub peer: Option<Arc<dyn Peer>>,
    pub cancel: Cancel,
    pub deadline: Option<Instant>,
    /// How long the server has to answer once it has started.
    pub timeout: Option<Duration>,
    pub progress_token: Option<Raw>,
    pub logs: Logs,
    pub retry: Retry,
    pub charge: ResultCharge,
}

impl Context {
    pub fn new(client: Arc<Client>) -> Context {
        Context {
            client,
            peer: None,
            cancel: Cancel::default(),
            deadline: None,
            timeout: None,
            progress_token: None,
            logs: Logs::Off,
            retry: Retry::default(),
            charge: ResultCharge::default(),
        }
    }

    /// For a call that the program makes on its own behalf.
    pub fn detached() -> Context {
        Context::new(Client::stateless(None, Object::new()))
    }

    /// The same call, to be given up after `limit`.
    pub fn within(&self, limit: Duration) -> Context {
        let deadline = self.deadline.into_iter().chain([Instant::now() + limit]).min();
        Context { deadline, ..self.clone() }
    }

    /// For a request that we make in the client's name, and that is no part of its call.
    pub fn aside(&self) -> Context {
        Context { peer: None, progress_token: None, retry: Retry::default(), ..self.clone() }
    }

    /// Reports progress, if the client asked to hear of it.
    pub fn progress(&self, done: u64, total: u64) {
        self.relay_progress(Object::new().with("progress", &done).with("total", &total));
    }

    pub fn relay_progress(&self, params: Object) {
        if let Some(token) = &self.progress_token {
            self.relay(&Request::new(method::PROGRESS, params.with(meta::PROGRESS_TOKEN, token)));
        }
    }

    /// Sends a log message, if the client wants that level.
    pub fn log(&self, level: Level, data: &(impl Serialize + ?Sized)) {
        let params = Object::new().with("level", &level).with("data", data);
        self.relay(&Request::new(method::LOG, params));
    }

    /// Sends a notification with this call, unless it is a log message that the client does not want.
    pub fn relay(&self, notification: &Request) {
        let is_wanted = notification.method != method::LOG || self.logs.admit(&notification.params);
        if let Some(peer) = self.peer.as_ref().filter(|_| is_wanted && !self.cancel.is_cancelled())
        {
            peer.notify(notification);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// Which log messages a client wants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Logs {
    Off,
    /// Whatever the server sends unasked: a session that has set no level.
    #[default]
    ServersChoice,
    From(Level),
}

impl Logs {
    pub fn admit(self, message: &Object) -> bool {
        match self {
            Logs::Off => false,
            Logs::ServersChoice => true,
            Logs::From(lowest) => message.get("level").is_some_and(|level: Level| level >= lowest),
        }
    }
}
