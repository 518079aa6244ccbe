//! How the owner of a connection authorizes its requests, and hears of refusals.

use ureq::http::HeaderMap;

/// Authorizes each HTTP request. The methods may block, and run on many threads at once.
pub trait Credentials: Send + Sync {
    /// Headers to add, whose values are secret. An error is shown to the user.
    fn headers(&self, request: &Outbound) -> Result<Vec<(String, String)>, String>;

    /// Sees the headers of every response below 300.
    fn accepted(&self, _headers: &HeaderMap) {}

    /// Hears of every status from 300 up, except for requests that nobody waits for.
    fn refused(&self, _refusal: &Refused) -> Verdict {
        Verdict::Default
    }

    /// Each configured header's name with a variable that its value came from, for a refusal to name.
    fn header_variables(&self) -> &[(String, String)] {
        &[]
    }
}

pub struct Outbound<'a> {
    /// The MCP method, or what else the request is for.
    pub operation: &'a str,
    pub method: &'a str,
    pub url: &'a str,
    pub headers: &'a [(String, String)],
    pub body: &'a [u8],
    /// Running it twice does no harm, as with a greeting or a listing.
    pub is_repeatable: bool,
}

pub struct Refused<'a> {
    pub request: &'a Outbound<'a>,
    /// What [`Credentials::headers`] gave for it.
    pub credentials: &'a [(String, String)],
    /// How often the credentials were renewed for this request.
    pub renewals: usize,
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
    /// Fail with the status, the server's own reason and this advice.
    Advise(String),
    /// The same, where the advice is to sign in.
    SignIn(String),
    /// Fail with this message, and quote nothing of the body.
    Fail(String),
}
