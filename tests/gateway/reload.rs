//! Edits to the config and the dotenv file while the gateway runs.

use serde_json::json;
use testkit::{Sandbox, eventually, is_running, text_of};

use crate::*;

const DOTENV: &str = ".config/twmcp/secrets.env";

#[test]
fn an_edit_touches_only_the_servers_that_changed() {
    let config = format!(
        "env_file = 'secrets.env'\n{}{}",
        trouble("a", "both", "env.KEY = '${KEY}'"),
        trouble("b", "both", "")
    );
    let sandbox = configured(&config);
    sandbox.write(DOTENV, "KEY=old");
    let gateway = Gateway::in_home(sandbox);
    let [mut a, mut b] = ["a", "b"].map(|name| gateway.client(name, HANDSHAKE));
    let (old_a, old_b) = (pid(&mut a), pid(&mut b));
    subscribe(&mut a, HANDSHAKE, "x:y");
    let running = a.begin_call("ask", elicit("Still there?"));
    let question = a.expect("elicitation/create");

    gateway.sandbox.write(DOTENV, "KEY=new");
    a.expect("notifications/tools/list_changed");
    assert!(a.text("env", json!({})).contains("KEY=new\n"));
    eventually("the subscription moves", || a.text("subscribed", json!({})) == "x:y");
    a.answer(&question, json!({ "action": "accept" }));
    assert_eq!(text_of(&a.reply(&running)), r#"{"action":"accept"}"#);
    eventually("the old child stops", || !is_running(old_a));
    assert_eq!((pid(&mut b), b.leftovers().len()), (old_b, 0));
}

#[test]
fn servers_come_and_go_with_a_config_that_was_not_there_at_first() {
    let gateway = Gateway::in_home(Sandbox::default());
    let servers = || gateway.service.at("/health").get().json()["servers"].take();
    gateway.sandbox.write(CONFIG, trouble("a", "both", ""));
    eventually("it comes", || servers() == json!(["a", "example"]));
    let child = pid(&mut gateway.client("a", HANDSHAKE));
    gateway.sandbox.write(CONFIG, trouble("b", "both", ""));
    eventually("it goes", || servers() == json!(["b", "example"]) && !is_running(child));
}

#[test]
fn a_broken_edit_keeps_the_last_good_config() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    for (edit, complaint) in [
        ("[servers.a".to_owned(), "last good config"),
        (trouble("a", "${UNSET}", ""), "last good definition"),
    ] {
        gateway.sandbox.write(CONFIG, edit);
        gateway.service.logged(complaint);
        assert_eq!(pid(&mut client), child);
    }
}

#[test]
fn a_server_that_leaves_and_returns_serves_its_old_clients() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    gateway.sandbox.write(CONFIG, "");
    eventually("it goes", || !is_running(child));
    gateway.sandbox.write(CONFIG, trouble("a", "both", ""));
    eventually("it returns", || gateway.service.at("/health").get().text().contains("\"a\""));
    assert_ne!(pid(&mut client), child);
}

#[test]
fn a_question_that_its_client_has_given_up_keeps_no_old_child() {
    let gateway = Gateway::with(&trouble("a", "stateless", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let mut other = gateway.client("a", STATELESS);
    let paused = other.call("ask", elicit("Name?"));
    let (child, call) = (pid(&mut client), client.begin_call("ask", elicit("Name?")));
    client.expect("elicitation/create");
    client.cancel(&call);
    // The child has given both calls the same state.
    let mut retry = json!({ "name": "ask", "arguments": elicit("Name?") });
    retry["requestState"] = paused["result"]["requestState"].clone();
    retry["inputResponses"]["question"] = json!({});
    assert_eq!(text_of(&other.request("tools/call", retry)), "{}");
    gateway.sandbox.write(CONFIG, trouble("a", "stateless", "env.NEW = '1'"));
    eventually("the old child stops", || !is_running(child));
}
