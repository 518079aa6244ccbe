//! All that planning needs from the disk and from git, read before it begins.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use agents::rules::Rules;
use agents::{Kind, Roster, Shape};
use config::Config;
use document::{Document, Map};

use super::job::{Job, Mode};
use super::projects::Projects;
use super::want::hub::Outside;
use crate::Result;
use crate::record::{Layers, Record, SetAside, Table};
use crate::route::Router;
use crate::store::{Change, git, real_path};

pub struct Snapshot {
    /// How the record knows this config.
    pub config_id: PathBuf,
    pub record: Record,
    pub set_aside: SetAside,
    pub router: Router,
    /// By real path. One that nothing could change is not read.
    files: HashMap<PathBuf, Result<Change>>,
    /// The project files that git tracks.
    pub tracked: HashSet<PathBuf>,
    /// What each agent's own settings say of servers and tools.
    pub rules: HashMap<String, Rules>,
    /// The other configs that have claims, and still exist.
    pub other_configs: HashSet<PathBuf>,
    pub projects: Projects,
}

/// The snapshot, and what is worked out from it once for all tables.
pub struct Inputs<'a> {
    pub jobs: &'a [Job<'a>],
    pub roster: &'a Roster<'a>,
    pub snapshot: &'a Snapshot,
    pub replace: bool,
    /// The files that jobs write, parsed.
    pub documents: HashMap<&'a Path, Result<Document<'a>>>,
    pub outside_hub: Outside,
    /// The entries that files which are planned already will have, where an agent merges them.
    pub planned: HashMap<PathBuf, Map>,
}

impl Snapshot {
    /// Also tells each job what only the disk can: its other files, and who reads its own.
    pub fn take(
        jobs: &mut [Job],
        config: &Config,
        roster: &Roster,
        record: Record,
    ) -> Result<Snapshot> {
        let config_id = real_path(config.path())?;
        let (mut paths, mut in_projects) = (HashSet::new(), HashSet::new());
        let mut other_configs = HashSet::new();
        for job in jobs.iter_mut() {
            job.find_related(roster)?;
            let table = record.table(&job.real_path, &job.place.at);
            if has_work(job, table) {
                let hidden = job.companion().map(|it| job.place.path.with_file_name(it.hides));
                paths.extend([job.real_path.clone()].into_iter().chain(hidden));
                paths.extend(job.merged_with.iter().chain(&job.project_file).cloned());
                in_projects.extend(job.project_file.clone());
                let configs = table.iter().flat_map(|it| &it.claims).map(|claim| &claim.config);
                other_configs
                    .extend(configs.filter(|it| **it != config_id && it.exists()).cloned());
            }
        }
        let tracked = git::tracked(in_projects.iter().map(PathBuf::as_path));
        jobs.iter_mut().for_each(|job| job.find_audience(&tracked));
        Ok(Snapshot {
            set_aside: SetAside::load()?,
            router: Router::find(
                config,
                &config_id,
                &Vec::from_iter(jobs.iter().map(Job::target)),
            )?,
            files: paths
                .into_iter()
                .map(|it| (it.clone(), Change::read_at(&it, it.clone())))
                .collect(),
            rules: rules(jobs, roster)?,
            projects: Projects::of(config, roster, jobs)?,
            config_id,
            record,
            tracked,
            other_configs,
        })
    }

    /// `None` if it was not read.
    pub fn file(&self, real_path: &Path) -> Option<Result<&Change>> {
        Some(self.files.get(real_path)?.as_ref().map_err(Clone::clone))
    }

    /// The servers in a file that only informs the plan, if it could be read.
    pub fn servers_in(&self, real_path: &Path, shape: &Shape) -> Option<Map> {
        let text = self.file(real_path)?.ok()?.before.as_deref()?;
        Document::parse(real_path, text, shape.syntax).ok()?.table(shape.key).ok()
    }

    pub fn table(&self, job: &Job) -> Option<&Table> {
        self.record.table(&job.real_path, &job.place.at)
    }
}

impl<'a> Inputs<'a> {
    pub fn new(jobs: &'a [Job], roster: &'a Roster, snapshot: &'a Snapshot, replace: bool) -> Self {
        let mut documents = HashMap::new();
        for Job { real_path, place, .. } in jobs {
            if let Some(file) = snapshot.file(real_path) {
                let parse = || {
                    let sharing = jobs.iter().filter(|job| job.real_path == *real_path);
                    let keys = |job: &Job| job.place.keys().into_iter().map(Into::into).collect();
                    let tables = sharing.map(keys).collect();
                    Document::parse_tables(&place.path, file?.text(), place.shape.syntax, tables)
                };
                documents.entry(real_path.as_path()).or_insert_with(parse);
            }
        }
        let outside_hub = Outside::find(jobs, snapshot, &documents);
        let planned = HashMap::new();
        Inputs { jobs, roster, snapshot, replace, documents, outside_hub, planned }
    }
}

/// False for a project's table that neither has nor gets a server, which is the usual case.
fn has_work(job: &Job, table: Option<&Table>) -> bool {
    let is_only_for_own = job.asked.layers == Layers::Project || job.place.kind == Kind::Local;
    job.mode != Mode::Other
        && (!is_only_for_own
            || job.uses_hub()
            || table.is_some_and(|it| it.entries.len() + it.pending.len() + it.adopted.len() > 0)
            || job.view.has_own_servers())
}

fn rules(jobs: &[Job], roster: &Roster) -> Result<HashMap<String, Rules>> {
    let mut rules = HashMap::new();
    for Job { agent, .. } in jobs {
        if let Entry::Vacant(unread) = rules.entry(agent.name().into()) {
            let own = jobs.iter().filter(|job| job.agent.name() == agent.name());
            let read = if own.clone().any(Job::uses_hub) { Rules::of } else { Rules::in_settings };
            let folders = BTreeSet::from_iter(own.filter_map(|job| job.asked.folder.as_deref()));
            unread.insert(read(roster, agent, &Vec::from_iter(folders))?);
        }
    }
    Ok(rules)
}
