//! Many clients on one child, and the cases in which they must not be.

use std::collections::HashSet;
use std::thread;

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, is_running, text_of};

use crate::*;

#[test]
fn fifty_clients_with_the_same_ids_each_get_their_own() {
    for child in CHILDREN {
        let gateway = Gateway::with(&trouble("a", child, ""));
        let visit = |index: usize| {
            let (mut client, tag) =
                (gateway.client("a", ERAS[index % 2]), format!("client {index}"));
            for _ in 0..3 {
                let params = json!({ "name": "sleep", "arguments": { "ms": 20, "tag": tag }, "_meta": { "progressToken": 1 } });
                assert_eq!(text_of(&client.request("tools/call", params)), tag);
                assert_eq!(client.expect("notifications/progress")["params"]["message"], tag);
            }
            assert!(client.leftovers().iter().all(|log| log["params"]["data"] == tag));
            pid(&mut client)
        };
        let pids: HashSet<u32> = thread::scope(|scope| {
            let visits: Vec<_> = (0..50).map(|index| scope.spawn(move || visit(index))).collect();
            visits.into_iter().map(|visit| visit.join().unwrap()).collect()
        });
        assert_eq!(pids.len(), 1);
    }
}

#[test]
fn a_cancellation_stays_within_its_session() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let call = first.begin_call("sleep", json!({ "ms": FOREVER }));
    eventually("it runs", || second.text("sleeping", json!({})) == "1");
    second.cancel(&call);
    assert_eq!(second.text("sleeping", json!({})), "1");
}

#[test]
fn a_resource_is_watched_until_its_last_subscriber_leaves() {
    for child in CHILDREN {
        let gateway = Gateway::with(&trouble("a", child, ""));
        let [mut first, mut second, mut bystander] =
            [0, 1, 2].map(|_| gateway.client("a", HANDSHAKE));
        subscribe(&mut first, HANDSHAKE, "x:y");
        subscribe(&mut second, HANDSHAKE, "x:y");
        first.request("resources/unsubscribe", json!({ "uri": "x:y" }));
        bystander.text("announce", updated("x:y"));
        second.expect("notifications/resources/updated");
        assert_eq!([first.leftovers(), bystander.leftovers()].concat(), [Value::Null; 0]);
        second.close();
        eventually("the child is told", || bystander.text("subscribed", json!({})).is_empty());
    }
}

/// The process and the root of a `wants-roots` child, for a client with this root.
fn place(client: &mut Client, root: &str) -> (String, String) {
    let text = client.text_answering("any", json!({}), |_| json!({ "roots": [{ "uri": root }] }));
    text.split_once(' ').map(|(pid, root)| (pid.to_owned(), root.to_owned())).unwrap()
}

#[test]
fn clients_with_different_roots_get_different_children() {
    for revision in ERAS {
        let gateway = Gateway::with(&trouble("a", "wants-roots", ""));
        let mut rootless = Client::http(gateway.service.at("/a")).open(revision, json!({}));
        rootless.tool_names();
        let [one, two, one_again] = ["file:///1", "file:///2", "file:///1"]
            .map(|root| place(&mut gateway.client("a", revision), root));
        assert_eq!((&*one.1, &*two.1), ("file:///1", "file:///2"));
        assert_ne!(one.0, two.0);
        assert_eq!(one, one_again);
        assert_eq!(place(&mut rootless, "").1, "nowhere");
    }
}

#[test]
fn a_stateless_client_lists_the_tools_of_the_child_that_it_calls_unless_that_is_in_doubt() {
    let gateway = Gateway::with(&trouble("a", "wants-roots", ""));
    let mut client = gateway.client("a", STATELESS);
    client.tool_names();
    for (root, listed) in [("file:///1", json!("file:///1")), ("file:///2", Value::Null)] {
        eventually("the child has asked", || place(&mut client, root).1 == root);
        assert_eq!(client.request("tools/list", json!({}))["result"]["roots"], listed);
    }
}

