//! Runs the README's commands as a reader would, and follows the manual's links.

use std::fs;
use std::path::Path;

use serde_json::json;
use testkit::{Run, Sandbox, test_server};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const README: &str = include_str!("../../README.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    README.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

fn shell(sandbox: &Sandbox, folder: &Path, line: &str) -> Run {
    let binaries = Path::new(env!("CARGO_BIN_EXE_twmcp")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    Run::of(sandbox.command("sh").args(["-c", line]).env("PATH", path).current_dir(folder)).exits(0)
}

#[test]
fn the_first_command_compiles_the_example_and_writes_nothing() {
    let sandbox = Sandbox::default();
    let line = blocks("sh").next().unwrap().trim().lines().next().unwrap();
    let run = shell(&sandbox, Path::new(ROOT), &line.replace("cargo run --bin twmcp --", "twmcp"));
    assert!(
        run.stdout.contains("--- claude-code ---") && run.stdout.contains("example-github-token")
    );
    assert_eq!(fs::read_dir(sandbox.home()).unwrap().count(), 1);
}

#[test]
fn the_other_commands_spread_one_agents_server_and_reach_it() {
    let sandbox = Sandbox::default();
    let servers = json!({ "mcpServers": { "mine": { "command": test_server("fixture") } } });
    sandbox.write(".cursor/mcp.json", servers.to_string());
    let lines = blocks("sh").skip(1).flat_map(|block| block.trim().lines());
    let outputs: Vec<String> =
        lines.map(|line| shell(&sandbox, &sandbox.path("project"), line).stdout).collect();
    assert!(sandbox.read("project/.mcp.json").contains("\"mine\""));
    assert_eq!(outputs.last().unwrap(), "hello\n");
}

#[test]
fn the_config_compiles() {
    let sandbox = Sandbox::default();
    sandbox.write(".config/twmcp/config.toml", blocks("toml").next().unwrap());
    sandbox.write(".config/twmcp/secrets.env", "GITHUB_TOKEN=from-the-file");
    let run = shell(&sandbox, &sandbox.path("project"), "twmcp compile claude-code --dry-run");
    assert!(run.stdout.contains("from-the-file") && run.stdout.contains("wiki.example.com"));
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let pages =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)));
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{}: {target}", page.display());
        }
    }
}
