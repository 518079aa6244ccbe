//! From agents' files back to the config. Like compile, it plans and then applies.

mod adopt;
mod candidate;
mod extract;
mod file;
mod gather;
mod reconcile;
pub mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use agents::{Roster, Side};
use compile::Notes;
use compile::record::Record;
use compile::store::{Change, Outcome, Store};
use compile::view::View;
use config::{Config, Layer};

use candidate::Candidate;
pub use extract::extract;
use gather::Gatherer;

use crate::Result;
use crate::credentials::Credentials;
use crate::edit::{Draft, Section};

pub struct Import {
    pub draft: Draft,
    /// The agents' files that could not be read.
    pub failures: Vec<String>,
    /// On the entries that are left, since git tracks their file.
    pub tracked: Notes,
    candidates: Vec<Candidate>,
}

/// What to import. By default, every entry of every agent.
#[derive(Default)]
pub struct Sources {
    /// Each is an agent, a file, or `-` for `piped`.
    pub operands: Vec<String>,
    pub piped: String,
    /// If there are any, only the entries of these names.
    pub names: Vec<String>,
    /// The layer for tracked files, and for what is named or piped.
    pub scope: Option<Layer>,
}

impl Import {
    pub fn plan(mut draft: Draft, sources: &Sources, side: Side) -> Result<Import> {
        let Sources { operands, piped, names, .. } = sources;
        // What comes from a tracked file may be a stranger's.
        draft.renews_trust = false;
        let config = draft.config.clone();
        let roster = Roster::new(Some(&config), side)?;
        let mut gatherer = Gatherer::new(&draft.config, sources, &mut draft.notes)?;
        if operands.is_empty() {
            gatherer.everything(&roster)?;
        }
        for operand in operands {
            match operand.as_str() {
                "-" => gatherer.foreign(Path::new("stdin"), None, piped)?,
                _ => gatherer.operand(&roster, operand)?,
            }
        }
        let Gatherer { mut candidates, failures, tracked, .. } = gatherer;
        if let Some(name) = names.iter().find(|name| !candidates.iter().any(|it| it.key == **name))
        {
            Err(format!("found no entry '{}' to import", name.escape_debug()))?;
        }
        take(&mut draft, &mut candidates)?;
        let is_read = |agent: &str| {
            operands.is_empty()
                || operands.iter().any(|it| it == agent)
                || candidates.iter().any(|it| it.from.agent.as_deref() == Some(agent))
        };
        rules::import(&mut draft, &roster, is_read, sources.scope)?;
        draft.finish()?;
        Ok(Import { draft, failures, tracked, candidates })
    }

    /// The record comes last. An import that stops before it, and is run again, adopts the same.
    pub fn apply(&self, store: &Store, report: impl FnMut(&Change, Outcome)) -> Result<()> {
        self.draft.apply(store, report)?;
        adopt::adopt(&Config::load(self.draft.config.path())?, &self.candidates)
    }
}

/// Brings the candidates into the draft, the user's own servers first.
fn take(draft: &mut Draft, candidates: &mut [Candidate]) -> Result<()> {
    let of_projects =
        candidates.iter().filter(|it| it.is_news() && it.from.section != Section::User);
    let readings = of_projects.filter_map(|it| it.reading.as_ref());
    // A user's secret must not fill a project's reference, nor the other way round.
    let projects_variables =
        BTreeSet::from_iter(readings.flat_map(|it| it.server.variable_names()));
    let mut users_variables = BTreeSet::new();
    let mut sections = BTreeMap::<Section, Vec<&mut Candidate>>::new();
    for candidate in candidates {
        sections.entry(candidate.from.section.clone()).or_default().push(candidate);
    }
    sections.retain(|_, candidates| candidates.iter().any(|it| it.is_news()));
    for (section, candidates) in sections {
        let (view, is_users) = (View::new(section.view(&draft.config)?), section == Section::User);
        let mut credentials = Credentials::for_section(draft, &section, &view.config)?;
        credentials
            .taken
            .extend(if is_users { &projects_variables } else { &users_variables }.clone());
        let tables = reconcile::tables(draft, &section, &view, &mut credentials, candidates)?;
        let used = credentials.save(draft, &section, &view.config, &tables)?;
        if is_users {
            users_variables = used;
        }
        let new = draft.put_servers(&section, tables)?;
        if let Section::Team(root) = &section {
            drop_copies(draft, root, new)?;
        }
    }
    Ok(())
}

/// What `--scope local` had copied, and the user has not changed, would hide the team's.
fn drop_copies(draft: &mut Draft, root: &Path, mut moved: Vec<String>) -> Result<()> {
    let (record, local) = (Record::load()?, Section::Local(root.into()));
    let view = View::new(local.view(&draft.config)?);
    let files = record.files.iter().filter(|(path, _)| path.starts_with(root));
    let tables = files.flat_map(|(_, file)| file.tables.values());
    moved.retain(|name| {
        let source = view.defined(name, None).ok().map(|defined| defined.source);
        let mut copies = tables.clone().filter_map(|table| table.copied.get(name));
        view.config.layer(name) == Some(Layer::Local) && copies.any(|it| it.source == source)
    });
    draft.edit_servers(&local, Vec::new(), moved)
}
