//! `/metrics`, and the data behind the status page. `tests/interop` has the page in a browser.

use serde_json::{Value, json};
use testkit::{Client, Run, STATELESS, Service, Web, eventually, signal};

use crate::{SECRET, TROUBLE, World, assert_has, assert_row, json_of};

fn names_at(web: Web) -> Vec<Value> {
    web.get().json()["servers"].as_array().unwrap().iter().map(|row| row["name"].clone()).collect()
}

#[test]
fn looking_starts_no_server() {
    let world = World::new("[servers.lazy]\ncommand = 'touch'\nargs = ['started']");
    let mut gateway = world.gateway(&[]);
    for path in ["/", "/metrics", "/-/status"] {
        assert_eq!(gateway.trusted(path).get().status, 200);
    }
    assert_row(
        &gateway.row("lazy"),
        json!({ "state": "never_started", "tool_count": null, "calls": 0 }),
    );
    assert_row(&gateway.row("example"), json!({ "state": "running", "tool_count": 2, "calls": 0 }));
    gateway.service.stop();
    assert!(!world.0.path("project/started").exists());
}

#[test]
fn a_row_follows_its_server_through_calls_death_and_a_reload() {
    let world = World::new(TROUBLE);
    let gateway = world.gateway(&[]);
    let mut client = gateway.client("trouble", "2025-11-25");
    let tools = client.tool_names().len();
    client.call("sleep", json!({ "ms": 50 }));
    client.call("error", json!({ "code": 7, "message": format!("bad key {SECRET}") }));
    let row = gateway.row("trouble");
    assert_row(
        &row,
        json!({ "state": "running", "clients": 1, "processes": 1, "calls": 2, "errors": 1, "tool_count": tools }),
    );
    assert_row(
        &row["last_error"],
        json!({ "request": "tools/call error", "message": "bad key ***" }),
    );
    assert!(row["latency"]["p95_ms"].as_f64().unwrap() >= 50.0);
    assert_eq!(row["client_names"].as_array().unwrap().len(), 1);

    client.call("die", json!({}));
    let row = gateway.row("trouble");
    assert_row(&row, json!({ "state": "failed", "processes": 0, "errors": 2 }));
    assert_has(row["fault"].as_str().unwrap(), &["my last words: ***"]);
    client.call("pid", json!({}));
    assert_row(&gateway.row("trouble"), json!({ "state": "running", "fault": null }));

    world.configure(&format!("{TROUBLE}args = ['handshake']"));
    gateway.service.logged("trouble: reloaded");
    eventually("the old child has ended", || gateway.row("trouble")["processes"] == json!([]));
    assert_row(
        &gateway.row("trouble"),
        json!({ "state": "never_started", "clients": 1, "calls": 4, "tool_count": null }),
    );
    client.close();
    eventually("the client is gone", || gateway.row("trouble")["clients"] == 0);
}

#[test]
fn the_page_the_metrics_and_wmcp_status_count_every_agent_alike() {
    let world =
        World::new(&format!("{TROUBLE}[projects.'~/project'.servers.own]\ncommand = 'TROUBLE'"));
    let mut on_stdio = world.agent(&["trouble", "--agent", "codex"]);
    on_stdio.text("pid", json!({}));
    on_stdio.call("error", json!({ "code": 7 }));
    world.wmcp(&["call", "own", "pid"]).exits(0);
    let mut gateway = world.gateway(&[]);
    gateway.client("trouble", STATELESS).text("pid", json!({}));
    gateway.service.stop();

    let gateway = world.gateway(&[]);
    let row = gateway.row("trouble");
    assert_row(&row, json!({ "state": "running", "calls": 3, "errors": 1, "processes": 1 }));
    assert_row(&row["processes"][0], json!({ "agent": "codex" }));
    assert_row(&gateway.row("own"), json!({ "state": "idle", "calls": 1 }));
    assert_row(&world.status("trouble"), json!({ "calls": 3, "failures": 1, "processes": 1 }));
    let count = "wmcp_call_duration_seconds_count{server=\"trouble\"} 3\n";
    assert_has(&gateway.trusted("/metrics").get().text(), &[count]);
    let status = gateway.trusted("/-/status").get().json();
    assert_row(&status["recent_failures"][0], json!({ "tool": "error", "agent": "codex" }));
    assert!(!gateway.service.at("/-/status").get().text().contains("codex"));
}

