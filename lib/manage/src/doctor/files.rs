//! Faults of agents' files as a whole, in every project.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agents::Roster;
use compile::record::Record;
use compile::store::{git, real_path};
use compile::{FilePlan, Plan, Repeat, Request, shown};
use config::text::shell_word;
use config::{Config, files};

use super::finding::{Findings, Kind, path_word};
use crate::Result;

/// What a sync would change, or fail at.
pub fn check_drift(config: &Config, roster: &Roster, record: &Record, findings: &mut Findings) {
    let failures = match Plan::make(
        config,
        roster,
        &Request::Sync(Repeat { here: true, ..Repeat::default() }),
        None,
    ) {
        Ok(plan) => {
            plan.files.iter().for_each(|file| check_file(file, record, findings));
            plan.failures
        }
        Err(error) => vec![error.to_string()],
    };
    for line in failures.iter().flat_map(|failure| failure.lines()) {
        if !findings.explains(line) {
            findings.fault(Kind::Config, line.trim().into(), "twmcp edit");
        }
    }
}

fn check_file(file: &FilePlan, record: &Record, findings: &mut Findings) {
    let (change, orphans, summary) = (file.change(), file.orphans(), file.summary());
    let (path, real) = (shown(&change.path), &change.real_path);
    let is_known = file.update.old.tables.keys().eq(file.update.new.tables.keys())
        && record.files.contains_key(real);
    let sync = if is_known { "twmcp sync" } else { "twmcp sync --here" };
    if let Some(refusal) = &change.refusal {
        let (folder, name) = (real.parent().unwrap_or(real), path_word(real));
        let first = match files::check_writable(real) {
            Err(_) if real.exists() => format!("chmod u+w {name}"),
            Err(_) => format!("chmod u+w {}", path_word(folder)),
            Ok(()) if git::tracked([&**real].into_iter()).is_empty() => "twmcp edit".into(),
            Ok(()) => format!("git -C {} rm -q --cached {name}", path_word(folder)),
        };
        findings.fault(Kind::OutOfDate, refusal.clone(), format!("{first} && {sync}"));
    } else if !orphans.is_empty() {
        let orphans = orphans.join("', '");
        let message =
            format!("{path} still has '{orphans}', which no config names any more ({summary})");
        findings.fault(Kind::Orphan, message, sync);
    } else if change.alters_text() {
        findings.fault(Kind::OutOfDate, format!("{path} is out of date ({summary})"), sync);
    }
}

/// The entries that a config wrote which has since been deleted.
pub fn check_other_configs(
    config: &Config,
    record: &Record,
    findings: &mut Findings,
) -> Result<()> {
    let own = real_path(config.path())?;
    for (path, file) in record.files.iter().filter(|(path, _)| path.exists()) {
        let claims = file.tables.values().flat_map(|table| &table.claims);
        for claim in
            claims.filter(|it| it.config != own && !it.servers.is_empty() && !it.config.exists())
        {
            let (path, servers, gone) = (shown(path), claim.servers.join("', '"), &claim.config);
            let message =
                format!("{path} still has '{servers}' from {}, which is gone", shown(gone));
            let fix = format!(
                "twmcp uninstall {} --config {}",
                shell_word(&claim.agent),
                path_word(gone)
            );
            findings.fault(Kind::Orphan, message, fix);
        }
    }
    Ok(())
}

/// `paths` have secrets in entries that are twmcp's, or that it cannot take over.
pub fn check_secrets(
    config: &Config,
    paths: BTreeSet<PathBuf>,
    has_modes: bool,
    findings: &mut Findings,
) {
    let (private, exposed): (Vec<_>, Vec<_>) =
        paths.iter().partition(|it| !has_modes || files::is_private(it));
    for path in exposed {
        let message = format!("{} holds secrets that others can read", shown(path));
        findings.fault(Kind::Secret, message, format!("chmod 600 {}", path_word(path)));
    }
    if !private.is_empty() {
        let files = Vec::from_iter(private.into_iter().map(|it| shown(it))).join(", ");
        let message = format!(
            "secrets stand in clear text, for you alone to read, in {files}; the route `auto` keeps them out"
        );
        findings.advice(
            Kind::Secret,
            message,
            if config.via().is_none() { "twmcp setup" } else { "twmcp edit" },
        );
    }
}
