//! Who wants which entry in a file. Agents that share a file each hold a claim on their servers,
//! which the record keeps between runs, so that the order of compiles does not matter.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use config::{Secrets, Via};

use super::{Context, Destination};
use crate::agents::Shape;
use crate::route::{Entry, Fault, Route};
use crate::store::real_path;
use crate::store::record::{Claim, FileRecord};
use crate::{Notes, shown};

#[derive(Default)]
pub(super) struct Wishes<'a> {
    /// Entries to write, each under its name in the file.
    pub entries: Vec<(String, Entry, &'a Shape)>,
    /// Entries that somebody wants and that stay as they are.
    pub kept: HashSet<String>,
    /// The names in the file of the config's servers that this run leaves out on purpose.
    pub unselected: HashSet<String>,
    pub claims: Vec<Claim>,
}

/// An agent with a claim on the file, from this config.
struct Claimant<'a> {
    route: Route<'a>,
    /// The lowest gives a shared entry its form.
    rank: (bool, usize),
    /// For an agent of this run, its entries. For any other, only their names.
    servers: HashMap<&'a str, Option<Entry>>,
    in_this_run: bool,
}

impl<'a> Context<'a> {
    pub(super) fn wishes(
        &self,
        destination: &Destination<'a>,
        record: Option<&'a FileRecord>,
        notes: &mut Notes,
    ) -> Result<Wishes<'a>, Vec<Fault>> {
        let (mut wishes, mut claimants, mut faults) = (Wishes::default(), Vec::new(), Vec::new());
        for (agent, target) in &destination.writers {
            let route = self.route(agent, target);
            let mut servers = HashMap::with_capacity(self.request.servers.len());
            for &name in &self.request.servers {
                if self.config.is_enabled(name, Some(route.agent)) {
                    match self.router.entry(name, route, notes) {
                        Ok(None) => {}
                        Ok(entry) => drop(servers.insert(name, entry)),
                        Err(fault) => faults.push(fault),
                    }
                }
            }
            let rank = self.rank(route.agent, target.is_companion);
            claimants.push(Claimant { route, rank, servers, in_this_run: true });
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        let shape = destination.writers[0].1.shape;
        let mut released = HashSet::new();
        for claim in record.iter().flat_map(|record| &record.claims) {
            let in_this_run =
                destination.writers.iter().any(|(agent, _)| agent.name() == claim.agent);
            if claim.config != self.config_id {
                self.keep_for_other_config(claim, in_this_run, shape, &mut wishes);
            } else if in_this_run {
                released.extend(claim.servers.iter().map(String::as_str));
            } else {
                claimants.extend(self.absent_claimant(claim, destination));
            }
        }
        claimants.sort_by_key(|claimant| claimant.rank);
        wishes.claims.extend(claimants.iter().map(|claimant| self.claim(claimant)));
        wishes.claims.sort_by(|a, b| (&a.config, &a.agent).cmp(&(&b.config, &b.agent)));

        let file = shown(&destination.writers[0].1.path);
        let selected: HashSet<_> = self.request.servers.iter().copied().collect();
        let mut taken = HashMap::new();
        for name in self.config.server_names() {
            let mut wanting = claimants.iter_mut().filter(|it| it.servers.contains_key(name));
            let Some(winner) = wanting.next() else {
                let enabled = |(agent, _): &(&crate::Agent, _)| {
                    self.config.is_enabled(name, Some(agent.name()))
                };
                if !selected.contains(name) && destination.writers.iter().all(enabled) {
                    wishes.unselected.insert(shape.entry_name(name));
                }
                continue;
            };
            let rivals: Vec<_> = wanting.collect();
            let route = winner.route;
            let key = route.shape.entry_name(name);
            if let Some(other) = taken.insert(key.clone(), name) {
                faults.push(Fault::Agent(format!(
                    "'{other}' and '{name}' would both be named '{key}'"
                )));
            } else if key != name {
                notes.say(format!(
                    "{}: '{name}' is named '{key}', which the agent accepts",
                    route.agent
                ));
            }
            let wanted_now = winner.in_this_run || rivals.iter().any(|rival| rival.in_this_run);
            if !wanted_now && !selected.contains(name) {
                notes.list(
                    format!("{file}: kept"),
                    name,
                    format!(", which {} selects", route.agent),
                );
            }
            // An absent agent's entry is written again only where this run bears on it.
            let entry =
                (wanted_now || released.contains(name)).then(|| self.take_entry(winner, name));
            let Some(entry) = entry.flatten() else {
                wishes.kept.insert(key);
                continue;
            };
            for rival in rivals.into_iter().filter(|_| wanted_now) {
                if self.take_entry(rival, name).is_some_and(|theirs| theirs.fields != entry.fields)
                {
                    let whose = format!(
                        " in the form of {}, which {} reads too",
                        route.agent, rival.route.agent
                    );
                    notes.list(format!("{file}: the agents differ, so it holds"), name, whose);
                }
            }
            wishes.entries.push((key, entry, route.shape));
        }
        if faults.is_empty() { Ok(wishes) } else { Err(faults) }
    }

