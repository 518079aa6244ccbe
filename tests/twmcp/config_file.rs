//! The config and the dotenv file, as people write them.

use serde_json::json;
use testkit::Run;

use crate::world::*;

#[test]
fn errors_give_file_line_and_key() {
    for (config, expected) in [
        ("[servers.a]\ncomand = 'x'", ":2: servers.a.comand: unknown key; did you mean 'command'?"),
        (
            "[servers.a]\ncommand = 'x'\n[servers.a.sandbox]\ndeny_tools = []",
            ":4: servers.a.sandbox.deny_tools: unknown key here; it belongs in the server's own table",
        ),
        ("[server.a]\ncommand = 'x'", ":1: server: unknown key; did you mean 'servers'?"),
        (
            "[servers.a]\ncommand = 'x'\nargs = 'abc'",
            ":3: servers.a.args: expected a list of strings, found string",
        ),
        ("[servers.a]\ntype = 'htpp'", ":2: servers.a.type: must be one of"),
        ("\n[servers.a]\ntype = 'http'", ":2: servers.a: an http or sse server needs `url`"),
        (
            "[servers.a]\nurl = 'example.com'",
            ":2: servers.a.url: must start with http:// or https://",
        ),
        (
            "[servers.a]\nurl = 'http://h'\nheaders.X = \"a\\nb\"",
            ":3: servers.a.headers.X: holds a line break",
        ),
        (
            "[servers.a]\ncommand = 'x'\n[servers.a.overrides.curser]",
            ":3: servers.a.overrides.curser: unknown agent 'curser'; did you mean 'cursor'?",
        ),
        (
            "[servers.a]\nurl = 'http://h'\nheaders.'Authorization: Bearer planted' = ''",
            ":3: servers.a.headers: has an invalid header name",
        ),
        ("[servers.a]\ncommand = '${A:-${B}}'", ":2: servers.a.command: variables do not nest"),
        (
            "[servers.a]\nurl = 'http://h'\nauth.aws.region = 'r'",
            ":3: servers.a.auth.aws: needs `service`",
        ),
        (
            "[agents.zedd]\nenabled = false",
            ":1: agents.zedd: unknown agent 'zedd'; did you mean 'zed'?",
        ),
        ("[agents.mine]\nlike = 'zed'", ":1: agents.mine: a new agent needs `config_path`"),
        (
            "servers.a.command = 'x'\nagents.claude-code.config_path = 'folder/'",
            ":2: agents.claude-code.config_path: must name a file",
        ),
        (
            "via = 'stdoi'",
            ":1: via: must be one of: auto, direct, stdio, http, hub; did you mean 'stdio'?",
        ),
        ("[servers.a]\ncommand = 'x'\n[servers.a]", ":3: invalid TOML: duplicate key"),
        ("# nothing yet", " defines no servers"),
    ] {
        assert_has(
            &World::new(config).fails("compile claude-code"),
            &[&format!("config.toml{expected}")],
        );
    }
}

#[test]
fn what_a_web_page_did_to_pasted_text_is_named_or_undone() {
    for (line, cause) in [("command\u{a0}= 'x'", "no-break space"), ("command = “x”", "curly")]
    {
        let world = World::new(&format!("[servers.a]\n{line}"));
        assert_has(&world.fails("compile cursor"), &["config.toml:2: invalid TOML", cause]);
    }
    let world = World::default();
    let refused = world.piped("add -", "claude mcp add a -e LEVEL=“info” -- x").exits(1);
    assert_has(&refused.stderr, &["stdin:1: it has curly quotes"]);
    world.piped("add -", "claude mcp add a \\\r  -- x 'it’s'\r").exits(0);
    assert_eq!(world.preview("cursor")["a"]["args"][0], "it’s");
}

#[test]
fn only_selected_servers_must_resolve_and_all_gaps_come_at_once() {
    let world = World::new(
        "[servers.a]\ncommand = '${ONE}'\nenv.X = '${TWO}'\n\
         [servers.b]\ncommand = 'x'\noverrides.intellij.args = ['${THREE}']\n\
         [servers.c]\ncommand = 'x'\n",
    );
    let error = world.fails("compile --all");
    assert_has(
        &error,
        &[
            ":2: servers.a.command: ONE is",
            ":3: servers.a.env.X: TWO is",
            ":6: servers.b.overrides.intellij.args: THREE is",
        ],
    );
    assert_eq!(error.matches("is not set").count(), 3);
    assert!(!world.path(MCP_JSON).exists());
    world.ok("compile claude-code --select b,c");
}

