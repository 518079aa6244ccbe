//! `twmcp show`.

use serde_json::{Value, json};

use crate::world::*;

fn details(world: &World, operands: &str) -> Value {
    serde_json::from_str(&world.ok(&format!("show {operands} --json")).stdout).unwrap()
}

#[test]
fn it_tells_where_a_server_and_its_variables_come_from() {
    let world = World::with_secrets(
        "[projects.'~/project'.servers.db]\ndeny_tools = ['drop_*']\nsandbox.hosts = ['db.test']",
        "MINE=planted",
    );
    world.write(
        "project/.twmcp.toml",
        "\n[servers.db]\ncommand = 'sh'\nargs = ['${workspaceFolder}', '${LEVEL:-info}']\n\
         env = { TOKEN = '${MINE}', URL = '${DB_URL}' }\ntimeout = 5",
    );
    assert_has(&world.ok("show db").stdout, &["is not trusted", ".twmcp.toml:2 (the team's)"]);
    world.ok("trust --yes");
    assert_has(
        &world.ok("get db").stdout,
        &[
            "(yours, in this project)",
            &format!("sh {} '${{LEVEL:-info}}'", world.real("project")),
            "/bin/sh\n",
            "TOKEN=${MINE}",
            "DB_URL: not set; run `twmcp secret set DB_URL`",
            "LEVEL: default",
            "MINE: ~/.config/twmcp/secrets.env",
            "never: drop_*",
            "hosts: db.test",
            "timeout = 5",
        ],
    );
    let json = details(&world, "db");
    assert_eq!((&json["layer"], &json["fault"]), (&json!("project"), &Value::Null));
    assert_eq!(json["refinements"][0]["layer"], "local");
    assert_has(&world.fails("show bd"), &["unknown server 'bd'"]);
    assert_eq!(world.ok("list").stdout, world.ok("servers").stdout);
}

#[test]
fn it_tells_how_each_agent_reaches_it() {
    let world = World::new(
        "scope = 'user'\n[agents.cursor]\n[agents.codex]\n[agents.claude-code]\n[agents.zed]\n\
         [servers.a]\ncommand = 'npx'\nargs = ['a']\noverrides.codex.args = ['b']",
    );
    for flags in ["cursor", "codex --via stdio", "claude-code --via hub"] {
        world.ok(&format!("compile {flags}"));
    }
    assert_has(
        &world.ok("show a").stdout,
        &[
            "npx a\n",
            "not locked",
            "cursor: directly, in ~/.cursor/mcp.json\n",
            "codex: through wmcp, in ~/.codex/config.toml\n",
            "claude-code: through the hub, in ~/.claude.json as ",
            "zed: no entry",
        ],
    );
    let json = details(&world, "a --agent codex");
    assert_eq!(json["definition"]["args"], json!(["b"]));
    assert_eq!(json["agents"].as_array().unwrap().len(), 1);
    assert_eq!(json["agents"][0]["entries"][0]["via"], "stdio");
}

#[test]
fn it_shows_no_secret() {
    let world = World::with_secrets(
        "[servers.a]\ncommand = 'x --token planted-1'\nenv.KEY = '${K:-planted-2}'\n\
         args = ['${S}', '--password', 'planted-3', 'db://u:planted-4@h', 'planted-5', '${NONE}']\n\
         [servers.b]\nurl = 'https://h/?token=planted-6'\nheaders.Authorization = 'Bearer ${S}'\n\
         auth.oauth = { client_id = 'me', client_secret = 'planted-7' }",
        "S=planted-5",
    );
    for line in ["show a", "show a --json", "show b", "show b --json"] {
        let said = world.ok(line).stdout;
        assert!(said.contains("${S}") && !said.contains("planted"), "{said}");
    }
}
