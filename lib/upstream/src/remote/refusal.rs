//! What a status from 300 up means, and what to tell the user about it.

use std::time::{Duration, SystemTime};

use mcp::{Error, Message, Outcome, Packet};
use serde_json::Value;
use ureq::http::header::{DATE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName};

use super::credentials::{Refused, Verdict};
use crate::link::{Failure, Kind};
use crate::options::masked;

const MAX_REASON_CHARS: usize = 300;

/// A status from 300 up, or no response at all.
pub struct HttpError {
    pub failure: Failure,
    pub status: Option<u16>,
    /// The JSON-RPC error in the body.
    pub error: Option<Box<Error>>,
    /// Whether that error is what the status stands for.
    pub is_answer: bool,
    pub retry_after: Option<Duration>,
}

impl From<Failure> for HttpError {
    fn from(failure: Failure) -> HttpError {
        HttpError { failure, status: None, error: None, is_answer: false, retry_after: None }
    }
}

impl HttpError {
    /// The request may have run.
    pub fn lost(cause: impl Into<String>) -> HttpError {
        Failure::lost(Error::unavailable(cause)).into()
    }

    /// `secrets` are masked in the server's reason. `variables` are those behind the headers.
    pub fn of(
        refused: &Refused,
        verdict: Verdict,
        secrets: &[String],
        variables: &[(String, String)],
    ) -> HttpError {
        let Refused { request, status, .. } = *refused;
        let retry_after = retry_after(refused.headers);
        let explain = |advice: &str| {
            let reason = reason(refused.body).map(|reason| shortened(&masked(&reason, secrets)));
            let reason = reason.map(|reason| format!(" (\"{reason}\")")).unwrap_or_default();
            let url = net::redact(request.url);
            let sources = suspect_variables(status, &reason, variables);
            format!("{} got HTTP {status} from {url}{reason}: {advice}{sources}", request.operation)
        };
        let needs_sign_in = match verdict {
            Verdict::SignIn(_) => true,
            Verdict::Default | Verdict::Retry => status == 401,
            Verdict::Fail(_) | Verdict::Advise(_) => false,
        };
        let (mut message, body) = match verdict {
            Verdict::Fail(message) => (message, None),
            Verdict::Advise(advice) | Verdict::SignIn(advice) => (explain(&advice), None),
            Verdict::Default | Verdict::Retry => {
                (explain(hint(status, request.method)), Some(Packet::parse(refused.body)))
            }
        };
        if let Some(wait) = retry_after {
            message += &format!("; it says to try again in {} s", wait.as_secs());
        }
        let (error, is_answer) = match body {
            Some(Packet::One(Ok(Message::Response(id, Err(error))))) => {
                let is_answer = retry_after.is_none() && is_answer(status, id.is_some(), &error);
                let error = Error { message: masked(&error.message, secrets), ..error };
                (Some(Box::new(error)), is_answer)
            }
            _ => (None, false),
        };
        let kind =
            if matches!(status, 400 | 404 | 405) { Kind::Unknown } else { Kind::Status(status) };
        let failure =
            Failure { kind, error: Error { needs_sign_in, ..Error::unavailable(message) } };
        HttpError { failure, status: Some(status), error, is_answer, retry_after }
    }

    /// Whether the same request might succeed a little later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, None | Some(408 | 409 | 429 | 500..))
    }

    pub fn code(&self) -> Option<i64> {
        self.error.as_ref().map(|error| error.code)
    }

    pub fn into_ending(self) -> Result<Outcome, Failure> {
        match self.error {
            Some(error) if self.is_answer => Ok(Err(*error)),
            _ => Err(self.failure),
        }
    }
}

fn is_answer(status: u16, names_a_request: bool, error: &Error) -> bool {
    match error.code {
        Error::UNSUPPORTED_VERSION..=Error::HEADER_MISMATCH => true,
        // This is how servers say that they do not know the session or the revision.
        Error::INVALID_REQUEST | -32001..=-32000 => false,
        _ => names_a_request && !matches!(status, 401 | 508),
    }
}

