//! What the hub does with servers that hang, and with what it cannot pass on as it is.

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually};

use crate::{REVISION, TOOLS_CHANGED, World, assert_has, echoed, offering, reading_tool, tool};

const SEARCH: &[&str] = &["--all", "--expose", "search"];

fn with(name: &str, key: &str, value: Value) -> Value {
    let mut tool = tool(name);
    tool[key] = value;
    tool
}

#[test]
fn a_server_that_hung_is_not_waited_for_until_it_has_answered_or_failed() {
    let world = World::new(&[]);
    let marks = || std::fs::read_dir(world.0.path(".cache/twmcp/hung")).map_or(0, Iterator::count);
    let waiting = |file| json!({ "tools": [tool("t")], "wait_for": world.0.path(file) });
    let tables = ["slow", "broken"].map(|name| world.server(name, waiting("go")));
    world.configure(&(tables.concat() + &world.server("good", offering(&["t"]))));
    assert_eq!(world.visit(&["--all"]), ["good_t"]);
    assert_eq!(marks(), 2);

    // Being stopped with the hub is no failure of theirs.
    assert_eq!(world.visit(&["--all"]), ["good_t"]);
    assert_eq!(marks(), 2);

    world.0.write("broken.json", "not JSON");
    let mut client = world.serve(&["--all"]);
    assert_eq!(client.tool_names(), ["good_t"]);
    world.0.write("go", "");
    client.expect(TOOLS_CHANGED);
    eventually("it has joined", || client.tool_names() == ["slow_t", "good_t"]);
    eventually("both are waited for again", || marks() == 0);
}

#[test]
fn a_definition_that_a_strict_client_would_reject_costs_only_its_tool() {
    let object = |key: &str, value: Value| json!({ "type": "object", key: value });
    let unfit = [
        ("inputSchema", json!({})),
        ("inputSchema", json!({ "type": "array" })),
        ("inputSchema", json!("object")),
        ("inputSchema", object("properties", json!({ "any": true }))),
        ("inputSchema", object("properties", json!([]))),
        ("inputSchema", object("required", Value::Null)),
        ("outputSchema", object("properties", json!({ "a": { "$ref": "#/$defs/Gone" } }))),
        ("description", Value::Null),
        ("title", json!(1)),
        ("annotations", json!({ "readOnlyHint": "true" })),
        ("icons", json!([{ "sizes": "48x48" }])),
        ("_meta", json!([])),
    ];
    let unfit = unfit.into_iter().zip(0..).map(|((key, it), n)| with(&format!("bad{n}"), key, it));
    let referring =
        json!({ "type": "object", "$defs": { "A": {} }, "items": { "$ref": "#/$defs/A" } });
    let fit = [json!({ "name": "bare" }), with("refers", "outputSchema", referring)];
    let prompts = json!([{ "name": "fine" }, { "name": "odd", "arguments": [{}] }]);
    let script = json!({ "tools": Value::from_iter(unfit.chain(fit)), "prompts": prompts });
    let world = World::new(&[("s", script)]);

    let logged = world.wmcp(&["tools", "--all"]).exits(0).stderr;
    assert_has(logged, &["'bad0' is left out", "'bad11' is left out", "`description`"]);
    let mut client = world.serve(&["--all"]);
    assert_eq!(client.tool_names(), ["s_bare", "s_refers"]);
    let bare = client.request("tools/list", json!({}))["result"]["tools"][0].take();
    assert_eq!(bare["inputSchema"], json!({ "type": "object" }));
    let prompts = client.request("prompts/list", json!({}))["result"]["prompts"].take();
    assert_eq!(prompts, json!([{ "name": "s_fine" }]));
}

#[test]
fn members_are_offered_neither_tasks_nor_extensions() {
    let optional = with("report", "execution", json!({ "taskSupport": "optional" }));
    let for_page = with("pay", "_meta", json!({ "ui": { "visibility": ["app"] } }));
    let for_both = with("cart", "_meta", json!({ "ui": { "visibility": ["app", "model"] } }));
    let script =
        json!({ "tools": [optional, for_page, for_both], "capabilities": { "tasks": {} } });
    let world = World::new(&[("s", script)]);
    let declared = json!({ "tasks": {}, "extensions": { "x/ui": {} }, "sampling": {} });
    for revision in [REVISION, STATELESS] {
        let open = |args: &[&str]| {
            Client::stdio(world.command(&["serve"]).args(args)).open(revision, declared.clone())
        };
        let mut flat = open(&["--all"]);
        assert_eq!(flat.tool_names(), ["s_report", "s_cart"]);
        assert!(!flat.request("tools/list", json!({})).to_string().contains("taskSupport"));
        let reply = flat.request("tools/call", json!({ "name": "s_report", "task": {} }));
        assert_eq!(echoed(&testkit::text_of(&reply))["params"], json!({ "name": "report" }));
        assert_eq!(flat.call("s_pay", json!({}))["error"]["code"], -32602);

        let mut search = open(SEARCH);
        assert!(!search.text("search", json!({ "query": "" })).contains("pay"));
        assert_eq!(search.call("call", json!({ "name": "s_pay" }))["result"]["isError"], true);
    }
    assert_eq!(world.received("s", "tools/call").len(), 2);
    let greetings = world.received("s", "initialize");
    assert!(!greetings.is_empty());
    for greeting in greetings {
        assert_eq!(greeting["params"]["capabilities"], json!({ "sampling": {} }));
    }
}

