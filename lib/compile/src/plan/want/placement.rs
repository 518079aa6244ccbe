//! Which of an agent's tables in a project gets a server: a tracked file only what is the team's,
//! and Claude Code's local scope what is the user's alone.

use agents::Kind;
use config::{Layer, Via};
use document::Map;

use crate::plan::job::Job;
use crate::plan::snapshot::Inputs;
use crate::record::{Layers, Table};
use crate::route::Audience;
use crate::view::View;

pub struct Placement<'a> {
    job: &'a Job<'a>,
    file: Option<ProjectFile<'a>>,
    local: Option<LocalScope<'a>>,
}

struct ProjectFile<'a> {
    audience: Audience,
    /// Only those of a tracked file.
    entries: Map,
    record: Option<&'a Table>,
}

struct LocalScope<'a> {
    record: Option<&'a Table>,
}

impl<'a> Placement<'a> {
    pub fn of(Inputs { jobs, snapshot, .. }: &'a Inputs, job: &'a Job<'a>) -> Self {
        let file = job.project_file.as_ref().map(|path| {
            let audience = job.audience_of(path, &snapshot.tracked);
            let entries =
                (audience != Audience::Me).then(|| snapshot.servers_in(path, job.place.shape));
            let record = snapshot.record.table(path, &None);
            ProjectFile { audience, entries: entries.flatten().unwrap_or_default(), record }
        });
        let is_local_scope = |other: &&Job| {
            other.place.kind == Kind::Local
                && other.place.at == job.local_scope
                && other.is_beside(job)
        };
        let local = if job.place.kind == Kind::Local {
            Some(job)
        } else {
            jobs.iter().find(is_local_scope)
        };
        Placement { job, file, local: local.map(|it| LocalScope { record: snapshot.table(it) }) }
    }

    /// Whether the job's table is one that gets this server.
    pub fn is_here(&self, name: &str) -> bool {
        match self.job.place.kind {
            _ if self.job.asked.is_adopted() && self.job.audience == Audience::Me => true,
            _ if self.job.asked.is_adopted() && self.job.audience == Audience::Clones => {
                self.was_committed(name)
            }
            Kind::User => true,
            Kind::Project => self.goes_to_file(&self.job.table_view, name),
            Kind::Local => self.goes_to_local_scope(name),
        }
    }

    /// Whether the agent has to do without this server of the job's, since git tracks its file.
    pub fn is_nowhere(&self, name: &str) -> bool {
        self.job.audience != Audience::Me
            && !self.job.asked.is_adopted()
            && self.local.is_none()
            && !self.goes_to_file(&self.job.view, name)
            && !self.is_copy_of_tracked(name)
    }

    /// Whether the server also goes to a local scope, which wins over this tracked file.
    pub fn is_overridden_locally(&self, name: &str) -> bool {
        self.job.audience != Audience::Me
            && self.local.is_some()
            && self.is_personal(&self.job.view, name)
    }

    fn goes_to_file(&self, view: &View, name: &str) -> bool {
        let Some(file) = &self.file else { return false };
        let (job, is_personal) = (self.job, self.is_personal(view, name));
        match (file.audience, &self.local) {
            (Audience::Team, _) => view.is_teams(name),
            (Audience::Clones, _) => !is_personal || self.was_committed(name),
            (Audience::Me, None) => true,
            (Audience::Me, Some(local)) => {
                // Only a project file can name its folder in the gateway's URL.
                let prefers_local = is_personal
                    && job.asked.layers == Layers::Project
                    && job.via().with(None) != Via::Http;
                self.is_claimed(file.record, name)
                    || !(prefers_local || self.has(local.record, name))
            }
        }
    }

    fn goes_to_local_scope(&self, name: &str) -> bool {
        let record = self.local.as_ref().and_then(|local| local.record);
        let is_personal = self.is_personal(&self.job.table_view, name);
        if is_personal && record.is_some_and(|it| it.adopted.contains(&self.key(name))) {
            return true;
        }
        match &self.file {
            None => self.job.table_view.is_projects(name),
            Some(_) if self.goes_to_file(&self.job.table_view, name) => {
                is_personal && self.has(record, name)
            }
            Some(_) => !self.is_copy_of_tracked(name),
        }
    }

    /// A user's server counts as personal where only its project's values bring it here.
    fn is_personal(&self, view: &View, name: &str) -> bool {
        let layer = view.config.layer(name);
        layer == Some(Layer::Local)
            || layer == Some(Layer::User) && self.job.asked.layers == Layers::Project
    }

    /// Whether the user committed the file with our entry in it, and did not pull another file.
    fn was_committed(&self, name: &str) -> bool {
        let has = |file: &ProjectFile| {
            file.entries.contains_key(&self.key(name)) && self.has(file.record, name)
        };
        self.file.as_ref().is_some_and(has)
    }

    fn has(&self, record: Option<&Table>, name: &str) -> bool {
        let key = self.key(name);
        record.is_some_and(|table| table.knows(&key) || table.adopted.contains(&key))
    }

    /// Whether this agent has it there, and not just another that shares the file.
    fn is_claimed(&self, record: Option<&Table>, name: &str) -> bool {
        let claims = record.into_iter().flat_map(|table| &table.claims);
        let mut own = claims.filter(|claim| claim.agent == self.job.agent.name());
        own.any(|claim| claim.servers.iter().any(|it| it == name)) && self.has(record, name)
    }

    /// Whether the agent has it already, from the entry that an import copied. Once the user has
    /// changed the copy, that counts instead.
    fn is_copy_of_tracked(&self, name: &str) -> bool {
        let (Some(file), key) = (&self.file, self.key(name)) else { return false };
        let copied = file.record.and_then(|table| table.copied.get(&key));
        let source = || {
            let defined = self.job.defined(&self.job.view, name).ok()?;
            defined.written.sandbox.is_none().then_some(defined.source)
        };
        file.entries.contains_key(&key) && copied.is_some_and(|it| it.source == source())
    }

    fn key(&self, name: &str) -> String {
        self.job.place.shape.nearest_name(name)
    }
}
