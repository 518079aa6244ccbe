//! `.mcp.json`, which Claude Code and Copilot CLI both read.

use serde_json::json;

use crate::world::*;

const DIFFERING: &str = "[servers.a]\ncommand = 'one'\noverrides.copilot-cli.command = 'theirs'\n\
                         [servers.b]\ncommand = 'two'\n[servers.c]\ncommand = 'three'\n";

#[test]
fn copilot_gets_it_in_a_shape_that_claude_code_accepts() {
    let world = World::new(
        "[servers.a]\ncommand = 'x'\n[servers.b]\nurl = 'https://h'\ntools = ['*']\n[servers.c]\nurl = 'https://h'\ntools = ['t']",
    );
    world.ok("compile copilot-cli");
    let shared = world.servers(MCP_JSON);
    assert_eq!(shared["a"], json!({"type": "stdio", "command": "x"}));
    assert_eq!(shared["b"], json!({"type": "http", "url": "https://h"}));
    assert_eq!(shared["c"]["args"], json!(["serve", "c"]));
    assert_eq!(world.servers("project/.copilot/mcp-config.json")["c"]["tools"], json!(["t"]));
}

#[test]
fn the_order_of_compiles_does_not_matter() {
    let steps = ["compile claude-code --select a,b", "compile copilot-cli --select a,c"];
    for order in [[0, 1], [1, 0]] {
        let world = World::new(DIFFERING);
        let said = order.map(|step| world.ok(steps[step]).stderr);
        assert_has(&said[1], &["holds 'a' in the form of claude-code"]);
        assert_eq!(world.names(MCP_JSON), ["a", "b", "c"]);
        assert_eq!(world.servers(MCP_JSON)["a"]["command"], "one");
        steps.iter().for_each(|step| drop(world.ok(&format!("{step} --check"))));

        assert_has(
            &world.ok("compile claude-code --select none").stderr,
            &["kept 'a', 'c', which copilot-cli selects"],
        );
        assert_eq!(world.names(MCP_JSON), ["a", "c"]);
        assert_eq!(world.servers(MCP_JSON)["a"]["command"], "theirs");
        world.ok("compile copilot-cli --select none");
        assert_eq!(world.servers(MCP_JSON), json!({}));
    }
}

#[test]
fn either_agents_compile_brings_a_shared_entry_up_to_date() {
    let world = World::new(TWO);
    assert_eq!(world.ok("compile --all").stderr.matches(".mcp.json").count(), 1);
    world.write(CONFIG, "[servers.a]\ncommand = 'newer'");
    world.ok("compile copilot-cli");
    assert_eq!(world.servers(MCP_JSON), json!({"a": {"type": "stdio", "command": "newer"}}));
}

#[test]
fn creating_it_hides_nothing_from_copilot() {
    let hidden = r#"{"mcpServers": {"team": {"type": "local", "command": "t", "tools": ["*"], "timeout": 5}}}"#;
    for steps in
        [&["--all"][..], &["copilot-cli"], &["claude-code"], &["claude-code", "copilot-cli"]]
    {
        let world = World::new(TWO);
        world.write("project/.github/mcp.json", hidden);
        let said: String =
            steps.iter().map(|step| world.ok(&format!("compile {step}")).stderr).collect();
        assert_has(&said, &["carrying over 'team' from .github/mcp.json"]);
        world.ok("compile --all --select none");
        assert_eq!(
            world.servers(MCP_JSON),
            json!({"team": {"type": "stdio", "command": "t", "timeout": 5}})
        );
        assert_eq!(world.read("project/.github/mcp.json"), hidden);
    }
}

#[test]
fn a_server_that_claude_code_leaves_out_stays_with_copilot_until_that_does_too() {
    let world = World::new(TWO);
    world.write("project/.github/mcp.json", r#"{"mcpServers": {"b": {"command": "two"}}}"#);
    world.ok("compile claude-code --select a");
    world.ok("compile claude-code --select a --check");
    assert_eq!(world.names(MCP_JSON), ["a", "b"]);
    world.ok("compile copilot-cli --select a");
    assert_eq!(world.names(MCP_JSON), ["a"]);
}

#[test]
fn it_is_not_created_over_a_file_that_cannot_be_read() {
    let world = World::new(TWO);
    world.write("project/.github/mcp.json", "{");
    assert_has(&world.fails("compile claude-code"), &[".github/mcp.json:1", "would hide"]);
    assert!(!world.path(MCP_JSON).exists());
}

#[test]
fn claude_code_alone_follows_its_own_rules() {
    let world = World::new("[servers.a]\ncommand = 'x'\nargs = ['$HOME']");
    world.ok("compile claude-code");
    assert_eq!(
        world.servers(MCP_JSON),
        json!({"a": {"type": "stdio", "command": "x", "args": ["$HOME"]}})
    );
    assert!(!world.path("project/.copilot").exists());
}

#[test]
fn servers_with_no_key_around_them_stay_in_sight() {
    for file in [MCP_JSON, "project/.github/mcp.json"] {
        let world = World::new(TWO);
        world.write(file, r#"{"team": {"command": "t"}}"#);
        assert_has(&world.ok(&format!("extract ../{file}")).stdout, &["[servers.team]"]);
        assert_has(&world.ok("compile --all").stderr, &["carrying over 'team'"]);
        assert_eq!(world.names(MCP_JSON), ["a", "b", "team"]);
    }
}

#[test]
fn restore_undoes_one_run_and_leaves_the_file_that_it_did_not_change() {
    const OWN: &str = "project/.copilot/mcp-config.json";
    let world = World::new(TWO);
    world.write(MCP_JSON, "{}");
    world.write(OWN, "{}");
    let both = || (world.read(OWN), world.read(MCP_JSON));
    for step in ["claude-code", "copilot-cli", "--all --select a"] {
        let before = both();
        world.ok(&format!("compile {step}"));
        let after = both();
        assert_ne!(before, after);
        for expected in [before, after] {
            world.ok("restore copilot-cli");
            assert_eq!(both(), expected, "{step}");
        }
    }
}