#[test]
fn a_name_never_passes_to_another_server() {
    let world = World::new(&[]);
    let mut owners = std::collections::HashMap::new();
    for servers in [&["my-db"][..], &["my-db", "myDb"], &["myDb"], &["MyDb", "my_db", "myDb"]] {
        world.configure(&String::from_iter(
            servers.iter().map(|it| world.server(it, offering(&["t"]))),
        ));
        for (name, server) in world.visit(&["--all"]).into_iter().zip(servers) {
            assert_eq!(*owners.entry(name).or_insert(server), server);
        }
    }
    assert_eq!((owners.len(), owners["myDb_t"]), (4, &"my-db"));
}

#[test]
fn all_instructions_begin_early_and_none_is_lost() {
    let long = |name: &str| String::from_iter((0..300).map(|n| format!("Régle {n} of {name}.\n")));
    let mut texts = Vec::from_iter((0..12).map(|n| (format!("s-x{n}"), long(&format!("s{n}")))));
    texts.push(("last".into(), "Ask before sending.".into()));
    let scripts = texts.iter().map(|(name, text)| (&**name, json!({ "instructions": text })));
    let world = World::new(&Vec::from_iter(scripts));
    let mut client = Client::stdio(&mut world.command(&["serve", "--all"]));
    let hello = json!({ "protocolVersion": REVISION, "capabilities": {} });
    let told = client.request("initialize", hello)["result"]["instructions"].take();
    let told = told.as_str().unwrap();
    for (_, text) in &texts {
        assert_has(&told[..told.floor_char_boundary(2000)], &[text.lines().next().unwrap()]);
        assert!(text.lines().all(|line| told.matches(line).count() == 1));
    }
}

#[test]
fn what_models_send_is_taken_where_its_meaning_is_plain() {
    let properties = json!({
        "count": { "type": "integer" },
        "open": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
        "ids": { "type": "array", "items": { "type": "number" } },
        "note": { "type": ["string", "integer"] },
    });
    let schema = json!({ "type": "object", "properties": properties });
    let world = World::new(&[(
        "s",
        json!({ "tools": [with("t", "inputSchema", schema), reading_tool("u")] }),
    )]);
    let mut client = world.serve(SEARCH);
    for (given, sent) in [
        (
            json!({ "name": "s_t", "count": "5", "open": "true" }),
            json!({ "count": 5, "open": true }),
        ),
        (json!({ "name": ["s_t"], "args": { "ids": "7" } }), json!({ "ids": [7] })),
        (
            json!({ "tool": "s_t", "arguments": "{\n\"ids\": \"[1,\\n2]\"}" }),
            json!({ "ids": [1, 2] }),
        ),
        (
            json!({ "name": "s_t", "arguments": { "note": "5" }, "count": 1 }),
            json!({ "count": 1, "note": "5" }),
        ),
        (json!({ "name": "s_t", "arguments": "" }), json!({})),
    ] {
        assert_eq!(echoed(&client.text("call", given))["params"]["arguments"], sent);
    }
    for (given, fault) in [
        (json!({ "name": "s_t", "count": "five" }), "of type integer"),
        (json!({ "name": "s_t", "arguments": { "count": 1 }, "count": 2 }), "given twice"),
        (json!({ "name": ["s_t", "s_u"] }), "one tool"),
    ] {
        assert_has(client.call("call", given), &[fault, r#""isError":true"#]);
    }
    assert_eq!(world.received("s", "tools/call").len(), 5);

    let one = client.text("search", json!({ "query": ["u"], "limit": "1", "server": ["s"] }));
    assert_eq!(one.lines().count(), 2, "{one}");
    for names in [
        json!({ "names": "s_t" }),
        json!({ "name": "s_t" }),
        json!({ "names": r#"["s_u", "s_t"]"# }),
    ] {
        assert_has(client.text("describe", names), &[r#""name":"s_t""#]);
    }
}
