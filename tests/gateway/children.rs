//! The life and death of child processes.

use serde_json::json;
use testkit::{Client, Run, Service, eventually, signal};

use crate::*;

#[test]
fn a_death_fails_every_waiting_call_with_its_cause_and_the_next_call_works() {
    for child in CHILDREN {
        let gateway =
            Gateway::with(&trouble("a", child, "share = true\nenv.SECRET = 'hunter2-hunter2'"));
        let [mut waiting, mut killer] = ERAS.map(|revision| gateway.client("a", revision));
        subscribe(&mut waiting, HANDSHAKE, "x:y");
        let call = begin_sleep(&mut waiting);
        for error in [killer.call("die", json!({})), waiting.reply(&call)].map(error_of) {
            assert!(
                error.contains("exit status: 3") && error.ends_with("my last words: ***"),
                "{error}"
            );
        }
        assert_eq!(gateway.service.logged("last words"), "a: my last words: ***");
        assert_eq!(killer.text("sleeping", json!({})), "0");
        assert_eq!(killer.text("subscribed", json!({})), "x:y");

        let call = begin_sleep(&mut waiting);
        signal(pid(&mut killer), "KILL");
        assert!(error_of(waiting.reply(&call)).contains("SIGKILL"));
    }
}

#[test]
fn one_bad_server_never_affects_another() {
    let bad = "[servers.missing]\ncommand = 'no-such-program'\n[servers.unset]\ncommand = '${UNSET}'\n\
        [servers.mute]\ncommand = 'sleep'\nargs = ['600']\n[servers.lost]\ncommand = 'sh'\ncwd = 'nowhere'\n[servers.typo]\ncomand = 'x'\n";
    let gateway = Gateway::with(&(trouble("good", "both", "") + bad));
    let mut waiting = gateway.client("mute", STATELESS);
    waiting.begin("tools/list", json!({}));
    for (name, cause) in [
        ("missing", "command not found: no-such-program"),
        ("unset", "UNSET is not set"),
        ("lost", "is not a folder"),
        ("typo", "comand"),
    ] {
        let error = error_of(gateway.client(name, STATELESS).request("tools/list", json!({})));
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(gateway.client("good", HANDSHAKE).text("sleeping", json!({})), "0");
}

#[test]
fn a_child_that_has_stopped_reading_blocks_no_cancellation() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    signal(child, "STOP");
    let stuck = client.begin_call("echo", json!({ "text": "x".repeat(1 << 20) }));
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    client.cancel(&stuck);
    signal(child, "CONT");
    assert_eq!(pid(&mut client), child);
}

#[test]
fn noise_on_either_stream_is_logged_and_skipped() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    assert_eq!(client.text("stray", json!({})), "still here");
    assert_eq!(gateway.service.logged("Server ready"), "a: not MCP, skipped: Server ready!");
    gateway.service.logged("disk is slow");
    assert_eq!(client.text("flood", json!({})), "dry");
    gateway.service.logged("a: line 0 of a flood");
    assert!(gateway.service.log().lines().count() < 20_000);
}

#[test]
fn a_reply_past_the_limit_fails_its_own_call_alone() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    begin_sleep(&mut client);
    assert!(error_of(client.call("big", json!({ "bytes": 64 << 20 }))).contains("64 MiB"));
    assert_eq!(client.text("sleeping", json!({})), "1");
    assert_eq!(pid(&mut client), child);
}

