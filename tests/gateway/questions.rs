//! A handshake-era child names no call when it logs or asks. Each such message reaches the client
//! whose child it is, and no other.

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, text_of};

use crate::*;

fn questions(client: &mut Client) -> Vec<Value> {
    unasked(client).into_iter().filter(|message| message.get("id").is_some()).collect()
}

fn echo(question: &Value) -> Value {
    json!({ "seen": question["params"]["message"] })
}

#[test]
fn what_a_child_says_between_calls_reaches_its_client_and_no_other() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut owner, mut other] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let mut arguments = elicit("Password?");
    arguments["when"] = gateway.sandbox.path("now").to_str().into();
    arguments["tag"] = "private".into();
    owner.text("log_later", arguments.clone());
    owner.text("ask_later", arguments);
    begin_sleep(&mut other);
    other.expect("notifications/message");

    gateway.sandbox.write("now", "");
    assert_eq!(owner.expect("notifications/message")["params"]["data"], "private");
    assert_eq!(owner.expect("elicitation/create")["params"]["message"], "Password?");
    assert_eq!(unasked(&mut other), [Value::Null; 0]);
}

#[test]
fn no_question_is_refused_whatever_other_clients_are_doing() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut sleeper = gateway.client("a", HANDSHAKE);
    begin_sleep(&mut sleeper);
    let abandoned = gateway.client("a", STATELESS).call("ask", elicit("Never answered"));
    assert_eq!(abandoned["result"]["resultType"], "input_required");
    std::thread::scope(|scope| {
        for index in 0..8 {
            let mut client = gateway.client("a", ERAS[index % 2]);
            scope.spawn(move || {
                for round in 0..5 {
                    let message = format!("{index}.{round}");
                    let answer = client.text_answering("ask", elicit(&message), echo);
                    assert_eq!(answer, json!({ "seen": message }).to_string());
                }
            });
        }
    });
    assert_eq!(questions(&mut sleeper), [Value::Null; 0]);
}

#[test]
fn a_shared_child_has_nothing_to_ask_and_logs_to_the_gateway() {
    let gateway = Gateway::with(&trouble("a", "handshake", "share = true"));
    let mut client = gateway.client("a", HANDSHAKE);
    assert!(error_of(client.call("ask", elicit("Name?"))).contains("supports elicitation"));
    let mut arguments = elicit("Name?");
    arguments["when"] = gateway.sandbox.write("now", "").to_str().into();
    client.text("ask_later", arguments);
    gateway.service.logged("refused a request for input");
    client.text("sleep", json!({ "tag": "whose?" }));
    assert!(gateway.service.logged("whose?").starts_with("a: log: "));
    let is_change = |it: &Value| it["method"] == "notifications/tools/list_changed";
    assert!(unasked(&mut client).iter().all(is_change));
}

#[test]
fn a_shared_child_of_both_eras_asks_each_client_in_its_own_call() {
    let gateway = Gateway::with(&trouble("a", "both", "share = true"));
    let mut sleeper = gateway.client("a", HANDSHAKE);
    begin_sleep(&mut sleeper);
    for revision in ERAS {
        let mut client = gateway.client("a", revision);
        assert_eq!(client.text_answering("ask", elicit("Name?"), echo), r#"{"seen":"Name?"}"#);
        assert_eq!(pid(&mut client), pid(&mut sleeper));
    }
    assert_eq!(questions(&mut sleeper), [Value::Null; 0]);
}

#[test]
fn a_stateless_client_is_served_beside_its_own_parked_call() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", STATELESS);
    let child = pid(&mut client);
    let state = client.call("ask", elicit("First?"))["result"]["requestState"].take();
    assert_eq!(client.text_answering("ask", elicit("Second?"), echo), r#"{"seen":"Second?"}"#);
    let retry =
        json!({ "name": "ask", "requestState": state, "inputResponses": { "input-1": {} } });
    assert_eq!(text_of(&client.request("tools/call", retry)), "{}");
    assert_eq!(pid(&mut client), child);
}

#[test]
fn a_parked_call_brings_back_what_was_asked_while_its_client_was_away() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let (mut client, mut twice) = (gateway.client("a", STATELESS), elicit("First?"));
    twice["again_when"] = gateway.sandbox.path("now").to_str().into();
    let state = client.call("ask", twice)["result"]["requestState"].take();
    gateway.sandbox.write("now", "");
    let mut retry = json!({ "name": "ask", "requestState": state });
    eventually("it asks again", || {
        let mut result = client.request("tools/call", retry.clone())["result"].take();
        retry["requestState"] = result["requestState"].take();
        result["inputRequests"]["input-2"].is_object()
    });
    retry["inputResponses"] = json!({ "input-1": {}, "input-2": {} });
    assert_eq!(text_of(&client.request("tools/call", retry)), "{}");
}

#[test]
fn our_state_never_reaches_a_server() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", STATELESS);
    let state = client.call("ask", elicit("Name?"))["result"]["requestState"].take();
    gateway.edit(CONFIG, trouble("a", "stateless", ""));
    gateway.service.logged("reloaded");
    eventually("the child is stateless", || {
        client.call("ask", elicit("Name?"))["result"]["inputRequests"]["question"].is_object()
    });
    // The tool `pid` would take any state.
    let reply = client.request("tools/call", json!({ "name": "pid", "requestState": state }));
    assert!(error_of(reply).contains("requestState"));
}

#[test]
fn a_gateway_behind_another_keeps_its_clients_apart() {
    let far = Gateway::with(&trouble("a", "handshake", ""));
    let near = Gateway::with(&format!("[servers.a]\nurl = '{}'\n", far.service.at("/a").url));
    let [mut asker, mut other] = [0, 1].map(|_| near.client("a", HANDSHAKE));
    begin_sleep(&mut other);
    assert_eq!(asker.text_answering("ask", elicit("Name?"), echo), r#"{"seen":"Name?"}"#);
    assert_ne!(pid(&mut asker), pid(&mut other));
    assert_eq!(questions(&mut other), [Value::Null; 0]);
}

#[test]
fn a_question_never_follows_the_failure_of_its_call() {
    let gateway = Gateway::with(&trouble("a", "asks-and-dies", ""));
    let mut client = Client::sse(gateway.service.at("/a")).open(HANDSHAKE, capable());
    for _ in 0..3 {
        assert!(error_of(client.call("any", json!({}))).contains("has stopped"));
        client.unread.clear();
        client.request("ping", json!({}));
        assert_eq!(client.unread, [Value::Null; 0]);
    }
}

#[test]
fn a_question_outlasts_the_other_calls_of_its_client() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let mut late = elicit("Name?");
    late["when_sleeping"] = true.into();
    let call = client.begin_call("ask", late);
    eventually("the call runs", || client.text("asks", json!({})) == "1");
    let newer = client.begin_call("sleep", json!({ "ms": FOREVER }));
    let question = client.expect("elicitation/create");
    client.cancel(&newer);
    eventually("the newer call ends", || client.text("sleeping", json!({})) == "0");
    client.answer(&question, json!({ "action": "decline" }));
    assert_eq!(text_of(&client.reply(&call)), r#"{"action":"decline"}"#);
}

#[test]
fn only_the_client_that_was_asked_can_answer() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut asked, mut other] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let call = asked.begin_call("ask", elicit("Name?"));
    let question = asked.expect("elicitation/create");
    other.answer(&question, json!({ "action": "accept" }));
    asked.answer(&question, json!({ "action": "decline" }));
    assert_eq!(text_of(&asked.reply(&call)), r#"{"action":"decline"}"#);
}
