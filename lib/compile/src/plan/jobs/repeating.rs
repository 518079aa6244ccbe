//! The jobs that the record's claims stand for.

use std::collections::BTreeSet;
use std::path::Path;

use agents::{Agent, At, Kind, Place};
use config::Via;

use super::Jobs;
use crate::Result;
use crate::plan::job::{Job, Mode};
use crate::plan::request::Repeat;
use crate::record::{Asked, Claim, Layers};
use crate::store::real_path;

impl Jobs<'_, '_> {
    pub(super) fn sync(&mut self, repeat: &Repeat) -> Result<()> {
        self.recorded(Mode::Sync, |_| true, |_| {});
        let is_main = |job: &&Job| job.place.kind == Kind::User && !job.asked.is_adopted();
        let mains = Vec::from_iter(
            self.list.iter().filter(is_main).map(|it| (it.agent, it.asked.clone(), it.uses_hub())),
        );
        if let Some(root) = self.config.project().filter(|_| repeat.here) {
            for (agent, asked, _) in mains.iter().filter(|(_, asked, _)| !asked.windows) {
                self.project(agent, asked, root, Layers::Project, Mode::Sync)?;
            }
        }
        let repository = self.config.repository();
        for job in &mut self.list {
            job.renews_path |= repeat.renews_path;
            job.removed_variable.clone_from(&repeat.removed_variable);
            let is_here = || job.view.config.repository().is_none_or(|it| Some(it) == repository);
            let rewrite =
                repeat.rewrite.as_ref().filter(|it| it.0 == job.agent.name() && is_here());
            job.rewrite = rewrite.map(|(_, key)| key.clone());
            // Whether an agent uses the hub is for its user file to say.
            let main = mains.iter().find(|(agent, asked, _)| {
                agent.name() == job.agent.name() && asked.windows == job.asked.windows
            });
            match main {
                Some((.., true))
                    if job.asked.is_adopted()
                        || job.place.kind != Kind::User && job.asked.layers != Layers::All =>
                {
                    job.asked.via = Some(Via::Hub);
                }
                Some((_, asked, false)) if job.asked.via == Some(Via::Hub) => {
                    job.asked.via = asked.via
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds a job for each of the record's claims that `is_meant`, as `adjust` changes it.
    pub(super) fn recorded(
        &mut self,
        mode: Mode,
        is_meant: impl Fn(&Claim) -> bool,
        adjust: impl Fn(&mut Asked),
    ) {
        let (record, config_id) = (self.record, self.config_id.clone());
        for (path, at, claim) in record.claims_of(&config_id).filter(|(.., claim)| is_meant(claim))
        {
            let agent = self.roster.get(&claim.agent);
            if let Some(agent) = agent.filter(|it| mode == Mode::Uninstall || !it.is_switched_off())
            {
                let mut asked = claim.asked.clone();
                adjust(&mut asked);
                self.add(agent, recorded_place(agent, path, at, claim), asked, mode);
            }
        }
    }

    /// The other claims on this run's tables. One lapses when its agent is switched off.
    pub(super) fn other_claims(&mut self) {
        let tables = BTreeSet::from_iter(
            self.list.iter().map(|it| (it.real_path.clone(), it.place.at.clone())),
        );
        let record = self.record;
        for (path, at) in &tables {
            let claims = record.table(path, at).into_iter().flat_map(|table| &table.claims);
            for claim in Vec::from_iter(claims.filter(|claim| claim.config == self.config_id)) {
                if let Some(agent) =
                    self.roster.get(&claim.agent).filter(|it| !it.is_switched_off())
                {
                    let place = recorded_place(agent, path, at, claim);
                    if place.kind != Kind::Project || self.may_still_write(agent, &place, claim) {
                        self.add(agent, place, claim.asked.clone(), Mode::Other);
                    }
                }
            }
        }
    }

    /// False once `config_path` has sent the agent to another file.
    fn may_still_write(&self, agent: &Agent, place: &Place, claim: &Claim) -> bool {
        let folder = claim.asked.folder.as_deref().unwrap_or(Path::new(""));
        let places = self.roster.project_sources(agent, folder).unwrap_or_default();
        places.iter().any(|it| real_path(&it.path).is_ok_and(|real| real == place.path))
    }
}

fn recorded_place(agent: &Agent, path: &Path, at: &At, claim: &Claim) -> Place {
    Place { at: at.clone(), ..agent.place(path.into(), claim.asked.kind, claim.asked.is_companion) }
}