#[test]
fn the_environment_beats_the_dotenv_file_which_beats_the_default() {
    let world = World::with_secrets(
        "[servers.a]\ncommand = '~/x'\nargs = ['${A:-d}', '${B:-d}', '${C:-d}', '${E:-d}', '$${A} $A ${env:A}', '${R}', 7]",
        "A=file\nB=file\nE=\nR=${A}\n",
    );
    Run::of(world.twmcp("compile claude-desktop").env("A", "shell")).exits(0);
    let args = ["shell", "file", "d", "", "${A} $A ${env:A}", "${A}", "7"];
    assert_eq!(world.servers(DESKTOP)["a"], json!({"command": world.path("x"), "args": args}));
}

#[test]
fn dotenv_lines_read_as_their_writer_meant() {
    for (text, expected) in [
        ("\u{feff}X=a\r\n", "a"),
        ("\n  # note\nexport  X = a b  # note\n", "a b"),
        ("X=a#b$c", "a#b$c"),
        ("X=#a", "#a"),
        ("X= # note", ""),
        ("X", ""),
        ("X=1\nX=a=b", "a=b"),
        ("X='a #$b\\n' # it's a note", "a #$b\\n"),
        (r#"X="a\"b\$c\\" # "note""#, r#"a"b$c\"#),
        (r#"X="C:\new\""#, r"C:\new\"),
        ("X='it's'", "it's"),
        (r#"X='it'\''s Jo'"'"'s' # note"#, "it's Jo's"),
        (r"X=$'a\r\n\'b' # note", "a\r\n'b"),
        (r"X=$'a'b", "$'a'b"),
        (r#"X="{"a":"b"}""#, r#"{"a":"b"}"#),
        ("X=\"one\r\ntwo\"\r\nY=1", "one\ntwo"),
    ] {
        let world = World::with_secrets("[servers.a]\ncommand = 'x'\nenv.V = '${X}'", text);
        assert_eq!(world.preview("claude-desktop")["a"]["env"]["V"], expected, "{text}");
    }
    for (text, expected) in [
        ("A=1\nX: value", "secrets.env:2: expected NAME=value"),
        ("X=\"open\nY=\"b\"", "secrets.env:1: a quote is never closed"),
        ("X\0=\0a\0", "secrets.env: not UTF-8 text"),
    ] {
        assert_has(&World::with_secrets(TWO, text).fails("compile cursor"), &[expected]);
    }
}

#[test]
fn a_config_from_a_windows_editor_gives_the_same_result() {
    let saved = World::new(&format!("\u{feff}{}", TWO.replace('\n', "\r\n")));
    assert_eq!(saved.preview("cursor"), World::new(TWO).preview("cursor"));
}

#[test]
fn an_override_replaces_whole_fields_and_leaves_nothing_of_another_type() {
    let world = World::new(
        "[servers.a]\nurl = 'https://h/mcp'\nheaders = { A = '1', B = '2' }\n\
         overrides.cursor.headers = { C = '3' }\n\
         overrides.claude-desktop = { type = 'stdio', command = 'bridge' }\n\
         overrides.zed.enabled = false\n",
    );
    assert_eq!(world.preview("cursor")["a"]["headers"], json!({"C": "3"}));
    assert_eq!(world.preview("claude-desktop")["a"], json!({"command": "bridge"}));
    assert_eq!(world.preview("zed"), json!({}));
}

#[test]
fn xdg_is_honoured_without_losing_the_old_place() {
    let world = World::new(TWO);
    let list = || Run::of(world.twmcp("servers").env("XDG_CONFIG_HOME", world.path("xdg"))).stdout;
    assert_has(&list(), &["a  "]);
    world.write("xdg/twmcp/config.toml", "[servers.moved]\ncommand = 'x'");
    assert_has(&list(), &["moved"]);
}