fn hint(status: u16, method: &str) -> &'static str {
    match status {
        300..=399 => "it redirects elsewhere; configure the URL that it leads to",
        401 => {
            "it wants credentials that it accepts; check the server's `headers`, or run `wmcp login`"
        }
        403 => "the credentials do not allow this",
        400 | 404 | 405 if method == "GET" => {
            "it offers no event stream there; try `type = \"http\"`"
        }
        400 => "check the server's `headers`, `type` and URL",
        404 | 405 => "check the URL's path and the server's `type`",
        407 => "the proxy wants a user name and password in its URL",
        429 => "it asks for fewer requests",
        508 => "it points back at the gateway",
        _ if status < 500 => "it does not accept the request",
        _ => "the fault is on its side",
    }
}

/// Names the variable behind each header that the status or the reason points to.
fn suspect_variables(status: u16, reason: &str, variables: &[(String, String)]) -> String {
    let reason = reason.to_ascii_lowercase();
    let is_suspect =
        |header: &str| matches!(status, 401 | 403) || reason.contains(&header.to_ascii_lowercase());
    let suspects = variables.iter().filter(|(header, _)| is_suspect(header));
    suspects.map(|(header, name)| format!("; its `{header}` header comes from {name}")).collect()
}

/// How long the server wants us to wait. A date is measured on the server's own clock.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: HeaderName| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    if let Ok(seconds) = text(RETRY_AFTER)?.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = date(DATE).unwrap_or_else(SystemTime::now);
    Some(date(RETRY_AFTER)?.duration_since(now).unwrap_or_default())
}

/// The server's own words: the usual members of a JSON error, or plain text. A page has too many.
fn reason(body: &[u8]) -> Option<String> {
    const MEMBERS: [&str; 8] = [
        "/error/message",
        "/error_description",
        "/message",
        "/Message",
        "/detail",
        "/errors/0/message",
        "/error",
        "",
    ];
    let text = str::from_utf8(body).ok()?.trim_start_matches('\u{feff}').trim();
    let reason = match serde_json::from_str::<Value>(text) {
        Ok(json) => MEMBERS.iter().find_map(|at| json.pointer(at)?.as_str())?.to_owned(),
        Err(_) if text.starts_with(['<', '{', '[']) => return None,
        Err(_) => text.to_owned(),
    };
    (!reason.trim().is_empty()).then_some(reason)
}

/// One short line. Mask first, or a secret that is cut in two would be missed.
fn shortened(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    activity::clipped(&line, MAX_REASON_CHARS).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_found_in_the_usual_places() {
        for body in [
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"no room"}}"#,
            r#"{"error":"invalid_token","error_description":"no room"}"#,
            r#"{"detail":"no room"}"#,
            r#""no room""#,
            "\u{feff}no room\r\n",
        ] {
            assert_eq!(reason(body.as_bytes()).as_deref(), Some("no room"), "{body}");
        }
        for body in [&b""[..], b"<html>no</html>", br#"{"token":"x"}"#, br#"{"cut":"#, b"\xff"] {
            assert_eq!(reason(body), None);
        }
    }

    #[test]
    fn a_wait_is_seconds_or_a_date() {
        let wait = |value: &str| {
            let headers = [(RETRY_AFTER, value), (DATE, "Sun, 06 Nov 1994 08:49:37 GMT")];
            retry_after(&headers.into_iter().map(|(k, v)| (k, v.parse().unwrap())).collect())
                .map(|wait| wait.as_secs())
        };
        assert_eq!(wait("7"), Some(7));
        assert_eq!(wait("Sun, 06 Nov 1994 08:50:00 GMT"), Some(23));
        assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0));
        assert_eq!(wait("soon"), None);
    }
}
