//! What a setup has achieved, and what it leaves to the user.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use agents::{Roster, Side};
use compile::store::{git, real_path};
use config::text::shell_word;
use config::{Config, Connection};

use super::{CompileReport, ServerReport};
use crate::Result;
use crate::doctor::{Diagnosis, Kind, Loads, Owner, for_config};

pub struct Summary {
    /// How many servers were started, how many of those answered, and with how many tools.
    pub checked: usize,
    pub working: usize,
    pub tools: usize,
    /// Those that work, and that every agent here leaves to wmcp to start.
    pub on_demand: Vec<String>,
    /// Each server with its version.
    pub locked: Vec<(String, String)>,
    /// Remote servers that ask for a sign-in, which each agent does by itself.
    pub sign_ins: Vec<String>,
    pub tracked: Vec<TrackedEntries>,
    pub tasks: Vec<Task>,
}

/// Something that only the user can do.
pub struct Task {
    pub what: String,
    pub command: String,
}

/// The entries that stay direct because git tracks their file.
pub struct TrackedEntries {
    pub file: PathBuf,
    pub names: BTreeSet<String>,
}

impl TrackedEntries {
    pub(super) fn of(agents: &[Loads]) -> Vec<TrackedEntries> {
        let mut files = BTreeMap::<_, BTreeSet<_>>::new();
        for entry in agents.iter().flat_map(|it| &it.servers).filter(|it| it.is_direct()) {
            files.entry(entry.file.clone()).or_default().insert(entry.name.clone());
        }
        // A user's file may be tracked too, among their dotfiles.
        let is_tracked = |real: PathBuf| !git::tracked([&*real].into_iter()).is_empty();
        files.retain(|file, _| real_path(file).is_ok_and(is_tracked));
        files.into_iter().map(|(file, names)| TrackedEntries { file, names }).collect()
    }
}

impl Summary {
    pub fn of(
        config: &Config,
        compiled: &CompileReport,
        installs: &[ServerReport],
        checks: &[ServerReport],
    ) -> Result<Summary> {
        let diagnosis = Diagnosis::of(config, &Roster::new(Some(config), Side::local()?)?)?;
        let routes = Routes::of(&diagnosis.agents);
        let checks =
            checks.iter().filter(|it| it.state != "disabled" && !config.is_refused(&it.name));
        let (sign_ins, checks): (Vec<_>, Vec<_>) =
            checks.partition(|it| it.needs_sign_in && !routes.through_wmcp.contains(&*it.name));
        let (working, failed): (Vec<&ServerReport>, Vec<&ServerReport>) =
            checks.iter().partition(|it| it.error.is_none());
        let is_on_demand = |name: &&String| {
            let server = config.unexpanded(name, None);
            routes.through_wmcp.contains(name.as_str())
                && !routes.direct.contains(name.as_str())
                && server.is_ok_and(|it| it.lazy && matches!(it.connection, Connection::Stdio(_)))
        };
        let locked = installs.iter().filter(|it| it.error.is_none());

        // A server that lacks a variable or its program has that one task, and no other.
        let is_unexplained = |row: &&ServerReport| {
            row.error.is_some() && !diagnosis.unable_to_start.contains(&row.name)
        };
        let findings =
            diagnosis.findings.iter().filter(|it| it.fault || it.kind == Kind::NotCompiled);
        let mut tasks = Vec::from_iter(
            findings.map(|it| Task { what: it.message.clone(), command: it.fix.clone() }),
        );
        let mut own =
            Vec::from_iter(failed.iter().copied().filter(is_unexplained).map(failed_check));
        let is_only_unlocked = |row: &&ServerReport| !failed.iter().any(|it| it.name == row.name);
        own.extend(failed_installs(&Vec::from_iter(
            installs.iter().filter(is_unexplained).filter(is_only_unlocked),
        )));
        own.extend(working.iter().copied().flat_map(warnings));
        if !routes.not_imported.is_empty() {
            let names = Vec::from_iter(routes.not_imported.iter().copied()).join("', '");
            let what = format!(
                "if you trust this repository, your other agents can have its '{names}' too"
            );
            own.push(Task { what, command: "twmcp import --scope local && twmcp setup".into() });
        }
        if !compiled.secrets_removed.is_empty() {
            let what = "backups still hold those secrets; delete them once your agents work";
            own.push(Task { what: what.into(), command: "twmcp restore --forget".into() });
        }
        tasks.extend(
            own.into_iter().map(|it| Task { command: for_config(config, &it.command), ..it }),
        );

        Ok(Summary {
            checked: checks.len(),
            working: working.len(),
            tools: working.iter().filter_map(|it| it.tools).sum(),
            on_demand: working.iter().map(|it| &it.name).filter(is_on_demand).cloned().collect(),
            locked: locked.filter_map(|it| Some((it.name.clone(), it.version.clone()?))).collect(),
            sign_ins: sign_ins.iter().map(|it| it.name.clone()).collect(),
            tracked: TrackedEntries::of(&diagnosis.agents),
            tasks,
        })
    }
}

/// The servers that some agent here reaches in each way.
#[derive(Default)]
struct Routes<'a> {
    direct: BTreeSet<&'a str>,
    through_wmcp: BTreeSet<&'a str>,
    /// From a tracked file, which the config knows nothing of.
    not_imported: BTreeSet<&'a str>,
}

impl<'a> Routes<'a> {
    fn of(agents: &'a [Loads]) -> Routes<'a> {
        let mut routes = Routes::default();
        for entry in agents.iter().flat_map(|it| &it.servers).filter(|it| it.enabled) {
            let route =
                if entry.leads_to_config { &mut routes.through_wmcp } else { &mut routes.direct };
            route.extend(entry.servers().iter().map(String::as_str));
            if entry.is_tracked
                && entry.is_importable
                && entry.owner == Owner::Other
                && !entry.is_in_config
            {
                routes.not_imported.insert(&entry.name);
            }
        }
        routes
    }
}

/// Such as a deny rule that matches no tool, and so may not hold in a direct entry.
fn warnings(row: &ServerReport) -> impl Iterator<Item = Task> {
    row.warnings.iter().map(|warning| Task {
        what: format!("'{}': {warning}", row.name),
        command: "twmcp edit".into(),
    })
}

fn failed_check(row: &ServerReport) -> Task {
    let (name, word) = (&row.name, shell_word(&row.name));
    match row.needs_sign_in {
        true => Task {
            what: format!("'{name}' wants a sign-in, or other credentials"),
            command: format!("wmcp login {word}"),
        },
        false => Task {
            what: format!("'{name}' does not work: {}", cause(row)),
            command: format!("wmcp check {word}"),
        },
    }
}

/// They mostly share one cause, such as a registry that cannot be reached.
fn failed_installs(rows: &[&ServerReport]) -> Option<Task> {
    let names = Vec::from_iter(rows.iter().map(|it| it.name.as_str())).join("', '");
    let what = format!("could not lock '{names}': {}", cause(rows.first()?));
    Some(Task { what, command: "wmcp install".into() })
}

/// The first line of its error. The task's command gives the rest.
fn cause(row: &ServerReport) -> &str {
    row.error
        .as_deref()
        .and_then(|error| error.lines().next())
        .unwrap_or_default()
        .trim_end_matches(':')
}
