//! The agent's own rules, which the hub applies in its place: the agent knows the hub's tools only
//! by other names, or not at all. They are read at each opening, since a repository may have been
//! cloned after the last compile.

use std::path::Path;
use std::sync::Arc;

use agents::rules::{Effect, Reached, Rule, Rules};
use agents::{Roster, Shape, Side, WINDOWS_SUFFIX, hub_names};
use config::text::shell_word;
use config::{Config, Expose};

use crate::listing::Item;

/// Without an agent, it allows everything.
#[derive(Clone, Default)]
pub struct Policy(Option<Arc<OfAgent>>);

struct OfAgent {
    name: String,
    shape: &'static Shape,
    rules: Rules,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Policy) -> bool {
        self.0.as_ref().map(|it| &it.rules) == other.0.as_ref().map(|it| &it.rules)
    }
}

impl Policy {
    /// For an agent that works in `folder`.
    pub fn read(
        config: &Config,
        agent: Option<&str>,
        folder: Option<&Path>,
    ) -> Result<Policy, String> {
        let Some(name) = agent.map(|it| it.trim_end_matches(WINDOWS_SUFFIX)) else {
            return Ok(Policy::default());
        };
        let folder = folder.map(|it| config::files::real_path(it).unwrap_or(it.into()));
        let top = folder.as_deref().and_then(config::git_root).or(config.project());
        let mut folders = Vec::from_iter(folder.iter().flat_map(|it| it.ancestors()).enumerate());
        folders.retain(|(depth, it)| *depth == 0 || top.is_some_and(|top| it.starts_with(top)));
        let folders = Vec::from_iter(folders.into_iter().rev().map(|(_, folder)| folder));
        let read = || {
            // A mistyped agent elsewhere in the config is for twmcp to report.
            let roster = Roster::new(Some(config), Side::local()?)
                .or_else(|_| Roster::new(None, Side::local()?))?;
            let Some(agent) = roster.get(name) else { return Ok(None) };
            let rules = Rules::in_settings(&roster, agent, &folders)?;
            Ok(Some(Arc::new(OfAgent { name: name.into(), shape: &agent.row.shape, rules })))
        };
        read()
            .map(Policy)
            .map_err(|error: config::Error| format!("cannot read the rules of {name}: {error}"))
    }

    /// Why a server may not be in the hub at all.
    pub fn exclusion(
        &self,
        server: &str,
        resolved: Option<&config::Server>,
        expose: Expose,
    ) -> Option<String> {
        let OfAgent { name, shape, rules } = &**self.0.as_ref()?;
        let (entry, prefix) = (shape.nearest_name(server), hub_names::prefix(server));
        let (directly, in_hub) = (Reached::Directly(&entry), Reached::InHub(&prefix));
        let listed = resolved.and_then(|server| rules.listing(&entry, &server.connection));
        let listed = listed.filter(|rule| rule.effect == Effect::Deny);
        if let Some(rule) = listed.or_else(|| rules.denying(directly, "*")) {
            return Some(format!("{} denies it", cited(rule)));
        }
        if let Some(rule) = rules.asking(directly) {
            return Some(format!(
                "{} needs the agent to ask first; `twmcp compile {}` in this folder gives it an entry of its own",
                cited(rule),
                shell_word(name)
            ));
        }
        // The agent sees only `call` then.
        let rule = rules.asking(in_hub).filter(|_| expose == Expose::Search)?;
        Some(format!(
            "{} needs the agent to ask first; add `{}` there, and `twmcp compile {}` gives it an entry of its own",
            cited(rule),
            rule.rewritten(in_hub, directly),
            shell_word(name)
        ))
    }

    /// The rule that denies a tool, by its own name or by the hub's.
    pub fn denial(&self, server: &str, tool: &Item) -> Option<String> {
        let OfAgent { shape, rules, .. } = &**self.0.as_ref()?;
        let (prefix, name) = tool.name.split_once('_')?;
        let entry = shape.nearest_name(server);
        let names = [
            (Reached::Directly(&entry), &*tool.original),
            (Reached::InHub(prefix), name),
            // A prefix that has a tag, as someone would write it who did not expect one.
            (Reached::InHub(server), name),
        ];
        names.into_iter().find_map(|(reached, tool)| rules.denying(reached, tool)).map(cited)
    }
}

fn cited(rule: &Rule) -> String {
    format!("the rule `{}` in {}", rule.text, rule.file.display())
}
