//! Which entries a table is to have, and in what form. Agents that share a table each hold a claim
//! on their servers, which the record keeps, so that the order of compiles does not matter.

mod escapes;
mod form;
pub mod hidden;
pub mod hub;
mod other_scope;
mod placement;
mod rules;
mod server;
mod tracked;

use std::collections::{HashMap, HashSet};

use agents::hub_names::ENTRY as HUB;
use config::{Layer, Via};

pub use escapes::Escape;
use server::Wishes;

use super::job::{Job, Mode};
use super::merge::{Before, Force, Reason, Want};
use super::snapshot::Inputs;
use super::wording::Remark;
use crate::record::Claim;
use crate::route::{Audience, Fault};

pub struct Wants<'a> {
    /// One for each entry that is wanted, and then for each other that the file has.
    pub entries: Vec<Wanted>,
    /// Each on a server, for an agent.
    pub remarks: Vec<(&'a str, String, Remark)>,
    pub faults: Vec<ServerFault>,
    /// First the job that gives a shared entry its form.
    wishes: Vec<Wishes<'a>>,
    /// Those that no job of this run makes.
    other_claims: Vec<Claim>,
    /// The names in `entries`, but for those of which nothing is wanted.
    settled: HashSet<String>,
    /// The entries of the config's servers that a job leaves out on purpose.
    left_out: HashMap<String, Reason>,
    before: &'a Before<'a>,
}

pub struct Wanted {
    pub key: String,
    pub want: Want,
    pub force: Force,
    pub keeper: Keeper,
}

/// Whose an entry is afterwards.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeper {
    /// Ours; and if the user had it first, theirs again after an uninstall.
    Both,
    Twmcp,
    User,
}

pub struct ServerFault {
    pub fault: Fault,
    /// Whether the server is one of `[servers]`.
    pub is_users: bool,
}

/// One entry, and the positions of the jobs that select it.
struct Selected {
    key: String,
    server: String,
    by: Vec<usize>,
}

impl<'a> Wants<'a> {
    /// The first rule that has something to say of an entry settles it.
    pub fn of(inputs: &'a Inputs, jobs: &[&'a Job<'a>], before: &'a Before<'a>) -> Self {
        let mut wishes = Vec::from_iter(jobs.iter().map(|job| Wishes::new(inputs, job, before)));
        wishes.sort_by_key(|Wishes { job, .. }| {
            let position =
                inputs.roster.agents().iter().position(|it| it.name() == job.agent.name());
            (job.mode == Mode::Uninstall, job.place.is_companion, position, job.asked.is_adopted())
        });
        let (entries, remarks, faults, other_claims, settled, left_out) = Default::default();
        let mut wants =
            Wants { entries, remarks, faults, wishes, other_claims, settled, left_out, before };
        let (selected, teams) = wants.select();
        if !inputs.replace {
            wants.reserve(inputs, &selected);
        }
        selected.into_iter().for_each(|it| wants.server(it));
        teams.into_iter().for_each(|key| wants.as_is(key, Reason::Teams));
        wants.hub(inputs);
        wants.give_back_originals();
        wants.remark_on_tracked();
        wants.rest(table_force(inputs, jobs));
        wants
    }

    fn settle(&mut self, key: String, want: Want, force: Force, keeper: Keeper) {
        let is_rewritten = self.wishes.iter().any(|it| it.job.rewrites(&key));
        let force = if is_rewritten { Force::Compile } else { force };
        if self.settled.insert(key.clone()) {
            self.entries.push(Wanted { key, want, force, keeper });
        }
    }

    fn as_is(&mut self, key: String, why: Reason) {
        self.settle(key, Want::AsIs(why), Force::Sync, Keeper::Both);
    }

