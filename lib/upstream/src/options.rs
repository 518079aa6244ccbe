//! How to treat one server.

use std::sync::Arc;
use std::time::Duration;

use mcp::Revision;

/// A first `npx` or `uvx` downloads the server.
pub const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Begins the history of one start, given the process id if it is a child's.
pub type BeginRun = Arc<dyn Fn(Option<u32>) -> activity::Run + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// Stands before this server's lines in the log.
    pub name: String,
    /// Whether calls come from several clients, so that only a message that names its call may
    /// reach one. If not, the server is greeted as its one client greeted us, and all passes.
    pub shared: bool,
    /// Opens at this revision, and tries no other era.
    pub revision: Option<Revision>,
    /// Our name towards the server, in place of the client's or the toolkit's.
    pub client_name: Option<&'static str>,
    /// Keeps a stream open for the server's announcements.
    pub listen: bool,
    /// Sends a request again when the server has surely not run it, as when it forgot our session.
    /// If not, any failure ends the connection and the next request opens another.
    pub resend: bool,
    /// Whether connecting again fetches new credentials, and so is the cure for HTTP 401.
    pub reconnect_on_401: bool,
    pub start_timeout: Duration,
    /// Masked wherever the server's own words are logged or quoted.
    pub secrets: Vec<String>,
    /// Keeps a child's stderr out of the log. Its last lines still explain its death.
    pub quiet: bool,
    pub history: Option<BeginRun>,
}

impl Options {
    pub fn new(name: &str) -> Options {
        Options {
            name: name.to_owned(),
            shared: false,
            revision: None,
            client_name: None,
            listen: true,
            resend: true,
            reconnect_on_401: false,
            start_timeout: START_TIMEOUT,
            secrets: Vec::new(),
            quiet: false,
            history: None,
        }
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        masked(text, &self.secrets)
    }
}

/// A server's words, fit to be quoted in a failure.
pub fn masked(text: &str, secrets: &[String]) -> String {
    config::Mask::new(secrets).hide(text)
}
