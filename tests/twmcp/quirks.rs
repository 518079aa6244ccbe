//! What single agents do to files, values and names.

use serde_json::{Value, json};

use crate::agents::agent_names;
use crate::world::*;

const GOOSE: &str = ".config/goose/config.yaml";
const VIBE: &str = ".vibe/config.toml";

#[test]
fn a_value_that_the_agent_would_change_goes_through_wmcp() {
    let arg = |value: &str| format!("command = 'x'\nargs = ['{value}']");
    let env = |value: &str| format!("command = 'x'\nenv.V = '{value}'");
    let url = |value: &str| format!("type = 'http'\nurl = '{value}'");
    for (agent, harmless, harmful) in [
        ("vscode", arg("a~"), arg("~/x")),
        ("vscode", url("https://h/a%20b"), url("https://h/?key=a%2Bb")),
        ("vscode --secrets reference", url("https://${HOST}/"), url("${URL}")),
        ("claude-code --secrets reference", env("${HOST}"), env("${NESTED}")),
        ("pi", env("a!"), env("!id")),
        ("pi", arg("a$b"), env("a$b")),
        ("pi", env("~/x"), arg("~/x")),
        ("crush", env("(id)"), env("$(id)")),
        ("crush", arg("id"), arg("`id`")),
        ("grok", arg("a"), arg("a$b")),
        ("auggie", env("a b;"), arg("a b")),
        ("auggie", arg("@a/b=1"), arg("")),
        ("trae", arg("a b"), "command = '/a b/x'".into()),
        ("cline", env("{X}"), env("$${env:X}")),
        ("amp", env("$X"), env("$${X}")),
        ("kilo-code", env("{X}"), env("{env:X}")),
        ("kilo-code", arg("a"), "command = 'x'\ncwd = '/srv'".into()),
        ("goose", env("a"), "command = 'x'\nenv.PythonPath = '/srv'".into()),
        ("openclaw", env("a"), "command = 'x'\nenv.LD_LIBRARY_PATH = '/srv'".into()),
        ("goose", arg("a") + "\ntools = ['t']", arg("a") + "\ntools = []"),
        (
            "hermes",
            arg("a") + "\ndeny_tools = ['t']",
            arg("a") + "\ntools = ['u']\ndeny_tools = ['t']",
        ),
    ] {
        for (server, is_routed) in [(harmless, false), (harmful, true)] {
            let world = World::with_secrets(
                &format!("[servers.a]\n{server}"),
                "HOST=h\nURL=https://h\nNESTED='${HOST}'",
            );
            let text = world.ok(&format!("compile --dry-run {agent}")).stdout;
            assert_eq!(text.contains("\"serve\""), is_routed, "{agent}: {server}\n{text}");
        }
    }
}

#[test]
fn auggies_shell_gets_wmcps_own_words_quoted() {
    let world = World::new("[servers.\"it's mine\"]\ncommand = 'x'");
    let entry = &world.preview("auggie --via stdio")["it's mine"];
    let words = entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let line = format!("printf '%s|' {}", Vec::from_iter(words).join(" "));
    let shell = json!({"command": "sh", "args": ["-c", line]});
    assert_eq!(launch(&world, &shell, "/usr/bin:/bin"), "serve|it's mine|");
}

#[test]
fn kilo_takes_a_reference_only_in_its_user_file() {
    let world = World::with_secrets("[servers.a]\ncommand = 'x'\nenv.KEY = '${KEY}'", "KEY=hush");
    let user = world.preview("kilo-code --secrets reference --scope user");
    assert_eq!(user["a"]["environment"]["KEY"], "{env:KEY}");
    let project =
        testkit::Run::of(&mut world.twmcp("compile kilo-code --secrets reference --dry-run"));
    assert!(
        !project.stdout.contains("{env:") && !project.stdout.contains("hush"),
        "{}",
        project.stdout
    );
}

#[test]
fn a_file_that_the_agent_cannot_read_is_never_called_unchanged() {
    let cline = ".cline/data/settings/cline_mcp_settings.json";
    for (agent, file) in [
        ("zed", "project/.zed/settings.json"),
        ("amp", "project/.amp/settings.json"),
        ("droid", "project/.factory/mcp.json"),
        ("mistral-vibe", "project/.vibe/config.toml"),
        ("cline", cline),
    ] {
        let world = World::new(TWO);
        world.ok(&format!("compile {agent}"));
        let clean = world.read(file);
        world.write(file, format!("\u{feff}{clean}"));
        assert_has(&world.ok(&format!("compile {agent}")).stderr, &["byte order mark"]);
        assert_eq!(world.read(file), clean);
    }
    let world = World::new(TWO);
    world.write(cline, "{\n// mine\n}");
    assert_has(&world.fails("compile cline"), &["json:2:", "Comments are not allowed"]);
}

