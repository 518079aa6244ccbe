//! Turns agents' deny rules into `deny_tools`, so that every agent obeys them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agents::rules::{Effect, Reached, Rule, Rules};
use agents::{Agent, Roster, Side, hub_names};
use compile::{Notes, shown};
use config::text::pattern;
use config::{Config, Layer, template};
use document::Map;
use serde_json::{Value, json};

use crate::Result;
use crate::edit::{Draft, Section};
use crate::table::as_toml;

/// A tool that an agent denies, and the config does not.
pub struct Denial {
    pub agent: String,
    pub server: String,
    pub tool: String,
    pub rule: Rule,
    /// Where the config would say so.
    pub section: Section,
}

/// `twmcp import --rules`. Without `names`, it reads every agent.
pub fn import_only(
    draft: &mut Draft,
    names: &[String],
    scope: Option<Layer>,
    side: Side,
) -> Result<()> {
    let config = draft.config.clone();
    let roster = Roster::new(Some(&config), side)?;
    names.iter().try_for_each(|name| roster.find(name).map(drop))?;
    import(draft, &roster, |agent| names.is_empty() || names.iter().any(|it| it == agent), scope)
}

/// For the servers that the draft has by now.
pub(super) fn import(
    draft: &mut Draft,
    roster: &Roster,
    is_meant: impl Fn(&str) -> bool,
    scope: Option<Layer>,
) -> Result<()> {
    let agents = roster.agents().iter().filter(|it| is_meant(it.name()) && !it.is_switched_off());
    let (config, agents) = (&edited_config(draft, scope)?, Vec::from_iter(agents));
    let mut sections = BTreeMap::<Section, Vec<Denial>>::new();
    for denial in denials(config, roster, &agents, scope, &mut draft.notes)? {
        sections.entry(denial.section.clone()).or_default().push(denial);
    }
    for (section, denials) in sections {
        let (written, mut changed) = (draft.servers(&section)?, Map::new());
        for Denial { server, tool, rule, .. } in denials {
            let table = || written.get(&server).cloned().unwrap_or(json!({}));
            add_denial(changed.entry(&server).or_insert_with(table), &template::escape(&tool));
            let after = format!(" of '{server}' to every agent, as {} does", shown(&rule.file));
            draft.notes.list("denying".into(), &tool, after);
        }
        let at = draft.servers_at(&section)?;
        let as_shown = |name: &str, table: &Value| {
            as_toml(&at, Map::from_iter([(name.into(), table.clone())]))
        };
        for (name, table) in &changed {
            let (shown, new) = (&mut draft.gains.tables, as_shown(name, table)?);
            match written.get(name).map(|old| as_shown(name, old)).transpose()? {
                Some(old) if shown.contains(&old) => *shown = shown.replacen(&old, &new, 1),
                _ => *shown += &format!("{}{new}", if shown.is_empty() { "" } else { "\n" }),
            }
        }
        draft.edit_servers(&section, changed.into_iter().collect(), Vec::new())?;
    }
    Ok(())
}

/// The config as it will be written. A team's file counts if it is trusted, or is the one to edit.
fn edited_config(draft: &mut Draft, scope: Option<Layer>) -> Result<Config> {
    draft.finish()?;
    let (path, text) = draft.file(&Section::User)?;
    let config = Config::parse(&path, text)?;
    match draft.config.folder().map(Path::to_owned).filter(|_| scope == Some(Layer::Team)) {
        Some(root) => {
            let (_, team) = draft.file(&Section::Team(root.clone()))?;
            config.in_project(&root, Some(team))?.as_if_trusted()
        }
        None => config.in_folder(&std::env::current_dir()?),
    }
}

/// An override's list stands in for the server's, so it gets the tool too.
fn add_denial(table: &mut Value, tool: &str) {
    let add = |list: &mut Value| match list.as_array_mut() {
        Some(list) => list.extend((!list.iter().any(|it| it == tool)).then(|| tool.into())),
        None => *list = json!([tool]),
    };
    add(&mut table["deny_tools"]);
    let overrides = table.get_mut("overrides").and_then(Value::as_object_mut);
    overrides
        .into_iter()
        .flat_map(|it| it.values_mut())
        .flat_map(|it| it.get_mut("deny_tools"))
        .for_each(add);
}

/// Those of the user's files, and of every known project's. The rules that the config cannot say
/// are named in `notes`.
pub fn denials(
    config: &Config,
    roster: &Roster,
    agents: &[&Agent],
    scope: Option<Layer>,
    notes: &mut Notes,
) -> Result<Vec<Denial>> {
    let roots = if roster.side.is_local() { projects(config) } else { Vec::new() };
    let folders = Vec::from_iter(roots.iter().map(PathBuf::as_path));
    let mut survey = Survey { here: config.project(), scope, found: Vec::new(), notes };
    for agent in agents.iter().filter(|agent| agent.has_known_rules()) {
        let rules = Rules::in_settings(roster, agent, &folders)?;
        survey.look(&config.without_project(), agent, &rules.within(None), None);
        for &root in &folders {
            let rules = rules.within(Some(root));
            if rules.restrict() {
                let is_here = config.project() == Some(root);
                let view = if is_here { Ok(config.clone()) } else { config.in_folder(root) };
                view.iter().for_each(|view| survey.look(view, agent, &rules, Some(root)));
            }
        }
    }
    Ok(survey.found)
}

