//! What the servers are doing, for every agent. Looking starts nothing.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use activity::{Event, Filter, Reader, ServerId, Summary};
use serde::Serialize;

use super::row::Row;
use super::server::ServerStatus;
use crate::definitions::configs::ConfigFault;
use crate::registry::Registry;

const RECENT_EVENTS: usize = 20;

#[derive(Serialize)]
pub struct Overview {
    pub servers: Vec<Row>,
    pub totals: Totals,
    pub config_faults: Vec<ConfigFault>,
    /// All but stderr, the latest last.
    pub recent: Vec<Event<'static>>,
    pub recent_failures: Vec<Event<'static>>,
    /// If not, the figures are this gateway's alone, since it started.
    pub keeps_history: bool,
    /// Whether anything is held back for want of the token.
    pub locked: bool,
    /// Whether the gateway only waits for its running calls.
    pub stopping: bool,
}

/// With the hubs' own calls, and the servers that have left the config.
#[derive(Serialize)]
pub struct Totals {
    /// One that reaches many servers through a hub counts once.
    pub clients: usize,
    pub calls: u64,
    pub errors: u64,
    pub running_calls: u64,
}

impl Overview {
    /// Unless `trusted`, it has only the servers that need no token, and no words of their callers
    /// or of the config. `needs_token` is told whether a server is private.
    pub fn of(registry: &Registry, trusted: bool, needs_token: impl Fn(bool) -> bool) -> Overview {
        // A history that cannot be read must not hide what this process knows.
        let summary = Summary::read().unwrap_or_else(|_| Summary::default().with_unwritten());
        let children = activity::running();
        if trusted {
            follow_projects(
                registry,
                summary.servers().chain(children.iter().map(|it| &it.server)),
            );
        }
        let needs_token = |server: &ServerStatus| needs_token(server.lookup.is_private());
        let (servers, hidden): (Vec<_>, Vec<_>) =
            registry.statuses().into_iter().partition(|server| trusted || !needs_token(server));
        let row = |server: &ServerStatus| {
            let is_its = |id: &ServerId| counts_for(id, &server.id, &servers);
            let children = children.iter().filter(|child| is_its(&child.server)).collect();
            Row::new(server, summary.usage(is_its), children, needs_token(server))
        };
        let rows: Vec<_> = servers.iter().map(row).collect();
        let all = summary.usage(|id| trusted || servers.iter().any(|it| it.id == *id));
        let mut overview = Overview {
            totals: Totals {
                clients: HashSet::<_>::from_iter(servers.iter().flat_map(|it| &it.clients)).len(),
                calls: all.calls.recent(),
                errors: all.failures.recent(),
                running_calls: rows.iter().map(|row| row.running_calls).sum(),
            },
            servers: rows,
            config_faults: registry.config_faults(),
            recent: Vec::new(),
            recent_failures: Vec::new(),
            keeps_history: activity::keeps_history(),
            locked: !hidden.is_empty(),
            stopping: false,
        };
        match trusted {
            true => {
                (overview.recent, overview.recent_failures) =
                    (recent(), summary.recent_failures.into())
            }
            false => overview.withhold_words(),
        }
        overview
    }

    fn withhold_words(&mut self) {
        const WITHHELD: &str = "unlock this page to read the fault";
        for row in &mut self.servers {
            row.last_error = None;
            row.client_names.clear();
            row.processes.clear();
            if let Some(fault) = &mut row.faulty_edit {
                (*fault, self.locked) = (WITHHELD.to_owned(), true);
            }
        }
        for fault in &mut self.config_faults {
            (fault.message, self.locked) = (WITHHELD.to_owned(), true);
        }
    }
}

/// A project's own servers get their rows even if only agents on stdio have used them.
fn follow_projects<'a>(registry: &Registry, servers: impl Iterator<Item = &'a ServerId>) {
    for root in BTreeSet::from_iter(servers.filter_map(|id| id.defined_in.as_ref())) {
        // It may be gone by now.
        let _ = registry.config(Some(Path::new(root)));
    }
}

/// Overrides that change nothing, or that are gone, have no row of their own.
fn counts_for(id: &ServerId, row: &ServerId, servers: &[ServerStatus]) -> bool {
    let has_own_row = || servers.iter().any(|server| server.id == *id);
    id == row || id.has_definition_of(row) && row.overrides.is_none() && !has_own_row()
}

fn recent() -> Vec<Event<'static>> {
    let reader = Reader::new(&Filter { without_stderr: true, ..Filter::default() });
    reader.and_then(|mut reader| reader.last(RECENT_EVENTS)).unwrap_or_default()
}
