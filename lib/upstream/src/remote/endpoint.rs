//! Sends one request until it is accepted or finally refused.
//!
//! It goes again only when the server has not run it: after renewed credentials, after a redirect
//! within the origin, and after a `Retry-After` if it is safe to repeat.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use mcp::Cancel;
use mcp::sync::Lock;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::cookies::Cookies;
use super::credentials::{Credentials, Outbound, Refused, Verdict};
use super::refusal::{HttpError, retry_after};
use super::reply;
use super::request::{HttpRequest, merge_headers, transmit};
use super::url::{differ_by_a_slash, path_of, resolve};
use crate::link::Failure;
use crate::options::{Options, masked};

const MAX_ATTEMPTS: usize = 5;
/// For all the waits of one request. Agents give a server about 30 s to start.
const MAX_WAIT: Duration = Duration::from_secs(20);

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

/// One agent for all endpoints. It goes with the last, since it closes idle sockets only while used.
fn shared_agent() -> Arc<Agent> {
    static AGENT: Mutex<Weak<Agent>> = Mutex::new(Weak::new());
    let mut shared = AGENT.locked();
    let agent = shared.upgrade().unwrap_or_else(|| Arc::new(net::agent()));
    *shared = Arc::downgrade(&agent);
    agent
}

/// The URL that one session's messages go to.
pub struct Endpoint {
    agent: Arc<Agent>,
    remote: Remote,
    url: Mutex<String>,
    cookies: Mutex<Cookies>,
    /// What the latest request carried.
    credentials: Mutex<Vec<(String, String)>>,
    /// Ends every wait.
    pub closed: Cancel,
}

impl Endpoint {
    pub fn new(remote: &Remote) -> Endpoint {
        Endpoint {
            agent: shared_agent(),
            remote: remote.clone(),
            url: Mutex::new(remote.url.clone()),
            cookies: Mutex::default(),
            credentials: Mutex::default(),
            closed: Cancel::default(),
        }
    }

    /// Moves to a place that the server names. Credentials follow, so it must be the same origin.
    pub fn move_to(&self, reference: &str) -> bool {
        let mut url = self.url.locked();
        let Some(resolved) = resolve(&url, reference) else { return false };
        *url = resolved;
        true
    }

    pub fn send(
        &self,
        request: &HttpRequest,
        options: &Options,
    ) -> Result<Response<Body>, HttpError> {
        // Failures name the URL, whose path may hold a key.
        self.send_unmasked(request, options).map_err(|mut error| {
            error.failure.error.message = masked(&error.failure.error.message, &options.secrets);
            error
        })
    }

    fn send_unmasked(
        &self,
        request: &HttpRequest,
        options: &Options,
    ) -> Result<Response<Body>, HttpError> {
        let HttpRequest { operation, method, body, is_repeatable, .. } = *request;
        let hook = self.remote.credentials.as_ref();
        let headers = merge_headers(&[&request.headers, &self.remote.headers]);
        let mut url = self.url.locked().clone();
        let (mut attempts, mut renewals, mut wait_left) = (0, 0, MAX_WAIT);
        loop {
            attempts += 1;
            let outbound =
                Outbound { operation, method, url: &url, headers: &headers, body, is_repeatable };
            let credentials = match hook {
                Some(hook) => hook.headers(&outbound).map_err(HttpError::lost)?,
                None => Vec::new(),
            };
            let response = self.exchange(&outbound, &credentials, request.deadline)?;
            if response.status().as_u16() < 300 {
                if let Some(hook) = hook {
                    hook.accepted(response.headers());
                }
                return Ok(response);
            }

            let (head, start) = response.into_parts();
            let refused = Refused {
                request: &outbound,
                credentials: &credentials,
                renewals,
                status: head.status.as_u16(),
                headers: &head.headers,
                body: &reply::start(start),
            };
            let may_try_again = attempts < MAX_ATTEMPTS;
            if let Some(wait) = wait_asked(&refused).filter(|wait| *wait <= wait_left)
                && may_try_again
                && !request.is_background
            {
                wait_left -= wait;
                self.closed.sleep(wait).map_err(Failure::lost)?;
                continue;
            }
            let verdict = match hook {
                Some(hook) if !request.is_background => hook.refused(&refused),
                _ => Verdict::Default,
            };
            let may_resend = may_try_again && options.resend;
            match (verdict, redirect(&refused)) {
                (Verdict::Retry, _) if may_resend => renewals += 1,
                (Verdict::Default, Some(location)) if may_resend => {
                    if refused.status == 308 || differ_by_a_slash(&url, &location) {
                        self.url.locked().clone_from(&location);
                    }
                    url = location;
                }
                (verdict, _) => {
                    let cookies = self.cookies.locked().pairs(&path_of(&url), SystemTime::now());
                    let sent = credentials.iter().map(|(_, value)| value).chain(&cookies);
                    let secrets = [spellings(sent), options.secrets.clone()].concat();
                    let variables = hook.map_or(&[][..], |hook| hook.header_variables());
                    return Err(HttpError::of(&refused, verdict, &secrets, variables));
                }
            }
        }
    }

    /// One round trip, with the credentials and the session's cookies.
    fn exchange(
        &self,
        request: &Outbound,
        credentials: &[(String, String)],
        deadline: Option<Duration>,
    ) -> Result<Response<Body>, HttpError> {
        credentials.clone_into(&mut self.credentials.locked());
        let path = path_of(request.url);
        let cookies = self.cookies.locked().pairs(&path, SystemTime::now());
        let cookies = (!cookies.is_empty()).then(|| ("Cookie".to_owned(), cookies.join("; ")));
        let headers = &merge_headers(&[credentials, request.headers, cookies.as_slice()]);
        let response = transmit(&self.agent, &Outbound { headers, ..*request }, deadline)
            .map_err(HttpError::lost)?;
        self.cookies.locked().store(&path, response.headers(), SystemTime::now());
        match reply::unknown_encoding(&response) {
            Some(encoding) if response.status().is_success() => Err(HttpError::lost(format!(
                "the reply is compressed with {encoding}, and only gzip can be read"
            ))),
            _ => Ok(response),
        }
    }

    /// The latest credentials, as a server might quote them.
    pub fn secrets(&self) -> Vec<String> {
        spellings(self.credentials.locked().iter().map(|(_, value)| value))
    }
}

/// Each value, and what follows its `Bearer ` or `name=`.
fn spellings<'a>(values: impl Iterator<Item = &'a String>) -> Vec<String> {
    let with_tail =
        |value: &'a String| [Some(&**value), value.split_once([' ', '=']).map(|it| it.1)];
    values.flat_map(with_tail).flatten().map(str::to_owned).collect()
}

fn wait_asked(refused: &Refused) -> Option<Duration> {
    let may_wait = refused.request.is_repeatable && matches!(refused.status, 429 | 503);
    retry_after(refused.headers).filter(|_| may_wait)
}

/// Servers that want a trailing slash say so with one of these, before they run anything.
fn redirect(refused: &Refused) -> Option<String> {
    let location = refused.headers.get("Location")?.to_str().ok()?;
    resolve(refused.request.url, location).filter(|_| matches!(refused.status, 307 | 308))
}
