use serde_json::json;
use testkit::{Client, STATELESS};

use crate::{SECRET, TROUBLE, World};

const ARGUMENT: &str = "private-argument";
const FAILURES: [&str; 5] = [
    "tools/call result: failed: the tool reported an error",
    "tools/call error: failed: error 7",
    "tools/call new line: failed: error -32602, unknown name or invalid parameters",
    "resources/read: failed: error -32002, resource not found",
    "tools/call die: failed: the server has stopped (exit status: 3)",
];

/// One success, one probe, and then each of [`FAILURES`], with the argument wherever it fits.
fn exercise(client: &mut Client) {
    client.call("echo", json!({ "key": ARGUMENT }));
    client.request("prompts/list", json!({}));
    client.call(
        "result",
        json!({ "isError": true, "content": [{ "type": "text", "text": ARGUMENT }] }),
    );
    client.call("error", json!({ "code": 7, "message": ARGUMENT, "data": ARGUMENT }));
    client.call("new\nline", json!({ "key": ARGUMENT }));
    client.request("resources/read", json!({ "uri": format!("a:{ARGUMENT}") }));
    client.call("die", json!({ "key": ARGUMENT }));
}

/// The lines about calls, without their durations.
fn calls_in(log: &str) -> Vec<String> {
    assert!(!log.contains(ARGUMENT) && !log.contains(SECRET), "{log}");
    let call = |line: &str| {
        let (request, rest) = line.strip_prefix("trouble: ")?.split_once(" (")?;
        Some(format!("{request}: {}", rest.split_once(" ms): ")?.1))
    };
    log.lines().filter_map(call).collect()
}

fn every_call() -> Vec<&'static str> {
    [&["tools/call echo: ok", "prompts/list: not offered"], &FAILURES[..]].concat()
}

#[test]
fn the_gateway_logs_failures_or_with_v_every_call() {
    for (flags, expected) in [(&[][..], FAILURES.to_vec()), (&["-v"], every_call())] {
        let world = World::new(TROUBLE);
        let gateway = world.gateway(flags);
        exercise(&mut gateway.client("trouble", "2025-11-25"));
        gateway.service.logged("tools/call die");
        assert_eq!(calls_in(&gateway.service.log()), expected);
    }
}

#[test]
fn a_bridge_logs_the_same() {
    for (flags, expected) in [(&[][..], FAILURES.to_vec()), (&["-v"], every_call())] {
        let world = World::new(TROUBLE);
        let mut command = world.command(&[&["serve", "trouble"], flags].concat());
        let mut client = Client::stdio(&mut command).open("2025-11-25", json!({}));
        exercise(&mut client);
        client.close();
        assert_eq!(calls_in(&client.stderr()), expected);
    }
}

#[test]
fn a_call_that_waits_for_input_or_is_cancelled_has_not_failed() {
    let world = World::new(TROUBLE);
    let gateway = world.gateway(&["-v"]);
    let question =
        json!({ "question": { "method": "elicitation/create", "params": { "message": "?" } } });
    let asked = gateway.client("trouble", STATELESS).call("ask", question);
    assert_eq!(asked["result"]["resultType"], "input_required");

    let mut client = gateway.client("trouble", "2025-11-25");
    let id = client.begin_call("sleep", json!({ "ms": 600_000 }));
    testkit::eventually("the call runs", || gateway.row("trouble")["running_calls"] == 1);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    gateway.service.logged("cancelled");

    let expected = ["tools/call ask: waits for input", "tools/call sleep: cancelled"];
    assert_eq!(calls_in(&gateway.service.log()), expected);
    let row = gateway.row("trouble");
    assert_eq!((&row["calls"], &row["errors"]), (&json!(1), &json!(0)));
}

#[test]
fn a_server_that_cannot_start_is_logged_with_the_cause() {
    let world = World::new("[servers.trouble]\ncommand = 'no-such-command'");
    let gateway = world.gateway(&[]);
    Client::http(gateway.trusted("/trouble"))
        .request("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {} }));
    assert!(gateway.service.logged("trouble: connect (").contains("failed: command not found"));
}
