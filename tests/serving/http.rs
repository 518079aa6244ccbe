use std::io::{BufRead, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use testkit::{Client, STATELESS, Sandbox, Service, Web, eventually, test_server, text_of};

use crate::{HANDSHAKE, echo, start, start_with_trouble};

const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;

fn in_new_session(web: Web) -> Web {
    web.with("Mcp-Session-Id", &web.post(INITIALIZE).header("Mcp-Session-Id"))
}

fn stateless(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {} });
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

/// Sends bytes as they are, and returns the connection.
fn send_raw(service: &Service, request: &str) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", service.port)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn status_line(mut socket: TcpStream) -> String {
    let mut line = [0; 12];
    socket.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[test]
fn curl_needs_no_handshake() {
    let service = start(&Sandbox::default(), &[]);
    assert_eq!(
        service.at("/health").get().json(),
        json!({ "status": "ok", "servers": ["example"] })
    );
    assert_eq!(
        text_of(&service.at("/example/").with("Accept", "*/*").post(&echo(1, "hi")).json()),
        "hi"
    );
    assert_eq!(service.at("/example").post("{").status, 400);
    assert_eq!(service.at("/example").get().status, 405);
    assert_eq!(service.at("/nothing").post(&echo(1, "hi")).status, 404);
    assert_eq!(
        service
            .at("/example")
            .with("MCP-Protocol-Version", "1999-01-01")
            .post(&echo(1, "hi"))
            .status,
        400
    );
}

#[test]
fn a_session_belongs_to_its_server_and_ends_with_delete() {
    let service = start(&Sandbox::default(), &["--personas"]);
    let session = in_new_session(service.at("/example"));
    assert_eq!(session.post(&echo(1, "hi")).status, 200);
    assert_eq!(
        Web { url: service.at("/personas").url, ..session.clone() }.post(&echo(1, "hi")).status,
        404
    );
    let stream = session.get();
    assert_eq!(session.send("DELETE", "").status, 200);
    assert_eq!(stream.text().trim(), "");
    assert_eq!(session.post(&echo(1, "hi")).status, 404);
    assert_eq!(service.at("/example/message?sessionId=guess").post(&echo(1, "hi")).status, 404);
}

#[test]
fn behind_a_proxy_the_sse_endpoint_is_relative_to_the_stream() {
    let service = start(&Sandbox::default(), &[]);
    for (path, header, expected) in [
        ("/example/sse", "X-Direct", "data: /example/message?"),
        ("/example/sse", "X-Forwarded-For", "data: message?"),
        ("/example/sse/", "Forwarded", "data: ../message?"),
    ] {
        let stream = service.at(path).with(header, "x").get();
        let data = stream.body.lines().map(Result::unwrap).find(|line| line.starts_with("data"));
        assert!(data.as_ref().unwrap().starts_with(expected), "{data:?}");
    }
}

#[test]
fn stateless_headers_must_repeat_the_body() {
    let service = start(&Sandbox::default(), &[]);
    let request = stateless("tools/call", json!({ "name": "ping" }));
    let (web, body) = (service.at("/example").mirroring(&request), request.to_string());
    assert_eq!(web.with("Mcp-Name", "=?base64?cGluZw==?=").post(&body).status, 200);
    for wrong in
        [web.with("Mcp-Name", "echo"), web.with("Mcp-Method", "ping"), service.at("/example")]
    {
        let response = wrong.post(&body);
        assert_eq!(
            (response.status, response.json()["error"]["code"].as_i64()),
            (400, Some(-32020))
        );
    }
}

#[test]
fn a_mirrored_argument_is_checked_before_any_client_has_listed_the_tools() {
    let sandbox = Sandbox::default();
    let config = format!("[servers.a]\ncommand = {:?}\n", test_server("fixture"));
    sandbox.write(".config/twmcp/config.toml", config);
    let service = start(&sandbox, &["--no-auth"]);
    let params = json!({ "name": "test_custom_header", "arguments": { "region": "us" } });
    let request = stateless("tools/call", params);
    for (client, header, status) in
        [("a", Some("eu"), 400), ("b", None, 400), ("c", Some("us"), 200)]
    {
        let web = service.at(&format!("/a?client={client}")).mirroring(&request);
        let web = header.map_or(web.clone(), |value| web.with("Mcp-Param-Region", value));
        assert_eq!(web.post(&request.to_string()).status, status, "{header:?}");
    }
}

#[test]
fn a_late_lack_of_a_capability_has_its_http_status() {
    let service = start_with_trouble(&Sandbox::default());
    let arguments = json!({ "after": 1000, "question": { "method": "sampling/createMessage" } });
    let request = stateless("tools/call", json!({ "name": "ask", "arguments": arguments }));
    let response = service.at("/trouble").mirroring(&request).post(&request.to_string());
    assert_eq!((response.status, response.json()["error"]["code"].as_i64()), (400, Some(-32021)));
}

