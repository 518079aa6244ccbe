//! Single HTTP requests to a remote server: credentials, refusals, and what to say about them.

use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use mcp::sync::Lock;
use mcp::{Error, Message, Outcome, Packet, sse};
use ureq::http::{self, Response};
use ureq::{Agent, Body};

use super::url::{differ_by_a_slash, resolve};
use super::{Outbound, Refused, Remote, Verdict};
use crate::link::{Failure, Kind};
use crate::router::Router;

const MAX_REFUSALS: usize = 5;
const MAX_REFUSAL_BYTES: u64 = 64 << 10;
/// For what has no answer to wait for.
const DELIVERY_DEADLINE: Duration = Duration::from_secs(30);

/// One agent for all endpoints. It goes with the last, since it closes idle sockets only while used.
fn shared_agent() -> Arc<Agent> {
    static AGENT: Mutex<Weak<Agent>> = Mutex::new(Weak::new());
    let mut shared = AGENT.locked();
    let agent = shared.upgrade().unwrap_or_else(|| Arc::new(net::agent()));
    *shared = Arc::downgrade(&agent);
    agent
}

/// The URL that messages are posted to.
pub struct Endpoint {
    agent: Arc<Agent>,
    remote: Remote,
    url: Mutex<String>,
}

#[derive(Default)]
pub struct Errand<'a> {
    pub operation: &'a str,
    pub method: &'a str,
    pub headers: Vec<(String, String)>,
    pub body: &'a [u8],
    pub deadline: Option<Duration>,
    /// A refusal is nobody's concern: it renews no credentials and opens no browser.
    pub optional: bool,
}

