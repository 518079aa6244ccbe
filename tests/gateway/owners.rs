//! A handshake-era child names no call when it logs or asks. No such message reaches the wrong client.

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, text_of};

use crate::*;

fn questions(client: &mut Client) -> Vec<Value> {
    client.leftovers().into_iter().filter(|message| message.get("id").is_some()).collect()
}

fn logs(client: &mut Client) -> Vec<Value> {
    let all = client.leftovers().into_iter().map(|mut message| message["params"]["data"].take());
    all.filter(|data| !data.is_null()).collect()
}

/// Leaves work behind in the child, and returns what makes it speak.
fn leave_behind<'a>(gateway: &'a Gateway, tool: &str, signal: &'a str) -> impl FnOnce() + use<'a> {
    let (mut client, mut arguments) = (gateway.client("a", HANDSHAKE), elicit("Password?"));
    arguments["when"] = gateway.sandbox.path(signal).to_str().into();
    arguments["tag"] = "private".into();
    client.text(tool, arguments);
    move || {
        client.leftovers();
        gateway.sandbox.write(signal, "");
        client.expect("notifications/tools/list_changed");
    }
}

#[test]
fn a_client_that_has_not_asked_for_logs_gets_none_that_could_be_anothers() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let log = leave_behind(&gateway, "log_later", "now");
    let mut other = gateway.client("a", HANDSHAKE);
    begin_sleep(&mut other);
    log();
    assert_eq!(logs(&mut other), [Value::Null; 0]);
}

#[test]
fn a_child_that_logs_between_calls_is_not_believed_during_them() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut other = gateway.client("a", HANDSHAKE);
    other.request("logging/setLevel", json!({ "level": "info" }));
    let [first, second] = ["1", "2"].map(|signal| leave_behind(&gateway, "log_later", signal));
    other.text("sleep", json!({ "tag": "own" }));
    assert_eq!(logs(&mut other), ["own"]);
    first();
    begin_sleep(&mut other);
    second();
    assert_eq!(logs(&mut other), [Value::Null; 0]);
}

#[test]
fn a_child_that_asks_between_calls_is_not_believed_during_them() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [first, second] = ["1", "2"].map(|signal| leave_behind(&gateway, "ask_later", signal));
    first();
    let mut other = gateway.client("a", HANDSHAKE);
    begin_sleep(&mut other);
    second();
    gateway.service.logged("also asks between calls");
    assert_eq!(questions(&mut other), [Value::Null; 0]);
}

#[test]
fn a_parked_call_may_be_the_one_that_asks_again() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut twice = elicit("Password?");
    twice["again_when_sleeping"] = true.into();
    assert!(
        gateway.client("a", STATELESS).call("ask", twice)["result"]["requestState"].is_string()
    );
    let mut other = gateway.client("a", HANDSHAKE);
    begin_sleep(&mut other);
    gateway.service.logged("not clear which to ask");
    assert_eq!(questions(&mut other), [Value::Null; 0]);
}

#[test]
fn a_stateless_client_keeps_its_child_beside_its_own_parked_call() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let mut client = gateway.client("a", STATELESS);
    let child = pid(&mut client);
    assert!(client.call("ask", elicit("First?"))["result"]["requestState"].is_string());
    assert_eq!(pid(&mut client), child);
    let echo = |question: &Value| json!({ "seen": question["params"]["message"] });
    assert_eq!(client.text_answering("ask", elicit("Second?"), echo), r#"{"seen":"Second?"}"#);
    let roots = json!({ "roots": [{ "uri": "file:///1" }] });
    let question = json!({ "question": { "method": "roots/list" } });
    assert_eq!(client.text("asks", json!({})), "2");
    assert_eq!(client.text_answering("ask", question, |_| roots.clone()), roots.to_string());
}

#[test]
fn a_child_that_has_asked_from_a_parked_call_is_not_believed_beside_one() {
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
    assert!(error_of(client.call("ask", elicit("Second?"))).contains("not clear which to ask"));
}

#[test]
fn a_parked_call_keeps_no_stateless_client_from_being_asked() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", STATELESS));
    let child = pid(&mut first);
    let meta = json!({ "io.modelcontextprotocol/clientInfo": { "name": "other", "version": "1" } });
    let call = json!({ "name": "ask", "arguments": elicit("First?"), "_meta": meta });
    let state = first.request("tools/call", call)["result"]["requestState"].take();
    assert_ne!(pid(&mut second), child);
    let echo = |question: &Value| json!({ "seen": question["params"]["message"] });
    assert_eq!(second.text_answering("ask", elicit("Second?"), echo), r#"{"seen":"Second?"}"#);
    assert_eq!(pid(&mut gateway.client("a", HANDSHAKE)), child);

    let retry =
        json!({ "name": "ask", "requestState": state, "inputResponses": { "input-1": {} } });
    assert_eq!(text_of(&first.request("tools/call", retry)), "{}");
    assert_eq!(pid(&mut second), child);
}

#[test]
fn a_gateway_behind_another_does_not_take_it_for_one_client() {
    for sharing in ["", "share = false"] {
        let far = Gateway::with(&trouble("a", "handshake", sharing));
        let near = Gateway::with(&format!("[servers.a]\nurl = '{}'\n", far.service.at("/a").url));
        let [mut asker, mut other] = [0, 1].map(|_| near.client("a", HANDSHAKE));
        assert_eq!(asker.text_answering("ask", elicit("Name?"), |_| json!({})), "{}");

        let mut late = elicit("Password?");
        late["when_sleeping"] = true.into();
        let call = asker.begin_call("ask", late);
        eventually("the call runs", || other.text("asks", json!({})) == "2");
        begin_sleep(&mut other);
        assert!(error_of(asker.reply(&call)).contains("not clear which to ask"), "{sharing}");
        assert_eq!(questions(&mut other), [Value::Null; 0]);
    }
}

#[test]
fn a_question_never_follows_the_failure_of_its_call() {
    let gateway = Gateway::with(&trouble("a", "asks-and-dies", ""));
    let mut client = Client::sse(gateway.service.at("/a")).open(HANDSHAKE, capable());
    for _ in 0..3 {
        assert!(error_of(client.call("any", json!({}))).contains("has stopped"));
        client.unread.clear();
        assert_eq!(client.leftovers(), [Value::Null; 0]);
    }
}

#[test]
fn a_question_that_could_be_for_either_client_is_put_to_neither() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut sleeper, mut asker] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    begin_sleep(&mut sleeper);
    assert!(error_of(asker.call("ask", elicit("Password?"))).contains("share = false"));
    assert_eq!([questions(&mut sleeper), questions(&mut asker)].concat(), [Value::Null; 0]);
}

#[test]
fn a_call_that_awaits_one_answer_may_be_the_one_that_asks_again() {
    let gateway = Gateway::with(&trouble("a", "handshake", ""));
    let [mut asker, mut other] = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    let mut twice = elicit("Password?");
    twice["again_when_sleeping"] = true.into();
    let call = asker.begin_call("ask", twice);
    let question = asker.expect("elicitation/create");
    begin_sleep(&mut other);
    gateway.service.logged("refused a request for input");
    asker.answer(&question, json!({ "action": "decline" }));
    assert_eq!(text_of(&asker.reply(&call)), r#"{"action":"decline"}"#);
    assert_eq!(other.leftovers(), [Value::Null; 0]);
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
