//! Runs the commands of the README and the guide as a reader would, and follows the manual's links.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};
use testkit::{Run, Sandbox, has_bubblewrap, test_server};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const README: &str = include_str!("../../README.md");
const GUIDE: &str = include_str!("../../docs/guide.md");

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// A reader with two servers in Cursor, Claude Code beside it, and the programs that the pages name.
fn reader() -> Sandbox {
    let sandbox = Sandbox::default();
    let (git, notes) = (
        json!({ "command": test_server("fixture") }),
        json!({ "command": "npx", "args": ["notes"] }),
    );
    let servers = json!({ "mcpServers": { "git": git, "notes": notes } });
    sandbox.write(".cursor/mcp.json", servers.to_string());
    sandbox.write(".claude.json", "{}");
    fs::create_dir_all(sandbox.path("c/Users/me/.cursor")).unwrap();
    fs::create_dir_all(sandbox.path("c/Users/me/AppData/Local/Microsoft/WindowsApps")).unwrap();
    sandbox.write("bin/node-version", "22.1.0");
    for program in ["npm", "npx", "node", "uv", "uvx", "python3"] {
        symlink(test_server("registry"), sandbox.path("bin").join(program)).unwrap();
    }
    symlink(test_server("fixture"), sandbox.path("bin/sqlite-mcp")).unwrap();
    symlink(sandbox.write("python3.12", ""), sandbox.path("python")).unwrap();
    publish(&sandbox, &["1.0.0"]);
    shell(&sandbox, "git init -q && git init -q ~/src/billing").exits(0);
    sandbox
}

/// Of GitHub's server. The others have only their first.
fn publish(sandbox: &Sandbox, versions: &[&str]) {
    let github = versions.iter().map(|it| ("@modelcontextprotocol/server-github", *it));
    let releases = github.chain(
        ["notes", "mcp-server-time", "mcp-server-fetch", "mcp-server-git"].map(|it| (it, "1.0.0")),
    );
    let releases = releases.map(|(name, version)| json!({ "name": name, "version": version }));
    sandbox.write("registry.json", Value::from_iter(releases).to_string());
}

fn shell(sandbox: &Sandbox, script: &str) -> Run {
    let binaries = Path::new(env!("CARGO_BIN_EXE_twmcp")).parent().unwrap();
    let windows = sandbox.path("c/Users/me/AppData/Local/Microsoft/WindowsApps");
    let folders = [binaries, &sandbox.path("bin"), &windows].map(|it| it.display().to_string());
    let path = format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap());
    let mut command = sandbox.command("sh");
    Run::of(command.args(["-ec", script]).env("PATH", path).env("WSL_DISTRO_NAME", "Debian"))
}

/// A page's commands, with the answers that a reader would type. CI runs the one that installs.
fn commands(page: &str) -> String {
    let answered = |line: &str| match line.split('#').next().unwrap().trim() {
        command @ ("twmcp setup" | "twmcp trust" | "wmcp update") => format!("{command} --yes\n"),
        command if command.starts_with("twmcp secret set") => format!("echo typed | {command}\n"),
        command => command.replace("-e GITHUB_TOKEN", "-e GITHUB_TOKEN=first") + "\n",
    };
    let runs = |line: &&str| !line.starts_with("cargo");
    blocks(page, "sh").flat_map(str::lines).filter(runs).map(answered).collect()
}

#[test]
fn the_readmes_commands_spread_one_agents_server_and_reach_it() {
    if !has_bubblewrap() {
        return;
    }
    let sandbox = reader();
    assert!(blocks(README, "console").next().unwrap().starts_with("\n$ twmcp setup\n"));
    let run = shell(&sandbox, &format!("twmcp setup --yes\n{}", commands(README))).exits(0);
    assert!(
        run.stdout.contains("Both servers work") && run.stdout.contains("No faults"),
        "{run:#?}"
    );
    assert!(sandbox.read(".claude.json").contains("\"fetch\""));
    assert!(sandbox.path(".config/twmcp/locks/fetch").exists());
}

#[test]
fn the_guides_commands_follow_on() {
    if !has_bubblewrap() {
        return;
    }
    let sandbox = reader();
    let guide = format!("twmcp setup --yes\n{}", commands(GUIDE));
    let (before, after) = guide.split_at(guide.find("wmcp update").unwrap());
    shell(&sandbox, before).exits(0);
    publish(&sandbox, &["1.0.0", "2.0.0"]);
    let run = shell(&sandbox, &format!("cd ~/src/billing\n{after}")).exits(0);
    assert!(run.stdout.contains("2.0.0"), "{run:#?}");
    assert!(sandbox.read(".config/twmcp/secrets.env").contains("GITHUB_TOKEN=typed"));
    assert!(sandbox.read("src/billing/.twmcp.toml").contains("Bearer ${WIKI_TOKEN}"));
    assert!(sandbox.read("src/billing/.cursor/mcp.json").contains("\"db\""));
    assert!(sandbox.read("c/Users/me/.cursor/mcp.json").contains("wsl.exe"));
}

#[test]
fn the_readmes_config_works_on_a_fresh_machine() {
    let sandbox = reader();
    let config = blocks(README, "toml").next().unwrap();
    sandbox.write(".config/twmcp/config.toml", config);
    let run = shell(&sandbox, "twmcp setup --yes").exits(0);
    assert!(run.stdout.contains("twmcp secret set GITHUB_TOKEN"), "{run:#?}");

    // The guide's settings go at the top, and its tables at the end.
    let (tables, settings): (String, String) =
        blocks(GUIDE, "toml").partition(|block| block.starts_with("\n["));
    let config = config.replace("via = \"auto\"", &settings) + &tables;
    sandbox.write(".config/twmcp/config.toml", config);
    sandbox.write(".config/twmcp/secrets.env", "");
    shell(&sandbox, "twmcp compile --all").exits(0);
    assert!(sandbox.read(".claude.json").contains("\"--all\""));
}

/// As GitHub spells the anchor of a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let pages =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)));
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{}: {link}", page.display());
        }
    }
}