#[test]
fn goose_keeps_its_own_extensions_and_the_users_switch() {
    let own = "GOOSE_MODEL: m # mine\nextensions:\n  memory:\n    enabled: true\n    type: builtin\n    name: memory\n";
    let world = World::new("[servers.memory]\ncommand = 'one'");
    world.write(GOOSE, own);
    world.ok("compile goose --replace");
    let written = world.read(GOOSE);
    assert_has(&written, &[own, "  memory-mcp:\n    name: \"memory-mcp\"\n"]);

    world.write(GOOSE, written.replace("enabled: true\n    desc", "enabled: false\n    desc"));
    world.write(CONFIG, "[servers.memory]\ncommand = 'two'");
    world.ok("compile goose");
    assert_has(&world.read(GOOSE), &["cmd: \"two\"", "enabled: false"]);
    assert!(!world.ok("import").stderr.contains("skipped"));
    world.ok("compile goose --select none");
    assert_eq!(world.read(GOOSE), own);
}

#[test]
fn a_form_that_cannot_be_edited_is_left_alone_with_the_entry_to_paste() {
    let world =
        World::with_secrets("[servers.a]\ncommand = 'x'\nargs = ['${KEY}']", "KEY=hush-hush");
    let text = "mcp_servers: {z: {command: z}}\n";
    world.write(".hermes/config.yaml", text);
    let said = world.fails("compile hermes");
    assert_has(&said, &["mcp_servers:\n", "command: \"x\"", "<hidden 1>"]);
    assert!(!said.contains("hush"), "{said}");
    assert_eq!(world.read(".hermes/config.yaml"), text);
}

#[test]
fn vibe_goes_without_a_server_that_it_could_give_no_variables() {
    let world =
        World::new("[servers.a]\ncommand = 'x'\npass_env = ['KEY']\n[servers.b]\ncommand = 'x'");
    let run = world.ok("compile mistral-vibe --dry-run");
    assert_has(&run.stderr, &["skipped 'a'", "passes no variables on"]);
    assert_eq!(
        run.stdout,
        "[[mcp_servers]]\nname = \"b\"\ntransport = \"stdio\"\ncommand = [\"x\"]\n"
    );
}

#[test]
fn vibe_gets_no_headers_beside_auth() {
    let world = World::new("[servers.a]\nurl = 'https://h'\nheaders.A = '1'");
    world.write(VIBE, "[[mcp_servers]]\nname = 'a'\ntransport = 'http'\nurl = 'https://old'\nprompt = 'p'\nauth.type = 'static'\n");
    world.ok("compile mistral-vibe --scope user");
    let found: toml::Table = world.read(VIBE).parse().unwrap();
    let wanted = json!([{"name": "a", "transport": "streamable-http", "url": "https://h", "prompt": "p", "headers": {"A": "1"}}]);
    assert_eq!(json!(found["mcp_servers"]), wanted);
}

#[test]
fn names_that_an_agent_would_confuse_or_ignore_get_others() {
    let names = ["a-b", "a_b", "c_d", "1p", "e_"];
    let world = World::new(&names.map(|it| format!("[servers.{it}]\ncommand = 'x'\n")).concat());
    let pi = Vec::from_iter(world.preview("pi").as_object().unwrap().keys().cloned());
    assert!(pi[1].starts_with("a-b-"), "{pi:?}");
    assert_eq!([&pi[0], &pi[2], &pi[3], &pi[4]], ["a-b", "c_d", "1p", "e_"]);
    assert_has(&world.ok("compile grok --dry-run").stdout, &[".a_b]", ".mcp-1p]", ".e_mcp]"]);
}

