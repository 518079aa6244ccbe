//! `wmcp search`, `--all` for `tools` and `call`, and what `wmcp check` does with the catalog.

use serde_json::{Value, json};
use testkit::{Run, signal};

use crate::{World, assert_has, echoed, offering};

#[test]
fn the_commands_use_the_catalog_that_check_fills() {
    let world =
        World::new(&[("git", offering(&["log", "show-diff"])), ("fs", offering(&["read"]))]);
    world.wmcp(&["check"]).exits(0);
    let starts = || [world.starts("git"), world.starts("fs")];
    let before = starts();

    let found =
        echoed(&world.wmcp(&["search", "git", "diff", "--limit", "1", "--json"]).exits(0).stdout);
    let hit = json!({ "server": "git", "tool": "show-diff", "name": "git_show_diff", "description": "Does show-diff" });
    assert_eq!(found, json!([hit]));
    assert_has(world.wmcp(&["search", "read"]).exits(0).stdout, &["fs_read", "Does read"]);
    assert_eq!(world.wmcp(&["search", "weather", "--json"]).exits(0).stdout, "[]\n");
    assert_has(world.wmcp(&["tools", "--all"]).exits(0).stdout, &["git_log", "fs_read", "3 tools"]);
    assert_eq!(starts(), before);

    let answer =
        echoed(&world.wmcp(&["call", "--all", "git_show_diff", r#"{"n":1}"#]).exits(0).stdout);
    assert_eq!(answer["params"], json!({ "name": "show-diff", "arguments": { "n": 1 } }));
    assert_eq!(starts(), [before[0] + 1, before[1]]);
    // A name that the catalog lacks is looked for in the running server.
    assert_has(world.wmcp(&["call", "--all", "git_lgo"]).exits(1).stderr, &["git_log"]);
    assert_eq!(starts(), [before[0] + 2, before[1]]);
    for args in
        [&["tools"][..], &["call", "git"], &["call", "--all"], &["call", "--all", "a", "{}", "x"]]
    {
        world.wmcp(args).exits(2);
    }
}

#[test]
fn a_search_names_the_server_that_it_could_not_ask() {
    let world = World::new(&[]);
    world.configure(
        &(world.server("a", offering(&["t"])) + "[servers.b]\ncommand = 'no-such-program'"),
    );
    let run = world.wmcp(&["search", "t"]).exits(0);
    assert_has(run.stdout, &["a_t"]);
    assert_eq!(run.stderr.matches("no-such-program").count(), 1, "{}", run.stderr);
}

#[test]
fn check_always_starts_the_server_and_renews_what_agents_are_told() {
    let world = World::new(&[("s", offering(&["old"]))]);
    world.visit(&["s"]);
    world.wmcp(&["check"]).exits(0);
    let starts = world.starts("s");
    assert_eq!((world.visit(&["s"]), world.starts("s")), (vec!["old".to_owned()], starts));

    world.script("s", offering(&["new", "newer"]));
    assert_eq!(echoed(&world.wmcp(&["check", "--json"]).exits(0).stdout)[0]["tools"], 2);
    assert_eq!(world.visit(&["s"]), ["new", "newer"]);

    std::fs::remove_file(world.0.path("s.json")).unwrap();
    world.wmcp(&["check"]).exits(1);
}

#[test]
fn check_goes_through_the_gateway_where_agents_do() {
    let world = World::new(&[]);
    let shared = world.server("s", offering(&["t"])) + "share = true\n";
    let direct = world.server("d", offering(&["t"])) + "via = 'direct'\n";
    world.configure(&format!("via = 'http'\nagents.codex.via = 'stdio'\n{shared}{direct}"));
    let mut gateway = world.gateway();
    let port = gateway.service.port.to_string();
    let check = |args: &[&str]| {
        let run = Run::of(world.command(&["check", "--json"]).args(args).env("MCP_PORT", &port));
        let reports = echoed(&run.stdout);
        let row = |it: &Value| json!([it["name"], it["via"], it["state"]]);
        (reports.as_array().unwrap().iter().map(row).collect::<Value>(), run)
    };
    assert_eq!(check(&[]).0, json!([["s", "http", "ok"], ["d", "direct", "ok"]]));
    let url = format!("http://localhost:{port}");
    assert_eq!(check(&["--gateway", &url]).0, json!([["s", "http", "ok"], ["d", "http", "ok"]]));

    let child = world.received("s", "start").pop().unwrap()["pid"].as_u64().unwrap() as u32;
    signal(child, "STOP");
    let (frozen, run) = check(&["s", "--timeout", "2"]);
    signal(child, "CONT");
    assert_eq!(frozen, json!([["s", "http", "failed"]]));
    run.exits(1);

    gateway.service.stop();
    let (down, run) = check(&[]);
    assert_eq!(down, json!([["s", "http", "failed"], ["d", "direct", "ok"]]));
    assert_has(run.exits(1).stdout, &["wmcp-http"]);
    assert_eq!(
        check(&["--agent", "codex"]).0,
        json!([["s", "stdio", "ok"], ["d", "direct", "ok"]])
    );
}

#[test]
fn check_suggests_search_past_20_kb() {
    let world = World::new(&[]);
    let suggests = |tools: usize, settings: &str| {
        let names = Vec::from_iter((0..tools).map(|number| format!("tool{number}")));
        let script = offering(&Vec::from_iter(names.iter().map(String::as_str)));
        world.configure(&format!("{settings}\n{}", world.server("s", script)));
        world.wmcp(&["check"]).exits(0).stdout.contains(r#"expose = "search""#)
    };
    assert!(!suggests(200, ""));
    assert!(suggests(300, ""));
    assert!(!suggests(300, "via = 'hub'\nexpose = 'search'"));
}
