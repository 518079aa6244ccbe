use std::fs::File;

use serde_json::{Value, json};
use testkit::Run;
use testkit::stand_in::{Answer, StandIn};

use crate::{SECRET, TROUBLE, World, assert_has, json_of};

fn call(tool: &str, arguments: Value, flags: &[&str]) -> Run {
    World::new(TROUBLE).wmcp(&[&["call", "trouble", tool, &arguments.to_string()], flags].concat())
}

#[test]
fn tools_are_listed_with_their_arguments() {
    let tool = json!({
        "name": "find\u{1b}[0m\nforged",
        "description": "Finds issues.\n\nSlowly.",
        "annotations": { "readOnlyHint": true },
        "inputSchema": { "required": ["query"], "properties": {
            "query": { "type": "string", "description": "What to look for" },
            "state": { "enum": ["open", "closed"], "default": "open" },
            "labels": { "type": "array", "items": { "type": ["string", "integer"] } },
            "after": { "anyOf": [{ "$ref": "#/$defs/Date" }, { "type": "null" }] },
            "extra": true,
        } },
    });
    let tools = json!([tool]);
    let result =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "tools": tools });
    let server = StandIn::new(move |seen| {
        Answer::json(json!({ "jsonrpc": "2.0", "id": seen.json()["id"], "result": result }))
    });
    let world = World::new("");
    let expected = r#"find\u001b[0m\u000aforged  (read-only)
  Finds issues.

  Slowly.
    query: string, required
      What to look for
    state: "open" | "closed", default "open"
    labels: (string | integer)[]
    after: Date | null
    extra: any

1 tool in SIZE B
"#
    .replace("SIZE", &tools[0].to_string().len().to_string());
    assert_eq!(world.wmcp(&["tools", &server.url]).exits(0).stdout, expected);
    assert_eq!(json_of(&world.wmcp(&["tools", &server.url, "--json"]).exits(0)), tools);
}

#[test]
fn every_page_of_tools_is_listed() {
    let world = World::new(&TROUBLE.replace("SECRET =", "SPARE_TOOLS = '2500', SECRET ="));
    let tools = json_of(&world.wmcp(&["tools", "trouble", "--json"]).exits(0));
    assert_eq!(tools.as_array().unwrap().last().unwrap()["name"], "spare2499");
}

#[test]
fn a_result_is_printed_item_by_item() {
    let content = json!([
        { "type": "text", "text": "one\r\n\ttwo\u{7}\u{1b}]0;title" },
        { "type": "image", "mimeType": "image/png", "data": "AAAAAA==" },
        { "type": "resource", "resource": { "uri": "a:b", "text": "inside\n" } },
        { "type": "resource", "resource": { "uri": "a:c", "blob": "AAAA" } },
        { "type": "resource_link", "uri": "a:d", "name": "d" },
    ]);
    assert_eq!(
        call("result", json!({ "content": content }), &[]).exits(0).stdout,
        "one\r\n\ttwo\\u0007\\u001b]0;title\n[image, image/png, 4 B]\ninside\n[resource, a:c, 3 B]\n[resource_link, a:d]\n"
    );
    let structured = call("result", json!({ "content": [], "structuredContent": { "a": 1 } }), &[]);
    assert_eq!(structured.exits(0).stdout, "{\"a\":1}\n");
}

#[test]
fn json_keeps_the_result_exact() {
    let arguments: Value =
        serde_json::from_str(r#"{"n":12345678901234567890.10,"s":"\u009b\u007f\n"}"#).unwrap();
    let run = call("echo", arguments.clone(), &["--json"]).exits(0);
    assert_eq!(json_of(&run)["structuredContent"], arguments);
    assert!(!run.stdout.trim_end().contains(char::is_control));
}

#[test]
fn every_kind_of_failure_exits_with_1() {
    let failure = json!({ "isError": true, "content": [{ "type": "text", "text": "no\u{1b}" }] });
    let run = call("result", failure.clone(), &[]).exits(1);
    assert_eq!((&*run.stdout, &*run.stderr), ("", "wmcp: the tool failed: no\\u001b\n"));
    assert_eq!(json_of(&call("result", failure.clone(), &["--json"]).exits(1)), failure);

    let error = json!({ "code": 7, "message": format!("bad key {SECRET}") });
    assert_eq!(call("error", error.clone(), &[]).exits(1).stderr, "wmcp: bad key ***\n");
    let printed = json_of(&call("error", error, &["--json"]).exits(1));
    assert_eq!(printed, json!({ "error": { "code": 7, "message": "bad key ***" } }));

    assert_has(&call("ecoh", json!({}), &[]).exits(1).stderr, &["did you mean 'echo'?"]);
    assert_has(&call("die", json!({}), &[]).exits(1).stderr, &["my last words: ***"]);
    assert_has(
        &call("sleep", json!({ "ms": 600_000 }), &["--timeout", "1"]).exits(1).stderr,
        &["in time"],
    );
    let question = json!({ "question": { "method": "elicitation/create", "params": {} } });
    assert_has(
        &call("ask", question, &[]).exits(1).stderr,
        &["a client that supports elicitation"],
    );
}

#[test]
fn a_misspelt_tool_gets_a_suggestion_where_it_is_reported_as_a_tools_error() {
    let result = json!({ "protocolVersion": "2025-11-25", "tools": [{ "name": "divide" }], "isError": true });
    let server = StandIn::new(move |seen| {
        Answer::json(json!({ "jsonrpc": "2.0", "id": seen.json()["id"], "result": result }))
    });
    let complaint = |tool| World::new("").wmcp(&["call", &server.url, tool]).exits(1).stderr;
    assert_has(&complaint("divde"), &["did you mean 'divide'?"]);
    assert!(!complaint("divide").contains("did you mean"));
}

#[test]
fn arguments_are_optional_and_may_come_from_stdin() {
    let world = World::new("");
    assert_eq!(world.wmcp(&["call", "example", "ping"]).exits(0).stdout, "pong\n");
    let file = File::open(world.0.write("arguments", "\u{feff}{\r\n\"message\": \"hi\"\r\n}\r\n"))
        .unwrap();
    assert_eq!(
        Run::of(world.command(&["call", "example", "echo", "-"]).stdin(file)).exits(0).stdout,
        "hi\n"
    );
}

#[test]
fn arguments_on_several_lines_reach_a_child() {
    let run = World::new(TROUBLE).wmcp(&["call", "trouble", "echo", "{\"a\": [\n1,\r\n2]}"]);
    assert_eq!(run.exits(0).stdout, "{\"a\":[1,2]}\n");
}

#[test]
fn arguments_that_are_no_object_are_refused_unquoted() {
    for arguments in [format!("\"{SECRET}\""), format!("{{key: {SECRET}}}"), "[]".into(), "".into()]
    {
        let run = World::new("").wmcp(&["call", "example", "echo", &arguments]).exits(2);
        assert!(
            run.stderr.contains("must be a JSON object") && !run.stderr.contains(SECRET),
            "{run:?}"
        );
    }
}

#[test]
fn a_call_that_the_config_forbids_names_the_rule() {
    let world = World::new(&format!("{TROUBLE}tools = ['e*']\ndeny_tools = ['env']"));
    let complaint = |tool| world.wmcp(&["call", "trouble", tool]).exits(1).stderr;
    assert_eq!(complaint("env"), "wmcp: the `deny_tools` of 'trouble' rules out env\n");
    assert_eq!(complaint("pid"), "wmcp: the `tools` of 'trouble' does not list pid\n");
}
