//! Records the entries that an import has taken, so that later changes of the config reach them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};

use agents::Shape;
use agents::entry::{self, fingerprint};
use compile::record::{Asked, Claim, Record, Selector, Table, Written};
use compile::route::original;
use compile::store::real_path;
use compile::view::View;
use config::Config;

use super::candidate::{Candidate, Location, Status};
use crate::Result;
use crate::readme::without_cmd;
use crate::table::comparable;

/// `config` is the one that has been written. An entry is taken only if that says what it says.
pub fn adopt(config: &Config, candidates: &[Candidate]) -> Result<()> {
    let (mut record, config_id) = (Record::load()?, real_path(config.path())?);
    let (before, mut views, mut taken) = (record.clone(), BTreeMap::new(), HashSet::new());
    for candidate in candidates.iter().filter(|it| it.is_news()) {
        let Candidate { key, entry, from, .. } = candidate;
        let Location { place, real_path: Some(real_path), section, .. } = &**from else { continue };
        let view = match views.entry(section) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(View::new(section.view(config)?)),
        };
        let file = record.files.entry(real_path.clone()).or_default();
        let table = file.tables.entry(place.at.clone()).or_default();
        // Of two agents that share a table, the first to have the entry says what it is.
        let place_key = (real_path, &place.at, key);
        let Some(written) = as_original(candidate, view, place.shape) else {
            let is_conflict = candidate.reading.is_some() && candidate.status != Status::New;
            if !is_conflict && !taken.contains(&place_key) {
                let fingerprint = fingerprint(entry, place.shape, &[]);
                table.entries.remove(key);
                table.copied.insert(key.clone(), Written { fingerprint, ..Written::default() });
            }
            continue;
        };
        let (true, Some(agent)) = (from.is_adopted, &from.agent) else {
            if taken.insert(place_key) {
                table.copied.insert(key.clone(), written);
            }
            continue;
        };
        if candidate.status == Status::New {
            table.adopted.insert(key.clone());
        }
        if taken.insert(place_key) {
            table.copied.remove(key);
            table.entries.insert(key.clone(), written);
        }
        let (selector, folder) = (Selector::Adopted(Vec::new()), from.folder.clone());
        let asked = Asked {
            is_companion: place.is_companion,
            ..Asked::plain(selector, place.kind, folder, from.windows)
        };
        claim(
            table,
            Claim { agent: agent.clone(), config: config_id.clone(), asked, servers: Vec::new() },
            &candidate.name,
        );
    }
    if record == before { Ok(()) } else { record.save() }
}

/// `None` if the config says something else for that agent.
fn as_original(candidate: &Candidate, view: &View, shape: &Shape) -> Option<Written> {
    let (reading, (defined, enabled)) = (candidate.reading.as_ref()?, candidate.defined(view)?);
    let value_of = |name: &str| defined.variable(name).and_then(|it| it.stored.clone());
    // The config may deny more, by an agent's rule. The next compile then rewrites the entry.
    let denied = &defined.written.deny_tools;
    let mut server = reading.server.clone();
    if server.deny_tools.iter().all(|tool| denied.contains(tool)) {
        server.deny_tools.clone_from(denied);
    }
    let own = entry::read(&candidate.name, &candidate.entry, shape);
    let own = own.map(|it| it.server.deny_tools).unwrap_or_default();
    let source = denied.iter().all(|tool| own.contains(tool)).then_some(defined.source);
    let is_said = comparable(&defined.written, enabled, value_of)
        == comparable(&server, reading.enabled, value_of);
    // What no agent has may be in the config under another name.
    (is_said || candidate.from.agent.is_none() && candidate.status == Status::New).then(|| {
        Written {
            server: Some(candidate.name.clone()).filter(|name| *name != candidate.key),
            // An entry that cannot run here is written anew by the next sync.
            is_original: candidate.from.windows || without_cmd(&candidate.entry).is_none(),
            ..original(&candidate.entry, reading, shape, source)
        }
    })
}

/// Adds a server to a compile's claim that takes any, or else to `empty` or its earlier self.
fn claim(table: &mut Table, empty: Claim, server: &str) {
    let is_open = |it: &Claim| {
        it.agent == empty.agent
            && it.config == empty.config
            && matches!(it.asked.selector, Selector::All | Selector::Adopted(_))
    };
    let position = table.claims.iter().position(is_open).unwrap_or(table.claims.len());
    table.claims.extend((position == table.claims.len()).then_some(empty));
    let claim = &mut table.claims[position];
    if !claim.servers.iter().any(|known| known == server) {
        claim.servers.push(server.into());
        if let Selector::Adopted(names) = &mut claim.asked.selector {
            names.push(server.into());
        }
    }
}