    /// The entries that some job selects, and those of a team's file that one does not.
    fn select(&mut self) -> (Vec<Selected>, Vec<String>) {
        let (mut selected, mut positions, mut teams) = (Vec::new(), HashMap::new(), Vec::new());
        for (position, wishes) in self.wishes.iter().enumerate() {
            let job = wishes.job;
            for (server, key) in job.entry_names(&job.table_view) {
                match wishes.leaves_out(server, &key) {
                    None => {
                        let at = *positions.entry(key.clone()).or_insert(selected.len());
                        if at == selected.len() {
                            selected.push(Selected { key, server: server.into(), by: Vec::new() });
                        }
                        selected[at].by.push(position);
                    }
                    Some(Reason::Teams) => teams.push(key),
                    Some(Reason::Unselected) => _ = self.left_out.insert(key, Reason::Unselected),
                    Some(Reason::SwitchedOff) => {
                        self.left_out.entry(key).or_insert(Reason::SwitchedOff);
                        if job.names_servers() {
                            self.remarks.push((
                                job.agent.name(),
                                server.into(),
                                Remark::NamedButOff,
                            ));
                        }
                    }
                    Some(_) => {}
                }
            }
        }
        (selected, teams)
    }

    /// The entries that this config must not touch.
    fn reserve(&mut self, inputs: &Inputs, selected: &[Selected]) {
        let Before { shape, entries, record, .. } = self.before;
        // What another config wrote has not left this one, and stays while that config exists.
        let is_others = |claim: &&Claim| inputs.snapshot.other_configs.contains(&claim.config);
        self.other_claims = record.claims.iter().filter(is_others).cloned().collect();
        let mut reserved = HashMap::new();
        for claim in &self.other_claims {
            let hub = (claim.asked.via == Some(Via::Hub)).then(|| HUB.into());
            let keys = claim.servers.iter().map(|name| shape.nearest_name(name)).chain(hub);
            reserved.extend(keys.map(|key| (key, Reason::OtherConfig(claim.config.clone()))));
        }
        for key in record.copied.keys() {
            if entries.get(key).is_some_and(|it| record.must_stay(key, it, shape)) {
                reserved.insert(key.clone(), Reason::NotImportable);
            }
        }
        reserved.retain(|key, _| entries.contains_key(key));
        for Selected { key, .. } in selected {
            let remark = reserved.get(key).map(|why| Remark::Reserved(why.clone()));
            self.remarks.extend(remark.map(|it| ("", key.clone(), it)));
        }
        reserved.into_iter().for_each(|(key, why)| self.as_is(key, why));
    }

    /// The first job that wants an entry for the server gives it its form, and each claims it.
    fn server(&mut self, Selected { key, server, by }: Selected) {
        if self.settled.contains(&key) {
            return;
        }
        let jobs = Vec::from_iter(by.iter().map(|&at| self.wishes[at].job));
        let is_selected_now = jobs.iter().any(|job| job.mode != Mode::Other);
        let was_selected = |it: &Wishes| it.job.mode != Mode::Other && it.claimed_before(&server);
        // Another agent's entry is made again only where this run bears on it.
        let is_remade = is_selected_now || self.wishes.iter().any(was_selected);
        if !is_selected_now && self.left_out.get(&key) == Some(&Reason::Unselected) {
            self.remarks.push((jobs[0].agent.name(), server.clone(), Remark::KeptForAgent));
        }
        let mut first: Option<(&Job, Want)> = None;
        for (&at, &job) in by.iter().zip(&jobs) {
            let (agent, mut remarks) = (job.agent.name(), Vec::new());
            let want = match is_remade {
                true => self.wishes[at].want(&server, &key, &mut remarks),
                false => Ok(Some(Want::AsIs(Reason::OtherAgent))),
            };
            if job.mode != Mode::Other && first.is_none() {
                self.remarks.extend(remarks.into_iter().map(|it| (agent, server.clone(), it)));
            }
            let want = want.unwrap_or_else(|fault| {
                let is_users = job.table_view.config.layer(&server) == Some(Layer::User);
                self.faults
                    .extend((job.mode != Mode::Other).then_some(ServerFault { fault, is_users }));
                Some(Want::AsIs(Reason::Fault))
            });
            let Some(want) = want else { continue };
            self.wishes[at].claimed.push(server.clone());
            match (&first, &want) {
                (None, _) => first = Some((job, want)),
                (Some((owner, Want::Entry(theirs))), Want::Entry(own))
                    if is_selected_now && !owner.is_beside(job) && theirs.value != own.value =>
                {
                    let remark = Remark::InFormOf(owner.agent.name().into());
                    self.remarks.push((agent, server.clone(), remark));
                }
                _ => {}
            }
        }
        if let Some((job, want)) = first {
            let keeper = if job.mode == Mode::Uninstall { Keeper::User } else { Keeper::Both };
            self.settle(key, want, force_of(&jobs), keeper);
        }
    }

