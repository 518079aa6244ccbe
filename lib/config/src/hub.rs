//! Who is a member of the hub. `wmcp` serves these, and `twmcp` gives the others entries.

use crate::{Config, Server, Via};

impl Server {
    /// One with a `via` of its own, or that runs across the WSL boundary, keeps its own entry.
    pub fn may_join_hub(&self) -> bool {
        self.via.is_none_or(|via| via == Via::Hub) && (cfg!(windows) || !self.windows)
    }
}

impl Config {
    /// A faulty or refused server is a member too, so that a call to it is told why it fails.
    pub fn is_hub_member(&self, name: &str, agent: Option<&str>) -> bool {
        self.is_enabled(name, agent)
            && self.unexpanded(name, agent).map_or(true, |server| server.may_join_hub())
    }
}
