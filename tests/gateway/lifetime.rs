//! How long a child lives, and how it ends.

use serde_json::json;
use testkit::{Client, STATELESS, eventually, is_running, test_server};

use crate::*;

/// The process of a troublemaker in one of its quirks.
fn quirky_pid(client: &mut Client) -> u32 {
    client.text("any", json!({})).replace(" nowhere", "").parse().unwrap()
}

/// A server that ignores the end of its input, below a shell that does not `exec` it.
fn wrapped(script: &str) -> String {
    let script = script.replace("SERVER", &format!("{:?} outstays", test_server("troublemaker")));
    format!("[servers.a]\ncommand = 'sh'\nargs = ['-c', {:?}]\n", format!("{script}; true"))
}

#[test]
fn a_child_starts_on_first_use_and_its_client_hears_when_it_is_replaced() {
    let marker = "[servers.marker]\ncommand = 'sh'\nargs = ['-c', 'touch ~/started']\n";
    let gateway = Gateway::with(&(trouble("a", "both", "idle_timeout = 1") + marker));
    let mut client = gateway.client("a", HANDSHAKE);
    assert_eq!(client.text("sleep", json!({ "ms": 2000, "tag": "not idle" })), "not idle");
    let first = pid(&mut client);
    eventually("it stops", || !is_running(first));
    assert_ne!(pid(&mut client), first);
    client.receive(|it| it["params"]["data"].as_str().is_some_and(|it| it.ends_with("being idle")));
    gateway.service.logged("a: the server was started afresh");
    assert!(!gateway.sandbox.path("started").exists());
    gateway.client("marker", STATELESS).call("any", json!({}));
    assert!(gateway.sandbox.path("started").exists());
}

#[test]
fn a_child_stops_with_its_session() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let children = [pid(&mut first), pid(&mut second)];
    begin_sleep(&mut first);
    first.close();
    eventually("it stops", || !is_running(children[0]));
    assert_eq!(pid(&mut second), children[1]);
}

#[test]
fn the_longest_idle_child_without_a_stream_makes_room_and_no_other() {
    let gateway = Gateway::with(&(trouble("a", "plain", "") + &trouble("b", "plain", "")));
    let visit = |revision| {
        let mut client = gateway.client_with("a", revision, json!({}));
        (quirky_pid(&mut client), client)
    };
    let mut sessions: Vec<_> = (0..62).map(|_| visit(HANDSHAKE)).collect();
    let [older, newer] = [visit(STATELESS).0, visit(STATELESS).0];
    sessions.push(visit(HANDSHAKE));
    eventually("the older one stops", || !is_running(older));
    assert!(is_running(newer));
    sessions.push(visit(HANDSHAKE));

    let mut late = gateway.client("a", STATELESS);
    assert!(error_of(late.call("any", json!({}))).contains("runs 64 times already"));
    assert!(sessions.iter().all(|(child, _)| is_running(*child)));
    quirky_pid(&mut gateway.client_with("b", HANDSHAKE, json!({})));
    sessions[0].1.close();
    eventually("there is room", || late.call("any", json!({}))["result"].is_object());
}

#[test]
fn no_child_or_grandchild_outlives_a_stop() {
    let mut gateway = Gateway::with(&(trouble("a", "both", "") + &trouble("b", "outstays", "")));
    let mut client = gateway.client("a", HANDSHAKE);
    let processes = [
        pid(&mut client),
        client.text("grandchild", json!({})).parse().unwrap(),
        quirky_pid(&mut gateway.client("b", HANDSHAKE)),
    ];
    assert!(processes.into_iter().all(is_running));
    assert_eq!(gateway.service.stop(), Some(0));
    eventually("all are gone", || !processes.into_iter().any(is_running));
}

#[test]
fn a_wrapped_server_has_its_time_to_clean_up_after_its_wrapper_has_gone() {
    let script = "(trap 'sleep 0.6; touch ~/flushed' TERM; SERVER; true)";
    let mut gateway = Gateway::with(&wrapped(script));
    let mut client = gateway.client("a", HANDSHAKE);
    quirky_pid(&mut client);
    gateway.service.stop();
    assert!(gateway.sandbox.path("flushed").exists());
}

#[test]
fn a_wrapped_server_does_not_outlive_a_killed_gateway() {
    let gateway = Gateway::with(&wrapped("trap '' TERM HUP; SERVER"));
    let mut client = gateway.client("a", HANDSHAKE);
    let server = quirky_pid(&mut client);
    drop(gateway);
    eventually("it is gone", || !is_running(server));
}
