//! The hub as four tools.

use serde_json::{Value, json};
use testkit::{Client, eventually, is_running, signal};

use crate::{World, assert_has, echoed, offering, reading_tool, tool};

const SEARCH: &[&str] = &["--all", "--expose", "search"];

fn tracker() -> Value {
    let properties = json!({ "title": { "type": "string" }, "labels": { "type": "array" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["title"] });
    let create = json!({ "name": "create_issue", "description": "Opens a ticket. It is public.", "inputSchema": schema });
    json!({ "tools": [reading_tool("list_issues"), create, tool("issue"), tool("delete_issue")] })
}

#[track_caller]
fn refusal(client: &mut Client, tool: &str, arguments: Value) -> String {
    let reply = client.call(tool, arguments);
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    reply["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

#[test]
fn four_small_tools_name_the_servers_and_say_which_of_them_writes() {
    let world = World::new(&[("tracker", tracker()), ("files", offering(&["read"]))]);
    let tools = world.serve(SEARCH).request("tools/list", json!({}))["result"]["tools"].take();
    let hints = |it: &Value| json!([it["name"], it["annotations"]["readOnlyHint"]]);
    assert_eq!(
        tools.as_array().unwrap().iter().map(hints).collect::<Value>(),
        json!([["search", true], ["describe", true], ["call_read", true], ["call", false]])
    );
    assert_eq!(tools[3]["annotations"]["destructiveHint"], true);
    assert_has(&tools[0]["description"], &["tracker, files"]);
    assert!(tools.to_string().len() < 1500);
}

#[test]
fn search_shows_the_best_in_full_and_starts_nothing() {
    let world = World::new(&[("tracker", tracker()), ("files", offering(&["read", "issue"]))]);
    world.visit(SEARCH);
    let mut client = world.serve(SEARCH);

    let reply = client.text("search", json!({ "query": "issues", "server": "tracker" }));
    assert_has(&reply, &["tracker_create_issue(title, labels?): Opens a ticket"]);
    assert!(!reply.contains("files_"));
    let reply = client.text("search", json!({ "query": "make a new ticket", "limit": 2 }));
    assert_has(&reply, &[r#""required":["title"]"#, "It is public."]);
    assert_eq!(reply.lines().count(), 5, "{reply}");

    for (query, first) in [
        ("files_issue", "files_issue"),
        ("files/issue", "files_issue"),
        ("Delete-Issue", "tracker_delete_issue"),
        ("create a ticket with a title, or use list_issues", "tracker_list_issues [read-only]"),
    ] {
        assert_eq!(client.text("search", json!({ "query": query })).lines().next(), Some(first));
    }
    assert_has(client.text("search", json!({ "query": "weather" })), &["No tool matches"]);
    assert_has(client.text("search", json!({ "query": "", "server": "files" })), &["files_issue"]);
    assert_has(
        refusal(&mut client, "search", json!({ "query": "x", "server": "traker" })),
        &["'tracker'"],
    );

    let names = json!({ "names": ["tracker_create_issue", "files_raed"] });
    assert_has(client.text("describe", names), &["labels", "the nearest are files_read"]);
    assert_eq!([world.starts("tracker"), world.starts("files")], [1, 1]);
}

#[test]
fn a_wrong_name_gets_the_nearest_and_wrong_arguments_the_schema() {
    let world = World::new(&[("tracker", tracker())]);
    let mut client = world.serve(SEARCH);
    let name = "tracker_create_issue";
    assert_has(refusal(&mut client, "call", json!({ "name": "create_issue" })), &[name]);
    for (call, fault) in [
        (json!({ "name": name }), "`title` is missing"),
        (json!({ "name": name, "arguments": { "title": 1 } }), "of type string"),
        (json!({ "name": name, "arguments": [] }), "must be an object"),
        (json!({ "name": name, "arguments": { "title": "x" }, "tag": 1 }), "no argument `tag`"),
    ] {
        assert_has(refusal(&mut client, "call", call), &[fault, r#""required":["title"]"#]);
    }
    assert!(world.received("tracker", "tools/call").is_empty());

    let content = json!([{ "type": "text", "text": "Input validation error: labels" }]);
    let arguments = json!({ "title": "x", "result": { "isError": true, "content": content } });
    let call = json!({ "name": name, "arguments": arguments });
    assert_has(refusal(&mut client, "call", call), &["error: labels", r#""required""#]);

    let answer = client.text("call", json!({ "name": name, "arguments": r#"{"title":"x"}"# }));
    assert_eq!(
        echoed(&answer)["params"],
        json!({ "name": "create_issue", "arguments": { "title": "x" } })
    );
}

#[test]
fn call_read_believes_the_running_server_and_the_config_but_not_the_catalog() {
    let world = World::new(&[]);
    let marking = |name| json!({ "tools": [reading_tool(name), tool("a"), tool("b"), tool("c")] });
    world.configure(&(world.server("s", marking("a")) + "read_only = ['c']"));
    world.visit(SEARCH);
    world.script("s", marking("b"));

    let mut client = world.serve(SEARCH);
    assert_has(refusal(&mut client, "call_read", json!({ "name": "s_a" })), &["not marked"]);
    for name in ["s_b", "s_c", "s_b"] {
        client.text("call_read", json!({ "name": name }));
    }
    let listings = world.received("s", "tools/list").len();
    client.text("call_read", json!({ "name": "s_b" }));
    assert_eq!(world.received("s", "tools/list").len(), listings);

    world.script("s", marking("a"));
    let child = world.received("s", "start")[1]["pid"].as_u64().unwrap() as u32;
    signal(child, "KILL");
    eventually("it is gone", || !is_running(child));
    eventually("the next one is asked", || {
        client.call("call_read", json!({ "name": "s_b" })).to_string().contains("not marked")
    });
    assert_eq!(world.received("s", "tools/call").len(), 4);
}

#[test]
fn a_filtered_tool_is_neither_found_nor_called() {
    let world = World::new(&[]);
    let rules = "deny_tools = ['delete_issue']\nread_only = ['delete_issue']";
    world.configure(&(world.server("tracker", tracker()) + rules));
    let mut client = world.serve(SEARCH);
    let name = "tracker_delete_issue";
    for query in [name, "delete", ""] {
        assert!(!client.text("search", json!({ "query": query })).contains("delete"));
    }
    assert!(!refusal(&mut client, "call", json!({ "name": "tracker_delet_issue" })).contains(name));
    refusal(&mut client, "describe", json!({ "names": [name] }));
    refusal(&mut client, "call", json!({ "name": name }));
    refusal(&mut client, "call_read", json!({ "name": name }));
    assert_eq!(world.serve(&["--all"]).call(name, json!({}))["error"]["code"], -32602);
    world.wmcp(&["call", "--all", name]).exits(1);
    assert!(!world.wmcp(&["search", name]).stdout.contains("delete"));
    // In this mode, approving the four tools must not let any other be called.
    assert_eq!(client.call("tracker_issue", json!({}))["error"]["code"], -32602);
    assert!(world.received("tracker", "tools/call").is_empty());
}

#[test]
fn a_tool_that_an_edit_filters_is_no_longer_described() {
    let world = World::new(&[("tracker", tracker())]);
    let mut client = world.serve(SEARCH);
    let names = json!({ "names": ["tracker_issue"] });
    client.text("describe", names.clone());
    world.configure(&(world.server("tracker", tracker()) + "deny_tools = ['issue']"));
    eventually("it is gone", || {
        client.call("describe", names.clone())["result"]["isError"] == true
    });
}

#[test]
fn a_search_says_which_servers_it_lacks() {
    let world = World::new(&[]);
    world.configure(
        &(world.server("a", offering(&["t"])) + "[servers.b]\ncommand = 'no-such-program'"),
    );
    let reply = world.serve(SEARCH).text("search", json!({ "query": "t" }));
    assert_has(reply, &["a_t", "Not searched: b", "no-such-program"]);
}

#[test]
fn the_mode_is_the_flags_then_the_agents_then_the_configs() {
    let world = World::new(&[]);
    let server = world.server("a", offering(&["t"]));
    world.configure(&format!("expose = 'search'\nagents.codex.expose = 'flat'\n{server}"));
    assert_eq!(world.visit(&["--all"])[0], "search");
    assert_eq!(world.visit(&["--all", "--agent", "codex"]), ["a_t"]);
    assert_eq!(world.visit(&["--all", "--expose", "flat"]), ["a_t"]);
}
