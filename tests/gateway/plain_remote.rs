//! Remotes written by hand, with habits that our own server does not have.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen, StandIn};
use testkit::{Client, Sandbox};

use crate::*;

/// Numbers its sessions from 1, and leaves to `answer` whatever that has an answer for.
fn remote(answer: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static) -> StandIn {
    let sessions = AtomicUsize::new(0);
    StandIn::new(move |seen| {
        answer(seen).unwrap_or_else(|| match seen.json()["method"].as_str() {
            Some("initialize") => {
                let result =
                    json!({ "protocolVersion": HANDSHAKE, "capabilities": { "tools": {} } });
                let session = sessions.fetch_add(1, SeqCst) + 1;
                Answer::json(reply(&seen.json()["id"], "result", result))
                    .header("Mcp-Session-Id", &session.to_string())
            }
            Some("tools/call" | "ping") => {
                Answer::json(text(&seen.json()["id"], seen.header("Mcp-Session-Id")))
            }
            Some(_) => Answer::new(202, ""),
            None => Answer::new(405, ""),
        })
    })
}

fn reply(id: &Value, key: &str, value: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, key: value })
}

fn text(id: &Value, text: &str) -> Value {
    reply(id, "result", json!({ "content": [{ "type": "text", "text": text }] }))
}

fn refusal(seen: &Seen, status: u16, code: i64) -> Answer {
    let error = json!({ "code": code, "message": "no" });
    Answer::new(status, reply(&seen.json()["id"], "error", error).to_string())
}

fn is_call(seen: &Seen) -> bool {
    seen.json()["method"] == "tools/call"
}

fn bridge(sandbox: &Sandbox, remote: &StandIn) -> Client {
    let url = format!("{}/mcp", remote.url);
    Client::stdio(&mut wmcp_serve(sandbox, &[&url])).open(HANDSHAKE, json!({}))
}

const REFUSALS: [(u16, i64); 5] =
    [(404, -32001), (404, -32603), (400, -32000), (400, -32600), (400, -32602)];

#[test]
fn a_forgotten_session_is_replaced_however_the_server_words_it() {
    let sandbox = Sandbox::default();
    for (status, code) in REFUSALS {
        let remote = remote(move |seen| {
            let forgotten = seen.header("Mcp-Session-Id") == "1" && seen.json().get("id").is_some();
            forgotten.then(|| refusal(seen, status, code))
        });
        let mut client = bridge(&sandbox, &remote);
        let calls = [0; 8].map(|_| client.begin_call("any", json!({})));
        for call in calls {
            assert_eq!(testkit::text_of(&client.reply(&call)), "2", "{status} {code}");
        }
        assert_eq!(
            remote.seen(|seen| is_call(seen) && seen.header("Mcp-Session-Id") == "2").len(),
            8
        );
    }
}

#[test]
fn a_call_that_fails_in_the_same_words_is_not_repeated_and_costs_no_session() {
    let sandbox = Sandbox::default();
    for (status, code) in REFUSALS {
        let remote =
            remote(move |seen| seen.body.contains("fails").then(|| refusal(seen, status, code)));
        let mut client = bridge(&sandbox, &remote);
        assert_eq!(client.call("fails", json!({}))["error"]["code"], code);
        assert_eq!(remote.seen(is_call).len(), 1, "{status} {code}");
        assert_eq!(client.text("any", json!({})), "1");
    }
}

#[test]
fn a_call_whose_connection_drops_is_not_repeated() {
    let sandbox = Sandbox::default();
    let remote = remote(|seen| seen.body.contains("drops").then(Answer::hang_up));
    let mut client = bridge(&sandbox, &remote);
    assert!(error_of(client.call("drops", json!({}))).contains("closed"));
    assert_eq!(remote.seen(is_call).len(), 1);
    assert_eq!(client.text("any", json!({})), "1");
}

