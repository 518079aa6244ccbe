//! A sandbox or a denied tool holds in every agent, or the compile says where it does not.

use serde_json::{Value, json};

use crate::world::*;

const TEAM: &str = "project/.twmcp.toml";
const CURSOR: &str = "project/.cursor/mcp.json";
const CLINE: &str = ".cline/data/settings/cline_mcp_settings.json";
const HERE: &str = "scope = 'user'\n[projects.'~/project'.servers]\n";

fn is_served(entry: &Value) -> bool {
    entry["args"][0] == "serve"
}

/// A team's server, with its entry in two tracked files.
fn team() -> World {
    let world = World::new("scope = 'user'\n");
    world.git("init -q");
    world.write(TEAM, "[servers.db]\ncommand = 'cat'\n");
    world.ok("trust --yes");
    for file in [CURSOR, MCP_JSON] {
        world.give(file, json!({"db": {"command": "cat"}}));
    }
    world.git("add .");
    world
}

#[test]
fn a_tracked_entry_that_escapes_a_refinement_is_a_fault() {
    for (key, value) in [("sandbox", "true"), ("deny_tools", "['drop']")] {
        let world = team();
        let committed = [CURSOR, MCP_JSON].map(|it| world.read(it));
        world.write(CONFIG, format!("{HERE}db.{key} = {value}"));
        let fault = format!("cursor: loads 'db' from .cursor/mcp.json without its `{key}`");
        assert_has(&world.fails("compile cursor"), &[&fault, "`via = \"stdio\"` in .twmcp.toml"]);
        assert_has(&world.run_in("project", "doctor").exits(1).stdout, &[&fault]);
        // Its local scope wins over the tracked file.
        world.ok("compile claude-code");
        assert!(is_served(&world.local_servers("project")["db"]));
        assert_eq!([CURSOR, MCP_JSON].map(|it| world.read(it)), committed);

        world.write(TEAM, "[servers.db]\ncommand = 'cat'\nvia = 'stdio'\n");
        world.ok("trust --yes");
        world.ok("compile cursor");
        assert_eq!(
            world.servers(CURSOR)["db"],
            json!({"command": "wmcp", "args": ["serve", "db"]})
        );
    }
}

#[test]
fn a_sandbox_on_the_copy_of_a_tracked_entry_holds_or_is_a_fault() {
    for (agent, file) in [("claude-code", MCP_JSON), ("cursor", CURSOR)] {
        let world = World::new("scope = 'user'\n");
        world.git("init -q");
        world.give(file, json!({"db": {"command": "cat"}}));
        world.git("add .");
        world.ok(&format!("import {agent} --scope local"));
        world.replace_in(CONFIG, "\"cat\"", "\"cat\"\nsandbox = true");
        let run = world.run_in("project", &format!("compile {agent}"));
        match agent {
            "cursor" => assert_has(&run.exits(1).stderr, &["cursor: loads 'db'", "`sandbox`"]),
            _ => assert!(is_served(&world.local_servers("project")["db"])),
        }
    }
}

#[test]
fn your_own_route_never_reaches_a_teams_tracked_file() {
    for route in ["auto", "stdio", "http", "hub"] {
        let world = team();
        let committed = world.read(CURSOR);
        world.ok(&format!("compile cursor --via {route}"));
        world.write(CONFIG, format!("scope = 'user'\nvia = '{route}'"));
        world.ok("compile cursor");
        assert_eq!(world.read(CURSOR), committed, "{route}");
    }
}

#[test]
fn your_server_goes_through_wmcp_once_a_project_restricts_it() {
    let world = team();
    world.write(
        CONFIG,
        format!("{HERE}mine.deny_tools = ['drop']\n[servers.mine]\ncommand = 'cat'"),
    );
    for (agent, file) in [("cursor", ".cursor/mcp.json"), ("cline", CLINE)] {
        assert_has(&world.ok(&format!("compile {agent}")).stderr, &["a project restricts it"]);
        assert!(is_served(&world.servers(file)["mine"]), "{agent}");
    }
}

#[test]
fn a_sandboxed_server_has_no_direct_entry_until_an_uninstall_sets_it_free() {
    let (world, file) = (World::new("scope = 'user'\n"), ".cursor/mcp.json");
    let original = json!({"db": {"command": "cat"}});
    world.give(file, original.clone());
    world.ok("import cursor");
    world.replace_in(CONFIG, "\"cat\"", "\"cat\"\nsandbox = true");
    for line in ["sync", "compile cursor --via direct"] {
        world.ok(line);
        assert!(is_served(&world.servers(file)["db"]), "{line}");
    }
    assert_has(&world.ok("uninstall --yes").stderr, &["cursor will run 'db' without a sandbox"]);
    assert_eq!(world.servers(file), original);
}

#[test]
fn removing_your_server_spares_every_form_of_a_projects_own() {
    for own in ["type = 'builtin'", "type = 'Builtin'", "overrides.codex.command = 'cat'"] {
        let world = World::new(&format!("servers.example.command = 'cat'\n{HERE}example.{own}\n"));
        world.ok("remove example --scope user");
        assert_has(&world.read(CONFIG), &[own]);
    }
}

#[test]
fn an_import_for_one_project_keeps_the_restrictions_of_the_server_that_it_replaces() {
    let table =
        "[servers.db]\ncommand = 'cat'\nsandbox.hosts = ['a.invalid']\ndeny_tools = ['drop']";
    for entry in [json!({"command": "cat"}), json!({"command": "cat", "args": ["-u"]})] {
        let world = World::new(&format!("scope = 'user'\n{table}\n"));
        world.git("init -q");
        world.give(CURSOR, json!({"db": entry}));
        assert_has(
            &world.ok("import cursor").stderr,
            &["keeps the `sandbox`", "keeps the `deny_tools`"],
        );
        let shown: Value = serde_json::from_str(&world.ok("show db --json").stdout).unwrap();
        assert_eq!(shown["layer"], "local");
        assert_eq!(shown["definition"]["sandbox"]["hosts"], json!(["a.invalid"]));
        assert_eq!(shown["definition"]["deny_tools"], json!(["drop"]));
        world.ok("compile cursor");
        assert!(is_served(&world.servers(CURSOR)["db"]));
        let config = world.read(CONFIG);
        world.ok("import cursor");
        assert_eq!(world.read(CONFIG), config);
    }
}