impl<'a> Errand<'a> {
    pub fn post(operation: &'a str, body: &'a [u8]) -> Errand<'a> {
        let errand = Errand { operation, method: "POST", body, ..Errand::default() };
        errand
            .header("Content-Type", "application/json")
            .header("Accept", "application/json, text/event-stream")
    }

    /// Posts a notification or a response.
    pub fn notice(body: &'a [u8]) -> Errand<'a> {
        Errand { deadline: Some(DELIVERY_DEADLINE), ..Errand::post("a notification", body) }
    }

    pub fn stream(operation: &'a str) -> Errand<'a> {
        Errand { operation, method: "GET", ..Errand::default() }.header("Accept", sse::CONTENT_TYPE)
    }

    pub fn header(mut self, name: &str, value: &str) -> Errand<'a> {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// A status from 300 up, or no response at all.
pub struct Refusal {
    pub failure: Failure,
    /// The JSON-RPC error in the body.
    pub error: Option<Box<Error>>,
    /// Whether that error is what the status stands for.
    pub is_answer: bool,
}

impl Refusal {
    pub fn into_ending(self) -> Result<Outcome, Failure> {
        self.error.filter(|_| self.is_answer).map(|error| Err(*error)).ok_or(self.failure)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        Refusal { failure, error: None, is_answer: false }
    }
}

impl Endpoint {
    pub fn new(remote: &Remote) -> Endpoint {
        Endpoint {
            agent: shared_agent(),
            remote: remote.clone(),
            url: Mutex::new(remote.url.clone()),
        }
    }

    /// Moves to a place that the server names. Credentials follow, so it must be the same origin.
    pub fn move_to(&self, reference: &str) -> bool {
        let mut url = self.url.locked();
        resolve(&url, reference).map(|resolved| *url = resolved).is_some()
    }

    pub fn send(&self, router: &Router, errand: Errand) -> Result<Response<Body>, Refusal> {
        let options = &router.home.options;
        // Failures name the URL, whose path may hold a key.
        self.send_until_judged(errand, options.resend).map_err(|mut refusal| {
            refusal.failure.error.message = options.masked(&refusal.failure.error.message);
            refusal
        })
    }

    fn send_until_judged(
        &self,
        mut errand: Errand,
        resend: bool,
    ) -> Result<Response<Body>, Refusal> {
        let unsent = |cause: String| Failure::lost(Error::unavailable(cause));
        let own = |name: &str| errand.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        let configured: Vec<_> =
            self.remote.headers.iter().filter(|(name, _)| !own(name)).cloned().collect();
        errand.headers.extend(configured);
        let Errand { operation, method, headers, body, deadline, optional } = &errand;
        let mut earlier_refusals = 0;
        let mut url = self.url.locked().clone();
        loop {
            let request = Outbound { operation, method, url: &url, headers, body };
            let credentials = self
                .remote
                .credentials
                .as_ref()
                .map_or(Ok(Vec::new()), |source| source.headers(&request));
            let credentials = credentials.map_err(unsent)?;
            let response =
                transmit(&self.agent, &request, &credentials, *deadline).map_err(unsent)?;
            let status = response.status().as_u16();
            if status < 300 {
                self.remote.credentials.iter().for_each(|hook| hook.accepted(response.headers()));
                return Ok(response);
            }

            let (head, body) = response.into_parts();
            let mut start = Vec::new();
            // The status alone says enough.
            let _ = body.into_reader().take(MAX_REFUSAL_BYTES).read_to_end(&mut start);
            let refusal = Refused {
                request: &request,
                credentials: &credentials,
                earlier_refusals,
                status,
                headers: &head.headers,
                body: &start,
            };
            let judge = self.remote.credentials.as_ref().filter(|_| !optional);
            let verdict = judge.map_or(Verdict::Default, |judge| judge.refused(&refusal));
            earlier_refusals += 1;
            let may_repeat = resend && earlier_refusals < MAX_REFUSALS;
            // Servers that want a trailing slash say so with one of these, before they run anything.
            let location = head
                .headers
                .get("Location")
                .and_then(|value| value.to_str().ok())
                .filter(|_| matches!(status, 307 | 308))
                .and_then(|location| resolve(&url, location));
            match (verdict, location) {
                (Verdict::Retry, _) if may_repeat => {}
                (Verdict::Default, Some(location)) if may_repeat => {
                    if status == 308 || differ_by_a_slash(&url, &location) {
                        self.url.locked().clone_from(&location);
                    }
                    url = location;
                }
                (Verdict::Fail(message), _) => return Err(failure(status, message).into()),
                _ => return Err(explain(&refusal)),
            }
        }
    }
}

fn transmit(
    agent: &Agent,
    request: &Outbound,
    credentials: &[(String, String)],
    deadline: Option<Duration>,
) -> Result<Response<Body>, String> {
    let replaced =
        |name: &str| credentials.iter().any(|(other, _)| other.eq_ignore_ascii_case(name));
    let mut builder = http::Request::builder().method(request.method).uri(request.url);
    if builder.uri_ref().is_none() {
        return Err("the server's URL is not valid".to_owned());
    }
    for (name, value) in
        request.headers.iter().filter(|(name, _)| !replaced(name)).chain(credentials)
    {
        builder = builder.header(name, value);
        if builder.headers_ref().is_none() {
            return Err(format!("the header `{name}` has a character that HTTP does not allow"));
        }
    }
    fn run(
        agent: &Agent,
        request: http::Request<impl ureq::AsSendBody>,
        deadline: Option<Duration>,
    ) -> Result<Response<Body>, ureq::Error> {
        match deadline {
            Some(_) => agent.run(agent.configure_request(request).timeout_global(deadline).build()),
            None => agent.run(request),
        }
    }
    let sent = match request.method {
        "POST" => builder.body(request.body).map(|request| run(agent, request, deadline)),
        _ => builder.body(()).map(|request| run(agent, request, deadline)),
    };
    sent.map_err(ureq::Error::from).flatten().map_err(|cause| net::describe(request.url, &cause))
}

fn failure(status: u16, message: String) -> Failure {
    let kind = if matches!(status, 400 | 404 | 405) { Kind::Unknown } else { Kind::Status(status) };
    Failure { kind, error: Error::unavailable(message) }
}

fn explain(refusal: &Refused) -> Refusal {
    let Refused { request, status, .. } = *refusal;
    let hint = match status {
        300..=399 => "it redirects elsewhere; configure the URL that it leads to",
        401 => {
            "it wants credentials that it accepts; check the server's `headers`, or run `wmcp login`"
        }
        403 => "the credentials do not allow this",
        400 | 404 | 405 if request.method == "GET" => {
            "it offers no event stream there; try `type = \"http\"`"
        }
        400 | 404 | 405 => "check the URL's path and the server's `type`",
        407 => "the proxy wants a user name and password in its URL",
        429 => "it asks for fewer requests",
        508 => "it points back at the gateway",
        _ => "the fault is on its side",
    };
    let message = format!(
        "{} got HTTP {status} from {}: {hint}",
        request.operation,
        net::redact(request.url)
    );
    // These codes are how servers say that they do not know the session or the revision.
    let is_about_the_call = |error: &Error| {
        !matches!(error.code, Error::INVALID_REQUEST | -32001..=-32000)
            && !matches!(status, 401 | 508)
    };
    let is_stateless_era =
        |error: &Error| (Error::UNSUPPORTED_VERSION..=Error::HEADER_MISMATCH).contains(&error.code);
    let failure = failure(status, message);
    let Packet::One(Ok(Message::Response(id, Err(error)))) = Packet::parse(refusal.body) else {
        return failure.into();
    };
    let is_answer = is_stateless_era(&error) || id.is_some() && is_about_the_call(&error);
    Refusal { failure, error: Some(Box::new(error)), is_answer }
}

/// Reads an acknowledgement to its end, so that its connection can be used again.
pub fn discard(response: Response<Body>) {
    let _ = std::io::copy(
        &mut response.into_body().into_reader().take(MAX_REFUSAL_BYTES),
        &mut std::io::sink(),
    );
}

pub fn is_event_stream(response: &Response<Body>) -> bool {
    response.body().mime_type().is_some_and(|kind| kind.eq_ignore_ascii_case(sse::CONTENT_TYPE))
}

pub fn events(response: Response<Body>) -> sse::Reader<impl BufRead> {
    sse::Reader::new(BufReader::with_capacity(32 << 10, response.into_body().into_reader()))
}
