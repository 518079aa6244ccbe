//! `twmcp setup`: an import, the route `auto`, a compile, an install and a check, in that order.
//!
//! Each step leaves every agent working and may be taken again, so a second run finishes one that
//! was interrupted. The `preview` is read off the same plans that the steps carry out, and the
//! `summary` off the files and the servers as they are afterwards.

mod preview;
mod summary;
mod wmcp;

use std::collections::BTreeSet;
use std::path::Path;

use agents::{Roster, Side};
use compile::store::{Store, git};
use compile::{FilePlan, Notes, Plan, Request};
use config::{Config, Layer, Mask, Via};

pub use preview::Preview;
pub use summary::{Summary, Task, TrackedEntries};
pub use wmcp::{ServerReport, Wmcp};

use crate::Result;
use crate::edit::Draft;
use crate::import::{Import, Sources};

/// The import of every agent's entries, into a config that names a route.
pub fn plan_import(config: &Path) -> Result<Import> {
    let mut draft = Draft::open(config)?;
    if draft.config.via().is_none() {
        draft.add_setting("via", &Via::Auto.to_string());
    }
    Import::plan(draft, &Sources::default(), Side::local()?)
}

/// What the compile did.
#[derive(Default)]
pub struct CompileReport {
    pub has_written: bool,
    pub notes: Notes,
    /// The files that could not be read or written, and the entries that could not be made.
    pub failures: Vec<String>,
    /// The variables whose values stood in agents' files, and are in none now.
    pub secrets_removed: BTreeSet<String>,
}

pub fn compile(config: &Config, store: &Store) -> Result<CompileReport> {
    let (mut plan, tracked) = plan_compile(config, Some(store))?;
    let (notes, failures) = (std::mem::take(&mut plan.notes), plan.failures.clone());
    let mut compiled = CompileReport { notes, failures, ..CompileReport::default() };
    let before = String::from_iter(plan.files.iter().map(|it| it.change().text()));
    let mut after = String::from_iter(tracked.iter().map(|it| it.change().text()));
    plan.apply(store, |file, outcome| match outcome {
        Ok(outcome) => {
            compiled.has_written |= outcome.written;
            after += file.change().after.as_deref().unwrap_or_default();
            file.notes.lines().for_each(|line| compiled.notes.say(line));
        }
        Err(error) => {
            after += file.change().text();
            compiled.failures.push(format!("{}: {error}", file.agents.join(", ")));
        }
    })?;
    for (name, value) in stored_values(config) {
        let is_in = |text: &str| Mask::new([&value]).hide(text) != text;
        compiled.secrets_removed.extend((is_in(&before) && !is_in(&after)).then_some(name));
    }
    Ok(compiled)
}

/// The plan, and apart from it the changes that it leaves out because git tracks their files.
fn plan_compile(config: &Config, store: Option<&Store>) -> Result<(Plan, Vec<FilePlan>)> {
    let roster = Roster::new(Some(config), Side::local()?)?;
    let mut plan = Plan::make(config, &roster, &Request::Setup, store)?;
    let changes = plan.files.iter().map(FilePlan::change).filter(|it| it.alters_text());
    let tracked = git::tracked(changes.map(|it| it.real_path.as_path()));
    let left = plan.files.extract_if(.., |it| tracked.contains(&it.change().real_path));
    let left = left.collect();
    Ok((plan, left))
}

/// Of the general dotenv file, and of yours for each project.
fn stored_values(config: &Config) -> Vec<(String, String)> {
    let roots = config.known_projects();
    let projects = roots.iter().filter_map(|root| config.in_project(root, None).ok());
    let own = projects.filter_map(|there| there.dotenv_of(Layer::Local).cloned());
    own.chain(config.dotenv_of(Layer::User).cloned()).flat_map(|it| it.values).collect()
}
