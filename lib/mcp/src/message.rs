//! JSON-RPC messages.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Error, Object, Outcome, Raw, method, raw};

/// A request id, kept as its sender spelled it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Raw);

impl Id {
    pub(crate) fn checked(id: Raw) -> Option<Id> {
        id.get().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9')).then_some(Id(id))
    }

    /// The number in an id that we issued. Some peers hand it back as a string.
    pub fn number(&self) -> Option<u64> {
        self.0.get().trim_matches('"').parse().ok()
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Id {
        Id(raw(&number))
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Id) -> bool {
        self.0.get() == other.0.get()
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.get().hash(state);
    }
}

/// A method and its parameters: a request without its id, or a notification.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    #[serde(default)]
    pub params: Object,
}

impl Request {
    pub fn new(method: &str, params: Object) -> Request {
        Request { method: method.to_owned(), params }
    }

    /// A string parameter that must be there.
    pub fn text(&self, key: &str) -> Result<String, Error> {
        let missing = || Error::invalid_params(format!("{} needs `{key}`, a string", self.method));
        self.params.get(key).ok_or_else(missing)
    }

    /// The parameter that names what is acted on, for the three methods that act.
    pub fn subject_key(&self) -> Option<&'static str> {
        match &*self.method {
            method::CALL_TOOL | method::GET_PROMPT => Some("name"),
            method::READ_RESOURCE => Some("uri"),
            _ => None,
        }
    }

    /// The tool, prompt or resource that is acted on.
    pub fn subject(&self) -> Option<String> {
        self.params.get(self.subject_key()?)
    }

    /// Whether a server may ask the client for input while it answers this.
    pub fn may_need_input(&self) -> bool {
        self.subject_key().is_some()
    }
}

#[derive(Debug)]
pub enum Message {
    Request(Id, Request),
    Notification(Request),
    /// Only an error can lack an id.
    Response(Option<Id>, Outcome),
}
