//! What a command asks the planner for.

use agents::Agent;
use config::{Scope, Secrets, Via};

use crate::record::Selector;

pub enum Request<'a> {
    Compile(Compile<'a>),
    Sync(Repeat),
    /// A compile for each installed agent, and a sync. A missing variable is no failure of it.
    Setup,
    /// Of one agent, or of all.
    Uninstall(Option<&'a Agent>),
}

pub struct Compile<'a> {
    /// `None` for `--all`.
    pub agent: Option<&'a Agent>,
    pub selector: Selector,
    /// These three win over the config's settings.
    pub via: Option<Via>,
    pub secrets: Option<Secrets>,
    pub scope: Option<Scope>,
    /// Whether to drop the servers that are not ours.
    pub replace: bool,
}

/// What a sync does beyond repeating each compile.
#[derive(Default)]
pub struct Repeat {
    /// Whether the agents that have the user's servers get this project's too.
    pub here: bool,
    /// An agent and one of its entries here, for which the config wins as in a compile.
    pub rewrite: Option<(String, String)>,
    /// Whether wmcp's entries get this shell's search path, as in a compile.
    pub renews_path: bool,
    /// A variable whose value was just deleted. The entries that held it go too.
    pub removed_variable: Option<String>,
}
