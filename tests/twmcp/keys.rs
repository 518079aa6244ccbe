//! Deny lists, timeouts, sign-ins and placeholders, from one agent's form to another's.

use serde_json::{Value, json};
use testkit::Run;

use crate::world::*;

/// What `agent` gets of the server `a`, which `file` has as `entry`.
fn carried(file: &str, entry: Value, agent: &str) -> Value {
    let world = World::default();
    let key = if file.contains("Code/") { "servers" } else { "mcpServers" };
    world.write(file, json!({key: {"a": entry, "plain": {"command": "x"}}}).to_string());
    let before = world.read(file);
    world.ok("import");
    Run::of(world.twmcp("compile --all").env("EXPORTED", "planted")).exits(0);
    let text =
        Run::of(world.twmcp(&format!("compile {agent} --dry-run")).env("EXPORTED", "planted"))
            .exits(0)
            .stdout;
    assert!(!text.contains("planted") && text.contains("plain"), "{text}");
    assert_eq!(world.read(file), before);
    let mut entry = match agent {
        "codex" => serde_json::to_value(&text.parse::<toml::Table>().unwrap()["mcp_servers"])
            .unwrap()["a"]
            .take(),
        _ => servers_of(&text)["a"].take(),
    };
    if entry["args"] == json!(["serve", "a"]) {
        (entry["command"], entry["args"]) = ("wmcp".into(), Value::Null);
        entry["env"].as_object_mut().map(|env| env.shift_remove("WMCP_PATH"));
    }
    entry.as_object_mut().into_iter().for_each(|it| {
        it.retain(|key, value| key != "type" && !value.is_null() && *value != json!({}))
    });
    entry
}

#[test]
fn each_takes_the_agents_own_form_or_goes_through_wmcp() {
    const GEMINI: &str = ".gemini/settings.json";
    const CURSOR: &str = ".cursor/mcp.json";
    let wmcp = json!({"command": "wmcp"});
    let denies = json!({"command": "x", "excludeTools": ["drop"]});
    let slow = json!({"command": "x", "timeout": 900_000});
    let docker = json!({"command": "docker", "args": ["run", "-e", "EXPORTED"]});
    let helper = json!({"type": "http", "url": "https://h", "headersHelper": "sign ${WHO}"});
    let refers = json!({"command": "x", "env": {"EXPORTED": "${EXPORTED}"}});
    let header = json!({"type": "sse", "url": "https://h", "headers": {"X-Key": "${EXPORTED}"}});
    let own_env = json!({"command": "x", "args": ["Team:${TEAM}"], "env": {"TEAM": "blue"}});
    let in_folder = json!({"command": "x", "args": ["${workspaceFolder}/s.js"]});
    #[rustfmt::skip]
    let cases = [
        (GEMINI, &denies, "codex", json!({"command": "x", "disabled_tools": ["drop"]})),
        (GEMINI, &denies, "claude-code", wmcp.clone()),
        (GEMINI, &slow, "codex", json!({"command": "x", "tool_timeout_sec": 900})),
        (GEMINI, &slow, "cursor", wmcp.clone()),
        (CLAUDE, &docker, "codex", json!({"command": "docker", "args": docker["args"], "env_vars": ["EXPORTED"]})),
        (CLAUDE, &docker, "gemini-cli", json!({"command": "docker", "args": docker["args"], "env": {"EXPORTED": "${EXPORTED}"}})),
        (CLAUDE, &helper, "cursor", wmcp.clone()),
        (CLAUDE, &json!({"type": "http", "url": "https://h", "oauth": {"clientId": "id"}}), "cursor", wmcp.clone()),
        (CLAUDE, &refers, "cursor", json!({"command": "x", "env": {"EXPORTED": "${env:EXPORTED}"}})),
        (CLAUDE, &refers, "codex", json!({"command": "x", "env_vars": ["EXPORTED"]})),
        (CLAUDE, &refers, "zed", wmcp.clone()),
        (CLAUDE, &json!({"command": "x", "args": ["${EXPORTED}"]}), "codex", json!({"command": "wmcp", "env_vars": ["EXPORTED"]})),
        (CLAUDE, &header, "cursor", json!({"url": "https://h", "headers": {"X-Key": "${env:EXPORTED}"}})),
        (CLAUDE, &own_env, "codex", own_env.clone()),
        (CLAUDE, &in_folder, "cursor", in_folder.clone()),
        (CLAUDE, &in_folder, "codex", wmcp.clone()),
        (CLAUDE, &in_folder, "claude-desktop", Value::Null),
        (CURSOR, &json!({"command": "x", "env": {"KEY": "YOUR_KEY_HERE"}}), "claude-code", json!({"command": "x", "env": {"KEY": "${A_KEY}"}})),
        (CURSOR, &json!({"command": "x", "envFile": "/etc/a.env"}), "claude-code", wmcp.clone()),
        (CURSOR, &json!({"url": "https://h/sse"}), "claude-code", wmcp.clone()),
        (CURSOR, &json!({"url": "https://h/sse"}), "gemini-cli", json!({"url": "https://h/sse"})),
    ];
    for (file, entry, agent, expected) in cases {
        assert_eq!(carried(file, entry.clone(), agent), expected, "{entry} for {agent}");
    }
}

