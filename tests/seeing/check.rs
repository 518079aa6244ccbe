use serde_json::{Value, json};
use testkit::stand_in::{Answer, StandIn};
use testkit::{eventually, is_running, signal};

use crate::{SECRET, TROUBLE, World, assert_has, json_of};

fn shell(name: &str, script: &str) -> String {
    format!("[servers.{name}]\ncommand = 'sh'\nargs = ['-c', {script:?}]\n")
}

/// The error of a config's one server.
fn failure(config: &str, flags: &[&str]) -> String {
    let report =
        json_of(&World::new(config).wmcp(&[&["check", "--json"], flags].concat()).exits(1));
    assert_eq!(report[0]["state"], "failed");
    report[0]["error"].as_str().unwrap().to_owned()
}

#[test]
fn each_server_gets_a_row_in_the_order_of_the_config() {
    let world = World::new(
        r#"
        [servers.old]
        command = "TROUBLE"
        args = ["handshake"]
        tools = ["pid", "typo"]
        [servers.new]
        command = "TROUBLE"
        args = ["stateless"]
        tools = ["pid"]
        [servers.off]
        command = "absent"
        enabled = false
        "#,
    );
    let mut reports = json_of(&world.wmcp(&["check", "--json"]).exits(0));
    assert!(reports[0]["connect_ms"].take().is_u64());
    let size = r#"{"name":"pid","inputSchema":{"type":"object"}}"#.len();
    let expected = json!({
        "name": "old", "state": "ok", "type": "stdio", "via": "direct", "revision": "2025-11-25",
        "connect_ms": null, "tools": 1, "tools_bytes": size, "error": null, "needs_sign_in": false,
        "warnings": ["`tools` names 'typo', which the server does not have"],
    });
    assert_eq!(reports[0], expected);
    assert_eq!(reports[1]["revision"], "2026-07-28");
    assert_eq!(reports[2]["state"], "disabled");

    let run = world.wmcp(&["check"]).exits(0);
    let row = run.stdout.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(row.starts_with("old ok stdio 2025-11-25 ") && row.ends_with(" 1 46 B"), "{row}");
    assert!(run.stdout.ends_with("\n2 of 2 servers ok, with 2 tools in 92 B\n"), "{}", run.stdout);
    assert_eq!(run.stderr, "");
}

#[test]
fn names_choose_the_servers_and_one_failure_fails_the_run() {
    let world = World::new(&format!("{TROUBLE}{}", shell("other", "touch started")));
    world.wmcp(&["check", "trouble", "example"]).exits(0);
    let run = world.wmcp(&["check", "truble", "trouble"]).exits(1);
    assert_has(&run.stdout, &["did you mean 'trouble'?", "1 of 2 servers ok"]);
    assert!(!world.0.path("project/started").exists());
}

#[test]
fn twenty_servers_start_together() {
    // None of them answers until all have started.
    let gate = "touch $$.here; until [ $(ls | wc -l) -ge 20 ]; do sleep 0.2; done; exec TROUBLE";
    let config: String = (0..20).map(|number| shell(&format!("s{number}"), gate)).collect();
    let run = World::new(&config).wmcp(&["check", "--timeout", "60"]).exits(0);
    assert_has(&run.stdout, &["20 of 20 servers ok"]);
}

#[test]
fn busy_servers_wait_for_a_free_processor() {
    let processors = std::thread::available_parallelism().unwrap().get();
    let script = "echo + >> ~/log; i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done; echo - >> ~/log; exec TROUBLE";
    let count = 2 * processors + 6;
    let world =
        World::new(&(0..count).map(|at| shell(&format!("s{at}"), script)).collect::<String>());
    world.wmcp(&["check"]).exits(0);
    let (log, mut busy, mut most) = (world.0.read("log"), 0, 0);
    for mark in log.lines() {
        busy = if mark == "+" { busy + 1 } else { busy - 1 };
        most = most.max(busy);
    }
    assert!(log.lines().count() == 2 * count && most <= 2 * processors + 2, "{log}");
}

