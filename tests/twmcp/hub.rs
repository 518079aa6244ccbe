//! `--via hub`.

use serde_json::json;

use crate::projects::{set_up, three_repositories};
use crate::world::*;

#[test]
fn one_entry_takes_the_place_of_ours_in_every_project_and_gives_it_back() {
    let world = three_repositories();
    world.git("-C ../shop rm -qf .mcp.json");
    set_up(&world);
    world.ok_in("third", "compile --all --via hub");
    assert_eq!(
        world.servers(CLAUDE)["wmcp"]["args"],
        json!(["serve", "--all", "--agent", "claude-code"])
    );
    assert_eq!(
        (world.names(CLAUDE).len(), world.holding("-1\""), world.holding("billing.db")),
        (1, vec![], vec![])
    );
    let before = world.agents_files();
    world.ok_in("billing", "add --scope local more -- x");
    world.ok_in("billing", "sync --check");
    assert_eq!(world.agents_files(), before);
    assert_has(&world.ok_in("shop", "import"), &["Nothing new"]);

    assert_has(&world.ok_in("third", "compile --all"), &["on the hub"]);
    assert_eq!(world.agents_files(), before);

    world.ok_in("third", "compile --all --via direct");
    assert_eq!(world.names("billing/.cursor/mcp.json"), ["db", "github", "more"]);
    assert_eq!(
        (world.holding("wmcp\":"), &world.local_servers("billing")["more"]["command"]),
        (vec![], &json!("x"))
    );
}

#[test]
fn a_server_that_would_lose_a_rule_keeps_its_own_entry() {
    let world = World::default();
    let plain = json!({"command": "x"});
    world.give(CLAUDE, json!({"denied": plain, "asked": plain, "free": plain}));
    world.give(".gemini/settings.json", json!({"free": {"command": "x", "trust": true}}));
    world.write(
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["mcp__denied__drop", "mcp__freely"]}}"#,
    );
    world.write(
        "project/.claude/settings.local.json",
        r#"{"permissions": {"ask": ["mcp__asked"]}}"#,
    );
    world.git("init -q");
    world.ok("import");
    assert_has(
        &world.ok("compile --all --via hub").stderr,
        &["outside the hub is 'denied', 'asked'"],
    );
    assert_eq!(world.names(CLAUDE), ["asked", "denied", "wmcp"]);
    assert_eq!(
        world.servers(CLAUDE)["wmcp"]["args"],
        json!([
            "serve",
            "--all",
            "--except",
            "asked",
            "--except",
            "denied",
            "--agent",
            "claude-code"
        ])
    );
    assert_eq!(world.names(".gemini/settings.json"), ["free", "wmcp"]);
    world.ok_in("", "compile --all --via hub --check");
}

#[test]
fn a_server_beside_the_hub_keeps_its_secret_out_of_the_agents_file() {
    let world = World::default();
    let db = json!({"command": "x", "env": {"DB_TOKEN": "ghp_0123456789abcdefghij"}});
    let wiki = json!({"type": "http", "url": "https://wiki.example.com/mcp"});
    world.give(CLAUDE, json!({"db": db, "wiki": wiki}));
    let rules = json!({"permissions": {"allow": ["mcp__db__query", "mcp__wiki__read"]}});
    world.write(".claude/settings.json", rules.to_string());
    world.ok("import");
    world.ok("compile --all --via hub");
    let servers = world.servers(CLAUDE);
    assert_eq!((&servers["db"]["args"], &servers["wiki"]), (&json!(["serve", "db"]), &wiki));
    assert!(!world.read(CLAUDE).contains("ghp_"));
}

#[test]
fn without_wmcp_the_entries_stay() {
    let world = World::new(TWO);
    world.ok("compile cursor --scope user");
    assert_has(
        &world.alone("compile cursor --via hub").exits(1).stderr,
        &["neither beside twmcp nor on PATH"],
    );
    assert_eq!(world.names(".cursor/mcp.json"), ["a", "b"]);
}

#[test]
fn what_an_agent_blocks_by_name_stays_blocked() {
    let (world, plain) = (World::default(), json!({"command": "x"}));
    world.git("init -q");
    let projects = json!({world.real("project"): {"disabledMcpServers": ["prod"]}});
    world.write(CLAUDE, json!({"mcpServers": {"prod": plain}, "projects": projects}).to_string());
    let gemini = json!({"mcp": {"excluded": ["risky"]}, "mcpServers": {"risky": plain}});
    world.write(".gemini/settings.json", gemini.to_string());
    world.write(".config/opencode/opencode.json", r#"{"tools": {"prod_*": false}}"#);
    world.ok("import");
    world.ok("compile --all");
    assert_eq!(world.holding("risky"), [".gemini/settings.json"]);
    assert_has(&world.fails("rename prod live"), &["~/.claude.json has a rule on 'prod'"]);
    world.ok("compile --all --via hub");
    assert_eq!(world.names(CLAUDE), ["prod", "wmcp"]);
    assert_eq!(world.names(".config/opencode/opencode.json"), ["prod", "wmcp"]);
}

#[test]
fn only_an_agent_whose_rules_the_hub_cannot_apply_is_warned() {
    let world = World::new("scope = 'user'\n[servers.db]\ncommand = 'cat'\n");
    for agent in ["claude-code", "gemini-cli", "opencode", "cursor"] {
        let said = world.ok(&format!("compile {agent} --via hub")).stderr;
        assert_eq!(said.contains("no longer match"), agent == "cursor", "{said}");
    }
}
