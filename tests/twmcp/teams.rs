//! Laws 6 and 7, over generated homes with two teams, refinements, renames and a hostile shell.
//! Each entry is started as its agent would start it, and held against a model of the layers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::{Client, Rng, Run};

use crate::properties::seeds;
use crate::world::*;

const TEAMS: [&str; 2] = ["alpha", "beta"];
const AGENTS: [&str; 2] = ["claude-code", "cursor"];
const ROUTES: [&str; 3] = ["direct", "auto", "hub"];
const TOOLS: [&str; 2] = ["echo", "ping"];

/// A server as a project should get it.
struct Expected {
    /// Its name before any rename, under which it reports.
    first_name: &'static str,
    /// Whose definition runs.
    owner: &'static str,
    denied: BTreeSet<&'static str>,
    is_enabled: bool,
}

struct Home {
    world: World,
    /// By team and server.
    expected: BTreeMap<(&'static str, String), Expected>,
}

impl Home {
    /// `db` is each team's, `mine` is the user's, and `both` is defined anywhere.
    fn generate(rng: &mut Rng, route: &str) -> Home {
        let world = World::default();
        world.repositories(&TEAMS);
        let report =
            format!("echo \"$1 $KEY\" >\"$HOME/seen-$2\"; cd /; exec '{WMCP}' serve example");
        let program = world.script("server", &report);
        let whole = |at: &str, name: &str, owner: &str| {
            format!(
                "[{at}servers.{name}]\ncommand = {program:?}\nargs = ['{owner}', '{name}']\nenv.KEY = '${{KEY}}'\n"
            )
        };
        let mut config = format!("scope = 'user'\nvia = '{route}'\nenv_file = 'secrets.env'\n");
        config += &(whole("", "mine", "user") + &whole("", "both", "user"));
        world.write(DOTENV, "KEY=key-of-user");
        let mut expected = BTreeMap::new();
        for team in TEAMS {
            let (mut shared, local) = (String::new(), format!("projects.'~/{team}'."));
            config += &format!("[projects.'~/{team}']\nenv_file = '{team}.env'\n");
            world.write(&format!(".config/twmcp/{team}.env"), format!("KEY=key-of-{team}"));
            for name in ["db", "mine", "both"] {
                let new = |owner| Expected {
                    first_name: name,
                    owner,
                    denied: BTreeSet::new(),
                    is_enabled: true,
                };
                let mut server = new("user");
                for (text, at, owner) in [(&mut shared, "", team), (&mut config, &*local, "local")]
                {
                    let table = format!("[{at}servers.{name}]\n");
                    let choice = if (name, owner) == ("db", team) { 0 } else { rng.below(6) };
                    match choice {
                        0 | 1 if name == "both" || (name, owner) == ("db", team) => {
                            *text += &whole(at, name, owner);
                            server = new(owner);
                        }
                        2 | 3 => {
                            let tool = *rng.pick(&TOOLS);
                            *text += &format!("{table}deny_tools = ['{tool}']\n");
                            server.denied.insert(tool);
                        }
                        4 => {
                            *text += &format!("{table}enabled = false\n");
                            server.is_enabled = false;
                        }
                        _ => {}
                    }
                }
                expected.insert((team, name.into()), server);
            }
            world.write(&format!("{team}/.twmcp.toml"), shared);
        }
        world.write(CONFIG, config);
        let home = Home { world, expected };
        for team in TEAMS {
            home.twmcp(team, "trust --yes");
            AGENTS.iter().for_each(|agent| home.twmcp(team, &format!("compile {agent}")));
        }
        home
    }

    /// In a shell that was set up for something else.
    fn in_shell(&self, team: &str, program: &str) -> Command {
        let mut command = self.world.command(program);
        command.current_dir(self.world.path(team)).env("KEY", "key-of-shell");
        command
    }

    #[track_caller]
    fn twmcp(&self, team: &str, line: &str) {
        Run::of(self.in_shell(team, TWMCP).args(line.split_whitespace())).exits(0);
    }

    /// The entry that the agent takes for that name, if any.
    fn entry(&self, agent: &str, team: &str, name: &str) -> Option<Value> {
        let read = |file: &str| {
            let text = fs::read_to_string(self.world.path(file)).unwrap_or("{}".into());
            serde_json::from_str::<Value>(&text).unwrap()
        };
        let scopes = match agent {
            "cursor" => vec![read(&format!("{team}/.cursor/mcp.json")), read(".cursor/mcp.json")],
            _ => vec![
                read(CLAUDE)["projects"][self.world.real(team)].clone(),
                read(&format!("{team}/.mcp.json")),
                read(CLAUDE),
            ],
        };
        scopes.iter().find_map(|scope| scope["mcpServers"].get(name).cloned())
    }

