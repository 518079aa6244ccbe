//! What a client asks the gateway for, and why it may not get it.

use std::fmt;
use std::path::PathBuf;

use mcp::Presence;

use super::sources::Sources;

/// The parts of a URL such as `/github?agent=codex&project=/src/billing`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub name: String,
    /// Whose overrides apply.
    pub agent: Option<String>,
    /// The folder that the client works in.
    pub project: Option<PathBuf>,
    /// How a hub lists its tools.
    pub expose: Option<String>,
    /// What the client is shown as.
    pub client: Option<String>,
}

/// What tells one client from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClientKind {
    /// It has sent `initialize`, or is the one client on stdio.
    Session,
    /// It is stateless, and goes by this `?client=`.
    Named(String),
    /// It is stateless, and nothing tells it from others.
    Unnamed,
    /// It sends handshake-era requests without `initialize`, as people do with `curl`.
    NoHandshake,
}

#[derive(Clone)]
pub struct Caller {
    pub kind: ClientKind,
    pub presence: Presence,
    pub(crate) sources: Sources,
}

impl Caller {
    pub fn new(kind: ClientKind) -> Caller {
        Caller { kind, presence: Presence::default(), sources: Sources::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotFound(String),
    Invalid(String),
    /// A client of both eras opens a session at this.
    NeedsName(String),
    Full(String),
}

impl Refusal {
    pub fn needs_name() -> Refusal {
        let advice = "send `initialize`, or add `?client=NAME` to the URL";
        Refusal::NeedsName(format!("this server runs once for each client: {advice}"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Refusal::NotFound(reason)
        | Refusal::Invalid(reason)
        | Refusal::NeedsName(reason)
        | Refusal::Full(reason)) = self;
        out.write_str(reason)
    }
}

impl std::error::Error for Refusal {}
