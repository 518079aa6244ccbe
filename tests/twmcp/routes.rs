//! `--via` and `--secrets`, and the servers that cannot go directly.

use serde_json::json;
use testkit::Run;

use crate::world::*;

#[test]
fn a_stdio_entry_works_without_the_shell_and_holds_no_secret() {
    let world = World::default();
    world.script(".nvm/bin/runtime", r#"shift; echo "$TOKEN $*" >~/seen"#);
    world.script(".nvm/bin/runner", r#"exec runtime "$0" "$@""#);
    world.write("project/conf/s.env", "S='pl\"an$ted'");
    world.write(
        "project/conf/c.toml",
        "env_file = 's.env'\nvia = 'stdio'\n[servers.-a]\ncommand = 'runner'\nenv.TOKEN = '${S}'\n\
         overrides.claude-desktop.args = ['for desktop']\n[servers.web]\nurl = 'https://h/${S}'",
    );
    let path = format!("{}:/usr/bin:/bin", world.path(".nvm/bin").display());
    Run::of(world.twmcp("compile claude-desktop --config conf/c.toml").env("PATH", path)).exits(0);
    assert!(!world.read(DESKTOP).contains("an$ted"));
    assert_eq!(world.names(DESKTOP), ["-a", "web"]);
    assert_eq!(
        seen_by_server(&world, &world.servers(DESKTOP)["-a"], "/usr/bin:/bin"),
        "pl\"an$ted for desktop\n"
    );
}

#[test]
fn a_variable_of_this_shell_alone_is_pointed_out() {
    let world = World::with_secrets(
        "[servers.a]\ncommand = 'x'\nargs = ['${HOME}', '${BOTH}', '${MINE}']",
        "BOTH=1",
    );
    let run = Run::of(world.twmcp("compile cursor --via stdio").env("BOTH", "1").env("MINE", "1"))
        .exits(0);
    assert_has(&run.stderr, &["only in the current shell: 'MINE';"]);
}

#[test]
fn http_writes_the_gateways_address_and_token() {
    let world = World::new(
        "[servers.'a b/c']\ncommand = 'x'\noverrides.cursor.args = ['y']\n[agents.cursor]\nvia = 'http'",
    );
    Run::of(world.twmcp("compile cursor").env("MCP_PORT", "9000")).exits(0);
    let token = world.read(".local/state/twmcp/gateway-token");
    let headers = json!({"Authorization": format!("Bearer {}", token.trim())});
    let file = "project/.cursor/mcp.json";
    assert_eq!(
        world.servers(file)["a b/c"],
        json!({"url": format!("http://localhost:9000/a%20b%2Fc?agent=cursor&project={}", world.real("project")), "headers": headers})
    );
    assert_eq!(world.mode(file), 0o600);
    let bridge = &world.preview("claude-desktop --via http")["a b/c"];
    assert_eq!(bridge["args"], json!(["serve", "a b/c", "--gateway", "http://localhost:8820"]));
    let referring = &world.preview("cursor --secrets reference")["a b/c"];
    assert_eq!(referring["headers"]["Authorization"], "Bearer ${env:WMCP_GATEWAY_TOKEN}");
}

#[test]
fn what_an_agent_cannot_express_goes_through_wmcp() {
    for (agent, fields, why) in [
        ("claude-code", "command = 'x'\ntools = []", "no tool filter"),
        ("intellij", "url = 'https://h'\ntools = ['t']", "no tool filter"),
        ("cursor", "command = 'x'\ncwd = '/srv'", "no `cwd`"),
        ("vscode", "type = 'builtin'\nbuiltin = 'example'", "builtin"),
        ("claude-desktop", "url = 'https://h'\nauth.aws.service = 's'", "`auth`"),
        ("claude-code", "command = 'x'\nargs = ['$${A}']", "expanding"),
        ("qwen-code", "command = 'x'\nenv.V = 'a$USER'", "expanding"),
        ("gemini-cli", "url = 'https://h'\nheaders.V = 'a$b'", "expanding"),
        ("opencode", "command = 'x'\nargs = ['{file:x}']", "expanding"),
    ] {
        let world = World::new(&format!("[servers.a]\n{fields}"));
        let run = world.ok(&format!("compile {agent} --dry-run"));
        assert_has(&run.stdout, &["/wmcp\"", "\"serve\""]);
        assert_has(&run.stderr, &["routed 'a' through wmcp", why]);
        let alone = world.alone(&format!("compile {agent}")).exits(1);
        assert_has(&alone.stderr, &["'a' needs wmcp", why, "neither beside twmcp nor on PATH"]);
    }
}

#[test]
fn a_spelling_that_survives_is_used() {
    let world = World::new("[servers.a]\ncommand = 'x'\nenv.V = 'ab$cd\"'");
    for (agent, expected) in
        [("gemini-cli", r#"ab\$cd""#), ("qwen-code", "ab$cd\""), ("claude-code", "ab$cd\"")]
    {
        assert_eq!(world.preview(agent)["a"]["env"]["V"], expected);
    }
}

#[test]
fn references_take_each_agents_syntax() {
    let world = World::new(
        "[servers.a]\ncommand = 'x'\nenv = { KEY = '${KEY}', LEVEL = '${LEVEL:-info}' }\n\
         [servers.b]\nurl = 'https://h'\nheaders = { Authorization = 'Bearer ${T}', X-Org = '${ORG}' }\n\
         [servers.c]\ncommand = 'x'\nargs = ['${KEY}']\nenv.OTHER = '${KEY}'",
    );
    for (agent, expected) in [
        ("claude-code", &[r#""${KEY}""#, r#""${LEVEL:-info}""#, "Bearer ${T}"][..]),
        ("vscode", &["${env:KEY}", r#""LEVEL": "info""#]),
        ("opencode", &[r#""{env:KEY}""#]),
        (
            "codex",
            &[
                r#"env_vars = ["KEY"]"#,
                r#"bearer_token_env_var = "T""#,
                "env_http_headers]\nX-Org = \"ORG\"",
            ],
        ),
    ] {
        assert_has(
            &world
                .ok(&format!("compile {agent} --secrets reference --select a,b --dry-run"))
                .stdout,
            expected,
        );
    }
    for (agent, expected) in
        [("zed", "no variables in `env`"), ("droid", "no variables in `args`"), ("codex", "OTHER")]
    {
        assert_has(
            &world.fails(&format!("compile {agent} --secrets reference")),
            &[expected, "--via stdio"],
        );
    }
}

#[test]
fn an_entry_stores_the_folders_that_last() {
    let world = World::new(TWO);
    world.repositories(&["project"]);
    ["v20", "v22", "project/bin", "venv/bin", "app/node_modules/.bin", "fnm_multishells"]
        .iter()
        .for_each(|it| world.mkdir(it));
    world.write("venv/pyvenv.cfg", "");
    std::os::unix::fs::symlink(world.path("v22"), world.path("fnm_multishells/1")).unwrap();
    let spelled = |path: &str| path.replace('~', &world.real(""));
    let stored_after = |line: &str, path: &str, expected: &str| {
        Run::of(world.twmcp(line).env("PATH", spelled(path))).exits(0);
        assert_eq!(world.servers(MCP_JSON)["a"]["env"], json!({"WMCP_PATH": spelled(expected)}));
    };
    let compile = "compile claude-code --via stdio";
    stored_after(
        compile,
        "~/project/bin:~/venv/bin:~/app/node_modules/.bin:~/v20:/usr/bin",
        "~/v20:/usr/bin",
    );
    stored_after(compile, "/usr/bin", "~/v20:/usr/bin");
    stored_after("sync", "~/v22:/usr/bin", "~/v20:/usr/bin");
    std::fs::remove_dir(world.path("v20")).unwrap();
    stored_after("sync", "~/fnm_multishells/1:/usr/bin", "~/v22:/usr/bin");
    world.mkdir("v20");
    stored_after(compile, "~/v20:.:~/none:/usr/bin:/usr/bin", "~/v20:/usr/bin");
}

#[test]
fn the_agents_own_path_comes_before_the_stored_one() {
    let world = World::new("via = 'stdio'\n[servers.a]\ncommand = 'tool'");
    for folder in ["stored", "own"] {
        world.script(&format!("{folder}/tool"), &format!("echo {folder} >~/seen"));
    }
    let path = |folder| format!("{}:/usr/bin:/bin", world.real(folder));
    Run::of(world.twmcp("compile claude-code").env("PATH", path("stored"))).exits(0);
    let entry = &world.servers(MCP_JSON)["a"];
    assert_eq!(seen_by_server(&world, entry, "/usr/bin:/bin"), "stored\n");
    assert_eq!(seen_by_server(&world, entry, &path("own")), "own\n");
}

#[test]
fn auto_is_direct_only_for_a_remote_server_without_a_secret() {
    let world = World::with_secrets(
        "via = 'auto'\n[servers]\nopen.url = 'https://h/mcp'\nchild.command = 'x'\n\
         stored = {url = 'https://h/mcp', headers.X = '${S}'}\n\
         typed = {url = 'https://h/mcp', headers.Authorization = 'Bearer abc123'}\n\
         asked = {url = 'https://h/mcp', headers_command = ['x']}",
        "S=planted",
    );
    assert_eq!(world.ok("compile cursor").stderr.lines().count(), 1);
    let entries = world.servers("project/.cursor/mcp.json");
    assert_eq!(entries["open"]["url"], "https://h/mcp");
    for name in ["child", "stored", "typed", "asked"] {
        assert_eq!(entries[name]["args"], json!(["serve", name]));
    }
    assert_eq!(world.preview("claude-desktop")["open"]["args"], json!(["serve", "open"]));
}

#[test]
fn a_sandboxed_server_loses_its_direct_entry() {
    let world = World::default();
    world.give(CLAUDE, json!({"a": {"command": "x"}}));
    world.ok("import");
    world.replace_in(CONFIG, "command = ", "sandbox = true\ncommand = ");
    assert_has(&world.ok("sync").stderr, &["routed 'a' through wmcp, since it runs in a sandbox"]);
    assert_eq!(world.servers(CLAUDE)["a"]["args"], json!(["serve", "a"]));
}

#[test]
fn a_reference_that_would_not_deliver_goes_through_wmcp() {
    for (agent, name) in
        [("claude-code", "NPM_TOKEN"), ("gemini-cli", "DOLLAR"), ("opencode", "QUOTE")]
    {
        let config = format!("[servers.a]\nurl = 'https://h'\nheaders.X = '${{{name}}}'");
        let world = World::with_secrets(&config, "NPM_TOKEN=t\nDOLLAR=a$b\nQUOTE=a\"b");
        assert_has(
            &world.ok(&format!("compile {agent} --secrets reference")).stderr,
            &["routed 'a'"],
        );
    }
}
