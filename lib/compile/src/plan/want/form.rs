//! From an entry as the config gives it to the one that would stand in the file.

use agents::Shape;
use agents::entry::{self, fields, fingerprint, is_managed};
use config::program::STORED_PATH;
use serde_json::Value;

use super::tracked;
use crate::plan::job::{Job, Mode};
use crate::plan::merge::{Before, Form};
use crate::record::{Secrecy, Written};
use crate::route::{Audience, Compiled, Router};
use crate::view::Defined;

/// `defined` is `None` for the hub.
pub fn of(
    mut entry: Compiled,
    key: &str,
    defined: Option<&Defined>,
    job: &Job,
    before: &Before,
    router: &Router,
) -> Box<Form> {
    if let Some(present) = before.entries.get(key).filter(|_| entry.is_launcher) {
        keep_search_path(&mut entry.fields, present, job, router);
    }
    let server = defined.map_or(key, |it| &it.written.name);
    let value = with_users_fields(&entry, key, server, job, before);
    let extras = fields(&entry.fields).map(|(field, _)| field);
    let extras = Vec::from_iter(extras.filter(|it| !is_managed(it, before.shape)).cloned());
    let fingerprint = fingerprint(&value, before.shape, &extras);
    let earlier = before.record.entries.get(key).and_then(|old| {
        let is_rotated = old.secrecy != Secrecy::None && old.fingerprint != fingerprint;
        is_rotated.then_some(old.fingerprint).or(old.earlier)
    });
    let from_shell = defined.is_some_and(|it| it.variables.iter().any(|it| it.is_from_shell()));
    let written = Written {
        fingerprint,
        secrecy: entry.secrecy,
        source: defined.map(|defined| defined.source),
        extras,
        server: (server != key).then(|| server.into()),
        is_original: false,
        from_environment: entry.is_expanded && from_shell,
        earlier,
    };
    let is_personal = job.audience == Audience::Me
        && job.view.config.team_path().is_some()
        && (entry.is_launcher
            || defined.is_some_and(|it| tracked::is_of_this_machine(&entry, it, &job.view)));
    let caveats = if job.mode == Mode::Other { Vec::new() } else { entry.caveats };
    Box::new(Form { value, written, secrets: entry.secrets, caveats, is_personal })
}

fn keep_search_path(new: &mut Value, present: &Value, job: &Job, router: &Router) {
    let &Shape { env, command_key, .. } = job.place.shape;
    // An entry of version 0.2.0 has its folders in `PATH` itself.
    let earlier = || present[env].get("PATH").filter(|_| present[command_key] == new[command_key]);
    if new[env].get(STORED_PATH).is_some()
        && let Some(stored) = present[env].get(STORED_PATH).or_else(earlier).and_then(Value::as_str)
        && let Some(path) = router.renewed_path(stored, job.renews_path)
    {
        new[env][STORED_PATH] = path.into();
    }
}

fn with_users_fields(
    entry: &Compiled,
    key: &str,
    server: &str,
    job: &Job,
    before: &Before,
) -> Value {
    let (mut new, shape) = (entry.fields.clone(), job.place.shape);
    let extras = |key| before.recorded(key).map_or(&[][..], |it| &it.extras);
    let Some(present) = before.entries.get(key) else {
        if let Some(earlier) = before.renamed(server) {
            entry::keep_unmanaged(&mut new, &before.entries[earlier], shape, extras(earlier));
        } else if let Some(fields) = before.set_aside.get(key) {
            entry::keep_unmanaged(&mut new, &fields.clone().into(), shape, &[]);
        }
        return new;
    };
    entry::keep_unmanaged(&mut new, present, shape, extras(key));
    // An agent that has been finding the transport by itself goes on doing so.
    if before.record.adopted.contains(key)
        && present.get(shape.type_key).is_none()
        && present.get("url").is_some_and(|url| new.get("url") == Some(url))
        && entry::read(key, present, shape).is_ok_and(|it| !it.knows_transport)
        && let Some(fields) = new.as_object_mut()
    {
        fields.shift_remove(shape.type_key);
    }
    new
}
