//! Agents' own rules: they travel with an import, and no change of route or name voids one.

use serde_json::{Value, json};
use testkit::Run;

use crate::world::*;

const SETTINGS: &str = ".claude/settings.json";
const CURSOR: &str = ".cursor/mcp.json";
const GEMINI: &str = ".gemini/settings.json";
const OPENCODE: &str = ".config/opencode/opencode.json";

fn permit(world: &World, file: &str, permissions: Value) {
    world.write(file, json!({ "permissions": permissions }).to_string());
}

fn config(world: &World) -> Value {
    toml::from_str(&world.read(".config/twmcp/config.toml")).unwrap()
}

fn is_direct(world: &World, file: &str, name: &str) -> bool {
    !world.servers(file)[name].to_string().contains("wmcp")
}

/// Claude Code and Cursor each have an entry `db` of their own.
fn two_agents() -> World {
    let world = World::default();
    for file in [CLAUDE, CURSOR] {
        world.give(file, json!({ "db": { "command": "x" } }));
    }
    world
}

#[test]
fn deny_rules_reach_every_agent_and_reroute_none_that_enforces_them() {
    let world = two_agents();
    let deny = ["mcp__db__drop", "mcp__db__delete_*", "mcp__other__x", "Bash(rm *)"];
    permit(&world, SETTINGS, json!({ "deny": deny, "allow": ["mcp__db"] }));
    assert_has(&world.ok("import --dry-run").stdout, &["deny_tools"]);
    assert_has(&world.ok("import").stderr, &["denying 'drop', 'delete_*' of 'db'"]);
    assert_eq!(config(&world)["servers"]["db"]["deny_tools"], json!(["drop", "delete_*"]));
    assert_has(&world.ok("import").stderr, &["Nothing new"]);

    world.ok("compile --all");
    assert_eq!([CLAUDE, CURSOR].map(|file| is_direct(&world, file, "db")), [true, false]);
    world.ok("compile --all --check");
    permit(&world, SETTINGS, json!({ "deny": ["mcp__db__drop"] }));
    world.ok("sync");
    assert!(!is_direct(&world, CLAUDE, "db"));
}

#[test]
fn an_agent_that_is_imported_later_gets_the_denial_too() {
    let world = two_agents();
    permit(&world, SETTINGS, json!({ "deny": ["mcp__db__drop"] }));
    world.ok("import claude-code");
    world.ok("import cursor");
    world.ok("compile --all");
    assert!(!is_direct(&world, CURSOR, "db"));
}

#[test]
fn rules_that_the_config_cannot_say_are_named() {
    let servers =
        ["db", "db_2", "git", "web"].map(|it| format!("[servers.{it}]\ncommand = '{it}'\n"));
    let world = World::new(&format!("scope = 'user'\n{}", servers.concat()));
    permit(&world, SETTINGS, json!({ "ask": ["mcp__db__write"], "deny": ["mcp__web"] }));
    let permission =
        json!({ "db_2_wipe": "deny", "git_p*": "deny", "git_pull": "allow", "bash": "deny" });
    world.write(
        OPENCODE,
        json!({ "permission": permission, "tools": { "web_post": false } }).to_string(),
    );
    world.write(
        ".gemini/policies/mine.toml",
        "[[rule]]\nmcpName = 'db'\ntoolName = ['drop']\ndecision = 'deny'\npriority = 5\n\
         [[rule]]\ntoolName = 'mcp_git_reset'\nargsPattern = 'hard'\ndecision = 'deny'\npriority = 5\n",
    );
    world.write(GEMINI, "{}");
    let said = [
        "'mcp__db__write', since only the agent can ask",
        "'mcp__web', since it is on a whole server",
        "'git_p*', since another rule narrows it",
        "'mcp_git_reset', since it does not hold for every call",
    ];
    assert_has(&world.ok("import").stderr, &said);
    let denied =
        ["db", "db_2", "git", "web"].map(|it| config(&world)["servers"][it]["deny_tools"].take());
    assert_eq!(json!(denied), json!([["drop"], ["wipe"], null, ["post"]]));
}

#[test]
fn a_projects_rule_stays_in_that_project() {
    for scope in ["", " --scope project"] {
        let world = two_agents();
        world.git("init -q");
        permit(&world, "project/.claude/settings.json", json!({ "deny": ["mcp__db__drop"] }));
        world.ok(&format!("import{scope}"));
        let config = config(&world);
        let servers = match scope {
            "" => config["projects"]["~/project"]["servers"].clone(),
            _ => toml::from_str::<Value>(&world.read("project/.twmcp.toml")).unwrap()["servers"]
                .take(),
        };
        assert_eq!(servers, json!({ "db": { "deny_tools": ["drop"] } }));
        assert_eq!(config["servers"]["db"]["deny_tools"], Value::Null);
    }
}