#[test]
fn a_damaged_reply_ends_its_call_with_the_cause() {
    let gateway = Gateway::with(&trouble("a", "damages-replies", ""));
    let mut client = gateway.client("a", HANDSHAKE);
    for (tool, cause) in
        [("nan", "not JSON: expected value"), ("latin1", "invalid utf-8"), ("huge", "64 MiB")]
    {
        let error = error_of(client.call(tool, json!({})));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn old_servers_that_cannot_bear_discovery_are_reached() {
    for quirk in ["ignores-strangers", "exits-at-strangers"] {
        let gateway = Gateway::with(&trouble("a", quirk, ""));
        assert!(gateway.client("a", STATELESS).text("any", json!({})).ends_with("nowhere"));
    }
}

#[test]
fn a_child_sees_its_own_secrets_only() {
    let servers = trouble("a", "both", "env.MINE = '${A_KEY}'")
        + &trouble("b", "both", "env = { X = '${B_KEY}', Y = '${B_FILED}' }");
    let sandbox = configured(&format!("env_file = 'secrets.env'\n{servers}"));
    sandbox.write(".config/twmcp/secrets.env", "B_FILED=b-filed-secret\nUNUSED=unused-secret\n");
    let token = Run::of(wmcp_http(&sandbox).arg("token")).stdout.trim().to_owned();
    let header = format!("Bearer {token}");
    let variables = [
        ("A_KEY", "a-value"),
        ("B_KEY", "b-secret"),
        ("COPY", "b-filed-secret"),
        ("HEADER", &header),
        ("PLAIN", "kept"),
    ];
    let service = Service::start(wmcp_http(&sandbox).envs(variables));

    let seen = Client::http(service.at("/a").with("Authorization", &header))
        .open(HANDSHAKE, json!({}))
        .text("env", json!({}));
    assert!(seen.contains("MINE=a-value\n") && seen.contains("PLAIN=kept\n"), "{seen}");
    assert!(!seen.contains("secret") && !seen.contains(&token), "{seen}");
}

#[test]
fn no_error_from_a_child_has_its_call_repeated() {
    let sandbox = configured(&trouble("a", "stateless", ""));
    let gateway = Gateway::in_home(sandbox);
    let mut client = gateway.client("a", HANDSHAKE);
    let child = pid(&mut client);
    for code in [-32020, -32022] {
        let reply = client.call("error", json!({ "code": code, "message": "its own" }));
        assert_eq!(error_of(reply), "its own");
    }
    assert_eq!((client.text("errors", json!({})), pid(&mut client)), ("2".into(), child));
}

#[test]
fn a_child_that_keeps_dying_is_started_ever_more_slowly() {
    let gateway = Gateway::with(&after("echo >> ~/starts", "handshake"));
    let mut client = gateway.client("a", HANDSHAKE);
    let began = std::time::Instant::now();
    (0..6).for_each(|_| assert!(error_of(client.call("die", json!({}))).contains("has stopped")));
    assert!(began.elapsed().as_millis() >= 100 + 200 + 400 + 800);
    assert_eq!(gateway.sandbox.read("starts").len(), 6);
}

#[test]
fn a_child_of_any_era_may_start_more_slowly_than_the_probe_waits() {
    std::thread::scope(|scope| {
        for mode in ["both", "handshake", "stateless", "ignores-strangers"] {
            scope.spawn(move || {
                let gateway =
                    Gateway::with(&(after("echo >> ~/starts; sleep 3.3", mode) + "share = true"));
                let [mut first, mut second] = [0, 1].map(|_| gateway.client("a", STATELESS));
                let early = first.begin_call("pid", json!({}));
                assert_eq!(second.text("pid", json!({})), testkit::text_of(&first.reply(&early)));
                assert_eq!(gateway.sandbox.read("starts").len(), 1, "{mode}");
            });
        }
    });
}

#[test]
fn a_slow_start_does_not_decide_a_childs_era() {
    // As `docker run -i` does, the second reads the child's input long before the child can.
    let wrappers = ["sleep 3.3", "mkfifo ~/in; exec 3<&0; cat <&3 >~/in & exec <~/in; sleep 2.5"];
    std::thread::scope(|scope| {
        for wrapper in wrappers {
            scope.spawn(move || {
                let gateway = Gateway::with(&after(&format!("rm -f ~/in; {wrapper}"), "both"));
                assert_eq!(gateway.client("a", STATELESS).text("revision", json!({})), STATELESS);
            });
        }
    });
}

#[test]
fn subscribers_get_a_new_child_even_while_a_call_is_parked_on_the_dead_one() {
    let gateway = Gateway::with(&after("echo >> ~/starts", "handshake"));
    let mut client = gateway.client("a", STATELESS);
    subscribe(&mut client, STATELESS, "x:y");
    assert_eq!(client.call("ask", elicit("Name?"))["result"]["resultType"], "input_required");
    client.call("die", json!({}));
    eventually("it is replaced", || gateway.sandbox.read("starts").len() == 2);
    assert_eq!(client.text("subscribed", json!({})), "x:y");
}

#[test]
fn a_variable_in_pass_env_is_never_withheld() {
    let servers =
        trouble("a", "both", "pass_env = ['KEY']") + &trouble("b", "both", "env.X = '${KEY}'");
    let sandbox = configured(&servers);
    let service = Service::start(wmcp_http(&sandbox).arg("--no-auth").env("KEY", "both-need-it"));
    let mut stdio = wmcp_serve(&sandbox, &["a"]);
    for client in [Client::http(service.at("/a")), Client::stdio(stdio.env("KEY", "both-need-it"))]
    {
        assert!(
            client.open(HANDSHAKE, json!({})).text("env", json!({})).contains("KEY=both-need-it\n")
        );
    }
}

#[test]
fn the_configs_timeouts_bound_a_start_and_a_call() {
    let mute = "[servers.mute]\ncommand = 'sleep'\nargs = ['600']\nstartup_timeout = 1\n";
    let gateway = Gateway::with(&(after("sleep 1.2", "both") + "timeout = 1\n" + mute));
    let stdio =
        |name| Client::stdio(&mut wmcp_serve(&gateway.sandbox, &[name])).open(STATELESS, json!({}));
    std::thread::scope(|scope| {
        for mut client in [gateway.client("mute", STATELESS), stdio("mute")] {
            scope.spawn(move || {
                assert!(error_of(client.call("any", json!({}))).contains("in time (1s)"))
            });
        }
        for mut client in [gateway.client("a", STATELESS), stdio("a")] {
            scope.spawn(move || {
                // The slow start is not the call's time, or this would fail for that.
                let call = begin_sleep(&mut client);
                assert!(error_of(client.reply(&call)).ends_with("its `timeout` is 1s"));
                eventually("it is cancelled", || {
                    client.call("sleeping", json!({}))["result"]["content"][0]["text"] == "0"
                });
            });
        }
    });
}

#[test]
fn a_variables_command_runs_at_each_start_and_its_value_is_a_secret() {
    let variable = "[variables.KEY]\ncommand = ['sh', '-c', 'echo >> ~/runs; echo hush-fetched']\n";
    let gateway = Gateway::with(&(trouble("a", "both", "env.SECRET = '${KEY}'") + variable));
    let mut client = gateway.client("a", STATELESS);
    gateway.service.at("/-/status").get();
    assert!(!gateway.sandbox.path("runs").exists());

    assert!(client.text("env", json!({})).contains("SECRET=hush-fetched\n"));
    client.call("error", json!({ "code": 1, "message": "bad key hush-fetched" }));
    assert!(gateway.service.at("/-/status").get().text().contains("bad key ***"));
    assert_eq!(gateway.sandbox.read("runs").len(), 1);
    assert!(error_of(client.call("die", json!({}))).ends_with("my last words: ***"));
    pid(&mut client);
    assert_eq!(gateway.sandbox.read("runs").len(), 2);
}

#[test]
fn a_death_is_told_in_plain_text_with_every_secret_masked_though_the_pipes_stay_open() {
    let script = r"sleep 600 & seq 50 >&2; printf '\033[1;31m%s\033[0m\n' $(cat ~/key) >&2; exit 7";
    let other = trouble("b", "both", "env.API_KEY = 'hush-of-another'");
    let gateway = Gateway::with(&(after(script, "both") + &other));
    gateway.sandbox.write("key", "hush-of-another");
    let error = error_of(gateway.client("a", STATELESS).call("pid", json!({})));
    assert!(error.contains("exit status: 7") && error.contains("were:\n12\n"), "{error}");
    assert!(error.ends_with("\n50\n***"), "{error}");
}
