//! `import` and `extract`.

use serde_json::json;
use testkit::Run;

use crate::world::*;

#[test]
fn scattered_servers_become_one_config() {
    let world = World::new("# My servers\n[servers.old] # kept\ncommand = 'old'\n");
    let github = |token| json!({"command": "gh", "env": {"GITHUB_TOKEN": token}});
    let here = world.path("project").canonicalize().unwrap().display().to_string();
    world.write(".claude.json", json!({
        "mcpServers": {"github": github("planted-1"), "feed": {"type": "sse", "url": "https://h/feed"}},
        "projects": {here: {"mcpServers": {"here": {"command": "here"}}}, "/else": {"mcpServers": {"no": {"command": "no"}}}},
    }).to_string());
    world.write(
        DESKTOP,
        json!({"mcpServers": {"github": github("planted-1"), "old": {"command": "older"}}})
            .to_string(),
    );
    world.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"github": github("planted-2"), "feed": {"url": "https://h/feed"}}})
            .to_string(),
    );
    world.write(".codex/config.toml", "[mcp_servers.web]\nurl = 'https://h/mcp'\nhttp_headers.Authorization = 'Bearer planted $3'\nenabled = false");

    let (files, preview) = (world.files(), world.ok("import --dry-run").stdout);
    assert_eq!(world.files(), files);
    assert_has(
        &preview,
        &[r#"[projects."~/project".servers.here]"#, r#"[projects."/else".servers.no]"#],
    );
    assert_has(
        &world.ok("import").stderr,
        &["cursor differs in env of 'github'", "claude-desktop differs in command of 'old'"],
    );
    let config = world.read(CONFIG);
    assert_has(
        &config,
        &["# My servers\n[servers.old] # kept\n", "Bearer ${WEB_TOKEN}", "enabled = false"],
    );
    assert!(!config.contains("planted") && !config.contains("feed.overrides"), "{config}");
    assert_eq!(
        world.read(DOTENV),
        "GITHUB_TOKEN=planted-1\nGITHUB_TOKEN_2=planted-2\nWEB_TOKEN='planted $3'\n"
    );
    assert_eq!(world.mode(DOTENV), 0o600);

    assert!(!world.ok("compile --all --scope user").stderr.contains("did not write"));
    assert_eq!(world.servers(".cursor/mcp.json")["github"], github("planted-2"));
    assert_eq!(world.names(".cursor/mcp.json"), ["feed", "github", "old"]);
    assert_eq!(world.names("project/.cursor/mcp.json"), ["here"]);
    assert_has(&world.read(".codex/config.toml"), &["enabled = false"]);
    assert_has(&world.ok("import").stderr, &["Nothing new"]);
}

#[test]
fn what_we_generated_is_not_imported() {
    for via in ["direct", "stdio", "http"] {
        let world = World::new(TWO);
        world.ok(&format!("compile --all --via {via}"));
        world.write(CONFIG, "");
        if via != "direct" {
            std::fs::remove_file(world.path(".local/state/twmcp/compiled.json")).unwrap();
        }
        assert_has(&world.ok("import").stderr, &["Nothing new"]);
    }
}

#[test]
fn a_credential_takes_no_name_that_means_something_else() {
    let world = World::with_secrets("", "A_KEY=mine");
    world.write(
        CLAUDE,
        r#"{"mcpServers": {"s": {"command": "x", "env": {"A_KEY": "1a", "B_KEY": "2b"}}}}"#,
    );
    Run::of(world.twmcp("import").env("B_KEY", "the shell's")).exits(0);
    assert_eq!(world.read(DOTENV), "A_KEY=mine\nS_A_KEY=1a\nS_B_KEY=2b\n");
}

