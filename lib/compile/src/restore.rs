//! Undoes runs of twmcp: entry by entry, so that what an agent has saved since stays.

use std::collections::{BTreeMap, BTreeSet};

use agents::entry::{fields, is_managed};
use agents::{Agent, At, Place, Roster};
use config::Scope;
use document::{Document, Edit};

use crate::record::{FileRecord, Record};
use crate::store::{Backup, Change, Outcome, Store, Update, is_as_we_left_it};
use crate::{Result, vacant};

/// The files that a compile of one agent writes from here.
pub struct History {
    places: Vec<Place>,
    /// Newest first.
    pub runs: Vec<Vec<Backup>>,
}

type Touched = BTreeMap<At, BTreeSet<String>>;

impl History {
    pub fn of(roster: &Roster, agent: &Agent, scope: Option<Scope>) -> Result<History> {
        let mut places = roster.places(agent, scope)?;
        let mut seen = BTreeSet::new();
        places.retain(|place| seen.insert(place.path.clone()));
        let runs = Backup::history(places.iter().map(|place| place.path.as_path()))?;
        Ok(History { places, runs })
    }

    pub fn files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.places.iter().map(|place| place.path.as_path())
    }

    /// Brings back what a backup holds. What was there is backed up in turn.
    pub fn restore(&self, store: &Store, backup: &Backup, whole: bool) -> Result<Outcome> {
        let place = self.places.iter().find(|it| it.path == backup.file).expect("it is from there");
        let (mut change, record) = (Change::read(&backup.file)?, Record::load()?);
        let now = record.files.get(&change.real_path).cloned().unwrap_or_default();
        let (earlier, then) = (backup.content()?, backup.undo().map(|undo| undo.record));
        let is_only_ours = is_as_we_left_it(&change, &now)
            && then.as_ref().is_some_and(|then| then.outside_saves == now.outside_saves);
        let old_text = earlier.as_deref().unwrap_or_default();
        let touched = touched_since(backup, &change, place, &now, then.as_ref(), old_text)?;
        change.after = match whole || is_only_ours {
            true => earlier,
            false => reverted(&change, place, earlier.as_deref(), &touched, &now)?,
        };
        let new = restored_record(&now, then.as_ref(), &touched);
        change.was_secret = now.holds_secrets(false);
        change.secret = new.holds_secrets(false) || backup.is_secret() && then.is_none();
        change.private = change.before.is_none() || new.holds_secrets(true);
        let names = touched
            .into_iter()
            .flat_map(|(at, names)| names.into_iter().map(move |it| (at.clone(), it)));
        let mut update = Update::new(change, now, new, names.collect());
        Change::check(vec![&mut update.change]);
        let mut outcome = Ok(Outcome::default());
        store.update(&record, &[&update], |_, ending| outcome = ending)?;
        outcome
    }
}

/// The entries that this backup's run and all later ones changed.
fn touched_since(
    backup: &Backup,
    change: &Change,
    place: &Place,
    now: &FileRecord,
    then: Option<&FileRecord>,
    old_text: &str,
) -> Result<Touched> {
    let later = Backup::list(&backup.file, &change.real_path)?;
    let later = Vec::from_iter(later.iter().filter(|it| it.number >= backup.number));
    let undos = Vec::from_iter(later.iter().filter_map(|it| it.undo()));
    let mut touched = Touched::new();
    let is_complete = later.first().is_some_and(|it| it.number - backup.number + 1 == undos.len());
    for (at, name) in undos.into_iter().flat_map(|undo| undo.touched) {
        touched.entry(at).or_default().insert(name);
    }
    // For runs of which nothing is known: whatever is or was ours, and whatever has gone.
    if !is_complete {
        for (at, table) in [Some(now), then].into_iter().flatten().flat_map(|it| &it.tables) {
            touched.entry(at.clone()).or_default().extend(table.entries.keys().cloned());
        }
        let names = |text| {
            let document = Document::parse(&backup.file, text, place.shape.syntax);
            BTreeSet::from_iter(document.map(|it| it.keys(place.shape.key)).unwrap_or_default())
        };
        touched.entry(None).or_default().extend(&names(old_text) - &names(change.text()));
    }
    Ok(touched)
}

/// The present text with the touched entries as they were.
fn reverted(
    change: &Change,
    place: &Place,
    earlier: Option<&str>,
    touched: &Touched,
    now: &FileRecord,
) -> Result<Option<String>> {
    let (path, shape) = (&change.path, place.shape);
    vacant::refuse_empty(change, now)?;
    let advise = |error| format!("{error}; --whole brings back the whole file");
    let present = Document::parse(path, change.text(), shape.syntax).map_err(advise)?;
    let old = Document::parse(path, earlier.unwrap_or_default(), shape.syntax).map_err(advise)?;
    let mut edits = Vec::new();
    for (at, names) in touched {
        let keys = Place::keys_of(at, shape);
        let (present, mut old) = (present.table(&keys)?, old.table(&keys)?);
        let mut edit = Edit { at: keys.iter().map(|&key| key.into()).collect(), ..Edit::default() };
        for name in names {
            let Some(mut entry) = old.remove(name).filter(|entry| entry.is_object()) else {
                edit.remove.push(name.clone());
                continue;
            };
            // Some agents keep a login inside the entry.
            let extras =
                now.tables.get(at).and_then(|it| it.entries.get(name)).map(|it| &it.extras);
            for (key, value) in present.get(name).into_iter().flat_map(fields) {
                if !is_managed(key, shape) && !extras.is_some_and(|it| it.contains(key)) {
                    entry[key] = value.clone();
                }
            }
            edit.set.push((name.clone(), entry));
        }
        edits.push(edit);
    }
    let text = present.edited(&edits)?;
    Ok(Some(text).filter(|text| earlier.is_some() || !vacant::is_vacant(text, shape.syntax)))
}

/// Without a record from then, the touched entries are the user's again unless they match.
fn restored_record(now: &FileRecord, then: Option<&FileRecord>, touched: &Touched) -> FileRecord {
    let mut new = now.clone();
    let Some(then) = then else { return new };
    for (at, names) in touched {
        let (table, old) = (new.tables.entry(at.clone()).or_default(), then.tables.get(at));
        for name in names {
            table.entries.remove(name);
            table
                .entries
                .extend(old.and_then(|it| Some((name.clone(), it.entries.get(name)?.clone()))));
        }
        let claims = old.map_or(&[][..], |old| &old.claims);
        table
            .claims
            .retain(|it| it.asked.is_adopted() && !claims.iter().any(|old| old.agent == it.agent));
        table.claims.extend_from_slice(claims);
    }
    new
}