#[test]
fn a_redirect_is_followed_within_the_origin_and_kept_only_if_it_is_for_good() {
    let (sandbox, elsewhere) = (Sandbox::default(), remote(|_| None));
    let foreign = elsewhere.url.clone();
    let remote = remote(move |seen| {
        let location = match (seen.path(), seen.json()["params"]["name"].as_str()) {
            ("/mcp", _) => "mcp/",
            ("/mcp/", Some("once")) => "../once",
            (_, Some("foreign")) => &foreign,
            (_, Some("circles")) => "/mcp/",
            _ => return None,
        };
        Some(Answer::new(307, "").header("Location", location))
    });
    let mut client = bridge(&sandbox, &remote);
    assert_eq!(["once", "any"].map(|tool| client.text(tool, json!({}))), ["1", "1"]);
    let paths: Vec<_> = remote.seen(is_call).into_iter().map(|seen| seen.target).collect();
    assert_eq!(paths, ["/mcp/", "/once", "/mcp/"]);
    for tool in ["foreign", "circles"] {
        assert!(error_of(client.call(tool, json!({}))).contains("HTTP 307"));
    }
    assert!(elsewhere.seen(|_| true).is_empty());
}

#[test]
fn a_stream_is_resumed_for_as_long_as_the_server_has_us_poll() {
    let (sandbox, polls) = (Sandbox::default(), AtomicUsize::new(0));
    let remote = remote(move |seen| {
        let events = match seen.header("Last-Event-ID").parse::<Value>() {
            _ if is_call(seen) => format!("id: {}\r\nretry: 0\r\ndata:\r\n\r\n", seen.json()["id"]),
            Ok(id) => match polls.fetch_add(1, SeqCst) {
                ..5 => String::new(),
                5 => format!("data: {}\n\n", text(&id, "at last")),
                _ => return Some(Answer::new(404, "")),
            },
            Err(_) => return None,
        };
        Some(Answer::new(200, events).header("Content-Type", "text/event-stream"))
    });
    let mut client = bridge(&sandbox, &remote);
    assert_eq!(client.text("any", json!({})), "at last");
    assert!(error_of(client.call("any", json!({}))).contains("broke off"));
    assert_eq!(remote.seen(is_call).len(), 2);
}

/// Refuses to be listened to, and never has enough input.
fn stateless_remote() -> StandIn {
    StandIn::new(|seen| {
        let result = match seen.json()["method"].as_str() {
            Some("server/discover") => {
                let capabilities = json!({ "tools": { "listChanged": true } });
                json!({ "supportedVersions": [STATELESS], "capabilities": capabilities })
            }
            Some("tools/call") => {
                let questions = json!({ "more": { "method": "roots/list" } });
                json!({ "resultType": "input_required", "inputRequests": questions })
            }
            Some("initialize") => return Answer::new(400, ""),
            _ => return Answer::new(503, ""),
        };
        Answer::json(reply(&seen.json()["id"], "result", result))
    })
}

#[test]
fn a_listen_request_that_fails_is_made_ever_less_often() {
    let (sandbox, remote) = (Sandbox::default(), stateless_remote());
    let began = std::time::Instant::now();
    let _client = bridge(&sandbox, &remote);
    testkit::eventually("the fifth comes", || {
        remote.seen(|seen| seen.json()["method"] == "subscriptions/listen").len() >= 5
    });
    assert!(began.elapsed().as_millis() >= 500 + 1000 + 2000);
}

#[test]
fn a_call_gets_a_hundred_rounds_of_input() {
    let (sandbox, remote) = (Sandbox::default(), stateless_remote());
    let mut client =
        Client::stdio(&mut wmcp_serve(&sandbox, &[&remote.url])).open(HANDSHAKE, capable());
    let call = client.begin_call("any", json!({}));
    for _ in 0..100 {
        let question = client.expect("roots/list");
        client.answer(&question, json!({ "roots": [] }));
    }
    assert!(error_of(client.reply(&call)).contains("after 100 rounds"));
}
