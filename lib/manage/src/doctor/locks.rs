//! Locks that refuse their server, have grown old or are passed by, and saved files that are left.

use std::path::Path;
use std::time::Duration;

use agents::{Roster, Side};
use compile::record::Record;
use compile::shown;
use config::Config;
use config::text::shell_word;
use packages::{Package, State, Stranded};

use super::finding::{Finding, Findings, Kind, edit_command, path_word};
use super::loads::Loads;
use crate::Result;

const DAY: u64 = 24 * 3600;
const MAX_AGE: Duration = Duration::from_secs(60 * DAY);

pub fn check(config: &Config, agents: &[Loads], findings: &mut Findings) -> Result<()> {
    let uses_locks = packages::any_is_locked(config);
    for name in config.server_names() {
        let variants = Package::variants(config, name).into_iter();
        for (_, package) in variants.filter(|(agent, _)| config.is_enabled(name, *agent)) {
            let word = shell_word(name);
            match package.state() {
                State::Refused(refusal) => {
                    let message = format!("'{name}' is refused: {}", refusal.cause);
                    findings.fault(Kind::Lock, message, refusal.fix);
                }
                State::Unlocked if uses_locks && package.sandbox_obstacle().is_none() => {
                    let message = format!("'{name}' has no lock, and runs whatever is published");
                    findings.advice(Kind::Lock, message, format!("wmcp install {word}"));
                }
                State::Locked(lock) => {
                    let Some(age) = package.age(&lock).filter(|it| *it >= MAX_AGE) else {
                        continue;
                    };
                    let days = age.as_secs() / DAY;
                    let message =
                        format!("the lock of '{name}' has not been updated for {days} days");
                    findings.advice(Kind::Lock, message, format!("wmcp update {word}"));
                }
                State::Unlocked | State::AsWritten(_) => {}
            }
        }
    }
    if uses_locks {
        check_bypasses(config, agents, findings);
    }
    for Stranded { server, file, remedy } in packages::stranded_files(config)? {
        let mut message = format!("'{server}' once saved {}, and no longer sees it", shown(&file));
        if remedy.is_some() {
            message += "; it can be copied back only after npx has fetched the server";
        }
        let fix = remedy.unwrap_or_else(|| format!("ls -l {}", path_word(&file)));
        findings.advice(Kind::Lock, message, fix);
    }
    Ok(())
}

/// What doctor would say of them, for `wmcp install`.
pub fn bypassed_locks(config: &Config) -> Result<Vec<Finding>> {
    let roster = Roster::new(Some(config), Side::local()?)?;
    let mut findings = Findings::new(config);
    check_bypasses(config, &Loads::all(config, &roster, &Record::load()?)?, &mut findings);
    Ok(findings.list)
}

/// An agent's direct entry starts the launcher itself.
fn check_bypasses(config: &Config, agents: &[Loads], findings: &mut Findings) {
    for Loads { name: agent, servers, .. } in agents {
        let is_locked = |name: &&str| {
            Package::named(config, name, Some(agent)).is_some_and(|it| it.version().is_some())
        };
        for is_tracked in [false, true] {
            let direct = servers.iter().filter(|it| it.is_direct() && it.is_tracked == is_tracked);
            let names = Vec::from_iter(direct.map(|it| &*it.server).filter(is_locked)).join(", ");
            if names.is_empty() {
                continue;
            }
            let mut message = format!("{agent} starts {names} itself, and so passes the lock by");
            let fix = if is_tracked {
                message += "; an entry that git tracks needs `via = \"stdio\"` on its server in .twmcp.toml";
                edit_command(config.team_path().unwrap_or(Path::new(".twmcp.toml")))
            } else {
                format!("twmcp compile {} --via auto", shell_word(agent))
            };
            findings.advice(Kind::Lock, message, fix);
        }
    }
}
