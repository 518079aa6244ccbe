//! Patterns in the config, and the agent's own rules as the hub applies them.

use serde_json::json;

use crate::{World, assert_has, offering};

const TOOLS: &[&str] = &["query", "drop", "delete.row", "delete-all"];
const ALL: [&str; 4] = ["db_query", "db_drop", "db_delete_row", "db_delete_all"];

#[test]
fn the_three_lists_take_patterns() {
    let world = World::new(&[]);
    let configure = |keys: &str| world.configure(&(world.server("db", offering(TOOLS)) + keys));
    configure("tools = ['d*', 'q*y']\ndeny_tools = ['*-all', 'delete_row']\nread_only = ['q*']");
    assert_eq!(world.visit(&["db"]), ["query", "drop"]);
    assert_eq!(world.serve(&["db"]).call("delete-all", json!({}))["error"]["code"], -32602);
    let mut client = world.serve(&["--all", "--expose", "search"]);
    client.text("call_read", json!({ "name": "db_query" }));
    assert_has(client.call("call_read", json!({ "name": "db_drop" })), &["not marked"]);
    assert_eq!(world.received("db", "tools/call").len(), 1);

    configure("tools = ['d*', 'x*']\ndeny_tools = ['dorp', 'delete*']\nread_only = ['qeury']");
    let report = world.wmcp(&["check", "--json"]).exits(0).stdout;
    let report = &serde_json::from_str::<serde_json::Value>(&report).unwrap()[0];
    let warnings = [
        "`tools` names 'x*', which matches none of the server's tools",
        "`deny_tools` names 'dorp', which the server does not have; did you mean 'drop'?",
        "`read_only` names 'qeury', which the server does not have; did you mean 'query'?",
    ];
    assert_eq!((&report["warnings"], &report["tools"]), (&json!(warnings), &json!(1)));
}

#[test]
fn check_gives_the_exact_name_for_one_that_an_agents_rule_spelled() {
    let world = World::new(&[]);
    world.configure(&(world.server("db", offering(&["a.b"])) + "deny_tools = ['a_b']"));
    assert_has(world.wmcp(&["check"]).exits(0).stdout, &["did you mean 'a.b'?"]);
}

#[test]
fn a_tool_that_the_agent_denies_is_neither_listed_nor_run() {
    let claude =
        |rules| json!({ "permissions": { "deny": rules, "allow": ["mcp__db"] } }).to_string();
    let policy = |keys: &str, decision: &str, priority: u32| {
        format!("[[rule]]\n{keys}\ndecision = '{decision}'\npriority = {priority}\n")
    };
    let narrowed = policy("toolName = 'mcp_db_*'", "deny", 1)
        + &policy("mcpName = 'db'\ntoolName = ['query', 'drop']", "allow", 2);
    let cases: [(&str, &str, String, &[&str]); 8] = [
        ("claude-code", ".claude/settings.json", claude(json!(["mcp__db__drop"])), &["drop"]),
        (
            "claude-code",
            "app/.claude/settings.local.json",
            claude(json!(["mcp__*__delete_row"])),
            &["delete_row"],
        ),
        (
            "claude-code",
            "app/.claude/settings.json",
            claude(json!(["mcp__wmcp__db_del*"])),
            &["delete_row", "delete_all"],
        ),
        ("claude-code", "other/.claude/settings.json", claude(json!(["mcp__db"])), &[]),
        ("gemini-cli", ".gemini/policies/a.toml", narrowed, &["delete_row", "delete_all"]),
        (
            "gemini-cli",
            "app/.gemini/settings.json",
            json!({ "tools": { "exclude": ["mcp_db_drop"] } }).to_string(),
            &["drop"],
        ),
        (
            "opencode",
            "app/opencode.jsonc",
            r#"{"permission": {"db_d*": "deny", "db_drop": "allow"}} // c"#.into(),
            &["delete_row", "delete_all"],
        ),
        (
            "opencode",
            "app/opencode.json",
            json!({ "permission": { "*": "deny", "wmcp_*": "allow" } }).to_string(),
            &[],
        ),
    ];
    for (agent, file, text, denied) in cases {
        let world = World::new(&[("db", offering(TOOLS))]);
        world.0.write("app/.git/HEAD", "");
        world.0.write("app/src/main.rs", "");
        world.0.write(file, &text);
        let open =
            |expose| world.serve_in("app/src", &["--all", "--agent", agent, "--expose", expose]);
        let (mut flat, mut search) = (open("flat"), open("search"));
        let (denied, allowed): (Vec<_>, Vec<_>) =
            ALL.into_iter().partition(|it| denied.contains(&&it[3..]));
        assert_eq!(flat.tool_names(), allowed, "{text}");
        for name in denied {
            assert_has(flat.call(name, json!({})), &["denies it", file]);
            assert_has(search.call("call", json!({ "name": name })), &["denies it"]);
            assert!(!search.text("search", json!({ "query": "" })).contains(name));
        }
        assert!(world.received("db", "tools/call").is_empty());
    }
}

#[test]
fn a_server_that_the_agent_would_ask_about_or_not_load_is_left_out() {
    let world = World::new(&["asked", "denied", "listed", "free"].map(|it| (it, offering(&["t"]))));
    let command = json!([
        testkit::test_server("scripted"),
        world.0.path("listed.json"),
        world.0.path("listed.log")
    ]);
    let settings = json!({
        "permissions": { "ask": ["mcp__asked__t", "mcp__wmcp__free_t"], "deny": ["mcp__denied"] },
        "deniedMcpServers": [{ "serverCommand": command }],
    });
    world.0.write(".claude/settings.json", settings.to_string());
    let listed = world.wmcp(&["tools", "--all", "--agent", "claude-code"]).exits(0);
    assert_has(
        listed.stderr,
        &["'asked' is left out", "`twmcp compile claude-code`", "deniedMcpServers"],
    );

    let mut client = world.serve(&["--all", "--agent", "claude-code"]);
    assert_eq!(client.tool_names(), ["free_t"]);
    assert_has(client.call("asked_t", json!({})), &["`twmcp compile claude-code`"]);
    let mut client = world.serve(&["--all", "--agent", "claude-code", "--expose", "search"]);
    assert_has(client.call("call", json!({ "name": "free_t" })), &["add `mcp__free__t`"]);
    assert_eq!(["asked", "denied", "listed"].map(|it| world.starts(it)), [0; 3]);
    assert_eq!(world.visit(&["--all", "--agent", "codex"]).len(), 4);
}
