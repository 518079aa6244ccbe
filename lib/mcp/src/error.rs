use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Object, Raw, Request, raw};

/// How a request ends.
pub type Outcome = Result<Object, Error>;

/// A JSON-RPC error, or a call that stopped to wait for its client's input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub code: i64,
    #[serde(default)]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Raw>,
    /// Set when nothing went wrong: the call is to be repeated with this input.
    #[serde(skip)]
    pub needs: Option<Box<InputRequired>>,
    /// False if it came over the wire, whatever its code.
    #[serde(skip)]
    pub is_ours: bool,
    /// Whether a sign-in by the user may mend it.
    #[serde(skip)]
    pub needs_sign_in: bool,
}

/// What a call needs before it can go on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputRequired {
    #[serde(rename = "inputRequests", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub questions: BTreeMap<String, Request>,
    #[serde(rename = "requestState", skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

impl Error {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    // Ours, outside the range that JSON-RPC and MCP reserve.
    /// The server could not be reached or gave no answer, as opposed to answering with an error.
    pub const UNAVAILABLE: i64 = -31001;
    pub const CANCELLED: i64 = -31002;
    pub const INPUT_REQUIRED: i64 = -31003;

    pub fn new(code: i64, message: impl Into<String>) -> Error {
        Error {
            code,
            message: message.into(),
            data: None,
            needs: None,
            is_ours: true,
            needs_sign_in: false,
        }
    }

    pub fn with_data(self, data: &impl Serialize) -> Error {
        Error { data: Some(raw(data)), ..self }
    }

    pub fn invalid_request(message: impl Into<String>) -> Error {
        Error::new(Error::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Error {
        Error::new(Error::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl Into<String>) -> Error {
        Error::new(Error::INTERNAL, message)
    }

    pub fn unavailable(cause: impl Into<String>) -> Error {
        Error::new(Error::UNAVAILABLE, cause)
    }

    pub fn cancelled() -> Error {
        Error::new(Error::CANCELLED, "the request was cancelled")
    }

    pub fn stale_state() -> Error {
        Error::invalid_params(
            "`requestState` was altered or has expired; repeat the call without it",
        )
    }

    pub fn too_large() -> Error {
        Error::invalid_request(format!(
            "a message may be {} MiB at most",
            crate::MAX_MESSAGE_BYTES >> 20
        ))
    }

    pub fn method_not_found(method: &str) -> Error {
        Error::new(Error::METHOD_NOT_FOUND, format!("method not found: {method}"))
    }

    pub fn unknown_tool(name: &str) -> Error {
        Error::invalid_params(format!("unknown tool: {name}"))
    }

    pub fn resource_not_found(uri: &str) -> Error {
        Error::new(Error::RESOURCE_NOT_FOUND, format!("resource not found: {uri}"))
            .with_data(&Object::new().with("uri", uri))
    }

    /// A member of `data`, if that is an object.
    pub fn detail<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str::<Object>(self.data.as_ref()?.get()).ok()?.get(key)
    }
}

impl From<InputRequired> for Error {
    fn from(input: InputRequired) -> Error {
        let error = Error::new(Error::INPUT_REQUIRED, "the server needs input from the client");
        Error { needs: Some(Box::new(input)), ..error }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