#[test]
fn a_child_that_fails_says_why() {
    let absent = failure("[servers.a]\ncommand = 'no-such-command'", &[]);
    assert_has(&absent, &["command not found: no-such-command", "install it"]);

    let unsplit = failure("[servers.a]\ncommand = 'no-such-command -y'", &[]);
    assert_has(&unsplit, &["the rest goes in `args`"]);

    let unset = failure("[servers.a]\ncommand = 'x'\nenv.KEY = '${NOT_SET}'", &[]);
    assert_has(&unset, &["config.toml:3", "NOT_SET is not set", "twmcp secret set"]);

    let dying = shell("a", "echo bad key $KEY >&2; exit 3") + &format!("env.API_KEY = '{SECRET}'");
    assert_has(
        &failure(&dying.replace("$KEY", "$API_KEY"), &[]),
        &["exit status: 3", "\nbad key ***"],
    );

    let asking = failure(&shell("a", "echo Password: >&2; cat >/dev/null"), &["--timeout", "5"]);
    assert_has(&asking, &["did not answer", "\nPassword:", "--timeout"]);
}

#[test]
fn a_remote_server_that_fails_says_why() {
    let remote =
        |kind: &str, url: &str| format!("[servers.a]\ntype = '{kind}'\nurl = '{url}?key={SECRET}'");
    let guarded = StandIn::new(|_| Answer::new(401, "").header("WWW-Authenticate", "Bearer"));
    let refused = failure(&remote("http", &guarded.url), &[]);
    assert_has(&refused, &["HTTP 401", "wmcp login"]);

    let world = World::new("");
    let gateway = world.gateway(&[]);
    let example = gateway.service.at("/example").url;
    let wrong_transport = failure(&remote("sse", &example), &[]);
    assert_has(&wrong_transport, &["try `type = \"http\"`"]);

    let wrong_path = failure(&remote("http", &format!("{example}s")), &[]);
    assert_has(&wrong_path, &["HTTP 404", "check the URL's path"]);
    assert!(![refused, wrong_transport, wrong_path].concat().contains(SECRET));

    let by_url = world.wmcp(&["check", "--json", &format!("{example}?key={SECRET}")]).exits(0);
    assert_eq!(json_of(&by_url)[0]["name"], Value::from(example));
}

#[test]
fn a_url_that_works_only_as_sse_gets_a_warning_unless_its_type_says_so() {
    let world = World::new("");
    let gateway = world.gateway(&[]);
    let url = gateway.service.at("/example").url;
    let world = World::new(&format!(
        "servers.wrong = {{ type = 'http', url = '{url}/sse' }}\n\
         servers.told = {{ type = 'sse', url = '{url}/sse' }}\n\
         servers.plain.url = '{url}'"
    ));
    let reports = json_of(&world.wmcp(&["check", "--json"]).exits(0));
    assert_has(reports[0]["warnings"][0].as_str().unwrap(), &["set `type = \"sse\"`"]);
    assert_eq!([&reports[1]["warnings"], &reports[2]["warnings"]], [&json!([]); 2]);
}

#[test]
fn a_childs_words_cannot_steer_the_terminal() {
    let world = World::new(&shell("a", r"printf '\033[2J\302\233x\rover\n' >&2"));
    let run = world.wmcp(&["check"]).exits(1);
    assert_has(&run.stdout, &[r"    \u009bx\u000dover"]);

    let run = world.wmcp(&["check", "--json"]).exits(1);
    assert!(!run.stdout.trim_end().contains(char::is_control));
    assert_has(json_of(&run)[0]["error"].as_str().unwrap(), &["\u{9b}x\rover"]);
}

#[test]
fn a_config_that_is_absent_or_empty_is_said_to_be() {
    let world = World::new("");
    assert_eq!(world.wmcp(&["check"]).exits(0).stdout, "The config has no servers.\n");
    assert_eq!(world.wmcp(&["check", "--json"]).exits(0).stdout, "[]\n");
    assert_has(&world.wmcp(&["check", "--config", "none"]).exits(1).stderr, &["no config file"]);
    for timeout in ["0", "-1", "nan", "1e99", "soon"] {
        assert_has(&world.wmcp(&["check", "--timeout", timeout]).exits(2).stderr, &["--timeout"]);
    }
}

#[test]
fn an_interrupted_check_leaves_no_process() {
    let world = World::new(&shell("a", "sleep 600 & echo $! >next; mv next pid; cat >/dev/null"));
    let mut check = world.command(&["check"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("the server starts", || world.0.path("project/pid").exists());
    signal(check.id(), "TERM");
    assert!(!check.wait().unwrap().success());
    let grandchild = world.0.read("project/pid").trim().parse().unwrap();
    eventually("its child ends", || !is_running(grandchild));
}
