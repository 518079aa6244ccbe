//! Each agent's form and files.

use serde_json::{Value, json};
use testkit::Run;

use crate::world::*;

pub fn agent_names() -> Vec<String> {
    let listing: Value =
        serde_json::from_str(&World::default().ok("agents --json").stdout).unwrap();
    listing.as_array().unwrap().iter().map(|agent| agent["name"].as_str().unwrap().into()).collect()
}

/// To renew the fixture, run this test with `UPDATE_FIXTURES=1`.
#[test]
fn every_agent_gets_its_own_form() {
    let names = agent_names();
    assert_eq!(names.len(), 37);
    let named: String = names.iter().map(|name| format!("[agents.{name}]\n")).collect();
    let world = World::new(&(fixture("twmcp/every-kind.toml") + &named));
    let run = Run::of(world.twmcp("compile --all --dry-run").env("PATH", "/usr/bin")).exits(0);
    let real_wmcp = std::fs::canonicalize(WMCP).unwrap();
    let documents = run.stdout.replace(real_wmcp.to_str().unwrap(), "/usr/local/bin/wmcp");
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        std::fs::write("fixtures/twmcp/every-kind.txt", &documents).unwrap();
    }
    assert_eq!(documents, fixture("twmcp/every-kind.txt"));
    world.ok("compile --all");
    world.ok("compile --all --check");
}

#[test]
fn all_means_the_first_four_and_those_installed_or_named() {
    let world = World::new(&format!(
        "{TWO}[agents.zed]\n[agents.intellij]\nenabled = false\n[agents.kiro]\nenabled = false"
    ));
    [".cursor", ".kiro", ".codeium/windsurf", ".gemini/config"]
        .iter()
        .for_each(|it| world.mkdir(it));
    world.ok("compile --all");
    let mut expected = vec![
        ".codeium/windsurf/mcp_config.json",
        DESKTOP,
        CONFIG,
        "project/.agents/mcp_config.json",
        "project/.copilot/mcp-config.json",
        "project/.cursor/mcp.json",
        MCP_JSON,
        "project/.zed/settings.json",
    ];
    expected.sort();
    assert_eq!(
        Vec::from_iter(world.files().iter().filter(|it| !it.starts_with(".local/"))),
        expected
    );
    let listing: Value = serde_json::from_str(&world.ok("agents --json").stdout).unwrap();
    let found =
        listing.as_array().unwrap().iter().filter(|it| it["found"] == true).map(|it| &it["name"]);
    assert_eq!(
        Vec::from_iter(found),
        ["claude-desktop", "cursor", "windsurf", "kiro", "antigravity"]
    );
}

#[test]
fn user_files_follow_each_agents_own_variable() {
    for (agent, usual, variable, moved) in [
        ("claude-code", ".claude.json", "CLAUDE_CONFIG_DIR", "m/.claude.json"),
        ("copilot-cli", ".copilot/mcp-config.json", "COPILOT_HOME", "m/mcp-config.json"),
        ("codex", ".codex/config.toml", "CODEX_HOME", "m/config.toml"),
        ("gemini-cli", ".gemini/settings.json", "GEMINI_CLI_HOME", "m/.gemini/settings.json"),
        ("qwen-code", ".qwen/settings.json", "QWEN_HOME", "m/settings.json"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            "XDG_CONFIG_HOME",
            "m/opencode/opencode.json",
        ),
        ("droid", ".factory/mcp.json", "FACTORY_HOME_OVERRIDE", "m/.factory/mcp.json"),
        ("amp", ".config/amp/settings.json", "AMP_SETTINGS_FILE", "m"),
        ("amp", ".config/amp/settings.json", "XDG_CONFIG_HOME", "m/amp/settings.json"),
        ("kilo-code", ".config/kilo/kilo.json", "XDG_CONFIG_HOME", "m/kilo/kilo.json"),
        #[cfg(target_os = "linux")]
        ("zed", ".config/zed/settings.json", "XDG_CONFIG_HOME", "m/zed/settings.json"),
        ("goose", ".config/goose/config.yaml", "GOOSE_PATH_ROOT", "m/config/config.yaml"),
        ("openclaw", ".openclaw/openclaw.json", "OPENCLAW_HOME", "m/.openclaw/openclaw.json"),
        (
            "cline",
            ".cline/data/settings/cline_mcp_settings.json",
            "CLINE_DATA_DIR",
            "m/settings/cline_mcp_settings.json",
        ),
    ] {
        let world = World::new(TWO);
        for (value, file) in [("".into(), usual), (world.path("m"), moved)] {
            let line = format!("compile {agent} --scope user --config ~/{CONFIG}");
            Run::of(world.twmcp(&line).env(variable, value)).exits(0);
            assert_has(&world.read(file), &["one"]);
        }
        assert!(!world.files().iter().any(|file| file.starts_with("project/")));
    }
}

#[test]
fn an_existing_twin_file_is_used() {
    let world = World::new(TWO);
    world.write("project/opencode.jsonc", "{}");
    world.write(".lmstudio-home-pointer", format!("{}\n", world.path("models").display()));
    assert_has(&world.ok("compile opencode").stderr, &["Written: opencode.jsonc"]);
    assert_has(&world.ok("compile lm-studio").stderr, &["Written: ~/models/mcp.json"]);
}

#[test]
fn the_config_can_move_an_agent_and_define_one() {
    let world = World::new(
        "[servers.a]\ncommand = 'one'\noverrides.mine.args = ['x']\n\
         [agents.mine]\nlike = 'zed'\nconfig_path = '~/${DIR:-own}/mine.json'\n\
         [agents.copilot-cli]\nconfig_path = 'c.json'\n[agents.claude-code]\nscope = 'user'\n",
    );
    world.ok("compile --all");
    assert_eq!(world.servers("own/mine.json"), json!({"a": {"command": "one", "args": ["x"]}}));
    assert_eq!((world.names("project/c.json").len(), world.names(".claude.json").len()), (1, 1));
    assert!(!world.path(MCP_JSON).exists());
}

#[test]
fn a_name_that_the_agent_rejects_gets_the_nearest_one() {
    let world = World::new("[servers.'my db']\ncommand = 'x'\n[servers.workspace]\ncommand = 'x'");
    assert_has(
        &world.ok("compile codex --dry-run").stdout,
        &["[mcp_servers.my-db]", "[mcp_servers.workspace]"],
    );
    assert_has(&world.ok("compile claude-code").stderr, &["'workspace' is named 'workspace-mcp'"]);
    assert_eq!(world.names(MCP_JSON), ["my db", "workspace-mcp"]);
}
