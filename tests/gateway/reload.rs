//! Edits to the config and the dotenv file while the gateway runs.

use serde_json::json;
use testkit::{Client, Sandbox, eventually, is_running, text_of};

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

    gateway.edit(DOTENV, "KEY=new");
    a.expect("notifications/tools/list_changed");
    assert!(a.text("env", json!({})).contains("KEY=new\n"));
    assert!(a.expect("notifications/message").to_string().contains("definition has changed"));
    eventually("the subscription moves", || a.text("subscribed", json!({})) == "x:y");
    a.answer(&question, json!({ "action": "accept" }));
    assert_eq!(text_of(&a.reply(&running)), r#"{"action":"accept"}"#);
    eventually("the old child stops", || !is_running(old_a));
    assert_eq!((pid(&mut b), unasked(&mut b).len()), (old_b, 0));
}

#[test]
fn a_change_of_share_reaches_the_sessions_that_are_open() {
    let gateway = Gateway::with(&trouble("a", "both", "share = true"));
    let mut clients = [0, 1].map(|_| gateway.client("a", HANDSHAKE));
    subscribe(&mut clients[0], HANDSHAKE, "x:y");
    for share in [false, true] {
        gateway.edit(CONFIG, trouble("a", "both", &format!("share = {share}")));
        let [first, second] = clients.each_mut().map(|client| {
            client.expect("notifications/tools/list_changed");
            pid(client)
        });
        assert_eq!(first == second, share);
        eventually("it subscribes", || clients[0].text("subscribed", json!({})) == "x:y");
        assert_eq!(clients[1].text("subscribed", json!({})).is_empty(), !share);
    }
}

#[test]
fn an_agents_sessions_follow_its_overrides_as_they_come_and_go() {
    let plain = trouble("a", "both", "share = true");
    let gateway = Gateway::with(&plain);
    let [mut agent, mut other] = ["a?agent=codex", "a"].map(|path| gateway.client(path, HANDSHAKE));
    subscribe(&mut agent, HANDSHAKE, "x:y");
    let child = pid(&mut other);

    gateway.edit(CONFIG, format!("{plain}overrides.codex = {{ tools = ['pid'], env.KEY = '1' }}"));
    agent.expect("notifications/tools/list_changed");
    assert_eq!(agent.tool_names(), ["pid"]);
    eventually("its subscription leaves", || other.text("subscribed", json!({})).is_empty());

    gateway.edit(CONFIG, plain);
    agent.expect("notifications/tools/list_changed");
    assert_eq!([pid(&mut agent), pid(&mut other)], [child; 2]);
}

#[test]
fn an_agents_listen_request_follows_its_overrides_as_they_come_and_go() {
    let plain = trouble("a", "both", "");
    let gateway = Gateway::with(&plain);
    let mut agent = gateway.client("a?agent=codex", STATELESS);
    subscribe(&mut agent, STATELESS, "x:y");
    for config in [format!("{plain}overrides.codex.env.KEY = '1'"), plain] {
        gateway.edit(CONFIG, config);
        agent.expect("notifications/tools/list_changed");
        eventually("it subscribes", || agent.text("subscribed", json!({})) == "x:y");
        agent.text("announce", updated("x:y"));
        agent.expect("notifications/resources/updated");
    }
}

#[test]
fn an_agents_overrides_reach_no_other_client_of_the_same_name() {
    let plain = trouble("a", "both", "");
    let gateway = Gateway::with(&plain);
    let [mut agent, mut other] =
        ["a?client=x&agent=codex", "a?client=x"].map(|path| gateway.client(path, STATELESS));
    subscribe(&mut agent, STATELESS, "x:y");
    let child = pid(&mut other);
    gateway.edit(CONFIG, format!("{plain}overrides.codex.tools = ['pid']"));
    agent.expect("notifications/tools/list_changed");
    assert_eq!(agent.tool_names(), ["pid"]);
    assert_eq!(pid(&mut other), child);
}

#[test]
fn servers_come_and_go_with_a_config_that_was_not_there_at_first() {
    let gateway = Gateway::in_home(Sandbox::default());
    let servers = || gateway.service.at("/health").get().json()["servers"].take();
    gateway.edit(CONFIG, trouble("a", "both", ""));
    eventually("it comes", || servers() == json!(["a", "example"]));
    let child = pid(&mut gateway.client("a", HANDSHAKE));
    gateway.edit(CONFIG, trouble("b", "both", ""));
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
        ("[servers.a]\ntype = 'builtin'".to_owned(), "no built-in server is named `a`"),
    ] {
        gateway.edit(CONFIG, edit);
        gateway.service.logged(complaint);
        assert_eq!(pid(&mut client), child);
    }
}

#[test]
fn a_server_that_leaves_and_returns_serves_its_old_clients() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    gateway.edit(CONFIG, "# none");
    eventually("it goes", || !is_running(child));
    gateway.edit(CONFIG, trouble("a", "both", ""));
    eventually("it returns", || gateway.service.at("/health").get().text().contains("\"a\""));
    assert_ne!(pid(&mut client), child);
}

#[test]
fn a_question_that_its_client_has_given_up_keeps_no_old_child() {
    let gateway = Gateway::with(&trouble("a", "stateless", "share = true"));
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
    gateway.edit(CONFIG, trouble("a", "stateless", "share = true\nenv.NEW = '1'"));
    eventually("the old child stops", || !is_running(child));
}

#[test]
fn an_edit_that_does_not_change_the_launch_restarts_nothing() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let stdio = Client::stdio(&mut wmcp_serve(&gateway.sandbox, &["a"])).open(HANDSHAKE, json!({}));
    let mut clients = [gateway.client("a", HANDSHAKE), stdio];
    let children = clients.each_mut().map(pid);
    gateway.edit(CONFIG, "");
    gateway.service.logged("is empty");
    let keys = "tools = ['pid']\ntimeout = 99\nstartup_timeout = 99\nidle_timeout = 99";
    gateway.edit(CONFIG, trouble("a", "both", keys));
    for client in &mut clients {
        client.expect("notifications/tools/list_changed");
        assert_eq!(client.tool_names(), ["pid"]);
    }
    assert_eq!(clients.each_mut().map(pid), children);
}

#[test]
fn a_faulty_edit_lifts_no_agents_filter() {
    let gateway = Gateway::with(&trouble("a", "both", "overrides.zed.tools = ['pid']"));
    gateway.edit(CONFIG, trouble("a", "both", "overrides.zed.tols = ['pid']"));
    gateway.service.logged("last good definition");
    assert_eq!(gateway.client("a?agent=zed", HANDSHAKE).tool_names(), ["pid"]);
}

#[test]
fn the_dotenv_file_of_an_agents_overrides_is_followed() {
    let sandbox = configured(&trouble("a", "both", "overrides.zed.env_file = 'secrets.env'"));
    sandbox.write(DOTENV, "KEY=old");
    let gateway = Gateway::in_home(sandbox);
    let mut client = gateway.client("a?agent=zed", HANDSHAKE);
    // The first reload happens whatever is followed.
    for value in ["KEY=new", "KEY=newer"] {
        gateway.edit(DOTENV, value);
        eventually("it applies", || client.text("env", json!({})).contains(value));
    }
}

#[test]
fn a_faulty_sandbox_does_not_leave_the_server_running_without_one() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    gateway.edit(CONFIG, trouble("a", "both", "sandbox.hots = ['example.test']"));
    eventually("it stops", || !is_running(child));
    assert!(error_of(client.call("pid", json!({}))).contains("hots"));
}
