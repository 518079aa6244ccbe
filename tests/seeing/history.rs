//! `wmcp log` and `wmcp status`, as agents on every route fill them.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};
use testkit::stand_in::{Answer, StandIn};
use testkit::{Client, Run, STATELESS, eventually, signal};

use crate::{SECRET, TROUBLE, World, assert_has, assert_row, json_of};

const ARGUMENT: &str = "private-argument";

/// Each event as `server event subject outcome`, with what it has of these.
fn outline(events: &[Value]) -> Vec<String> {
    let words = |event: &Value| {
        let keys = ["server", "event", "tool", "request", "outcome"];
        Vec::from_iter(keys.iter().filter_map(|key| event[key].as_str())).join(" ")
    };
    events.iter().map(words).collect()
}

fn calls(events: Vec<Value>) -> Vec<Value> {
    events.into_iter().filter(|event| event["outcome"].is_string()).collect()
}

#[test]
fn the_history_tells_a_servers_life_without_arguments_results_or_secrets() {
    let world = World::new(&format!("{TROUBLE}deny_tools = ['env']"));
    let mut client = world.agent(&["trouble", "--agent", "codex"]);
    let pid: u32 = client.text("pid", json!({ "key": ARGUMENT })).parse().unwrap();
    let content = json!([{ "type": "text", "text": ARGUMENT }]);
    client.call("result", json!({ "isError": true, "content": content }));
    client.call("error", json!({ "code": 7, "message": ARGUMENT }));
    client.request("resources/read", json!({ "uri": format!("a:{ARGUMENT}") }));
    client.call("env", json!({}));
    client.call(SECRET, json!({}));
    client.call("die", json!({}));
    client.call("stray", json!({}));
    client.close();

    let (stderr, events): (Vec<_>, Vec<_>) =
        world.log(&[]).into_iter().partition(|event| event["event"] == "stderr");
    let expected = [
        "trouble start",
        "trouble call pid ok",
        "trouble call result tool_error",
        "trouble call error error",
        "trouble call resources/read error",
        "trouble refused env refused",
        "trouble call *** error",
        "trouble exit",
        "trouble call die unavailable",
        "trouble start",
        "trouble call stray ok",
        "trouble exit",
    ];
    assert_eq!(outline(&events), expected);
    assert_row(&events[0], json!({ "pid": pid, "version": env!("CARGO_PKG_VERSION") }));
    assert_row(&events[7], json!({ "status": "exit status: 3", "stderr": ["my last words: ***"] }));
    assert_row(&events[11], json!({ "status": "exit status: 0", "cause": null }));
    assert_row(&stderr[0], json!({ "pid": pid, "text": "my last words: ***" }));
    assert!(events[1]["ms"].is_f64());
    for event in events.iter().chain(&stderr) {
        assert_row(event, json!({ "agent": "codex", "project": world.0.path("project") }));
    }
    assert_eq!(outline(&world.log(&["--failed"])), expected[2..9]);
    let stored = world.stored();
    assert!([ARGUMENT, SECRET, "disk is slow"].iter().all(|it| !stored.contains(it)), "{stored}");
    let text = world.wmcp(&["log", "trouble"]).exits(0).stdout;
    assert_has(&text, &["codex in project", "died as process", "| my last words", "refused env: "]);
}

#[test]
fn what_a_remote_says_of_a_refusal_stays_out_of_the_history() {
    let remote = StandIn::new(|_| Answer::new(500, format!("cannot do \"{ARGUMENT}\") today")));
    let world = World::new(&format!("[servers.far]\ntype = 'http'\nurl = '{}'", remote.url));
    assert_has(&world.wmcp(&["call", "far", "any"]).exits(1).stderr, &[ARGUMENT]);
    assert_has(world.status("far")["last_error"].as_str().unwrap(), &["HTTP 500"]);
    assert!(!world.stored().contains(ARGUMENT));
}

#[test]
fn every_route_logs_a_call_once_under_its_agent() {
    let world = World::new(&format!("{TROUBLE}deny_tools = ['env']"));
    let gateway = world.gateway(&[]);
    let url = gateway.service.at("").url;
    let http = |path| Client::http(gateway.trusted(path)).open("2025-11-25", json!({}));
    world.agent(&["trouble"]).text("pid", json!({}));
    world.agent(&["trouble", "--gateway", &url, "--agent", "bridged"]).text("pid", json!({}));
    http("/trouble?agent=web").text("pid", json!({}));
    http("/@all?agent=web-hub").text("trouble_pid", json!({}));
    world.wmcp(&["call", "trouble", "pid"]).exits(0);
    let mut hub = world.agent(&["--all", "--expose", "search", "--agent", "hub"]);
    hub.text("call", json!({ "name": "trouble_pid" }));
    let events = calls(world.log(&[]));
    assert_eq!(outline(&events), ["trouble call pid ok"; 6]);
    let agents = Value::from_iter(events.iter().map(|event| event["agent"].clone()));
    assert_eq!(agents, json!(["test", "bridged", "web", "web-hub", "wmcp", "hub"]));

    hub.text("search", json!({ "query": ARGUMENT }));
    hub.call("call", json!({ "name": "trouble_pdi" }));
    let own = ["@all call search ok", "@all call call tool_error"];
    assert_eq!(outline(&calls(world.log(&["--agent", "hub"])))[1..], own);

    assert_eq!(world.status("trouble")["calls"], 6);
}