#[test]
fn import_reads_each_agents_own_spelling() {
    let env = json!({"command": "x", "env": {"API_KEY": "${KEY}"}});
    let bearer = json!({"url": "https://h", "headers": {"Authorization": "Bearer ${KEY}"}});
    #[rustfmt::skip]
    let cases = [
        (".config/kilo/kilo.json", r#"{"mcp": {"a": {"type": "local", "command": ["x"], "environment": {"API_KEY": "{env:KEY}"}}}}"#, env.clone()),
        (".cline/data/settings/cline_mcp_settings.json", r#"{"mcpServers": {"a": {"command": "x", "env": {"API_KEY": "${env:KEY}"}}}}"#, env.clone()),
        (".config/amp/settings.json", r#"{"amp.mcpServers": {"a": {"command": "x", "env": {"API_KEY": "${KEY}"}}}}"#, env),
        (GOOSE, "extensions:\n  a:\n    type: stdio\n    cmd: x\n    args: [y]\n    envs: {MODE: m}\n    available_tools: []\n    timeout: 300\n", json!({"command": "x", "args": ["y"], "env": {"MODE": "m"}, "timeout": 300})),
        (".hermes/config.yaml", "mcp_servers:\n  a:\n    url: https://h\n    enabled: no\n    tools:\n      exclude: [t]\n", json!({"url": "https://h", "deny_tools": ["t"], "enabled": false})),
        (".openclaw/openclaw.json", "{mcp: {servers: {a: {command: 'x', toolFilter: {include: ['t']}}}}}", json!({"command": "x", "tools": ["t"]})),
        (VIBE, "[[mcp_servers]]\nname = 'a'\ntransport = 'http'\nurl = 'https://h'\nauth = { type = 'static', api_key_env = 'KEY' }\n", bearer.clone()),
        (".kimi-code/mcp.json", r#"{"mcpServers": {"a": {"url": "https://h", "bearerTokenEnvVar": "KEY"}}}"#, bearer),
        (".warp/.mcp.json", r#"{"mcpServers": {"a": {"command": "x", "working_directory": "/srv"}}}"#, json!({"command": "x", "cwd": "/srv"})),
        (".augment/settings.json", r#"{"mcpServers": {"a": {"command": "x", "args": ["y z"]}}}"#, json!({"command": "x", "args": ["y", "z"]})),
        (".augment/settings.json", r#"{"mcpServers": {"a": {"command": "x", "args": ["'y z'"]}}}"#, json!({"command": "sh", "args": ["-c", "x 'y z'"]})),
    ];
    for (file, text, wanted) in cases {
        let server = |config: &str| {
            let mut server = json!(config.parse::<toml::Table>().unwrap()["servers"]["a"]);
            server.as_object_mut().unwrap().retain(|key, _| key != "type" && key != "secrets");
            server
        };
        let world = World::default();
        world.write(file, text);
        assert_eq!(
            server(&world.ok(&format!("extract {}", world.path(file).display())).stdout),
            wanted,
            "{file}"
        );
        world.ok("import");
        assert_eq!(server(&world.read(CONFIG)), wanted, "{file}");
    }
}

#[test]
fn what_each_agent_gets_is_imported_as_the_same_server() {
    let config = "[servers.a]\ncommand = 'x'\nargs = ['y']\nenv.MODE = 'm'\n";
    for agent in agent_names() {
        let world = World::new(config);
        world.ok(&format!("compile {agent} --scope user"));
        for generated in [".local/state", ".config/twmcp"] {
            std::fs::remove_dir_all(world.path(generated)).unwrap();
        }
        world.ok(&format!("import {agent}"));
        let servers: Value = world.preview("cursor");
        assert_eq!(
            servers,
            json!({"a": {"command": "x", "args": ["y"], "env": {"MODE": "m"}}}),
            "{agent}"
        );
    }
}

#[test]
fn doctor_reports_a_server_that_two_names_load_twice() {
    let world = World::new("[servers.'my db']\ncommand = 'sh'\n[agents.grok]\n[agents.kimi-code]");
    world.ok("compile --all");
    let said = testkit::Run::of(&mut world.twmcp("doctor")).exits(1).stdout;
    let fault = "grok loads one server twice: as 'my-db', and as 'my db' from .mcp.json";
    assert_has(&said, &[fault, "twmcp rename 'my db' my-db"]);
    assert_eq!(said.matches("twice").count(), 1, "{said}");
    world.command(TWMCP).args(["rename", "my db", "my-db"]).output().unwrap();
    world.ok("doctor");
}

#[test]
fn qwen_code_gets_a_secret_only_from_an_uninstall() {
    const QWEN: &str = ".qwen/settings.json";
    let world = World::default();
    let secret = json!({"command": "x", "env": {"A_TOKEN": "planted-4f9a1c77"}});
    world.give(QWEN, json!({"a": secret, "plain": {"command": "y"}}));
    world.ok("import");
    for via in ["http", "direct"] {
        world.ok(&format!("compile qwen-code --via {via}"));
        assert_eq!(world.servers(QWEN)["a"]["command"], WMCP);
        let text = world.read(QWEN);
        assert!(!text.contains("planted") && !text.contains("Bearer"), "{text}");
    }
    assert_eq!(world.servers(QWEN)["plain"]["command"], "y");
    world.ok("uninstall --yes");
    assert_eq!(world.servers(QWEN)["a"], secret);
}
