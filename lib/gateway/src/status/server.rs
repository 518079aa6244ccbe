//! One server at one moment, as this gateway knows it.

use std::path::PathBuf;
use std::sync::Arc;

use activity::ServerId;
use config::Config;
use mcp::Server;
use upstream::{Details, Status};

use super::live::LiveCalls;
use crate::definitions::snapshot::Lookup;

pub struct ServerStatus {
    pub id: ServerId,
    pub config: Arc<Config>,
    pub lookup: Arc<Lookup>,
    /// One for each project that has it on its own terms, such as each worktree.
    pub calls: Vec<Arc<LiveCalls>>,
    pub connections: Vec<Connection>,
    /// A built-in server, which can be asked for its tools at no cost.
    pub builtin: Option<Arc<dyn Server>>,
    /// The ids of the clients that have an open stream or a running call.
    pub clients: Vec<usize>,
}

impl ServerStatus {
    pub fn new(id: ServerId, config: Arc<Config>, lookup: Arc<Lookup>) -> ServerStatus {
        let (calls, connections, builtin, clients) = Default::default();
        ServerStatus { id, config, lookup, calls, connections, builtin, clients }
    }
}

/// A child or a remote session, whether or not it has started.
pub struct Connection {
    pub status: Status,
    pub details: Details,
    pub is_shared: bool,
    /// As its first client gave them.
    pub agent: Option<String>,
    pub client: Option<String>,
    pub project: Option<PathBuf>,
}