#[test]
fn a_server_that_is_never_served_leaves_its_cause() {
    let config = "[servers.unset]\ncommand = '${NOT_SET}'\n[servers.absent]\ncommand = 'no-such'";
    let world = World::new(config);
    world.wmcp(&["serve", "unset"]).exits(1);
    for member in ["last_error", "fault"] {
        assert_has(world.status("unset")[member].as_str().unwrap(), &["NOT_SET"]);
    }
    assert_eq!(world.agent(&["--all"]).tool_names(), [""; 0]);
    assert_has(world.status("absent")["last_error"].as_str().unwrap(), &["command not found"]);
    assert_has(&world.wmcp(&["log", "absent"]).exits(0).stdout, &["did not start: command not"]);
    assert_has(&world.wmcp(&["log", "absnet"]).exits(1).stderr, &["absent"]);
    world.wmcp(&["log", "--since", "2"]).exits(2);
}

#[test]
fn a_sound_server_that_exits_at_a_newer_opening_has_not_died() {
    let world = World::new(&format!("{TROUBLE}args = ['exits-at-strangers']"));
    world.wmcp(&["call", "trouble", "any"]).exits(0);
    assert_row(&world.status("trouble"), json!({ "calls": 1, "last_error": null }));
}

#[test]
fn status_shows_what_runs_until_it_or_its_parent_is_killed() {
    let world = World::new(&format!("{TROUBLE}[servers.lazy]\ncommand = 'touch'\nargs = ['ran']"));
    let mut agents = ["one", "two"].map(|agent| world.agent(&["trouble", "--agent", agent]));
    let pids: [u32; 2] = agents.each_mut().map(|it| it.text("pid", json!({})).parse().unwrap());
    let status = world.status("trouble");
    assert_row(&status, json!({ "processes": 2, "calls": 2, "failures": 0, "sandbox": false }));
    let project = world.0.path("project");
    assert_row(
        &status["processes"][1],
        json!({ "agent": "two", "pid": pids[1], "project": project }),
    );
    assert!(status["processes"][1]["memory_bytes"].as_u64().unwrap() > 100_000);

    signal(pids[0], "KILL");
    eventually("its death shows", || world.status("trouble")["last_error"].is_string());
    assert_has(&world.wmcp(&["status"]).exits(0).stdout, &["running", "SIGKILL", "for one in ~/"]);
    assert_row(&world.status("trouble"), json!({ "processes": 1 }));
    agents[1].process().kill().unwrap();
    agents[1].process().wait().unwrap();
    assert_row(&world.status("trouble"), json!({ "processes": 0 }));
    assert!(!world.0.path("project/ran").exists());
}

#[test]
fn the_last_failure_comes_with_the_stderr_that_explains_it() {
    let world = World::new(TROUBLE);
    let mut client = world.agent(&["trouble"]);
    client.call("die", json!({}));
    let died = "the server has stopped (exit status: 3)\nits last lines were:\nmy last words: ***";
    assert_row(&world.status("trouble"), json!({ "failures": 1, "last_error": died }));

    let mut client = world.agent(&["trouble"]);
    client.call("panic", json!({}));
    let last_error = || world.status("trouble")["last_error"].to_string();
    eventually("the panic is quoted", || last_error().contains("as requested"));
}

