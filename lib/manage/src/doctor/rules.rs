//! Deny rules that hold in one agent and not in the others.

use agents::rules::{Reached, Rules};
use agents::{Agent, Roster};
use compile::{Notes, shown};
use config::Config;
use config::text::shell_word;

use super::finding::{Findings, Kind};
use crate::Result;
use crate::import::rules::{Denial, denials};

pub fn check(config: &Config, roster: &Roster, findings: &mut Findings) -> Result<()> {
    let agents = Vec::from_iter(roster.agents().iter().filter(|it| roster.is_wanted(it, false)));
    for denial in denials(config, roster, &agents, None, &mut Notes::default())? {
        let Denial { agent, server, tool, rule, section } = &denial;
        let is_free = |other: &&&Agent| {
            let rules = Rules::in_settings(roster, other, section.root().as_slice());
            let entry = other.row.shape.nearest_name(server);
            other.name() != agent
                && config.is_enabled(server, Some(other.name()))
                && !rules.is_ok_and(|rules| rules.enforce(Reached::Directly(&entry), tool))
        };
        let others = Vec::from_iter(agents.iter().filter(is_free).map(|it| it.name()));
        if !others.is_empty() {
            let (file, others) = (shown(&rule.file), others.join(", "));
            let message =
                format!("{file} denies '{tool}' of '{server}' to {agent}, but not to {others}");
            let side = if roster.side.is_local() { "" } else { " --windows" };
            findings.fault(
                Kind::Rule,
                message,
                format!("twmcp import --rules {}{side}", shell_word(agent)),
            );
        }
    }
    Ok(())
}
