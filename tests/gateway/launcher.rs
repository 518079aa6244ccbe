//! `wmcp serve NAME`, and tool filters.

use serde_json::json;
use testkit::{Client, Run, Service, eventually, is_running};

use crate::*;

#[test]
fn a_server_that_is_not_lazy_follows_edits() {
    let sandbox = configured(&format!(
        "env_file = 'secrets.env'\n{}",
        trouble("a", "both", "lazy = false\ncwd = '~/.config'\nenv.KEY = '${KEY}'")
    ));
    sandbox.write(".config/twmcp/secrets.env", "KEY='a$b #c'\n");
    let mut client = Client::stdio(&mut wmcp_serve(&sandbox, &["a"])).open(HANDSHAKE, json!({}));
    assert!(client.text("env", json!({})).contains("KEY=a$b #c\n"));
    assert!(client.text("cwd", json!({})).ends_with("/.config"));
    sandbox.write(".config/twmcp/secrets.env", "KEY=other\n");
    client.expect("notifications/tools/list_changed");
    assert!(client.text("env", json!({})).contains("KEY=other\n"));
}

#[test]
fn a_tools_list_is_enforced_in_listing_and_in_calling() {
    let gateway = Gateway::with(
        &(trouble(
            "a",
            "both",
            "tools = ['pid', 'echo', 'env']\ndeny_tools = ['env']\noverrides.cursor.tools = ['cwd']",
        ) + &trouble("b", "both", "tools = []")),
    );
    let stdio =
        |args| Client::stdio(&mut wmcp_serve(&gateway.sandbox, args)).open(HANDSHAKE, json!({}));
    let cases: [(Client, &[&str]); 6] = [
        (gateway.client("a", STATELESS), &["echo", "pid"]),
        (gateway.client("a?agent=codex", HANDSHAKE), &["echo", "pid"]),
        (gateway.client("a?agent=cursor", HANDSHAKE), &["cwd"]),
        (gateway.client("b", HANDSHAKE), &[]),
        (stdio(&["a"]), &["echo", "pid"]),
        (stdio(&["a", "--agent", "cursor"]), &["cwd"]),
    ];
    for (mut client, tools) in cases {
        assert_eq!(client.tool_names(), tools);
        assert_eq!(error_of(client.call("env", json!({}))), "unknown tool: env");
    }

    let mut client = stdio(&["a"]);
    client.send_text(r#"{"jsonrpc":"2.0","id":"twice","method":"tools/call","params":{"name":"echo","name":"env"}}"#);
    assert_eq!(error_of(client.reply(&json!("twice"))), "unknown tool: env");
}

#[test]
fn a_bridged_child_ends_with_the_input() {
    let sandbox = configured(&trouble("a", "both", "tools = ['pid', 'grandchild']"));
    let mut client = Client::stdio(&mut wmcp_serve(&sandbox, &["a"])).open(HANDSHAKE, json!({}));
    let processes = [pid(&mut client), client.text("grandchild", json!({})).parse().unwrap()];
    assert_eq!(client.close(), Some(0));
    eventually("both are gone", || !processes.into_iter().any(is_running));
}

#[test]
fn mistakes_are_named() {
    let sandbox = configured("[servers.github]\ncommand = 'no-such-program'");
    let cases: [(&[&str], &str); 5] = [
        (&["github", "--gateway", "localhost:1"], "as in http://localhost"),
        (&["githbu"], "did you mean 'github'"),
        (&["example", "--config", "missing.toml"], "missing.toml"),
        (&["http://localhost/", "--header", "Key: ${UNSET}"], "UNSET is not set"),
        (&["github", "--gateway", "http://example.invalid"], "must be on localhost"),
    ];
    for (args, cause) in cases {
        let run = Run::of(&mut wmcp_serve(&sandbox, args)).exits(1);
        assert!(run.stderr.contains(cause) && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn the_bridge_to_the_gateway_finds_the_token_itself() {
    let sandbox = configured(&trouble("'a b+c'", "both", "overrides.zed.tools = ['pid']"));
    let service = Service::start(&mut wmcp_http(&sandbox));
    let args = ["a b+c", "--gateway", &service.at("/").url, "--agent", "zed"];
    assert_eq!(
        Client::stdio(&mut wmcp_serve(&sandbox, &args)).open(HANDSHAKE, json!({})).tool_names(),
        ["pid"]
    );
}

#[test]
fn a_server_that_cannot_start_fails_the_call_with_the_cause() {
    let wmcp = env!("CARGO_BIN_EXE_wmcp");
    let sandbox = configured(&format!(
        "servers.b.command = 'no-such-program'\n[servers.a]\ncommand = {wmcp:?}\nargs = ['serve', 'a']"
    ));
    for (name, cause) in [("a", "starts itself"), ("b", "command not found: no-such-program")] {
        let client = Client::stdio(&mut wmcp_serve(&sandbox, &[name]));
        let error = error_of(client.open(STATELESS, json!({})).call("any", json!({})));
        assert!(error.contains(cause), "{error}");
    }
}