struct Survey<'a> {
    here: Option<&'a Path>,
    scope: Option<Layer>,
    found: Vec<Denial>,
    notes: &'a mut Notes,
}

impl Survey<'_> {
    /// At the servers of the project at `root`, or of no project.
    fn look(&mut self, view: &Config, agent: &Agent, rules: &Rules, root: Option<&Path>) {
        for server in view.server_names().filter(|_| rules.restrict()) {
            let (entry, prefix) = (agent.row.shape.nearest_name(server), hub_names::prefix(server));
            let (directly, in_hub) = (Reached::Directly(&entry), Reached::InHub(&prefix));
            // A rule that matches both ways, such as `*_drop`, is judged by the server's own name.
            let of_hub = |rule: &&Rule| rule.tools(directly).is_empty();
            let found = (rules.about(directly).map(|rule| (rule, directly)))
                .chain(rules.about(in_hub).filter(of_hub).map(|rule| (rule, in_hub)));
            for (rule, reached) in found.filter(|(rule, _)| rule.is_on_tools()) {
                let Some(section) = self.section(view, server, rule, root) else { continue };
                for tool in rule.tools(reached) {
                    if rule.effect == Effect::Allow || is_of_another(view, server, tool) {
                        continue;
                    }
                    if let Some(why) = obstacle(rules, rule, reached, tool) {
                        let before = format!("{}: not importing the rule", shown(&rule.file));
                        self.notes.list(before, &rule.text, format!(", since {why}"));
                    } else if self.is_new(view, agent, server, tool, &section) {
                        let (agent, server, tool) =
                            (agent.name().into(), server.into(), tool.into());
                        let (rule, section) = (rule.clone(), section.clone());
                        self.found.push(Denial { agent, server, tool, rule, section });
                    }
                }
            }
        }
    }

    /// `None` if the rule is taken care of outside this project. The team's file is only edited
    /// when it is asked for, since others get what it says.
    fn section(
        &self,
        view: &Config,
        server: &str,
        rule: &Rule,
        root: Option<&Path>,
    ) -> Option<Section> {
        let Some(root) = root else { return Some(Section::User) };
        let is_for_team = self.scope == Some(Layer::Team) && self.here == Some(root);
        match (view.defining_layer(server)?, rule.folder.is_some()) {
            (Layer::User, false) => None,
            (Layer::User | Layer::Team, _) if is_for_team => Some(Section::Team(root.into())),
            _ => Some(Section::Local(root.into())),
        }
    }

    /// Whoever wants a tool denied to one agent alone says so in that agent's override.
    fn is_new(
        &self,
        view: &Config,
        agent: &Agent,
        server: &str,
        tool: &str,
        section: &Section,
    ) -> bool {
        let may_allow = |agent| {
            view.unexpanded(server, agent).is_ok_and(|written| {
                let is_listed = |all: &[String]| all.iter().any(|it| pattern::overlap(it, tool));
                written.tool_filter().is_none_or(is_listed) && !written.denies_tool(tool)
            })
        };
        let is_users = view.defining_layer(server) == Some(Layer::User);
        let covers = |it: &Denial| {
            (it.section == *section || is_users && it.section == Section::User)
                && it.server == server
                && pattern::matches(&it.tool, tool)
        };
        may_allow(None) && may_allow(Some(agent.name())) && !self.found.iter().any(covers)
    }
}

/// Why `deny_tools` cannot say what a rule says.
fn obstacle(rules: &Rules, rule: &Rule, reached: Reached, tool: &str) -> Option<&'static str> {
    Some(match rule.effect {
        Effect::Ask => "only the agent can ask",
        _ if rules.above(rule, reached, tool).next().is_some() => "another rule narrows it",
        _ if tool == "*" => "it is on a whole server; `twmcp disable` switches one off",
        _ if !rule.is_certain => "it does not hold for every call",
        _ => return None,
    })
}

/// To some agents, `my_db_drop` is both `drop` of `my_db` and `db_drop` of `my`.
fn is_of_another(view: &Config, server: &str, tool: &str) -> bool {
    let mut ends = tool.match_indices('_').map(|(end, _)| end);
    ends.any(|end| view.has_server(&format!("{server}_{}", &tool[..end])))
}

/// This project and the known ones, each once.
pub(crate) fn projects(config: &Config) -> Vec<PathBuf> {
    let main = config.project().and_then(config::main_checkout);
    let is_other =
        |root: &PathBuf| Some(&**root) != config.project() && Some(root) != main.as_ref();
    let others = config.known_projects().into_iter().filter(is_other);
    others.chain(config.project().map(Path::to_owned)).collect()
}
