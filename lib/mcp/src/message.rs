//! JSON-RPC envelopes.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Object, Outcome, Raw, method, raw};

/// A request id, kept as its sender spelled it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Raw);

impl Id {
    fn checked(id: &RawValue) -> Option<Id> {
        id.get()
            .starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
            .then(|| Id(id.to_owned()))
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

/// Bytes that are not a message.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Id>,
    pub error: Error,
}

impl From<Error> for Malformed {
    fn from(error: Error) -> Malformed {
        Malformed { id: None, error }
    }
}

/// What one line, body or event holds.
#[derive(Debug)]
pub enum Packet {
    One(Result<Message, Malformed>),
    Batch(Vec<Result<Message, Malformed>>),
}

impl Packet {
    pub const MAX_BATCH: usize = 1000;

    pub fn parse(bytes: &[u8]) -> Packet {
        let text = match std::str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii_start(),
            Err(cause) => return Packet::One(Err(not_json(cause))),
        };
        if !text.starts_with('[') {
            return Packet::One(parse_one(text));
        }
        // Counting takes no memory, however many items there are.
        match serde_json::from_str::<Vec<IgnoredAny>>(text) {
            Ok(counted) if (1..=Packet::MAX_BATCH).contains(&counted.len()) => {
                let items: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
                Packet::Batch(items.iter().map(|item| parse_one(item.get())).collect())
            }
            Ok(_) => {
                let rule = format!("a batch holds 1 to {} messages", Packet::MAX_BATCH);
                Packet::One(Err(Error::invalid_request(rule).into()))
            }
            Err(cause) => Packet::One(Err(not_json(cause))),
        }
    }

    pub fn into_messages(self) -> impl Iterator<Item = Result<Message, Malformed>> {
        let (one, batch) = match self {
            Packet::One(message) => (Some(message), Vec::new()),
            Packet::Batch(messages) => (None, messages),
        };
        one.into_iter().chain(batch)
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<String>,
    params: Option<Object>,
    result: Option<Object>,
    error: Option<Error>,
}

fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(input).map(Some)
}

fn parse_one(text: &str) -> Result<Message, Malformed> {
    let envelope = serde_json::from_str::<Envelope>(text).ok();
    let envelope = envelope.filter(|envelope| text.starts_with('{') && envelope.jsonrpc == "2.0");
    let message = envelope.and_then(|envelope| {
        let id = envelope.id.and_then(Id::checked);
        let Some(method) = envelope.method else {
            return Some(Message::Response(
                id,
                envelope.error.map(Err).or(envelope.result.map(Ok))?,
            ));
        };
        let request = Request { method, params: envelope.params.unwrap_or_default() };
        match envelope.id {
            Some(_) => Some(Message::Request(id?, request)),
            None => Some(Message::Notification(request)),
        }
    });
    message.map_or_else(|| diagnose(text), Ok)
}

/// The slow second look, which finds the id and names the fault without quoting the text.
fn diagnose(text: &str) -> Result<Message, Malformed> {
    serde_json::from_str::<&RawValue>(text).map_err(not_json)?;
    let members: Object = serde_json::from_str(text)
        .map_err(|_| Error::invalid_request("a message is a JSON object"))?;
    let id = members.raw("id").and_then(Id::checked);
    if !members.has("method") && (members.has("result") || members.has("error")) {
        // Whoever waits for this reply must hear that it came, and that it is of no use.
        return Ok(Message::Response(
            id,
            Err(Error::unavailable("the reply is not valid JSON-RPC")),
        ));
    }
    let error = if members.get::<String>("jsonrpc").as_deref() != Some("2.0") {
        Error::invalid_request("`jsonrpc` must be \"2.0\"")
    } else if members.get::<String>("method").is_none() {
        Error::invalid_request("`method` must be a string")
    } else if members.has("id") && id.is_none() {
        Error::invalid_request("`id` must be a string or a number")
    } else if members.has("params") && members.get::<Object>("params").is_none() {
        Error::invalid_params("`params` must be an object")
    } else {
        Error::invalid_request("a member is repeated or out of place")
    };
    Err(Malformed { id, error })
}

fn not_json(cause: impl std::fmt::Display) -> Malformed {
    Error::new(Error::PARSE, format!("not JSON: {cause}")).into()
}

/// Messages as JSON on a single line, fit for any framing.
pub mod encode {
    use serde::Serialize;

    use super::{Id, Object, Outcome, Request};

    pub fn request(id: u64, request: &Request, patch: &Object) -> Vec<u8> {
        let mut json = open(&request.params);
        member(&mut json, "id", &id);
        member(&mut json, "method", &request.method);
        member(&mut json, "params", &request.params.overlaid(patch));
        close(json)
    }

    pub fn notification(notification: &Request) -> Vec<u8> {
        let mut json = open(&notification.params);
        member(&mut json, "method", &notification.method);
        if !notification.params.is_empty() {
            member(&mut json, "params", &notification.params);
        }
        close(json)
    }

    pub fn response(id: Option<&Id>, outcome: &Outcome) -> Vec<u8> {
        let mut json = open(outcome.as_ref().unwrap_or(&Object::new()));
        member(&mut json, "id", &id);
        match outcome {
            Ok(result) => member(&mut json, "result", result),
            Err(error) => member(&mut json, "error", error),
        }
        close(json)
    }

    /// Leaves room for the envelope and any framing, so that a large payload is copied once.
    fn open(payload: &Object) -> Vec<u8> {
        let size: usize = payload.iter().map(|(key, value)| key.len() + value.get().len()).sum();
        let mut json = Vec::with_capacity(size + 512);
        json.extend_from_slice(br#"{"jsonrpc":"2.0""#);
        json
    }

    fn member(json: &mut Vec<u8>, key: &str, value: &impl Serialize) {
        for part in [",\"", key, "\":"] {
            json.extend_from_slice(part.as_bytes());
        }
        serde_json::to_writer(json, value).expect("our types have string keys");
    }

    fn close(mut json: Vec<u8>) -> Vec<u8> {
        json.push(b'}');
        // Raw payloads may be pretty-printed. In JSON a control byte can only be white space.
        json.iter_mut().for_each(|byte| *byte = (*byte).max(b' '));
        json
    }
}
