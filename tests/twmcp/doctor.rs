//! `doctor` finds each fault, and its own advice mends it.

use std::path::Path;

use serde_json::{Value, json};
use testkit::{Rng, Run};

use crate::world::*;

const CURSOR: &str = ".cursor/mcp.json";

fn healthy() -> World {
    let world = World::default();
    world.repositories(&["project", "else"]);
    world.give(CLAUDE, json!({"a": {"command": "cat", "env": {"TOKEN": "planted"}}}));
    world.mkdir(".cursor");
    world.ok("import");
    world.ok("compile --all");
    world.ok_in("else", "add --scope local far -- cat far");
    world
}

fn diagnose(world: &World) -> (Value, Vec<Value>) {
    let run = Run::of(&mut world.twmcp("doctor --json"));
    assert!(!run.stdout.contains("planted"), "{run:?}");
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let faults = Vec::from_iter(
        report["findings"].as_array().unwrap().iter().filter(|it| it["fault"] == true).cloned(),
    );
    run.exits(i32::from(!faults.is_empty()));
    (report, faults)
}

#[test]
fn it_says_what_each_agent_loads_and_from_where() {
    let world = healthy();
    world.give(MCP_JSON, json!({"b": {"command": "sh"}}));
    let (report, faults) = diagnose(&world);
    assert_eq!(faults, [Value::Null; 0]);
    let loaded = |name, file, scope, owner| json!({"name": name, "file": world.real(file), "scope": scope, "enabled": true, "owner": owner});
    assert_eq!(
        report["agents"][0],
        json!({"name": "claude-code", "servers": [loaded("b", MCP_JSON, "project", "other"), loaded("a", CLAUDE, "user", "twmcp")]})
    );
    let text = world.run_in("else", "doctor").exits(0).stdout;
    assert_has(
        &text,
        &[
            "claude-code\n  ~/.claude.json, for this project: far\n  ~/.claude.json: a\n",
            "No faults",
        ],
    );
}

#[test]
fn it_says_which_files_count_only_in_a_trusted_folder() {
    let world = healthy();
    world.ok("add --scope local near -- cat near");
    world.ok("compile codex");
    world.ok("compile gemini-cli");
    assert_has(
        &world.ok("doctor").stdout,
        &[
            ".codex/config.toml, if codex trusts this folder: near\n  ~/.codex/config.toml: a\n",
            "  ~/.gemini/settings.json, if gemini-cli trusts this folder: a\n",
        ],
    );
}

/// Runs a fix as its reader would, who says yes and has a value to give.
fn follow(world: &World, fix: &str) {
    let fix =
        fix.replace("twmcp trust", "twmcp trust --yes").replace(" uninstall ", " uninstall --yes ");
    let binaries = Path::new(TWMCP).parent().unwrap().display();
    let mut shell = world.command("sh");
    shell.args(["-c", &format!("echo planted-3 | ({fix})")]);
    Run::of(shell.env("PATH", format!("{binaries}:/usr/bin:/bin"))).exits(0);
}

fn add_entry(world: &World, file: &str, name: &str, entry: Value) {
    world.resave(file, |it| it["mcpServers"][name] = entry);
}

fn commit_team(world: &World, in_team_file: &str, in_agents_file: Value) {
    world.write("project/.twmcp.toml", in_team_file);
    world.give(MCP_JSON, json!({"wiki": in_agents_file}));
    world.git("add -f .twmcp.toml .mcp.json");
}

type Break = fn(&World);

/// Each with the kind of fault that it causes on every route.
const BREAKS: &[(&str, Break)] = &[
    ("out-of-date", |it| {
        it.replace_in(
            CONFIG,
            "[servers.bystander]",
            "[servers.new]\ncommand = 'tr'\nvia = 'stdio'\n[servers.bystander]",
        )
    }),
    ("orphan", |it| drop(it.ok("remove pinned --no-sync"))),
    ("edited", |it| it.resave(CURSOR, |it| it["mcpServers"]["own"]["args"] = json!(["edited"]))),
    ("shadowed", |it| it.give("project/.cursor/mcp.json", json!({"plain": {"command": "sh"}}))),
    ("secret", |it| {
        add_entry(it, CURSOR, "tracker", json!({"command": "sh", "env": {"API_KEY": "planted-2"}}))
    }),
    ("secret", |it| {
        it.replace_in(CONFIG, "args = ['pinned']", "args = ['pinned']\nenv.API_KEY = 'planted-4'")
    }),
    ("variable", |it| {
        it.replace_in(CONFIG, "args = ['own']", "args = ['own']\nenv.KEY = '${UNSET}'")
    }),
    ("secret", |it| it.chmod(CLAUDE, 0o644)),
    ("duplicate", |it| drop(it.ok("add twin -- cat far"))),
    ("duplicate", |it| {
        add_entry(it, CLAUDE, "stray", json!({"command": "cat", "args": ["plain"]}))
    }),
    ("command", |it| drop(it.ok("add gone -- no-such-program"))),
    ("command", |it| add_entry(it, CLAUDE, "lost", json!({"command": "no-such-thing"}))),
    ("untrusted", |it| drop(it.write("project/.twmcp.toml", "# Nothing yet"))),
    ("out-of-date", |it| {
        let old = json!({"type": "http", "url": "https://wiki.example.test/old"});
        commit_team(it, "servers.wiki.url = 'https://wiki.example.test/new'", old);
        it.ok("trust --yes");
    }),
    ("orphan", |it| {
        let other = it.write("other.toml", "scope = 'user'\nservers.theirs.command = 'wc'");
        it.ok(&format!("compile cursor --config {}", other.display()));
        std::fs::remove_file(other).unwrap();
    }),
];