    /// The tools that the agent can call, and what the server that ran them says of itself.
    fn reach(&self, agent: &str, team: &'static str, name: &str) -> (Vec<&'static str>, String) {
        let report = format!("seen-{}", self.expected[&(team, name.into())].first_name);
        let _ = fs::remove_file(self.world.path(&report));
        let own = self.entry(agent, team, name).map(|entry| (entry, String::new()));
        let hub = || Some((self.entry(agent, team, "wmcp")?, format!("{name}_")));
        let Some((entry, prefix)) = own.or_else(hub) else { return Default::default() };
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = self.in_shell(team, &text(&entry["command"]));
        command.args(entry["args"].as_array().unwrap().iter().map(text));
        command.envs(entry["env"].as_object().into_iter().flatten().map(|(it, to)| (it, text(to))));

        if Run::of(command.stdin(Stdio::null())).code == Some(1) {
            return Default::default();
        }
        let mut client = Client::stdio(&mut command).open("2025-11-25", json!({}));
        let listed = client.tool_names();
        let mut callable = Vec::from(TOOLS);
        callable.retain(|tool| {
            let name = format!("{prefix}{tool}");
            let reply = client.call(&name, json!({"message": "hello"}));
            let has_run = reply["result"].is_object() && reply["result"]["isError"] != true;
            assert_eq!(listed.contains(&name), has_run, "{reply}");
            has_run
        });
        client.close();
        let seen = if callable.is_empty() { String::new() } else { self.world.read(&report) };
        (callable, seen)
    }

    /// With `may_refuse`, an agent may also get nothing.
    #[track_caller]
    fn assert_each_gets_its_own(&self, agent: &str, may_refuse: impl Fn(&str) -> bool) {
        for ((team, name), Expected { owner, denied, is_enabled, .. }) in &self.expected {
            let mut tools = Vec::from(TOOLS);
            tools.retain(|tool| *is_enabled && !denied.contains(tool));
            let seen =
                if tools.is_empty() { String::new() } else { format!("{owner} key-of-{team}\n") };
            let got = self.reach(agent, team, name);
            if !(may_refuse(team) && got.0.is_empty()) {
                let files = [CONFIG, &format!("{team}/.twmcp.toml")].map(|it| self.world.read(it));
                assert_eq!(got, (tools, seen), "{agent}, {team}, {name}:\n{}", files.join("---\n"));
            }
        }
    }

    fn rename(&mut self, folder: &str, old: &str, new: &str) {
        self.twmcp(folder, &format!("rename {old} {new}"));
        for team in TEAMS.into_iter().filter(|it| *it == folder || !TEAMS.contains(&folder)) {
            let server = self.expected.remove(&(team, old.into())).unwrap();
            self.expected.insert((team, new.into()), server);
        }
    }
}

#[test]
fn every_route_gives_the_projects_own_server_secret_and_refusals() {
    for (mut rng, route) in seeds(3).zip(ROUTES.into_iter().cycle()) {
        let mut home = Home::generate(&mut rng, route);
        home.assert_each_gets_its_own("cursor", |_| false);
        home.rename("project", "mine", "own");
        home.rename("alpha", "db", "pg");
        home.assert_each_gets_its_own(AGENTS[rng.below(2)], |_| false);
    }
}

#[test]
fn a_teams_file_that_cannot_be_honoured_never_gives_another_server_or_more() {
    for (mut rng, route) in seeds(3).zip(ROUTES.into_iter().cycle()) {
        let home = Home::generate(&mut rng, route);
        let (file, agent) = ("beta/.twmcp.toml", *rng.pick(&AGENTS));
        let pulled = *rng.pick(&["# no longer what was trusted\n", "<<<<<<< HEAD\n"]);
        home.world.write(file, home.world.read(file) + pulled);
        Run::of(home.in_shell("alpha", TWMCP).arg("sync"));
        home.assert_each_gets_its_own(agent, |team| team == "beta");
        // A direct entry stays as it was when the file was trusted.
        assert!(route == "direct" || home.reach(agent, "beta", "db").0.is_empty());
    }
}
