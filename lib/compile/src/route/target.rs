//! What routing is asked, and how it can fail.

use agents::{Compatibility, Kind, Shape};
use config::{Connection, Secrets, Via, secret};

use super::output::{Compiled, literal_secrets};
use crate::record::Secrecy;
use crate::view::{Defined, View};

/// Stands for the gateway's token under `--secrets reference`.
pub const TOKEN_VARIABLE: &str = "WMCP_GATEWAY_TOKEN";

/// The table that an entry is for, and how its agent is to reach servers.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub view: &'a View,
    pub agent: &'a str,
    pub shape: &'a Shape,
    pub kind: Kind,
    pub audience: Audience,
    pub via: Setting<Via>,
    pub secrets: Setting<Secrets>,
    pub port: Option<u16>,
    /// Whether the agent starts its servers in a project's folder.
    pub has_folder: bool,
    pub windows: bool,
    /// Then entries do without wmcp wherever they can.
    pub is_uninstall: bool,
}

/// Who reads a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Me,
    /// Git tracks it.
    Clones,
    /// Git tracks it, and the project has a team's file, which alone decides what it holds.
    Team,
}

/// A flag wins over a server's key, and that over the agent's or the top level's.
#[derive(Clone, Copy)]
pub struct Setting<T> {
    pub flag: Option<T>,
    pub usual: T,
}

impl<T: Copy> Setting<T> {
    pub fn with(self, servers: Option<T>) -> T {
        self.flag.or(servers).unwrap_or(self.usual)
    }
}

impl Target<'_> {
    /// The hub is one entry for the whole agent, so a server that is routed at all is outside it.
    /// The answer is neither `Hub` nor `Auto`.
    pub fn via(&self, server: &Defined) -> Via {
        let own = server.written.via.filter(|via| *via != Via::Hub);
        let via = match self.via.with(own) {
            Via::Hub => own.unwrap_or(Via::Auto),
            via => via,
        };
        match via {
            // The agent's own sign-in goes on working, and teammates may have no wmcp.
            Via::Auto if is_open_remote(server) || self.audience == Audience::Clones => Via::Direct,
            Via::Auto => Via::Stdio,
            via => via,
        }
    }

    /// Whether references are wanted for this server's sake, and not for the whole file's. Then
    /// wmcp steps in where the agent has no syntax for one.
    pub fn refers_by_itself(&self, server: &Defined) -> bool {
        self.audience == Audience::Team
            || self.secrets.flag.is_none()
                && server.written.secrets_mode == Some(Secrets::Reference)
    }

    /// Whether wmcp makes up for a transport that the agent lacks.
    pub fn bridges(&self, server: &Defined) -> bool {
        !Compatibility::of(Some(&self.view.config)).skips_missing_transport
            || self.via.with(server.written.via) == Via::Auto
            || self.view.is_projects(&server.written.name)
    }

    /// Refuses an entry whose secret the agent would lay open. Windows has no modes, and a tracked
    /// file is refused any secret as a whole.
    pub(super) fn keep_private(&self, entry: Compiled) -> Result<Compiled, Obstacle> {
        let is_exposed =
            !self.shape.stays_private && !self.windows && self.audience == Audience::Me;
        if is_exposed && entry.secrecy != Secrecy::None && !self.is_uninstall {
            return Err(Obstacle::Detour("the agent would let other users read its secret"));
        }
        Ok(entry)
    }

    pub fn uses_gateway(&self) -> bool {
        let has_key = |name| {
            let defined =
                self.view.defined(name, self.view.overrides(name, self.agent, self.windows));
            defined.is_ok_and(|it| it.written.via == Some(Via::Http))
        };
        self.via.with(None) == Via::Http || self.view.config.server_names().any(has_key)
    }

    pub fn refers(&self, server: &Defined) -> bool {
        self.refers_by_itself(server)
            || self.secrets.with(server.written.secrets_mode) == Secrets::Reference
    }
}

/// Whether it is a remote server for which the config has no secret.
fn is_open_remote(Defined { written, variables, .. }: &Defined) -> bool {
    matches!(&written.connection, Connection::Remote(it) if it.auth.is_none() && it.headers_command.is_empty())
        && variables.iter().all(|it| secret::is_plain_variable(&it.name))
        && literal_secrets(&mut written.clone()).0.is_empty()
}

pub enum Fault {
    /// The server's definition is at fault.
    Config(config::Error),
    /// This agent cannot have the entry that was asked for.
    Agent(String),
}

impl From<config::Error> for Fault {
    fn from(error: config::Error) -> Self {
        Fault::Config(error)
    }
}

/// Why a server cannot stand in the agent's file as it is.
pub enum Obstacle {
    /// It goes through wmcp instead, for this reason.
    Detour(&'static str),
    Fault(Fault),
}

impl<T: Into<Fault>> From<T> for Obstacle {
    fn from(fault: T) -> Self {
        Obstacle::Fault(fault.into())
    }
}

pub const MANGLED: Obstacle = Obstacle::Detour("the agent would change a value by expanding it");