/// `bystander` takes the route, and the others keep an entry of their own on every route.
const SERVERS: &str = "
[profiles]
most = ['bystander', 'own', 'plain', 'pinned', 'keyed']
[servers.own]
command = 'cat'
args = ['own']
via = 'direct'
[servers.plain]
command = 'cat'
args = ['plain']
via = 'direct'
[servers.pinned]
command = 'cat'
args = ['pinned']
via = 'stdio'
[servers.keyed]
command = 'cat'
env.TOKEN = '${TOKEN}'
via = 'direct'
[servers.unselected]
command = 'cat'
args = ['far']
[servers.bystander]
command = 'head'
";

#[test]
fn each_fault_has_a_command_that_mends_it_and_changes_no_route() {
    for seed in 0..2 * BREAKS.len() {
        let mut rng = Rng(seed as u64);
        let via = *rng.pick(&["direct", "stdio", "auto", "hub", "http"]);
        let (key, flag) = match rng.below(2) {
            0 => (format!("via = '{via}'"), String::new()),
            _ => (String::new(), format!("--via {via}")),
        };
        let world =
            World::new(&format!("scope = 'user'\nenv_file = 'secrets.env'\n{key}{SERVERS}"));
        world.write(DOTENV, "TOKEN=planted-1");
        world.repositories(&["project"]);
        world.ok(&format!("compile claude-code {flag}"));
        world.ok(&format!("compile cursor --profile most {flag}"));
        let routes = || {
            [CLAUDE, CURSOR].map(|file| {
                let servers = world.servers(file);
                let of =
                    |name: &str| servers[name].get("url").or(servers[name].get("command")).cloned();
                (of("bystander"), of("wmcp"), servers.get("unselected").is_some() && file == CURSOR)
            })
        };
        let before = routes();
        let (first, second) = (seed % BREAKS.len(), rng.below(BREAKS.len()));
        let (kind, break_it) = BREAKS[first];
        break_it(&world);
        let mut faults = diagnose(&world).1;
        assert!(faults.iter().any(|it| it["kind"] == kind), "seed {seed}, {via}: {faults:?}");
        if seed >= BREAKS.len() && second != first {
            BREAKS[second].1(&world);
            faults = diagnose(&world).1;
        }
        for round in 0.. {
            assert!(round < 8, "seed {seed}, {via}: the fixes do not end: {faults:?}");
            let Some(fault) = faults.get(rng.below(faults.len().max(1))).cloned() else { break };
            follow(&world, fault["fix"].as_str().unwrap());
            faults = diagnose(&world).1;
            assert!(!faults.contains(&fault), "seed {seed}, {via}: still {fault}");
            assert_eq!(routes(), before, "seed {seed}, {via}: after {fault}");
        }
    }
}

#[test]
fn it_names_the_servers_behind_the_hub_and_their_faults() {
    let world = World::new(
        "scope = 'user'\nvia = 'hub'\nservers.off = { command = 'tr', enabled = false }\n\
         servers.ledger = { command = 'cat', overrides.cursor.command = 'no-such-program' }",
    );
    world.ok("compile cursor");
    let text = world.run_in("project", "doctor").exits(1).stdout;
    assert_has(
        &text,
        &["wmcp (the hub, with ledger)", "'ledger' for cursor needs the command no-such-program"],
    );
}

#[test]
fn missing_trust_is_one_fault_and_causes_no_other() {
    let world = healthy();
    let entry = json!({"command": "no-such-program", "env": {"KEY": "${WIKI_KEY}"}});
    commit_team(
        &world,
        "servers.wiki = { command = 'no-such-program', env.KEY = '${WIKI_KEY}' }",
        entry,
    );
    let faults = diagnose(&world).1;
    assert_eq!(Vec::from_iter(faults.iter().map(|it| &it["kind"])), ["untrusted"], "{faults:?}");
}

#[test]
fn a_command_that_the_stored_path_lacks_is_a_fault_until_that_is_renewed() {
    let world = World::new("scope = 'user'\nvia = 'stdio'\nservers.notes.command = 'notes-mcp'");
    world.ok("compile cursor");
    world.script("tools/notes-mcp", "true");
    let search_path = format!("{}:/usr/bin:/bin", world.real("tools"));
    let in_new_shell = |line| Run::of(world.twmcp(line).env("PATH", &search_path));
    let said = in_new_shell("doctor").exits(1).stdout;
    assert_has(&said, &["lacks the command notes-mcp\n  fix: twmcp sync --renew-path\n"]);
    in_new_shell("sync --renew-path").exits(0);
    in_new_shell("doctor").exits(0);
    assert_has(&world.read(CURSOR), &[&world.real("tools")]);
}

#[test]
fn on_a_new_machine_it_lists_the_variables() {
    let world = World::new(
        "env_file = 'secrets.env'\nservers.a = { command = 'cat', args = ['${B}', '${A}', '${C:-c}'] }",
    );
    assert_eq!(diagnose(&world).0["missing_variables"], json!(["A", "B"]));
    assert_eq!(world.files(), [CONFIG]);
    world.write(CONFIG, "[broken");
    assert_eq!(diagnose(&world).1[0]["kind"], "config");
}