    fn hub(&mut self, inputs: &Inputs) {
        let mut hubs =
            self.wishes.iter().filter_map(|it| Some((it.job, hub::entry(inputs, it.job)?)));
        let Some((job, mut entry)) = hubs.next() else { return };
        if job.mode == Mode::Other {
            return self.as_is(HUB.into(), Reason::OtherAgent);
        }
        if self.settled.contains(HUB) {
            let problem =
                format!("the hub's entry is named '{HUB}', and another server has that name");
            entry = Err(Fault::Agent(problem));
        }
        match entry {
            Ok(entry) => {
                let want = Want::Entry(form::of(
                    entry,
                    HUB,
                    None,
                    job,
                    self.before,
                    &inputs.snapshot.router,
                ));
                self.settle(HUB.into(), want, force_of(&[job]), Keeper::Twmcp);
            }
            Err(fault) => {
                // Without the hub, the agent must not lose the entries that it would replace.
                let ours = self.before.record.entries.keys();
                ours.for_each(|key| self.as_is(key.clone(), Reason::Fault));
                self.faults.push(ServerFault { fault, is_users: false });
            }
        }
    }

    /// An original that nobody wants is not always ours to remove: not from a team's file, where
    /// it is a server of the user's own, and not by an uninstall that knows nothing of it.
    fn give_back_originals(&mut self) {
        let (job, Before { entries, record, .. }) = (self.wishes[0].job, self.before);
        let originals =
            record.entries.iter().filter(|(key, it)| it.is_original && entries.contains_key(*key));
        for (key, written) in originals {
            let name = written.server.as_ref().unwrap_or(key);
            let is_users = match job.view.config.has_server(name) {
                true => {
                    job.audience == Audience::Team
                        && job.table_view.config.layer(name) != Some(Layer::Team)
                }
                false => job.mode == Mode::Uninstall,
            };
            if is_users {
                self.settle(key.clone(), Want::GiveBack, Force::Sync, Keeper::User);
            }
        }
    }

    fn remark_on_tracked(&mut self) {
        for wishes in &self.wishes {
            let remarks = wishes.what_git_prevents(|key| self.settled.contains(key));
            let agent = wishes.job.agent.name();
            self.remarks.extend(remarks.into_iter().map(|(name, it)| (agent, name, it)));
        }
    }

    /// Of every other entry in the file, nothing is wanted.
    fn rest(&mut self, force: Force) {
        for key in self.before.entries.keys().filter(|key| !self.settled.contains(*key)) {
            let server = self.before.owned(key).and_then(|it| it.server.as_ref());
            let why = match self.left_out.get(key) {
                Some(why) => why.clone(),
                None if server.is_some_and(|it| self.settled.contains(it)) => Reason::Renamed,
                None => Reason::Unwanted,
            };
            let (key, want) = (key.clone(), Want::Nothing(why));
            self.entries.push(Wanted { key, want, force, keeper: Keeper::Both });
        }
    }

    /// Whether no job stays with the table.
    pub fn is_uninstall(&self) -> bool {
        self.wishes.iter().all(|it| it.job.mode == Mode::Uninstall)
    }

    /// The names that the config's servers have here, for the jobs that stay.
    pub fn keys_in_config(&self) -> HashSet<String> {
        let jobs = self.wishes.iter().map(|it| it.job).filter(|job| job.mode != Mode::Uninstall);
        jobs.flat_map(|job| job.entry_names(&job.view)).map(|(_, key)| key).collect()
    }

    /// An import's claim ends when it has no server, and the table no adopted entry.
    pub fn take_claims(&mut self, has_adopted: bool) -> Vec<Claim> {
        let own = self.wishes.drain(..).filter_map(|it| it.into_claim(has_adopted));
        self.other_claims.drain(..).chain(own).collect()
    }
}

fn force_of(jobs: &[&Job]) -> Force {
    if jobs.iter().any(|job| job.mode == Mode::Compile) { Force::Compile } else { Force::Sync }
}

/// `--replace` is for an agent's main file.
fn table_force(inputs: &Inputs, jobs: &[&Job]) -> Force {
    let replaces = inputs.replace && jobs.iter().any(|job| job.always_writes());
    if replaces { Force::Replace } else { force_of(jobs) }
}
