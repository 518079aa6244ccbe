//! Requests to metadata documents and to an authorization server's endpoints.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use ureq::http::header::{ACCEPT, LOCATION};
use ureq::http::{Request, request};

use crate::Result;
use crate::text::{escaped, quotable};
use crate::url::Url;

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;

static AGENT: LazyLock<ureq::Agent> = LazyLock::new(net::agent);

pub struct Reply {
    pub status: u16,
    /// `Null` if the body is not JSON.
    pub json: Value,
    location: Option<String>,
    /// Where it came from, fit to show.
    origin: String,
    /// What the request held that an error may quote back.
    secrets: Vec<String>,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn error(&self) -> Option<&str> {
        self.json["error"].as_str()
    }

    /// Whether the same request might succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 429 | 500..)
            || matches!(self.error(), Some("server_error" | "temporarily_unavailable"))
    }

    /// Keeps `secrets` out of the description, as they are and as a form spells them.
    pub fn hiding<'a>(self, secrets: impl Iterator<Item = &'a str>) -> Reply {
        let spellings = |secret: &str| [secret.to_owned(), escaped(secret)];
        Reply { secrets: secrets.filter(|it| !it.is_empty()).flat_map(spellings).collect(), ..self }
    }

    /// What went wrong, in the server's words where it has any.
    pub fn describe(&self) -> String {
        let words = ["error", "error_description"].map(|key| self.json[key].as_str());
        let words: String = words.iter().flatten().map(|words| format!(": {words}")).collect();
        let words = config::Mask::including_short(self.secrets.iter()).hide(&words);
        format!("{} answered HTTP {}{}", self.origin, self.status, quotable(&words))
    }
}

/// The JSON object at a URL that `server` has led to, or `None` if there is none.
pub fn document(server: &Url, url: &str) -> Result<Option<Value>> {
    let mut url = url.to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let origin = server.admit(&url)?.origin;
        let reply = send(Request::get(&url), ())?;
        match (reply.status, &reply.location) {
            (300..400, Some(path)) if path.starts_with('/') => url = format!("{origin}{path}"),
            (300..400, Some(other)) if server.admit(other).is_ok() => url.clone_from(other),
            (429 | 500.., _) => return Err(reply.describe()),
            _ => return Ok((reply.is_success() && reply.json.is_object()).then_some(reply.json)),
        }
    }
    Ok(None)
}

/// Follows no redirect, since the body may hold secrets.
pub fn post(url: &str, headers: &[(&str, &str)], body: &str) -> Result<Reply> {
    let add = |request: request::Builder, &(name, value)| request.header::<&str, &str>(name, value);
    send(headers.iter().fold(Request::post(url), add), body)
}

fn send(request: request::Builder, body: impl ureq::AsSendBody) -> Result<Reply> {
    let origin = net::redact(&request.uri_ref().map(ToString::to_string).unwrap_or_default());
    let response = net::fetch(&AGENT, request.header(ACCEPT, "application/json"), body, DEADLINE)?;
    let location = response.headers().get(LOCATION).and_then(|url| url.to_str().ok());
    Ok(Reply {
        status: response.status().as_u16(),
        json: serde_json::from_str(response.body().trim_start_matches('\u{feff}'))
            .unwrap_or_default(),
        location: location.map(str::to_owned),
        origin,
        secrets: Vec::new(),
    })
}
