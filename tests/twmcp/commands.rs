//! The commands and flags that twmcp 1.3.0 has.

use serde_json::{Value, json};
use testkit::Run;

use crate::world::*;

fn world() -> World {
    let world = World::new(&fixture("twmcp/twmcp-1.3.0.toml"));
    world.write(DOTENV, "GITHUB_TOKEN=gh-secret\nWIKI_TOKEN=wiki-secret\n");
    world
}

#[test]
fn the_binary_alone_writes_the_first_four_agents() {
    let world = world();
    let run = world.alone("compile --all").exits(0);
    assert_has(&run.stderr, &["Written: intellij → ~/.config/", "skipped 'wiki'", "--via stdio"]);

    let args = ["-y", "@modelcontextprotocol/server-github"];
    let github = |kind| json!({"type": kind, "command": "npx", "args": args, "env": {"GITHUB_TOKEN": "gh-secret"}});
    let (url, headers) =
        ("https://wiki.example.com/mcp/", json!({"Authorization": "Bearer wiki-secret"}));
    let copilot = world.servers("project/.copilot/mcp-config.json");
    assert_eq!(copilot["github"], github("local"));
    assert_eq!(
        copilot["wiki"],
        json!({"type": "http", "url": url, "headers": headers, "tools": ["*"]})
    );
    let intellij = world.servers(".config/github-copilot/intellij/mcp.json");
    assert_eq!(
        intellij["wiki"],
        json!({"type": "http", "url": url, "requestInit": {"headers": headers}, "tools": ["*"]})
    );
    let claude = world.servers(MCP_JSON);
    assert_eq!(claude["github"], github("stdio"));
    assert_eq!(claude["wiki"], json!({"type": "http", "url": url, "headers": headers}));
    assert_eq!(claude["proxy"]["env"]["API_TOKEN"], "default-token");
    assert_eq!(world.names(DESKTOP), ["github", "proxy"]);
    assert_eq!(world.servers(DESKTOP)["github"].get("type"), None);
}

#[test]
fn the_shipped_example_previews_without_touching_anything() {
    let world = World::default();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/example/config.toml");
    let run = Run::of(world.twmcp("compile --all --dry-run --config").arg(example)).exits(0);
    let headings: Vec<_> = run.stdout.lines().filter(|line| line.starts_with("---")).collect();
    assert_eq!(
        headings,
        [
            "--- copilot-cli ---",
            "--- intellij ---",
            "--- claude-code ---",
            "--- claude-desktop ---"
        ]
    );
    assert_eq!(world.files(), [""; 0]);
}

#[test]
fn a_dry_run_prints_the_exact_document() {
    let world = world();
    world.write(MCP_JSON, "{\n\t\"mine\": 1.50\n}");
    let printed = world.ok("compile claude-code --dry-run").stdout;
    world.ok("compile claude-code");
    assert_eq!(printed, world.read(MCP_JSON));
}

#[test]
fn selections_follow_the_configs_order() {
    let world = world();
    for (flags, expected) in [
        ("--select proxy,,wiki", &["wiki", "proxy"][..]),
        ("--profile local", &["github", "proxy"]),
        ("--select none", &[]),
    ] {
        let servers = world.preview(&format!("claude-code {flags}"));
        assert_eq!(Vec::from_iter(servers.as_object().unwrap().keys()), expected);
    }
}

#[test]
fn mistakes_are_named_and_nothing_is_written() {
    let world = world();
    for (line, expected) in [
        ("compile", "name an agent or use --all"),
        ("compile cursor --all", "not both"),
        ("compile claude-cod", "did you mean 'claude-code'?"),
        ("compile --all --select gihub", "did you mean 'github'? (available: github, wiki, proxy)"),
        ("compile --all --select none,wiki", "cannot be combined"),
        ("compile --all --select ,", "needs server names"),
        ("compile --all --select wiki --profile local", "mutually exclusive"),
        ("compile --all --select wiki --interactive", "mutually exclusive"),
        ("compile --all --interactive", "needs a terminal"),
        ("compile --all --profile locl", "did you mean 'local'?"),
        (
            "compile --all --profile stale",
            "config.toml:33: profiles.stale: unknown server 'githbu'",
        ),
        ("compile --all --config gone.toml", "no config file at gone.toml"),
        ("extract gone.json", "cannot read gone.json"),
        ("restore cursor", "no such backup"),
    ] {
        assert_has(&world.fails(line), &[expected]);
    }
    assert!(!world.path(MCP_JSON).exists());
    let usage = Run::of(&mut world.twmcp("compile --all --dryrun")).exits(2);
    assert_has(&usage.stderr, &["did you mean '--dry-run'?"]);
}

