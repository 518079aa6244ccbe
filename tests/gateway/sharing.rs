//! Who gets which process.

use std::collections::HashSet;
use std::thread;

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, text_of};

use crate::*;

#[test]
fn fifty_clients_with_the_same_ids_each_get_their_own() {
    for child in CHILDREN {
        let gateway = Gateway::with(&trouble("a", child, "share = true"));
        let visit = |index: usize| {
            let (mut client, tag) =
                (gateway.client("a", ERAS[index % 2]), format!("client {index}"));
            for _ in 0..3 {
                let params = json!({ "name": "sleep", "arguments": { "ms": 20, "tag": tag }, "_meta": { "progressToken": 1 } });
                assert_eq!(text_of(&client.request("tools/call", params)), tag);
                assert_eq!(client.expect("notifications/progress")["params"]["message"], tag);
            }
            // A stateless client has no stream but those of its calls.
            let is_session = ERAS[index % 2] == HANDSHAKE;
            let strays =
                if is_session { unasked(&mut client) } else { client.unread.clone().into() };
            assert_eq!(strays, [Value::Null; 0]);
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
    let gateway = Gateway::with(&trouble("a", "handshake", "share = true"));
    let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let call = first.begin_call("sleep", json!({ "ms": FOREVER }));
    eventually("it runs", || second.text("sleeping", json!({})) == "1");
    second.cancel(&call);
    assert_eq!(second.text("sleeping", json!({})), "1");
}

#[test]
fn a_resource_is_watched_until_its_last_subscriber_leaves() {
    for child in CHILDREN {
        let gateway = Gateway::with(&trouble("a", child, "share = true"));
        let [mut first, mut second, mut bystander] =
            [0, 1, 2].map(|_| gateway.client("a", HANDSHAKE));
        subscribe(&mut first, HANDSHAKE, "x:y");
        subscribe(&mut second, HANDSHAKE, "x:y");
        first.request("resources/unsubscribe", json!({ "uri": "x:y" }));
        bystander.text("announce", updated("x:y"));
        second.expect("notifications/resources/updated");
        assert_eq!([unasked(&mut first), unasked(&mut bystander)].concat(), [Value::Null; 0]);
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
fn a_first_call_finds_its_own_clients_roots_in_place() {
    let gateway = Gateway::with(&trouble("a", "wants-roots", ""));
    for revision in [ERAS, ERAS].concat() {
        for root in ["file:///1", "file:///2"] {
            assert_eq!(place(&mut gateway.client("a", revision), root).1, root);
        }
        assert_eq!(place(&mut gateway.client_with("a", revision, json!({})), "").1, "nowhere");
    }
}

#[test]
fn each_client_has_a_child_of_its_own_unless_nothing_tells_it_from_others() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let session = || pid(&mut gateway.client("a", HANDSHAKE));
    let named = |name| pid(&mut gateway.client(&format!("a?client={name}"), STATELESS));
    let bare = || pid(&mut Client::http(gateway.service.at("/a")));
    assert_eq!((named("one"), bare()), (named("one"), bare()));
    assert_eq!(HashSet::from([session(), session(), named("one"), named("two"), bare()]).len(), 5);

    let mut unnamed = Client::http(gateway.service.at("/a")).open(STATELESS, json!({}));
    unnamed.begin("server/discover", json!({}));
    assert!(error_of(unnamed.receive(|_| true)).contains("send `initialize`"));
}

#[test]
fn with_share_every_kind_of_client_has_the_same_child() {
    let gateway =
        Gateway::with(&trouble("a", "both", "share = true\noverrides.zed.tools = ['pid']"));
    let mut first = gateway.client("a", HANDSHAKE);
    let child = pid(&mut first);
    first.close();
    let web = || Client::http(gateway.service.at("/a"));
    let others = [
        gateway.client("a?agent=zed", HANDSHAKE),
        gateway.client("a", STATELESS),
        web().open(STATELESS, json!({})),
        web(),
    ];
    assert_eq!(others.map(|mut client| pid(&mut client)), [child; 4]);
}