#[test]
fn a_tracked_dotenv_file_gets_no_credential() {
    let world = World::with_secrets("", "");
    world.write(CLAUDE, r#"{"mcpServers": {"s": {"command": "x", "env": {"KEY": "planted"}}}}"#);
    world.git("-C ../.config init -q");
    world.git("-C ../.config add .");
    assert_has(&world.fails("import"), &["git tracks it"]);
    assert_eq!((world.read(DOTENV).as_str(), world.read(CONFIG).contains("servers")), ("", false));
}

#[test]
fn extract_compiles_back_to_the_same_servers() {
    let world = World::default();
    let servers = json!({
        "a.b \"c\"": {"type": "stdio", "command": "C:\\bin\\x.exe", "args": ["--token", "p1", "é\n'\u{7f}"], "env": {"PGPASSWORD": "p2", "DB": "pg://u:p3@h"}},
        "web": {"type": "http", "url": "https://h?key=p4", "requestInit": {"headers": {"Authorization": "Bearer p5", "X-Api-Key": "p6"}}},
    });
    world.write("project/in.json", format!("\u{feff}// mine\n{{\"servers\": {servers},}}"));
    let config = world.ok("extract in.json").stdout;
    assert_has(
        &config,
        &["#   A_B_C_PASSWORD, A_B_C_TOKEN, PGPASSWORD, WEB_KEY, WEB_TOKEN, WEB_X_API_KEY\n"],
    );
    world.write(CONFIG, &config);
    let names =
        ["A_B_C_TOKEN", "PGPASSWORD", "A_B_C_PASSWORD", "WEB_KEY", "WEB_TOKEN", "WEB_X_API_KEY"];
    let values = (1..=6).map(|at| format!("p{at}"));
    assert!(values.clone().all(|value| !config.contains(&value)));
    Run::of(world.twmcp("compile intellij").envs(names.into_iter().zip(values))).exits(0);
    assert_eq!(world.servers(".config/github-copilot/intellij/mcp.json"), servers);
}

#[test]
fn extract_reads_every_wrapper_and_keeps_what_it_does_not_know() {
    let world = World::default();
    for (text, expected) in [
        (r#"{"mcp": {"servers": {"a": {"url": "https://h"}}}}"#, "type = \"http\""),
        (
            r#"{"mcpServers": {"a": {"type": "local", "command": "x", "disabled": true}}}"#,
            "type = \"stdio\"\ncommand = \"x\"\nenabled = false",
        ),
        (r#"{"mcpServers": {"a": {"command": "x", "timeout": 5}}}"#, "# unknown: timeout = 5"),
        (
            r#"{"servers": {"a": {"command": "x", "env": {"K": "${input:api-key}"}}}}"#,
            "K = \"${API_KEY}\"",
        ),
        (r#"{"mcp": {"a": {"type": "local", "command": ["x", "{env:Y}"]}}}"#, "args = [\"${Y}\"]"),
    ] {
        world.write("project/in.json", text);
        assert_has(&world.ok("extract in.json").stdout, &[expected]);
    }
    for (text, expected) in
        [("{}", "found no servers"), (r#"{"servers": []}"#, "must map names to servers")]
    {
        world.write("project/in.json", text);
        assert_has(&world.fails("extract in.json"), &[expected]);
    }
}

#[test]
fn a_credential_leaves_a_default_and_reaches_no_other_server() {
    let world = World::default();
    let server = |value| json!({"command": "x", "env": {"KEY": value}, "args": ["${LEVEL:-info}"]});
    let servers = json!({
        "a": server("${OWN:-planted-a}"), "b": server("${K:-planted-b}"), "c": server("${K:-planted-c}"),
    });
    world.write(CLAUDE, json!({"mcpServers": servers}).to_string());
    assert!(!world.ok("extract ../.claude.json").stdout.contains("planted"));
    assert!(!world.ok("import").stderr.contains("not set yet"));
    assert_eq!(world.read(DOTENV), "OWN=planted-a\nB_K=planted-b\nC_K=planted-c\n");
    assert_has(&world.read(CONFIG), &["${OWN}", "${B_K}", "${C_K}", "${LEVEL:-info}"]);
}

#[test]
fn a_placeholder_for_the_server_is_no_credential() {
    for file in [DESKTOP, ".cursor/mcp.json"] {
        let world = World::default();
        let args = ["mcp-remote", "--header", "Authorization:${AUTH}"];
        let servers = json!({"a": {"command": "npx", "args": args, "env": {"AUTH": "planted"}}});
        world.write(file, json!({"mcpServers": servers}).to_string());
        let extracted = Run::of(world.twmcp("extract").arg(world.path(file))).exits(0);
        assert_has(&extracted.stdout, &["Authorization:$${AUTH}"]);
        world.ok("import");
        assert_eq!(world.read(DOTENV), "A_AUTH=planted\n");
        assert_eq!(world.preview("claude-desktop"), servers);
    }
}

#[test]
fn a_key_with_windows_line_ends_moves_to_the_dotenv_file() {
    let world = World::default();
    let servers = json!({"a": {"command": "x", "env": {"PRIVATE_KEY": "--\r\nplanted\r\n"}}});
    world.write(DESKTOP, json!({"mcpServers": servers}).to_string());
    world.ok("import");
    assert!(!world.read(CONFIG).contains("planted"));
    assert_eq!(world.preview("claude-desktop"), servers);
}

#[test]
fn extract_skips_what_would_not_compile() {
    let world = World::default();
    let servers =
        json!({"a": {"command": "x"}, "b": {"url": "localhost:80"}, "": {"command": "x"}});
    world.write(MCP_JSON, json!({"mcpServers": servers}).to_string());
    let run = world.ok("extract .mcp.json");
    assert_has(&run.stderr, &["skipped 'b': `url` must start with", "skipped '': its name"]);
    world.write(CONFIG, run.stdout);
    assert_eq!(world.preview("claude-desktop"), json!({"a": {"command": "x"}}));
}

#[test]
fn text_that_only_we_would_expand_stays_text() {
    let world = World::default();
    let servers = json!({"a": {"type": "local", "command": ["x", "${A} $${B}"]}});
    world.write("project/opencode.json", json!({"mcp": servers}).to_string());
    world.ok("import opencode");
    assert_eq!(world.preview("opencode"), servers);
}

#[test]
fn of_an_agents_two_files_the_one_that_is_compiled_counts() {
    let world = World::new("agents.cursor.scope = 'user'");
    world.write("project/.cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "project"}}}"#);
    world.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "user"}}}"#);
    world.ok("import");
    assert_eq!(world.preview("cursor")["a"]["command"], "user");
}

#[test]
fn forms_that_only_one_agent_takes_become_ones_that_all_do() {
    let world = World::default();
    let servers = json!({
        "line": {"command": "npx -y pkg", "args": ["last"]},
        "path": {"command": "/opt/My Tools/run"},
        "zed": {"command": {"path": "node", "args": ["a.js"]}},
        "wiki": {"url": "https://h", "headers": {"WIKI_API_KEY": "k"}},
    });
    world.write("project/.cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    assert_has(&world.ok("import").stderr, &["`twmcp import cursor` reads .cursor/mcp.json"]);
    world.ok("import cursor");
    let compiled = world.preview("claude-code --scope project");
    assert_eq!(
        compiled["line"],
        json!({"type": "stdio", "command": "npx", "args": ["-y", "pkg", "last"]})
    );
    assert_eq!(compiled["path"]["command"], "/opt/My Tools/run");
    assert_eq!(compiled["zed"], json!({"type": "stdio", "command": "node", "args": ["a.js"]}));
    assert_eq!(world.read(&world.dotenv_with("WIKI_API_KEY")), "WIKI_API_KEY=k\n");
}
