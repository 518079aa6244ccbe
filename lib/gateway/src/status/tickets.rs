//! Lets a browser see the status page without being given the token.
//!
//! A browser is started with its URL on the command line, where other users can read it. So the URL
//! holds a ticket, which works once and soon expires. It buys a key that can look, but not call.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use mcp::sync::Lock;

/// Time enough to copy the URL by hand.
const LIFETIME: Duration = Duration::from_secs(120);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
const MAX_TICKETS: usize = 1000;

pub struct Tickets {
    issued: Mutex<HashMap<String, Instant>>,
    key: LazyLock<String>,
}

impl Default for Tickets {
    fn default() -> Tickets {
        Tickets { issued: Mutex::default(), key: LazyLock::new(config::secret::random_token) }
    }
}

impl Tickets {
    /// `None` if too many are about.
    pub fn issue(&self) -> Option<String> {
        let (ticket, mut issued) = (config::secret::random_token(), self.issued.locked());
        issued.retain(|_, time| time.elapsed() < LIFETIME);
        (issued.len() < MAX_TICKETS).then(|| {
            issued.insert(ticket.clone(), Instant::now());
            ticket
        })
    }

    /// Returns the key, which lasts as long as this process.
    pub fn redeem(&self, ticket: &str) -> Option<&str> {
        let issued = self.issued.locked().remove(ticket)?;
        (issued.elapsed() < LIFETIME).then_some(&self.key)
    }

    pub fn is_key(&self, shown: &str) -> bool {
        mcp::secret::matches(shown, &self.key)
    }

    /// Asks the gateway at this port of this machine for a URL that opens its page.
    pub fn fetch_url(port: u16) -> Result<String, String> {
        let origin = format!("http://localhost:{port}");
        let token = config::gateway::token().map_err(|cause| cause.to_string())?;
        let request = net::direct_agent().get(format!("{origin}/-/pass"));
        let request = request.header("Authorization", format!("Bearer {token}"));
        let mut response = (request.config().timeout_global(Some(REQUEST_DEADLINE)).build().call())
            .map_err(|cause| {
                format!("{}; start `wmcp-http`, or name its --port", net::describe(&origin, &cause))
            })?;
        let ticket = response
            .body_mut()
            .read_to_string()
            .ok()
            .and_then(|body| serde_json::from_str::<String>(&body).ok());
        match (response.status().as_u16(), ticket) {
            (200, Some(ticket)) => Ok(format!(
                "{origin}/#pass={}",
                form_urlencoded::byte_serialize(ticket.as_bytes()).collect::<String>()
            )),
            (401, _) => {
                Err(format!("the gateway at {origin} has another token; is it another user's?"))
            }
            (status, _) => {
                Err(format!("{origin} gave no pass (HTTP {status}); is it a `wmcp-http`?"))
            }
        }
    }
}