#[test]
fn a_sample_is_no_secret_and_gives_way_to_a_value() {
    let world = World::default();
    world.give(CLAUDE, json!({"a": {"command": "x", "env": {"KEY": "<your key>"}}}));
    assert_has(&world.ok("import").stderr, &["not set yet: 'A_KEY'"]);
    assert_eq!(world.read(DOTENV), "");
    world.write(DOTENV, "A_KEY=real");
    world.ok("compile --all");
    assert_eq!(world.servers(CLAUDE)["a"]["args"], json!(["serve", "a"]));
}

#[test]
fn what_the_config_stops_saying_leaves_the_entry_and_the_users_own_stays() {
    let world = World::new("[servers.a]\ncommand = 'x'\ntimeout = 1.5\n[servers.b]\ncommand = 'x'");
    let file = "project/.gemini/settings.json";
    world.ok("compile gemini-cli");
    assert_eq!(world.servers(file)["a"]["timeout"], 1500);
    world.resave(file, |it| it["mcpServers"]["b"]["timeout"] = 5000.into());
    world.replace_in(CONFIG, "timeout = 1.5", "");
    world.ok("compile gemini-cli");
    assert_eq!(
        world.servers(file),
        json!({"a": {"command": "x"}, "b": {"command": "x", "timeout": 5000}})
    );
}

#[test]
fn a_variable_that_gemini_forwards_is_not_emptied() {
    let world =
        World::with_secrets("[servers.a]\ncommand = 'sh'\nargs = ['-c', 'echo ${T} >~/seen']", "");
    Run::of(world.twmcp("compile gemini-cli --via stdio").env("T", "shell")).exits(0);
    let mut entry = world.servers("project/.gemini/settings.json")["a"].take();
    assert_eq!(entry["env"]["T"], "${T}");
    world.write(DOTENV, "T=stored");
    entry["env"]["T"] = "shell".into();
    assert_eq!(seen_by_server(&world, &entry, "/usr/bin:/bin"), "stored\n");
    world.write(CONFIG, world.read(CONFIG) + "\nsecrets = 'reference'");
    for (expanded, expected) in [("shell", "shell\n"), ("", "stored\n"), ("${T}", "stored\n")] {
        entry["env"]["T"] = expanded.into();
        assert_eq!(seen_by_server(&world, &entry, "/usr/bin:/bin"), expected);
    }
}

#[test]
fn a_servers_env_file_is_its_own() {
    let world = World::new(
        "[servers.a]\ncommand = 'sh'\nargs = ['-c', 'echo $A ${B} >~/seen']\nenv_file = 'a.env'",
    );
    world.write(".config/twmcp/a.env", "A=1\nB=2");
    assert_eq!(
        seen_by_server(&world, &world.preview("claude-code")["a"], "/usr/bin:/bin"),
        "1 2\n"
    );
    assert_eq!(world.preview("vscode")["a"]["envFile"], json!(world.path(".config/twmcp/a.env")));
}

#[test]
fn names_that_an_agent_cannot_take_stay_distinct() {
    let names = ["数据库", "文件夹", "a b", "a?b", "a-b"];
    let world = World::new(&String::from_iter(
        names.map(|name| format!("servers.'{name}'.command = 'x'\n")),
    ));
    world.ok("compile codex");
    let file: toml::Table = world.read("project/.codex/config.toml").parse().unwrap();
    let keys = Vec::from_iter(file["mcp_servers"].as_table().unwrap().keys());
    assert!(
        keys.len() == 5
            && keys[4] == "a-b"
            && keys.iter().all(|key| key.is_ascii() && !key.contains([' ', '?'])),
        "{keys:?}"
    );
    assert_has(&world.ok("import codex").stderr, &["Nothing new"]);
}

#[test]
fn a_key_is_found_however_often_its_json_is_encoded() {
    let mut text = json!({"findApiKey": "planted"}).to_string();
    for _ in 0..4 {
        let world = World::default();
        let servers = json!({"a": {"command": "x", "args": ["--config", text]}});
        world.give(DESKTOP, servers.clone());
        world.ok("import");
        assert_eq!(world.read(DOTENV), "A_FINDAPIKEY=planted\n");
        assert_eq!(world.preview("zed"), servers);
        text = Value::from(text).to_string();
    }
}
