//! What a setup would do, worked out without writing anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agents::{Roster, Side};
use compile::record::Record;
use compile::view::View;
use config::Config;
use packages::{Package, State};

use super::summary::TrackedEntries;
use super::{plan_compile, plan_import};
use crate::Result;
use crate::doctor::Loads;
use crate::edit::Gains;
use crate::import::Import;
use crate::table::unset_variables;

pub struct Preview {
    /// As it would be after the import.
    pub config: Config,
    pub agents: Vec<String>,
    pub gains: Gains,
    pub changes_config: bool,
    pub sets_route: bool,
    /// The agents' files that would change.
    pub files: Vec<PathBuf>,
    pub tracked: Vec<TrackedEntries>,
    /// The team's file, if it is yet to be trusted.
    pub untrusted: Option<PathBuf>,
    pub missing_variables: BTreeSet<String>,
    /// The package servers that are not locked yet, or not installed.
    pub to_install: Vec<String>,
    /// On what the import cannot read, or take as it is.
    pub notes: Vec<String>,
}

impl Preview {
    pub fn of(config: &Path) -> Result<Preview> {
        let Import { draft, failures, .. } = plan_import(config)?;
        let config = draft.preview()?;
        let roster = Roster::new(Some(&config), Side::local()?)?;
        let agents = Loads::all(&config, &roster, &Record::load()?)?;
        let (plan, _) = plan_compile(&config, None)?;
        let changes = plan.files.iter().map(|it| it.change()).filter(|it| it.alters_text());
        let may_be_trusted = config.untrusted().is_some() && config.clone().as_if_trusted().is_ok();
        let names = config.server_names().filter(|name| !config.is_refused(name));
        let names = Vec::from_iter(names.filter(|name| config.is_enabled(name, None)));
        let view = View::new(config.clone());
        Ok(Preview {
            changes_config: draft.has_changes(),
            sets_route: draft.config.via().is_none(),
            files: changes.map(|it| it.path.clone()).collect(),
            tracked: TrackedEntries::of(&agents),
            untrusted: config.team_path().filter(|_| may_be_trusted).map(Into::into),
            missing_variables: names.iter().filter_map(|it| missing(&view, it)).flatten().collect(),
            to_install: names
                .iter()
                .filter(|it| needs_install(&config, it))
                .map(|it| it.to_string())
                .collect(),
            agents: agents.into_iter().map(|it| it.name).collect(),
            notes: draft.notes.lines().chain(failures).collect(),
            gains: draft.gains,
            config,
        })
    }
}

fn missing(view: &View, name: &str) -> Option<BTreeSet<String>> {
    let server = &view.defined(name, None).ok()?.written;
    Some(unset_variables(server, &view.config.variables_of(server, None).ok()?))
}

fn needs_install(config: &Config, name: &str) -> bool {
    let is_pending =
        |it: &Package| !matches!(it.state(), State::AsWritten(_)) && !it.is_installed();
    let variants = Package::variants(config, name);
    variants.iter().any(|(agent, package)| config.is_enabled(name, *agent) && is_pending(package))
}
