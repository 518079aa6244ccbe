//! Servers that a write would hide from Copilot CLI. It reads `.github/mcp.json` only while there
//! is no `.mcp.json`, and servers at the top level of either only while it has no `mcpServers`.

use agents::entry::unwrapped_servers;
use agents::{Companion, ROWS, Row};
use document::{Document, Map};

use super::{Keeper, Wanted, Wants, table_force};
use crate::Result;
use crate::plan::job::Job;
use crate::plan::merge::{Force, Form, Reason, Want};
use crate::plan::snapshot::{Inputs, Snapshot};
use crate::plan::wording::Remark;
use crate::record::{Asked, Claim, Selector, Table, Written};
use crate::route::Compiled;

/// Wants them copied into a table that `adds` an entry or is new. There they stay the user's.
pub fn carry_over(
    wants: &mut Wants,
    inputs: &Inputs,
    jobs: &[&Job],
    document: Option<&Document>,
    planned: &Table,
    adds: bool,
) -> Result<()> {
    let (job, is_new) = (jobs[0], document.is_none() && jobs.iter().any(|it| it.always_writes()));
    let hides = job.place.at.is_none() && (adds || is_new);
    let Some(companion) =
        job.companion().filter(|_| hides && table_force(inputs, jobs) != Force::Replace)
    else {
        return Ok(());
    };
    let (source, hidden) = match document {
        Some(document) => ("its top level", unwrapped_servers(document, &companion.shape)),
        None => (companion.hides, in_other_file(job, companion, inputs.snapshot)?),
    };
    // Until its own compile says otherwise, the reader selects the servers that it has.
    let has_compiled = jobs.iter().any(|job| job.place.is_companion);
    let servers =
        Vec::from_iter(hidden.keys().filter(|it| job.view.config.has_server(it)).cloned());
    if !has_compiled && !servers.is_empty() {
        let reads = |row: &&Row| row.companion.as_ref().is_some_and(|it| it.path == companion.path);
        let selector = Selector::Names(servers.clone());
        wants.other_claims.extend(ROWS.iter().find(reads).map(|row| Claim {
            agent: row.name.into(),
            asked: Asked { selector, is_companion: true, ..job.asked.clone() },
            ..job.claim(&inputs.snapshot.config_id, servers)
        }));
    }
    for (key, original) in hidden {
        let is_unselected = has_compiled && wants.left_out.get(&key) == Some(&Reason::Unselected);
        if !planned.entries.contains_key(&key) && !is_unselected {
            let Compiled { fields, secrets, secrecy, .. } =
                Compiled::carried(&original, &companion.shape);
            let written = Written { secrecy, ..Written::default() };
            let want =
                Want::Entry(Form { value: fields, written, secrets, ..Form::default() }.into());
            wants.remarks.push(("", key.clone(), Remark::CarriedOver(source)));
            wants.entries.push(Wanted { key, want, force: Force::Compile, keeper: Keeper::User });
        }
    }
    Ok(())
}

fn in_other_file(job: &Job, companion: &Companion, snapshot: &Snapshot) -> Result<Map> {
    let (path, shape) = (job.place.path.with_file_name(companion.hides), &companion.shape);
    let read = || {
        let file = snapshot.file(&path).transpose()?;
        let document = Document::parse(&path, file.map_or("", |it| it.text()), shape.syntax)?;
        let top_level = unwrapped_servers(&document, shape);
        Ok(top_level.into_iter().chain(document.table(shape.key)?).collect())
    };
    read().map_err(|error: config::Error| {
        format!("{error}; a new {} would hide this file from Copilot CLI", companion.path).into()
    })
}