    fn take_entry(&self, claimant: &mut Claimant, name: &str) -> Option<Entry> {
        let made = claimant.servers.get_mut(name).and_then(Option::take);
        made.or_else(|| self.router.entry(name, claimant.route, &mut Notes::default()).ok()?)
    }

    /// What another config wrote has not left this one, and stays while that config exists.
    fn keep_for_other_config(
        &self,
        claim: &Claim,
        in_this_run: bool,
        shape: &Shape,
        wishes: &mut Wishes,
    ) {
        let mut claim = claim.clone();
        claim.servers.retain(|name| !(in_this_run && self.config.has_server(name)));
        if !claim.servers.is_empty() && Path::new(&claim.config).exists() && !self.request.replace {
            wishes.kept.extend(claim.servers.iter().map(|name| shape.entry_name(name)));
            wishes.claims.push(claim);
        }
    }

    /// A claim lapses when its agent is switched off or sent to another file.
    fn absent_claimant(&self, claim: &'a Claim, destination: &Destination) -> Option<Claimant<'a>> {
        let agent =
            self.roster.get(&claim.agent).filter(|it| it.settings.enabled != Some(false))?;
        let scopes = [config::Scope::Project, config::Scope::User].map(Some);
        let mut targets =
            scopes.into_iter().filter_map(|it| self.roster.targets(agent, it).ok()).flatten();
        let target =
            targets.find(|it| real_path(&it.path).as_ref() == Ok(&destination.real_path))?;
        let route = Route {
            agent: agent.name(),
            shape: target.shape,
            via: claim.via.parse().unwrap_or(Via::Direct),
            secrets: claim.secrets.parse().unwrap_or(Secrets::Inline),
        };
        let wanted = |name: &&str| {
            self.config.has_server(name) && self.config.is_enabled(name, Some(route.agent))
        };
        let servers =
            claim.servers.iter().map(String::as_str).filter(wanted).map(|it| (it, None)).collect();
        let rank = self.rank(route.agent, target.is_companion);
        let same_table = target.shape.key == destination.writers[0].1.shape.key;
        same_table.then_some(Claimant { route, rank, servers, in_this_run: false })
    }

    fn rank(&self, agent: &str, is_companion: bool) -> (bool, usize) {
        (is_companion, self.roster.agents().iter().take_while(|it| it.name() != agent).count())
    }

    fn claim(&self, claimant: &Claimant) -> Claim {
        let servers = self.config.server_names().filter(|name| claimant.servers.contains_key(name));
        Claim {
            agent: claimant.route.agent.into(),
            config: self.config_id.clone(),
            via: claimant.route.via.to_string(),
            secrets: claimant.route.secrets.to_string(),
            servers: servers.map(str::to_owned).collect(),
        }
    }
}