#[test]
fn a_death_shows_while_another_process_of_the_server_runs() {
    let world = World::new(TROUBLE);
    let gateway = world.gateway(&[]);
    let mut clients = [("trouble?client=left", STATELESS), ("@all?client=right", "2025-11-25")]
        .map(|(path, era)| Client::http(gateway.trusted(&format!("/{path}"))).open(era, json!({})));
    let pid = clients[0].text("pid", json!({})).parse().unwrap();
    clients[1].text("trouble_pid", json!({}));
    assert_has(&gateway.row("trouble")["processes"].to_string(), &[r#""client":"left""#]);
    signal(pid, "KILL");
    eventually("it shows", || gateway.row("trouble")["fault"].to_string().contains("SIGKILL"));
    let row = gateway.row("trouble");
    assert_row(&row, json!({ "state": "running", "processes": 1 }));
    assert_eq!(row["processes"][0]["client"], "right");
}

#[test]
fn a_long_crash_keeps_its_last_line() {
    let script = "printf '%0200d\\n' $(seq 60) >&2; echo 'the database is locked' >&2; exit 1";
    let world =
        World::new(&format!("[servers.db]\ncommand = 'sh'\nargs = {}", json!(["-c", script])));
    let gateway = world.gateway(&[]);
    gateway.client("db", STATELESS).call("any", json!({}));
    let row = gateway.row("db");
    for words in [&row["fault"], &row["last_error"]["message"], &world.status("db")["last_error"]] {
        let words = words.as_str().unwrap();
        assert!(
            words.starts_with("the server has stopped") && words.ends_with("locked"),
            "{words}"
        );
    }
}

#[test]
fn a_failure_does_not_outlive_its_definition() {
    let world = World::new("[servers.trouble]\ncommand = 'no-such-command'");
    let gateway = world.gateway(&[]);
    gateway.client("trouble", STATELESS).call("any", json!({}));
    assert_row(&gateway.row("trouble"), json!({ "state": "failed" }));
    let has_row = || names_at(gateway.trusted("/-/status")).contains(&json!("trouble"));
    world.configure("# none");
    eventually("it is gone", || !has_row());
    world.configure(TROUBLE);
    eventually("it is back", has_row);
    assert_row(&gateway.row("trouble"), json!({ "state": "never_started", "fault": null }));
}

#[test]
fn what_the_hub_refuses_is_counted() {
    let world = World::new(&format!("{TROUBLE}deny_tools = ['die']"));
    let gateway = world.gateway(&[]);
    let mut hub = gateway.client("@all", "2025-11-25");
    hub.call("trouble_ecko", json!({}));
    hub.call("trouble_die", json!({}));
    assert_row(&gateway.trusted("/-/status").get().json()["totals"], json!({ "errors": 2 }));
    let refusal = json!({ "event": "refused", "server": "trouble", "tool": "die" });
    assert_row(&world.log(&["--failed"])[1], refusal);
}

#[test]
fn a_teams_file_that_no_longer_parses_is_named() {
    let world = World::new(TROUBLE);
    world.0.write("project/.twmcp.toml", "[servers.db]\nbuiltin = 'example'\n");
    Run::of(world.0.command(env!("CARGO_BIN_EXE_twmcp")).args(["trust", "--yes"])).exits(0);
    let gateway = world.gateway(&[]);
    let url = gateway.service.at("").url;
    world.wmcp(&["call", "trouble", "pid", "--gateway", &url]).exits(0);
    world.0.write("project/.twmcp.toml", "<<<<<<< HEAD\n");
    let faults = || gateway.trusted("/-/status").get().json()["config_faults"].to_string();
    eventually("it shows", || faults().contains(".twmcp.toml:1"));
}

#[test]
fn a_server_that_needs_a_project_shows_the_tools_that_it_listed_in_one() {
    let world = World::new(&format!("{TROUBLE}cwd = '.'"));
    let gateway = world.gateway(&[]);
    let url = gateway.service.at("").url;
    let tools = json_of(&world.wmcp(&["tools", "trouble", "--json", "--gateway", &url]).exits(0));
    let count = tools.as_array().unwrap().len();
    eventually("they show", || gateway.row("trouble")["tool_count"] == count);
}

#[test]
fn a_remote_server_that_goes_away_has_failed() {
    let far = World::new("");
    let mut remote = far.gateway(&[]);
    let world = World::new(&format!(
        "[servers.far]\ntype = 'http'\nurl = '{}'",
        remote.service.at("/example").url
    ));
    let gateway = world.gateway(&[]);
    let mut client = gateway.client("far", STATELESS);
    assert_eq!(client.text("ping", json!({})), "pong");
    assert_row(
        &gateway.row("far"),
        json!({ "state": "running", "kind": "http", "revision": STATELESS }),
    );
    remote.service.stop();
    client.call("ping", json!({}));
    assert_row(&gateway.row("far"), json!({ "state": "failed", "errors": 1 }));
}

#[test]
fn servers_of_one_client_each_are_counted_together() {
    let world =
        World::new(&format!("{TROUBLE}share = false\n[servers.unset]\ncommand = '${{NOT_SET}}'"));
    let gateway = world.gateway(&[]);
    let mut clients = [(); 2].map(|()| gateway.client("trouble", "2025-11-25"));
    clients.iter_mut().for_each(|client| drop(client.call("pid", json!({}))));
    assert_row(&gateway.row("trouble"), json!({ "clients": 2, "processes": 2, "calls": 2 }));
    assert_row(&gateway.row("unset"), json!({ "state": "misconfigured" }));
}

#[test]
fn metrics_count_every_call_of_many_clients() {
    let world = World::new(&TROUBLE.replace("servers.trouble", r#"servers.'a"b\c'"#));
    let gateway = world.gateway(&[]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut client = gateway.client("a%22b%5Cc", STATELESS);
                client.tool_names();
                for _ in 0..25 {
                    client.call("pid", json!({}));
                }
                client.call("result", json!({ "isError": true, "content": [] }));
                client.call("error", json!({ "code": 7 }));
            });
        }
    });
    let response = gateway.trusted("/metrics").get();
    assert_eq!(response.header("Content-Type"), "text/plain; version=0.0.4; charset=utf-8");
    let metrics = response.text().replace(r#"server="a\"b\\c""#, "S");
    assert_has(
        &metrics,
        &[
            "# TYPE wmcp_calls_total counter\n",
            "wmcp_server_state{S,state=\"running\"} 1\n",
            "wmcp_server_state{S,state=\"failed\"} 0\n",
            "wmcp_calls_total{S,outcome=\"ok\"} 100\n",
            "wmcp_calls_total{S,outcome=\"tool_error\"} 4\n",
            "wmcp_calls_total{S,outcome=\"error\"} 4\n",
            "wmcp_call_duration_seconds_bucket{S,le=\"120\"} 108\n",
            "wmcp_call_duration_seconds_bucket{S,le=\"+Inf\"} 108\n",
            "wmcp_call_duration_seconds_count{S} 108\n",
            "wmcp_running_calls{S} 0\n",
            "wmcp_tool_calls_total{S,tool=\"pid\"} 100\n",
            "wmcp_tool_errors_total{S,tool=\"result\"} 4\n",
        ],
    );
}

#[test]
fn a_tool_counts_its_failures_before_it_is_known_to_exist() {
    let world = World::new(&format!("{TROUBLE}lazy = false"));
    let gateway = world.gateway(&[]);
    let mut client = gateway.client("trouble", "2025-11-25");
    for failed in [true, true, true, false] {
        client.call("result", json!({ "isError": failed, "content": [] }));
    }
    client.call("made-up", json!({}));
    let metrics = gateway.trusted("/metrics").get().text();
    let series = |name, count| format!("{name}{{server=\"trouble\",tool=\"result\"}} {count}\n");
    assert_has(
        &metrics,
        &[&series("wmcp_tool_calls_total", 4), &series("wmcp_tool_errors_total", 3)],
    );
    assert!(!metrics.contains("made-up"));
}

#[test]
fn one_call_to_a_server_that_cannot_start_counts_once() {
    let server = |name| format!("[servers.{name}]\ncommand = 'no-such-command'\n");
    let world =
        World::new(&(server("own") + &server("named") + &server("shared") + "share = true"));
    let gateway = world.gateway(&[]);
    for name in ["own", "shared"] {
        world.wmcp(&["call", name, "any", "--gateway", &gateway.service.at("").url]).exits(1);
    }
    gateway.client("named", STATELESS).call("any", json!({}));
    for name in ["own", "shared", "named"] {
        assert_row(&gateway.row(name), json!({ "state": "failed", "calls": 1, "errors": 1 }));
    }
}

#[test]
fn a_session_is_a_client_only_while_it_has_a_stream_or_a_call() {
    let world = World::new(TROUBLE);
    let gateway = world.gateway(&[]);
    let post = |web: &Web, method, params: Value| {
        web.post(
            &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string(),
        )
    };
    let web = gateway.trusted("/trouble");
    let web =
        web.with("Mcp-Session-Id", &post(&web, "initialize", json!({})).header("Mcp-Session-Id"));
    let await_clients =
        |count| eventually("so many", || gateway.row("trouble")["clients"] == count);
    await_clients(0);
    let stream = web.get();
    await_clients(1);
    drop(stream);
    await_clients(0);
    let _call =
        post(&web, "tools/call", json!({ "name": "sleep", "arguments": { "ms": 600_000 } }));
    await_clients(1);
}

#[test]
fn a_fault_of_the_config_is_read_only_with_the_token() {
    let world = World::new("[servers.private-word]\ncomand = 'x'\n[");
    let gateway = world.gateway(&[]);
    let status = |web: Web| web.at("/-/status").get().json();
    eventually("it shows", || status(gateway.trusted(""))["config_faults"][0].is_object());
    assert_has(&status(gateway.trusted("")).to_string(), &["config.toml:3"]);
    let public = status(gateway.service.at(""));
    assert_row(&public, json!({ "locked": true, "config_faults": 1 }));
    assert!(!public.to_string().contains("config.toml"));
    assert_has(&gateway.trusted("/metrics").get().text(), &["\nwmcp_config_faults 1\n"]);
}

#[test]
fn what_is_kept_of_names_and_errors_is_bounded() {
    let config = TROUBLE.replace("SECRET =", "SPARE_TOOLS = '2500', SECRET =");
    let world = World::new(&(config + "lazy = false"));
    let gateway = world.gateway(&[]);
    let mut client = gateway.client("trouble", "2025-11-25");
    for number in 0..20 {
        client.call(&format!("{number}{}", "é".repeat(50_000)), json!({}));
    }
    let row = gateway.row("trouble");
    assert_row(&row, json!({ "errors": 20, "tools": [] }));
    assert!(row.to_string().len() < 5000);
    assert!(gateway.service.logged("tools/call 19").len() < 400);

    let listed = json!(
        world
            .wmcp(&["tools", "trouble", "--json", "--gateway", &gateway.service.at("").url])
            .exits(0)
            .stdout
            .matches("inputSchema")
            .count()
    );
    let row = gateway.row("trouble");
    assert_eq!((&row["tool_count"], row["tools"].as_array().unwrap().len()), (&listed, 2000));
}

#[test]
fn on_loopback_only_built_in_servers_show_without_the_token() {
    let world = World::new(TROUBLE);
    let gateway = world.gateway(&[]);
    gateway.client("example", STATELESS).call("private-word", json!({}));
    for web in
        [gateway.service.at(""), gateway.service.at("").with("Authorization", "Bearer wrong")]
    {
        for path in ["/", "/metrics", "/-/status", "/-/status/", "/-/status/wrong"] {
            let response = web.at(path).get();
            assert_eq!((response.status, &*response.header("Cache-Control")), (200, "no-store"));
            let text = response.text();
            assert!(!text.contains("trouble") && !text.contains("private-word"), "{path}: {text}");
        }
        assert_eq!(names_at(web.at("/-/status")), ["example"]);
        assert_has(&web.at("/metrics").get().text(), &["need the token", "server=\"example\""]);
        assert_eq!(web.at("/-/pass").get().status, 401);
    }
    assert_eq!(
        gateway.trusted("/-/status").with("Origin", "https://site.example").get().status,
        403
    );

    let open = Service::start(&mut world.wmcp_http(&["--no-auth"]));
    assert_eq!(names_at(open.at("/-/status")), ["example", "trouble"]);
}

#[test]
fn the_browser_gets_a_pass_that_works_once_and_only_for_looking() {
    let world = World::new(TROUBLE);
    let mut gateway = world.gateway(&["-v"]);
    let port = gateway.service.port.to_string();
    let browser = world.0.write("browser", "echo \"$1\" >next; mv next opened");
    let mut open = world.wmcp_http(&["open", "--port", &port]);
    let link = Run::of(open.env("BROWSER", format!("sh {}", browser.display()))).exits(0).stdout;
    eventually("the browser opens", || world.0.path("project/opened").exists());
    assert_eq!(world.0.read("project/opened"), link);

    let pass = link.trim().strip_prefix(&format!("http://localhost:{port}/#pass=")).unwrap();
    let redeem = || gateway.service.at(&format!("/-/pass/{pass}")).get();
    let key = redeem().json().as_str().unwrap().to_owned();
    assert_eq!(redeem().status, 401);
    assert_eq!(names_at(gateway.service.at(&format!("/-/status/{key}"))), ["example", "trouble"]);
    for secret in [pass, &key] {
        let with_it =
            |path| gateway.service.at(path).with("Authorization", &format!("Bearer {secret}"));
        assert_eq!(
            (with_it("/trouble").post("{}").status, with_it("/-/pass").get().status),
            (401, 401)
        );
        assert!(!gateway.service.log().contains(secret));
    }

    let stranger = Run::of(&mut World::new("").wmcp_http(&["open", "--print", "--port", &port]));
    assert_has(&stranger.exits(1).stderr, &["another token"]);
    gateway.service.stop();
    assert_has(&Run::of(&mut open).exits(1).stderr, &["start `wmcp-http`"]);
}
