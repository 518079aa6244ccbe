//! A server at a URL: the one HTTP client for MCP.

mod http;
mod legacy_sse;
mod streamable;
mod url;

use std::sync::Arc;

use ureq::http::HeaderMap;

pub(crate) use legacy_sse::open as open_sse;
pub(crate) use streamable::open as open_streamable;

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    /// Sent with every request.
    pub headers: Vec<(String, String)>,
    pub credentials: Option<Arc<dyn Credentials>>,
    /// The URL is the event stream of the 2024 transport. Otherwise that is tried last.
    pub legacy_sse: bool,
}

impl Remote {
    pub fn new(url: impl Into<String>) -> Remote {
        Remote { url: url.into(), headers: Vec::new(), credentials: None, legacy_sse: false }
    }
}

/// Vouches for each HTTP request. Both methods may block, and run on many threads at once.
pub trait Credentials: Send + Sync {
    /// Headers to add. An error is shown to the user, so it must hold no secret.
    fn headers(&self, request: &Outbound) -> Result<Vec<(String, String)>, String>;

    /// Sees the headers of every response below 300.
    fn accepted(&self, _headers: &HeaderMap) {}

    /// Hears of every status from 300 up, except on a session's GET stream and its DELETE.
    fn refused(&self, _refusal: &Refused) -> Verdict {
        Verdict::Default
    }
}

pub struct Outbound<'a> {
    /// The MCP method, or what else the request is for.
    pub operation: &'a str,
    pub method: &'a str,
    pub url: &'a str,
    pub headers: &'a [(String, String)],
    pub body: &'a [u8],
}

pub struct Refused<'a> {
    pub request: &'a Outbound<'a>,
    /// What [`Credentials::headers`] gave for it.
    pub credentials: &'a [(String, String)],
    /// How often this request was refused before.
    pub earlier_refusals: usize,
    pub status: u16,
    pub headers: &'a HeaderMap,
    /// The start of the body.
    pub body: &'a [u8],
}

pub enum Verdict {
    /// A JSON-RPC error in the body is the answer; anything else fails with a general hint.
    Default,
    /// The credentials are renewed, and the request was not run: send it again.
    Retry,
    /// Fail with this message, whatever the body says.
    Fail(String),
}