#[test]
fn listings_need_no_variables() {
    let world = World::new(&fixture("twmcp/twmcp-1.3.0.toml"));
    let list = |what: &str| {
        serde_json::from_str::<Value>(&world.ok(&format!("{what} --json")).stdout).unwrap()
    };
    assert_eq!(
        list("servers")[2],
        json!({"name": "wiki", "type": "http", "layer": "user", "enabled": true})
    );
    assert_eq!(list("profiles")[0], json!({"name": "local", "servers": ["proxy", "github"]}));
    let intellij = ".config/github-copilot/intellij/mcp.json";
    assert_eq!(list("agents")[1]["config_path"], json!(world.path(intellij)));
    assert_has(&world.ok("agents").stdout, &[&format!("~/{intellij}")]);
    assert_eq!(list("agents")[1]["top_level_key"], "servers");
    let run = world.ok("servers");
    assert_eq!(
        run.stdout,
        "Server  Type   Layer  On\ngithub  stdio  user   yes\nproxy   stdio  user   yes\nwiki    http   user   yes\n"
    );
    assert_has(&run.stderr, &["secrets.env does not exist"]);

    world.write(CONFIG, "[servers");
    assert_eq!((list("servers"), list("profiles")), (json!([]), json!([])));
    assert_has(&world.ok("agents").stderr, &["config.toml:1: invalid TOML"]);
}

#[test]
fn edit_starts_a_config_that_compiles() {
    let world = World::default();
    assert_has(&world.fails("edit"), &["twmcp edit --init"]);
    let editor = world.script("my editor", "echo \"$@\"; exit 3");
    let edit =
        |line| Run::of(world.twmcp(line).env("EDITOR", format!("'{}' --wait", editor.display())));
    assert_eq!(
        edit("edit --init").exits(3).stdout,
        format!("--wait {}\n", world.path(CONFIG).display())
    );
    assert_has(&world.read(CONFIG), &["# [agents.zed]\n# config_path = \".zed/settings.json\""]);
    assert_eq!(world.preview("cursor")["example"]["command"], "npx");
    assert_has(&edit("edit --init").exits(1).stderr, &["already exists"]);
    Run::of(world.twmcp("edit").env("VISUAL", "no-such-editor")).exits(1);
}

#[test]
fn the_completion_flags_of_the_original() {
    let world = World::default();
    let with = |variable, value, line| Run::of(world.twmcp(line).env(variable, value));
    let zsh = world.ok("completions zsh").stdout;
    assert_eq!(with("SHELL", "/bin/zsh", "--show-completion").exits(0).stdout, zsh);
    assert_has(
        &with("SHELL", "/bin/csh", "--show-completion").exits(2).stderr,
        &["name your shell"],
    );
    assert_eq!(with("_TWMCP_COMPLETE", "complete_zsh", "").exits(1).stdout, "");

    world.write(".bashrc", "alias l=ls");
    for shell in ["bash", "bash", "zsh", "fish"] {
        world.ok(&format!("--install-completion {shell}"));
    }
    assert_eq!(world.read(".bashrc"), "alias l=ls\nsource ~/.bash_completions/twmcp.sh\n");
    assert_eq!(world.read(".zfunc/_twmcp"), zsh);
    assert_has(&world.read(".zshrc"), &["fpath+=~/.zfunc"]);
    assert_has(&world.read(".config/fish/completions/twmcp.fish"), &["complete -c twmcp"]);
}

#[test]
fn help_version_and_completions() {
    let world = World::default();
    assert_has(&world.ok("").stdout, &["Usage: twmcp", "import"]);
    assert_has(&world.ok("compile -h").stdout, &["--via auto|direct|stdio|http"]);
    assert_eq!(world.ok("-V").stdout, world.ok("version").stdout);
    assert_has(
        &world.ok("completions fish").stdout,
        &["-l via -x -a 'auto direct stdio http hub'"],
    );

    let script = world.ok("completions bash").stdout;
    for (words, expected) in [
        ("comp", "compile completions"),
        ("-v compile cl", "claude-code claude-desktop cline"),
        ("compile --via s", "stdio"),
        ("compile --dr", "--dry-run"),
    ] {
        let ask = format!(
            "{script}\nCOMP_WORDS=(twmcp {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _twmcp; echo ${{COMPREPLY[*]}}"
        );
        if let Ok(output) = world.command("bash").args(["-c", &ask]).output() {
            assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
        }
    }
}

#[test]
fn a_closed_pipe_is_success() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Run::of(World::default().twmcp("agents").stdout(writer)).exits(0).stderr, "");
}
