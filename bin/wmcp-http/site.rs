//! Puts the gateway behind the port.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use agents::hub_names;
use gateway::{ClientKind, Endpoint, Gateway, Metrics, Overview, Tickets};
use mcp::Server;
use serde_json::{Value, json};
use transport::http::{self, Caller, Refusal, Response, Target, TokenRule};

use crate::page;

pub struct Site {
    gateway: Gateway,
    rule: TokenRule,
    token: OnceLock<String>,
    tickets: Tickets,
    pub is_stopping: AtomicBool,
}

impl Site {
    pub fn new(gateway: Gateway, rule: TokenRule) -> Site {
        Site {
            gateway,
            rule,
            token: OnceLock::new(),
            tickets: Tickets::default(),
            is_stopping: false.into(),
        }
    }

    /// Not before it is needed, so that the built-in servers run without a home to write to.
    pub fn read_token(&self) -> io::Result<&str> {
        match self.token.get() {
            Some(token) => Ok(token),
            None => config::gateway::token().map(|token| self.token.get_or_init(|| token).as_str()),
        }
    }

    fn health(&self, trusted: bool) -> Response {
        Response::json(
            200,
            json!({ "status": "ok", "servers": self.gateway.registry.names(trusted) }).to_string(),
        )
    }

    fn overview(&self, trusted: bool, show: fn(Overview) -> Response) -> Response {
        if !trusted && self.rule == TokenRule::Always {
            return unauthorized();
        }
        let needs_token = |is_private| match self.rule {
            TokenRule::Never => false,
            TokenRule::PrivateServers => is_private,
            TokenRule::Always => true,
        };
        let overview = Overview::of(&self.gateway.registry, trusted, needs_token);
        show(Overview { stopping: self.is_stopping.load(Relaxed), ..overview })
    }
}

fn endpoint(target: Target) -> Endpoint {
    let get = |key| target.get(key).map(String::from);
    let project = get("project").map(Into::into);
    let (agent, expose, client) =
        (get("agent"), get("expose"), get("client").filter(|it| !it.is_empty()));
    Endpoint { name: target.name.into(), agent, project, expose, client }
}

fn json(value: impl Into<Value>) -> Response {
    Response::json(200, value.into().to_string())
}

fn status(mut overview: Overview) -> Response {
    for server in &mut overview.servers {
        let names = Vec::from_iter(server.tools.iter().map(|tool| tool.name.as_str()));
        let names = hub_names::all(&hub_names::prefix(&server.name), &names);
        server.tools.iter_mut().zip(names).for_each(|(tool, name)| tool.hub_name = Some(name));
    }
    Response::json(200, mcp::raw(&overview).get())
}

fn metrics(overview: Overview) -> Response {
    Response::new(200, Metrics::CONTENT_TYPE, Metrics(overview).to_string())
}

fn unauthorized() -> Response {
    let error = "this needs `Authorization: Bearer TOKEN`; `wmcp-http token` prints the token";
    Response::json(401, json!({ "error": error }).to_string()).with("WWW-Authenticate", "Bearer")
}

impl http::Site for Site {
    fn is_private(&self, target: Target) -> bool {
        self.gateway.is_private(&endpoint(target))
    }

    fn connect(&self, target: Target, caller: Caller) -> Result<Arc<dyn Server>, Refusal> {
        let endpoint = endpoint(target);
        let kind = match (caller, &endpoint.client) {
            (Caller::Session, _) => ClientKind::Session,
            (Caller::Stateless, Some(name)) => ClientKind::Named(name.into()),
            (Caller::Stateless, _) => ClientKind::Unnamed,
            (Caller::NoHandshake, _) => ClientKind::NoHandshake,
        };
        self.gateway.connect(&endpoint, kind).map_err(|refusal| match refusal {
            gateway::Refusal::NotFound(reason) => Refusal::new(404, reason),
            gateway::Refusal::Invalid(reason) | gateway::Refusal::NeedsName(reason) => {
                Refusal::new(400, reason)
            }
            gateway::Refusal::Full(reason) => Refusal::new(503, reason),
        })
    }

    fn page(&self, path: &str, trusted: bool) -> Option<Response> {
        let page = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [""] => page::render(),
            ["health"] => self.health(trusted),
            ["metrics"] => self.overview(trusted, metrics),
            ["-", "status"] => self.overview(trusted, status),
            ["-", "status", key] => self.overview(self.tickets.is_key(key), status),
            ["-", "pass"] if trusted => json(self.tickets.issue()),
            ["-", "pass"] => unauthorized(),
            ["-", "pass", pass] => self.tickets.redeem(pass).map_or_else(unauthorized, json),
            _ => return None,
        };
        Some(page.with("Cache-Control", "no-store").with("X-Content-Type-Options", "nosniff"))
    }

    fn token(&self) -> Option<&str> {
        self.read_token().inspect_err(|cause| mcp::log::line("wmcp-http", cause)).ok()
    }
}
