//! The way to a server, whatever carries it.

use mcp::{Error, Revision};

/// What comes back goes to the channel that the link was opened for.
pub trait Link: Send + Sync {
    /// Never waits for the server. A failure goes to the channel too.
    fn request(&self, id: u64, json: Vec<u8>, about: Envelope);

    /// Sends a notification or a response. May wait until the server has taken it.
    fn send(&self, json: Vec<u8>) -> Result<(), Error>;

    /// Like `send`, for callers that must not wait and have no use for a failure.
    fn post(&self, json: Vec<u8>);

    /// Never waits.
    fn close(&self);

    /// Whether each request has a stream of its own, with headers, that can be closed.
    fn has_streams(&self) -> bool {
        false
    }

    /// Whether the server is known not to have read all that was sent.
    fn has_unread_input(&self) -> bool {
        false
    }

    /// Closes the streams of calls that have ended.
    fn release_streams(&self) {}

    /// The handshake has settled on a revision.
    fn agreed(&self, _revision: Revision) {}

    /// Opens the way for a handshake-era server's announcements, where they need one.
    fn listen(&self) {}

    /// The credentials that it last sent, which the options do not know.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What HTTP needs to know about a request.
pub struct Envelope<'a> {
    pub method: &'a str,
    /// `Some` in the stateless era.
    pub mirrored: Option<Vec<(String, String)>>,
}

/// Why a request got no answer.
#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It never left, or the server said what to mend before it will run it.
    NotRun,
    /// The server turned it away unread: an unknown session, revision or transport.
    Unknown,
    /// Any other HTTP status.
    Status(u16),
    /// An answer came, and is of no use.
    Unfit,
    /// It may have run.
    Lost,
}

impl Failure {
    pub fn lost(error: Error) -> Failure {
        Failure { kind: Kind::Lost, error }
    }
}
