//! What load balancers, proxies and rate limits put between us and a server.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use testkit::Run;

use crate::*;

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
fn cookies_are_sent_back_for_the_length_of_a_session() {
    let remote = remote(|seen| {
        let id = &seen.json()["id"];
        match seen.json()["params"]["name"].as_str() {
            Some("set") => Some(Answer::json(text(id, "")).header("Set-Cookie", "node=7; Path=/")),
            Some("unset") => {
                let expired = "node=; Path=/; Expires=Thursday, 01-Jan-70 00:00:01 GMT";
                Some(Answer::json(text(id, "")).header("Set-Cookie", expired))
            }
            Some("get") => Some(Answer::json(text(id, seen.header("Cookie")))),
            Some("end") => Some(refusal(seen, 200, -30001)),
            _ => is_ping(seen).then(|| Answer::new(404, "")),
        }
    });
    let sandbox = Sandbox::default();
    let mut command = wmcp(&sandbox, &["serve", &remote.url, "--header", "Cookie: mine=1"]);
    let mut client = Client::stdio(&mut command).open(HANDSHAKE, json!({}));
    client.text("set", json!({}));
    client.text("unset", json!({}));
    assert_eq!(client.text("get", json!({})), "mine=1");
    client.text("set", json!({}));
    assert_eq!(client.text("get", json!({})), "mine=1; node=7");
    client.call("end", json!({}));
    assert_eq!(client.text("get", json!({})), "mine=1");
}

/// Answers with a text of this many bytes, and says that it is compressed in this way.
fn compressed(seen: &Seen, length: usize, encoding: &str) -> Answer {
    let reply = text(&seen.json()["id"], "?").to_string().replace('?', &"x".repeat(length));
    let mut body = GzEncoder::new(Vec::new(), Compression::fast());
    body.write_all(reply.as_bytes()).unwrap();
    Answer::new(200, body.finish().unwrap()).header("Content-Encoding", encoding)
}

#[test]
fn a_compressed_reply_is_read_within_the_size_limit() {
    let remote = remote(|seen| match seen.json()["params"]["name"].as_str()? {
        "huge" => Some(compressed(seen, 65 << 20, "gzip")),
        encoding => Some(compressed(seen, 5, encoding)),
    });
    let sandbox = Sandbox::default();
    let mut client = bridge(&sandbox, &remote);
    assert_eq!(client.text("gzip", json!({})), "xxxxx");
    assert_fails(client.call("br", json!({})), "compressed with br");
    assert_fails(client.call("huge", json!({})), "64 MiB at most");
}

#[test]
fn retry_after_is_honoured_for_a_greeting_and_a_listing_and_reported_for_a_call() {
    let (greetings, listings) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let remote = remote(move |seen| {
        let later = |status, seconds| Some(refusal(seen, status, 1).header("Retry-After", seconds));
        match seen.json()["method"].as_str()? {
            "initialize" if greetings.fetch_add(1, SeqCst) == 0 => later(503, "0"),
            "tools/list" if listings.fetch_add(1, SeqCst) == 0 => later(429, "1"),
            "tools/list" => {
                Some(Answer::json(reply(&seen.json()["id"], "result", json!({ "tools": [] }))))
            }
            "prompts/list" => later(429, "3600"),
            "tools/call" => later(429, "2"),
            _ => None,
        }
    });
    let sandbox = Sandbox::default();
    let mut client = bridge(&sandbox, &remote);
    assert!(client.tool_names().is_empty());
    assert_fails(client.request("prompts/list", json!({})), "try again in 3600 s");
    assert_fails(client.call("any", json!({})), "try again in 2 s");
    assert_eq!(remote.seen(is_call).len(), 1);
}

#[test]
fn a_refusal_shows_the_servers_reason_masked_and_cut_short() {
    let remote = StandIn::new(|seen| {
        let key = seen.header("X-Api-Key");
        // The second key stands where the text is cut.
        let message = format!("no X-Workspace\nfor {key} {} {key} and so on", "-".repeat(270));
        let error = reply(&Value::Null, "error", json!({ "code": -32000, "message": message }));
        Answer::new(400, error.to_string())
    });
    let sandbox = Sandbox::default();
    let mut command = wmcp(&sandbox, &["tools", &remote.url, "--header", "X-Api-Key: ${KEY}"]);
    let said = Run::of(command.env("KEY", "SECRET-0123456789")).exits(1).stderr;
    assert!(said.contains("HTTP 400") && said.contains("(\"no X-Workspace for *** --"), "{said}");
    assert!(said.contains("…\")") && !said.contains("SE") && !said.contains("so on"), "{said}");
}
