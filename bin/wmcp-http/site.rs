//! Puts the registry behind the port.

use std::io;
use std::sync::{Arc, OnceLock};

use serde_json::json;
use servers::Registry;
use transport::http::{self, Endpoint, Page, Source};

pub struct Site {
    registry: Arc<Registry>,
    token: OnceLock<String>,
}

impl Site {
    pub fn new(registry: Arc<Registry>) -> Site {
        Site { registry, token: OnceLock::new() }
    }

    /// Not before it is needed, so that the built-in servers run without a home to write to.
    pub fn read_token(&self) -> io::Result<&str> {
        match self.token.get() {
            Some(token) => Ok(token),
            None => config::gateway::token().map(|token| self.token.get_or_init(|| token).as_str()),
        }
    }

    fn health(&self, trusted: bool) -> Page {
        Page::json(
            200,
            json!({ "status": "ok", "servers": self.registry.names(trusted) }).to_string(),
        )
    }
}

impl http::Site for Site {
    fn endpoint(&self, name: &str, agent: Option<&str>) -> Option<Endpoint> {
        let entry = self.registry.find(name, agent)?;
        let private = entry.is_private();
        let source = entry.common().map_or_else(
            || Source::PerSession(Box::new(move || entry.for_one_client())),
            Source::Shared,
        );
        Some(Endpoint { source, private })
    }

    fn page(&self, path: &str, trusted: bool) -> Option<Page> {
        (path == "/health").then(|| self.health(trusted))
    }

    fn token(&self) -> Option<&str> {
        self.read_token().inspect_err(|cause| mcp::log::line("wmcp-http", cause)).ok()
    }
}
