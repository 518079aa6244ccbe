//! Plain HTTP requests to a URL.

use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

static AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_idle_connections(0)
        .build()
        .into()
});

/// A URL, and the headers for each request to it.
#[derive(Clone)]
pub struct Web {
    pub url: String,
    pub headers: Vec<(String, String)>,
}

/// Dropping it disconnects.
pub struct WebResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Box<dyn BufRead + Send>,
}

impl Web {
    pub fn new(url: &str) -> Web {
        Web { url: url.to_owned(), headers: Vec::new() }
            .with("Accept", "application/json, text/event-stream")
    }

    pub fn at(&self, suffix: &str) -> Web {
        Web { url: format!("{}{suffix}", self.url), ..self.clone() }
    }

    pub fn with(&self, name: &str, value: &str) -> Web {
        let others = self.headers.iter().filter(|(other, _)| other != name).cloned();
        Web {
            headers: others.chain([(name.to_owned(), value.to_owned())]).collect(),
            ..self.clone()
        }
    }

    pub fn origin(&self) -> String {
        self.url.split('/').take(3).collect::<Vec<_>>().join("/")
    }

    /// Adds the headers that repeat a stateless request's body.
    pub fn mirroring(&self, request: &Value) -> Web {
        let params = &request["params"];
        let Some(version) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
        else {
            return self.clone();
        };
        let web = self
            .with("MCP-Protocol-Version", version)
            .with("Mcp-Method", request["method"].as_str().unwrap());
        params["name"]
            .as_str()
            .or(params["uri"].as_str())
            .map_or(web.clone(), |name| web.with("Mcp-Name", name))
    }

    pub fn get(&self) -> WebResponse {
        self.send("GET", "")
    }

    pub fn post(&self, body: &str) -> WebResponse {
        self.with("Content-Type", "application/json").send("POST", body)
    }

    pub fn send(&self, method: &str, body: &str) -> WebResponse {
        let request = Request::builder().method(method).uri(&self.url);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let sent = if method == "POST" {
            AGENT.run(request.body(body).unwrap())
        } else {
            AGENT.run(request.body(()).unwrap())
        };
        let (head, body) = sent.unwrap().into_parts();
        WebResponse {
            status: head.status.as_u16(),
            headers: head.headers,
            body: Box::new(BufReader::new(body.into_reader())),
        }
    }
}

impl WebResponse {
    /// Empty if absent.
    pub fn header(&self, name: &str) -> String {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
    }

    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The messages in a JSON body or an event stream.
    pub fn messages(self) -> Box<dyn Iterator<Item = Value> + Send> {
        if self.header("Content-Type") == "text/event-stream" {
            return Box::new(events(self.body).map(|data| serde_json::from_str(&data).unwrap()));
        }
        Box::new(serde_json::from_str(&self.text()).into_iter())
    }
}

/// The data of each event.
pub(crate) fn events(body: impl BufRead) -> impl Iterator<Item = String> {
    body.lines()
        .map_while(Result::ok)
        .filter_map(|line| line.strip_prefix("data: ").map(str::to_owned))
}