#[test]
fn escapes_in_keys_and_protocol_fields_change_nothing() {
    let escaped = |request: &Value| {
        let parts = request.to_string();
        let parts = parts.split('"').enumerate().map(|(index, part)| match index % 2 {
            0 => part.to_owned(),
            _ => part.chars().map(|letter| format!("\\u{:04x}", letter as u32)).collect(),
        });
        parts.collect::<Vec<String>>().join("\"")
    };
    let service = start_with_trouble(&Sandbox::default());
    let params = json!({ "name": "sleep", "arguments": { "tag": "a" } });
    let mut call = stateless("tools/call", params);
    call["params"]["_meta"]["progressToken"] = 7.into();
    let mut plain = call.clone();
    plain["params"]["_meta"] = json!({ "progressToken": 7 });
    for request in [call, plain, serde_json::from_str(INITIALIZE).unwrap()] {
        let web = service.at("/trouble").mirroring(&request);
        let [expected, got] = [request.to_string(), escaped(&request)]
            .map(|body| web.post(&body).messages().collect::<Vec<_>>());
        assert!(expected.last().unwrap()["result"].is_object(), "{expected:?}");
        assert_eq!(got, expected);
    }
}

#[test]
fn streams_are_pinged() {
    let service = start(&Sandbox::default(), &["--sse-ping-ms", "250"]);
    let lines = service.at("/example/sse").get().body.lines().map(Result::unwrap);
    assert_eq!(lines.take(20).filter(|line| line == ": ping").take(3).count(), 3);
}

#[test]
fn disconnecting_cancels_a_stateless_call_but_not_one_in_a_session() {
    let service = start_with_trouble(&Sandbox::default());
    let mut watcher = Client::http(service.at("/trouble")).open(HANDSHAKE, json!({}));
    let params = json!({ "name": "sleep", "arguments": { "ms": 600_000 } });
    let session = in_new_session(service.at("/trouble"));
    drop(session.post(
        &json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string(),
    ));
    let request = stateless("tools/call", params);
    // Nothing can be written to a client that takes no stream, so only its socket tells.
    let headers = "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: sleep";
    let body = request.to_string();
    let head =
        format!("POST /trouble HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}", body.len());
    let response = send_raw(&service, &format!("{head}\r\n{headers}\r\n\r\n{body}"));
    eventually("both calls run", || watcher.text("sleeping", json!({})) == "2");

    drop(response);
    eventually("the stateless call stops", || watcher.text("sleeping", json!({})) == "1");
    session.send("DELETE", "");
    eventually("the session's call stops with it", || watcher.text("sleeping", json!({})) == "0");
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    let service = start(&Sandbox::default(), &[]);
    let socket = send_raw(
        &service,
        "POST /example HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n",
    );
    assert_eq!(status_line(socket), "HTTP/1.1 413");
    let large = "x".repeat(17 << 20);
    assert_eq!(
        text_of(&service.at("/example").post(&echo(1, &large)).messages().next().unwrap()).len(),
        large.len()
    );
}

#[test]
fn chunked_bodies_and_offers_to_upgrade_are_served() {
    let service = start(&Sandbox::default(), &[]);
    let (head, body) = ("POST /example HTTP/1.1\r\nHost: localhost\r\n", echo(1, "hi"));
    let length = body.len();
    let chunked =
        format!("{head}Transfer-Encoding: chunked\r\n\r\n{length:x}\r\n{body}\r\n0\r\n\r\n");
    let upgrade = format!("{head}Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n");
    let sized = format!("{upgrade}Content-Length: {length}\r\n\r\n{body}");
    for request in [chunked, sized] {
        assert_eq!(status_line(send_raw(&service, &request)), "HTTP/1.1 200");
    }
}

#[test]
fn clients_that_stall_delay_nobody() {
    let service = start(&Sandbox::default(), &[]);
    let (head, body) =
        ("POST /example HTTP/1.1\r\nHost: localhost\r\n", echo(1, &"x".repeat(8 << 20)));
    let _not_reading =
        send_raw(&service, &format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()));
    let _not_sending: Vec<_> = (0..20)
        .map(|_| send_raw(&service, &format!("{head}Content-Length: 5000\r\n\r\n{{")))
        .collect();
    assert_eq!(text_of(&service.at("/example").post(&echo(1, "hi")).json()), "hi");
}

#[cfg(target_os = "linux")]
#[test]
fn clients_that_vanish_leave_no_thread_behind() {
    let service = start(&Sandbox::default(), &["--sse-ping-ms", "0"]);
    let threads =
        || std::fs::read_dir(format!("/proc/{}/task", service.process.id())).unwrap().count();
    let listen = stateless("subscriptions/listen", json!({ "notifications": {} }));
    let web = service.at("/example");
    let open = |_| {
        [
            web.at("/sse").get(),
            in_new_session(web.clone()).get(),
            web.mirroring(&listen).post(&listen.to_string()),
        ]
    };
    let streams: Vec<_> = (0..20).map(open).collect();
    assert!(threads() >= 60);
    drop(streams);
    eventually("the threads end", || threads() < 20);
}