/// What explains a failure is found by its `time` and `ms`, so these must span the whole call.
#[test]
fn a_failure_that_is_logged_late_still_reaches_back_to_its_start() {
    const HELD: Duration = Duration::from_millis(300);
    let world = World::new("[servers.s]\ncommand = 'sh'\nargs = ['-c', 'tee ~/heard | TROUBLE']");
    // A failure is printed before it is logged, so a full stderr holds it up.
    let (mut stderr, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[b'\n'; 4096]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    let mut command = world.command(&["serve", "s"]);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(OwnedFd::from(full));
    let mut wmcp = command.spawn().unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "result", "arguments": { "isError": true }, "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    writeln!(wmcp.stdin.as_ref().unwrap(), "{call}").unwrap();
    let heard = || fs::read_to_string(world.0.path("heard")).unwrap_or_default();
    eventually("the call arrives", || heard().contains("tools/call"));
    thread::sleep(HELD);
    thread::spawn(move || io::copy(&mut stderr, &mut io::sink()));

    eventually("the call is logged", || !calls(world.log(&[])).is_empty());
    wmcp.wait().unwrap();
    let failure = &calls(world.log(&[]))[0];
    assert_row(failure, json!({ "outcome": "tool_error" }));
    assert!(failure["ms"].as_f64().unwrap() >= HELD.as_millis() as f64, "{failure}");
}

#[test]
fn each_project_counts_its_own_server_and_all_count_the_users() {
    let own = |project| format!("[projects.'~/{project}'.servers.db]\ncommand = 'TROUBLE'\n");
    let refined = "[projects.'~/other'.servers.trouble]\ndeny_tools = ['env']\n";
    let world = World::new(&format!("{TROUBLE}{}{}{refined}", own("project"), own("other")));
    world.0.write("other/file", "");
    let in_other = |args| Run::of(world.command(args).current_dir(world.0.path("other"))).exits(0);
    in_other(&["call", "db", "pid"]);
    in_other(&["call", "trouble", "pid"]);
    assert_eq!(json_of(&in_other(&["status", "--json", "db"]))[0]["calls"], 1);
    assert_eq!(world.status("db")["calls"], 0);
    assert_eq!(world.status("trouble")["calls"], 1);
}

#[test]
fn status_ends_with_what_is_unseen_and_what_is_unused() {
    let server = |name| format!("[servers.{name}]\ncommand = 'TROUBLE'\ntools = ['pid']\n");
    let world = World::new(&["used", "unused", "direct"].map(server).concat());
    let entries = json!({
        "direct": { "command": "troublemaker" },
        "used": { "command": "wmcp", "args": ["serve", "used"] },
    });
    world.0.write(".cursor/mcp.json", json!({ "mcpServers": entries }).to_string());
    world.wmcp(&["check"]).exits(0);
    world.agent(&["used"]).text("pid", json!({}));
    let text = world.wmcp(&["status"]).exits(0).stdout;
    let (unseen, unused) = text.split_once("No agent has called these").unwrap();
    assert_has(unseen, &["\n    cursor: direct\n"]);
    let unused: Vec<_> = unused.lines().skip(1).collect();
    let saving = "`twmcp disable NAME` would save each agent 46 B of tool text.";
    assert_eq!(unused, ["    unused: 1 tool in 46 B", saving]);
}

#[test]
fn a_new_name_is_not_said_to_be_unused_for_longer_than_it_has_been_there() {
    let server = |name| format!("[servers.{name}]\ncommand = 'TROUBLE'\n");
    let world = World::new(&["used", "idle"].map(server).concat());
    world.agent(&["used"]).text("pid", json!({}));
    let status = || world.wmcp(&["status"]).exits(0).stdout;
    assert_has(&status(), &["called these since the history began"]);
    let mut rename = world.0.command(env!("CARGO_BIN_EXE_twmcp"));
    testkit::Run::of(rename.args(["rename", "used", "new"])).exits(0);
    assert_has(&status(), &["called these since the config changed", "\n    new: "]);
}

#[test]
fn following_shows_the_past_and_then_what_comes() {
    let world = World::new(TROUBLE);
    let mut client = world.agent(&["trouble"]);
    client.call("before", json!({}));
    let mut command = world.command(&["log", "--follow", "--failed", "--json"]);
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let past = lines.next();
    client.call("pid", json!({}));
    client.call("after", json!({}));
    let next = lines.next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_has(&past.unwrap(), &["\"before\""]);
    assert_has(&next.unwrap(), &["\"after\""]);
}

#[test]
fn with_log_off_nothing_is_stored_and_the_gateway_still_counts() {
    let world = World::new(&format!("log = false\n{TROUBLE}"));
    world.agent(&["trouble"]).call("die", json!({}));
    world.agent(&["example"]).text("ping", json!({}));
    world.agent(&["--all"]).call("unknown", json!({}));
    let gateway = world.gateway(&[]);
    gateway.client("example", STATELESS).text("ping", json!({}));
    gateway.client("trouble", "2025-11-25").call("die", json!({}));
    assert_eq!(world.stored(), "");
    assert_row(&gateway.row("trouble"), json!({ "calls": 1, "errors": 1, "state": "failed" }));
    assert_has(&world.wmcp(&["log"]).exits(0).stderr, &["log = false"]);
    assert!(!world.wmcp(&["status"]).exits(0).stdout.contains("No agent has called"));
}
