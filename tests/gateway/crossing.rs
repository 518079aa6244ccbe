//! Every feature crosses, between either era of client and of server, on every route.

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, text_of};

use crate::*;

/// Runs `check` with a fresh client, and its revision, on each way to a troublemaker.
fn on_every_route(check: impl Fn(&mut Client, &str) + Sync) {
    let filter =
        "tools = ['pid', 'echo', 'big', 'sleep', 'sleeping', 'ask', 'announce', 'subscribed']";
    std::thread::scope(|scope| {
        for (child, revision) in
            CHILDREN.into_iter().flat_map(|child| ERAS.map(|revision| (child, revision)))
        {
            let check = &check;
            let route = move || {
                let gateway = Gateway::with(&trouble("a", child, filter));
                let url = |path| gateway.service.at(path).url;
                let routes = [
                    ("Streamable HTTP", Client::http(gateway.service.at("/a?client=http"))),
                    ("legacy SSE", Client::sse(gateway.service.at("/a"))),
                    ("stdio", Client::stdio(&mut wmcp_serve(&gateway.sandbox, &["a"]))),
                    (
                        "stdio to a remote of both eras",
                        Client::stdio(&mut wmcp_serve(
                            &gateway.sandbox,
                            &[&url("/a?client=bridged")],
                        )),
                    ),
                    (
                        "stdio to a remote with sessions",
                        Client::stdio(&mut wmcp_serve(&gateway.sandbox, &[&url("/a")])),
                    ),
                    (
                        "stdio to a legacy SSE remote",
                        Client::stdio(&mut wmcp_serve(&gateway.sandbox, &[&url("/a/sse")])),
                    ),
                ];
                for (route, client) in routes {
                    println!("{revision} client, {child} child: {route}");
                    let mut client = client.open(revision, capable());
                    let child = pid(&mut client);
                    check(&mut client, revision);
                    let roots = |_: &Value| json!({ "roots": [{ "uri": "roots/list" }] });
                    assert_eq!(
                        client.text_answering("pid", json!({}), roots),
                        child.to_string(),
                        "the connection was not kept"
                    );
                }
            };
            std::thread::Builder::new()
                .name(format!("{revision} client, {child} child"))
                .spawn_scoped(scope, route)
                .unwrap();
        }
    });
}

#[test]
fn payloads_and_errors() {
    on_every_route(|client, revision| {
        let numbers: Value = serde_json::from_str(
            r#"{"n":9223372036854775807,"m":-12345678901234567890123,"d":0.10000000000000000001}"#,
        )
        .unwrap();
        assert_eq!(
            client.call("echo", numbers.clone())["result"]["structuredContent"].to_string(),
            numbers.to_string()
        );
        let error = client.request("resources/read", json!({ "uri": "x:y" }))["error"].take();
        assert_eq!(
            (&error["code"], &error["data"]["uri"]),
            (&json!(if revision == STATELESS { -32602 } else { -32002 }), &json!("x:y"))
        );
    });
}

#[test]
fn progress_logs_and_cancellation() {
    on_every_route(|client, revision| {
        let mut params = json!({ "name": "sleep", "arguments": { "ms": FOREVER, "tag": "mine" }, "_meta": { "progressToken": "token" } });
        if revision == STATELESS {
            params["_meta"]["io.modelcontextprotocol/logLevel"] = json!("info");
        }
        let call = client.begin("tools/call", params);
        assert_eq!(
            client.expect("notifications/progress")["params"],
            json!({ "progress": 1, "message": "mine", "progressToken": "token" })
        );
        assert_eq!(client.expect("notifications/message")["params"]["data"], "mine");
        if client.cancel(&call) {
            eventually("the child stops working", || client.text("sleeping", json!({})) == "0");
        }
    });
}

#[test]
fn sampling_elicitation_and_roots() {
    on_every_route(|client, _| {
        let sample = json!({ "question": { "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 1 } } });
        let roots = json!({ "question": { "method": "roots/list" } });
        for arguments in [elicit("Name?"), sample, roots.clone(), roots] {
            let answer = json!({ "roots": [{ "uri": arguments["question"]["method"] }] });
            let text = client.text_answering("ask", arguments.clone(), |question| {
                assert_eq!(question["method"], arguments["question"]["method"]);
                assert_eq!(
                    question["params"]["message"],
                    arguments["question"]["params"]["message"]
                );
                answer.clone()
            });
            assert_eq!(text, answer.to_string());
        }
    });
}

#[test]
fn list_changes_and_subscriptions() {
    on_every_route(|client, revision| {
        subscribe(client, revision, "file:///wanted");
        assert_eq!(client.text("subscribed", json!({})), "file:///wanted");
        for event in [
            updated("file:///wanted-not"),
            updated("file:///wanted/below"),
            json!({ "method": "notifications/tools/list_changed" }),
        ] {
            client.text("announce", event);
        }
        assert_eq!(
            client.expect("notifications/resources/updated")["params"]["uri"],
            "file:///wanted/below"
        );
        client.expect("notifications/tools/list_changed");
    });
}

#[test]
fn a_ten_megabyte_result() {
    let gateway = Gateway::with(&trouble("big", "both", ""));
    let url = gateway.service.at("/big").url;
    let mut client =
        Client::stdio(&mut wmcp_serve(&gateway.sandbox, &[&url])).open(HANDSHAKE, json!({}));
    assert_eq!(text_of(&client.call("big", json!({ "bytes": 10_000_000 }))).len(), 10_000_000);
}

#[test]
fn a_client_is_never_asked_what_it_has_not_declared() {
    for (child, revision) in
        CHILDREN.into_iter().flat_map(|child| ERAS.map(|revision| (child, revision)))
    {
        let gateway = Gateway::with(&trouble("a", child, ""));
        let mut client = gateway.client_with("a", revision, json!({}));
        assert!(error_of(client.call("ask", elicit("Name?"))).contains("supports elicitation"));
        assert_eq!(client.unread, [Value::Null; 0]);
    }
}

#[test]
fn a_parked_call_is_resumed_once_and_only_by_its_own_request() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", STATELESS);
    let state = client.call("ask", elicit("Name?"))["result"]["requestState"].take();
    let retry = |tool: &str, state: &Value, answers: Value| json!({ "name": tool, "requestState": state, "inputResponses": answers });
    let answers = json!({ "input-1": { "action": "decline" } });

    assert!(
        error_of(client.request("tools/call", retry("pid", &state, answers.clone())))
            .contains("requestState")
    );
    let asked_again =
        client.request("tools/call", retry("ask", &state, json!({})))["result"].take();
    assert_eq!(asked_again["inputRequests"]["input-1"]["params"]["message"], "Name?");
    assert!(
        error_of(client.request("tools/call", retry("ask", &state, answers.clone())))
            .contains("requestState")
    );
    assert_eq!(
        text_of(&client.request("tools/call", retry("ask", &asked_again["requestState"], answers))),
        r#"{"action":"decline"}"#
    );
}