#[test]
fn doctor_finds_a_later_rule_and_its_command_changes_nothing_else() {
    let world = World::new("scope = 'user'\n[servers.db]\ncommand = 'sh'\n");
    world.give(CLAUDE, json!({ "unknown": { "command": "sh", "args": ["-c", "x"] } }));
    world.give(CURSOR, json!({}));
    world.ok("compile --all");
    world.ok("doctor");
    permit(&world, SETTINGS, json!({ "deny": ["mcp__db__drop"] }));
    let fix = "import --rules claude-code";
    assert_has(
        &Run::of(&mut world.twmcp("doctor")).exits(1).stdout,
        &["denies 'drop' of 'db' to claude-code, but not to", fix],
    );
    world.ok(fix);
    world.ok("doctor");
    assert_eq!(
        config(&world)["servers"],
        json!({ "db": { "command": "sh", "deny_tools": ["drop"] } })
    );
    assert_eq!([CLAUDE, CURSOR].map(|file| is_direct(&world, file, "db")), [true, false]);
}

#[test]
fn a_rename_waits_until_each_rule_has_a_twin() {
    for (kind, old, new) in [
        ("deny", "mcp__wmcp__myDb_drop", "mcp__wmcp__pg_drop"),
        ("ask", "mcp__my-db__d*", "mcp__pg__d*"),
        ("allow", "mcp__my-db", "mcp__pg__*"),
    ] {
        let world = World::new("scope = 'user'\n[servers.my-db]\ncommand = 'x'\n");
        permit(&world, SETTINGS, json!({ kind: [old, "mcp__*__wipe"] }));
        assert_has(&world.fails("rename my-db pg"), &[&format!("add `{new}` beside `{old}`")]);
        permit(&world, SETTINGS, json!({ kind: [old, new, "mcp__*__wipe"] }));
        world.ok("rename my-db pg");
    }
}

#[test]
fn a_server_with_an_allow_rule_keeps_its_entry_beside_the_hub() {
    let world = World::new(&format!("scope = 'user'\n{TWO}"));
    permit(&world, SETTINGS, json!({ "allow": ["mcp__a__query", "mcp__wmcp"] }));
    world.write(
        ".gemini/policies/auto-saved.toml",
        "[[rule]]\nmcpName = 'b'\ntoolName = 'q'\ndecision = 'allow'\npriority = 950\n",
    );
    world.ok("compile claude-code --via hub");
    world.ok("compile gemini-cli --via hub");
    assert_eq!([CLAUDE, GEMINI].map(|file| world.names(file)), [["a", "wmcp"], ["b", "wmcp"]]);
}

#[test]
fn a_server_does_not_leave_the_hub_while_a_rule_knows_only_its_name_there() {
    let world = World::new(&format!("scope = 'user'\n{TWO}"));
    world.ok("compile claude-code --via hub");
    permit(&world, SETTINGS, json!({ "deny": ["mcp__wmcp__a_drop"] }));
    assert_has(&world.fails("compile claude-code --via direct"), &["add `mcp__a__drop`"]);
    assert!(!world.names(CLAUDE).contains(&"a".to_owned()));
    permit(&world, SETTINGS, json!({ "deny": ["mcp__wmcp__a_drop", "mcp__a__drop"] }));
    world.ok("compile claude-code --via direct");
    assert_eq!(world.names(CLAUDE), ["a", "b"]);
}

#[test]
fn an_entry_that_a_list_knows_by_its_command_or_url_is_not_rewritten() {
    let servers = "[servers.cmd]\ncommand = 'x'\nargs = ['y']\n[servers.free]\ncommand = 'x'\n\
                   [servers.web]\nurl = 'https://MCP.example.com/v1'\n";
    let world = World::new(&format!("scope = 'user'\n{servers}"));
    let lists = json!({
        "deniedMcpServers": [{ "serverCommand": ["x", "y"] }],
        "allowedMcpServers": [{ "serverUrl": "https://*.example.com" }],
    });
    world.write(SETTINGS, lists.to_string());
    for via in ["stdio", "http", "hub"] {
        let said = world.ok(&format!("compile claude-code --via {via}")).stderr;
        assert_has(&said, &["'cmd'", "deniedMcpServers", "'web'", "allowedMcpServers"]);
        let servers = world.servers(CLAUDE);
        assert_eq!(
            [&servers["cmd"]["command"], &servers["web"]["url"]],
            ["x", "https://MCP.example.com/v1"]
        );
        assert_ne!(servers["free"]["command"], "x");
    }
}

#[test]
fn a_remote_that_a_list_of_commands_allows_by_name_gets_no_command() {
    let world = World::new("scope = 'user'\n[servers.web]\nurl = 'https://example.com/mcp'\n");
    let list = json!([{ "serverName": "web" }, { "serverCommand": ["x"] }]);
    world.write(SETTINGS, json!({ "allowedMcpServers": list }).to_string());
    assert_has(&world.ok("compile claude-code --via stdio").stderr, &["allowedMcpServers"]);
    assert!(is_direct(&world, CLAUDE, "web"));
}

#[test]
fn a_rule_on_every_server_is_not_imported_where_another_narrows_it() {
    let world = World::new(&format!("scope = 'user'\n{TWO}"));
    world.write(OPENCODE, r#"{"permission": {"*_drop": "deny", "a_*": "allow"}}"#);
    world.ok("import --rules");
    let denied = ["a", "b"].map(|it| config(&world)["servers"][it]["deny_tools"].take());
    assert_eq!(json!(denied), json!([null, ["*_drop", "drop"]]));
}