#[test]
fn calls_that_run_when_roots_are_first_wanted_get_them_if_they_all_have_the_same() {
    for (other_root, agreed) in [("file:///1", true), ("file:///2", false)] {
        let gateway = Gateway::with(&trouble("a", "handshake", ""));
        let [mut asker, mut sleeper] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
        begin_sleep(&mut sleeper);
        let call = asker.begin_call("ask", json!({ "question": { "method": "roots/list" } }));
        for (client, root) in [(&mut asker, "file:///1"), (&mut sleeper, other_root)] {
            let question = client.expect("roots/list");
            client.answer(&question, json!({ "roots": [{ "uri": root }] }));
        }
        let reply = asker.reply(&call);
        match agreed {
            true => assert_eq!(text_of(&reply), r#"{"roots":[{"uri":"file:///1"}]}"#),
            false => assert!(error_of(reply).contains("whose roots are meant")),
        }
    }
}

#[test]
fn a_client_whose_roots_change_is_served_with_the_new_ones() {
    let gateway = Gateway::with(&trouble("a", "wants-roots", "tools = ['any']"));
    let bridged =
        Client::stdio(&mut wmcp_serve(&gateway.sandbox, &["a"])).open(HANDSHAKE, capable());
    for mut client in [gateway.client("a", HANDSHAKE), bridged] {
        for root in ["file:///1", "file:///2"] {
            eventually("the child has the root", || place(&mut client, root).1 == root);
            client.notify("notifications/roots/list_changed", json!({}));
        }
    }
}

#[test]
fn a_stateless_client_keeps_a_child_that_asks_for_its_roots_late() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", STATELESS);
    let child = pid(&mut client).to_string();
    let roots = |root| move |_: &Value| json!({ "roots": [{ "uri": root }] });
    client.text_answering("ask", json!({ "question": { "method": "roots/list" } }), roots("x:1"));
    assert_ne!(client.text_answering("pid", json!({}), roots("x:2")), child);
    assert_eq!(client.text_answering("pid", json!({}), roots("x:1")), child);
}

#[test]
fn an_unshared_server_runs_once_for_each_session() {
    let gateway = Gateway::with(&trouble("a", "both", "share = false"));
    let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let (first_pid, second_pid) = (pid(&mut first), pid(&mut second));
    assert_ne!(first_pid, second_pid);
    first.close();
    eventually("its child stops with the session", || !is_running(first_pid));
    assert_eq!(pid(&mut second), second_pid);

    let mut stateless = gateway.client("a", STATELESS);
    stateless.begin("server/discover", json!({}));
    assert!(error_of(stateless.receive(|_| true)).contains("send `initialize`"));

    let named = |name| pid(&mut gateway.client(&format!("a?client={name}"), STATELESS));
    assert_eq!(named("one"), named("one"));
    assert_eq!(HashSet::from([named("one"), named("two"), second_pid]).len(), 3);
}

#[test]
fn a_child_of_both_eras_hears_each_client_in_its_own() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let [mut old, mut new] = ERAS.map(|revision| gateway.client("a", revision));
    let question = new.call("ask", elicit("Name?"));
    assert!(question["result"]["inputRequests"]["question"].is_object(), "{question}");
    assert_eq!(pid(&mut old), pid(&mut new));
}

#[test]
fn a_client_may_subscribe_to_ten_thousand_resources_and_no_more() {
    let gateway = Gateway::with(&trouble("a", "stateless", ""));
    let mut client = gateway.client("a", STATELESS);
    let uris: Vec<String> = (0..10_001).map(|index| format!("x:{index}")).collect();
    let filter = json!({ "resourceSubscriptions": uris });
    client.begin("subscriptions/listen", json!({ "notifications": filter }));
    let granted = client.expect("notifications/subscriptions/acknowledged");
    assert_eq!(granted["params"]["notifications"]["resourceSubscriptions"], json!(uris[..10_000]));
    eventually("the child has all", || {
        client.text("subscribed", json!({})).split(' ').count() == 10_000
    });
}

#[test]
fn the_least_used_child_makes_room_for_new_roots() {
    let gateway = Gateway::with(&trouble("a", "wants-roots", ""));
    let mut client = gateway.client("a", STATELESS);
    client.tool_names();
    eventually("the child has asked", || place(&mut client, "file:///0").1 == "file:///0");
    let first = place(&mut client, "file:///0").0.parse().unwrap();
    for root in (1..=64).map(|index| format!("file:///{index}")) {
        assert_eq!(place(&mut client, &root).1, root);
    }
    eventually("the first stops", || !is_running(first));
}
