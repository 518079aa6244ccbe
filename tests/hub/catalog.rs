//! A server starts only when a request needs it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::json;
use testkit::{Client, Run, STATELESS, eventually, is_running, test_server};

use crate::{REVISION, TOOLS_CHANGED, World, assert_has, offering, tool};

fn files(world: &World) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    entries(world.0.path(".cache/twmcp/catalog")).flat_map(entries).collect()
}

#[test]
fn an_agent_opens_without_the_server_which_is_later_greeted_as_we_were() {
    let script = json!({
        "tools": [tool("a")], "prompts": [{ "name": "p" }], "resources": [],
        "instructions": "Be brief", "capabilities": { "logging": {}, "experimental": {} },
    });
    let world = World::new(&[("s", script)]);
    let greeting = json!({
        "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} },
        "clientInfo": { "name": "agent", "version": "7" },
    });
    let open = || {
        let mut client = Client::stdio(&mut world.command(&["serve", "s"]));
        let mut replies = vec![client.request("initialize", greeting.clone())];
        client.notify("notifications/initialized", json!({}));
        replies.push(client.request("logging/setLevel", json!({ "level": "error" })));
        for list in ["tools", "prompts", "resources", "resources/templates"] {
            let reply = client.request(&format!("{list}/list"), json!({}));
            replies.push(json!([reply["result"], reply["error"]["code"]]));
        }
        (client, replies)
    };
    let (mut client, cold) = open();
    client.close();
    fs::remove_file(world.0.path("s.log")).unwrap();

    let (mut client, warm) = open();
    assert_eq!(warm, cold);
    assert_eq!(world.starts("s"), 0);
    client.text("a", json!({}));
    assert_eq!(world.received("s", "initialize")[0]["params"], greeting);
    assert_eq!(world.received("s", "logging/setLevel")[0]["params"]["level"], "error");
    client.request("prompts/list", json!({}));
    assert!(client.unread.is_empty());
}

#[test]
fn a_catalog_belongs_to_a_definition_a_project_and_a_client() {
    let world = World::new(&[]);
    world.configure(&(world.server("s", offering(&["a"])) + "env.MODE = '${MODE:-x}'"));
    let starts = |folder: &str, mode: &str, revision: &str, capabilities| {
        let before = world.starts("s");
        let mut command = world.command(&["serve", "s"]);
        command.current_dir(world.0.path(folder)).env("MODE", mode);
        let mut client = Client::stdio(&mut command).open(revision, capabilities);
        assert_eq!(client.tool_names(), ["a"]);
        client.close();
        world.starts("s") > before
    };
    world.0.write("project/.git/HEAD", "");
    world.0.write("project/below/file", "");
    for is_cold in [true, false] {
        assert_eq!(starts("project", "x", REVISION, json!({})), is_cold);
        assert!(!starts("project/below", "x", REVISION, json!({})));
        assert_eq!(starts(".config", "x", REVISION, json!({})), is_cold);
        assert!(!starts(".config/twmcp", "x", REVISION, json!({})));
        assert_eq!(starts("project", "y", REVISION, json!({})), is_cold);
        assert_eq!(starts("project", "x", "2025-06-18", json!({})), is_cold);
        assert_eq!(starts("project", "x", STATELESS, json!({})), is_cold);
        assert_eq!(starts("project", "x", REVISION, json!({ "sampling": {} })), is_cold);
    }
}

#[test]
fn a_stateless_probe_alone_fills_the_catalog() {
    let world = World::new(&[("s", offering(&["a"]))]);
    for _ in 0..2 {
        let mut client =
            Client::stdio(&mut world.command(&["serve", "s"])).open(STATELESS, json!({}));
        assert!(client.request("server/discover", json!({}))["result"].is_object());
        client.close();
        assert_eq!(world.starts("s"), 1);
        assert_has(fs::read_to_string(&files(&world)[0]).unwrap(), &["Does a"]);
    }
}

#[test]
fn a_difference_is_announced_and_the_catalog_rests_until_a_start_finds_none() {
    let world = World::new(&[("s", offering(&["a", "b"]))]);
    world.visit(&["s"]);
    world.script("s", offering(&["a", "c"]));

    let mut client = world.serve(&["s"]);
    assert_eq!(client.tool_names(), ["a", "b"]);
    client.text("a", json!({}));
    client.expect(TOOLS_CHANGED);
    assert_eq!(client.tool_names(), ["a", "c"]);
    client.close();

    // Another order is no difference.
    world.script("s", offering(&["c", "a"]));
    for starts in [3, 3] {
        assert_eq!(world.visit(&["s"]), ["c", "a"]);
        assert_eq!(world.starts("s"), starts);
    }
}

#[test]
fn a_server_whose_tools_come_late_is_always_started() {
    let world = World::new(&[("s", json!({ "tools": [], "later_tools": [tool("late")] }))]);
    for starts in 1..=3 {
        let mut client = world.serve(&["s"]);
        assert!(client.tool_names().is_empty());
        client.expect(TOOLS_CHANGED);
        assert_eq!(client.tool_names(), ["late"]);
        client.close();
        assert_eq!(world.starts("s"), starts);
    }
}

#[test]
fn age_damage_and_a_new_program_each_cost_one_start() {
    let world = World::new(&[]);
    let program = world.0.write("start.sh", format!("exec {:?} \"$@\"", test_server("scripted")));
    let args = json!([program, world.script("s", offering(&["a"])), world.0.path("s.log")]);
    world.configure(&format!("[servers.s]\ncommand = 'sh'\nargs = {args}"));
    world.visit(&["s"]);
    let file = files(&world).remove(0);
    let age = |path: &PathBuf| {
        let then = SystemTime::now() - Duration::from_secs(8 * 24 * 3600);
        File::options().write(true).open(path).unwrap().set_modified(then).unwrap();
    };
    let rewrite = |change: fn(String) -> String| {
        fs::write(&file, change(fs::read_to_string(&file).unwrap())).unwrap();
    };
    let events: [&dyn Fn(); 5] = [
        &|| age(&file),
        &|| age(&program),
        &|| rewrite(|text| text[..text.len() / 2].to_owned()),
        &|| rewrite(|text| text.replace(r#""a""#, r#""z""#)),
        &|| fs::remove_dir_all(world.0.path(".cache")).unwrap(),
    ];
    for (event, starts) in events.iter().zip(2..) {
        event();
        for _ in 0..2 {
            assert_eq!(world.visit(&["s"]), ["a"]);
            assert_eq!(world.starts("s"), starts);
        }
    }
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_starts() {
    let world = World::new(&[("s", offering(&["a"]))]);
    world.0.write(".cache", "a file");
    assert_eq!([world.visit(&["s"]), world.visit(&["s"])], [["a"], ["a"]]);
    assert_eq!(world.starts("s"), 2);
}

#[test]
fn the_files_are_private_and_hold_no_secret() {
    let secrets = ["own-\"é\"-0123456789", "other-0123456789", "command-0123456789"];
    let world = World::new(&[]);
    let dotenv = format!("OWN_TOKEN='{}'\nOTHER_TOKEN={}\n", secrets[0], secrets[1]);
    world.0.write(".config/twmcp/secrets.env", dotenv);
    world.configure(&format!(
        "env_file = 'secrets.env'\nvariables.RUN_TOKEN.command = ['echo', '{}']\n{}{}{}{}",
        secrets[2],
        world.server("s", offering(&secrets[..2])),
        "env.TOKEN = '${OWN_TOKEN}'\n",
        world.server("t", offering(&secrets[2..])),
        "env.TOKEN = '${RUN_TOKEN}'\n",
    ));
    for _ in 0..2 {
        assert_eq!(world.visit(&["s"]), secrets[..2]);
        assert_eq!(world.visit(&["t"]), secrets[2..]);
    }
    assert_eq!(world.starts("s"), 1);
    assert_eq!(files(&world).len(), 2);
    for file in files(&world) {
        assert!(config::files::is_private(&file));
        let saved = fs::read_to_string(file).unwrap();
        assert!(saved.contains("inputSchema") && !saved.contains("0123456789"), "{saved}");
    }
}

#[test]
fn a_variables_command_runs_only_when_the_server_starts() {
    let world = World::new(&[]);
    let command = json!(["sh", "-c", "echo run >> runs; echo value"]);
    let server = world.server("s", offering(&["a"]));
    world.configure(&format!("variables.V.command = {command}\n{server}env.V = '${{V}}'"));
    world.visit(&["s"]);
    world.visit(&["s"]);
    assert_eq!(world.0.read(".config/twmcp/runs"), "run\n");
}

#[test]
fn resources_are_asked_of_the_server_unless_it_had_none() {
    let with = |uri| json!({ "tools": [tool("a")], "resources": [{ "uri": uri }] });
    let world = World::new(&[("s", with("x:1"))]);
    world.visit(&["s"]);
    world.script("s", with("x:2"));
    let mut client = world.serve(&["s"]);
    client.tool_names();
    assert_eq!(world.starts("s"), 1);
    assert_eq!(client.request("resources/list", json!({}))["result"]["resources"][0]["uri"], "x:2");
}

#[test]
fn eager_and_experimental_servers_start_at_once() {
    let world = World::new(&[]);
    let speaking = json!({ "tools": [], "capabilities": { "experimental": { "channel": {} } } });
    let eager = world.server("eager", offering(&[])) + "lazy = false\n";
    world.configure(&(eager + &world.server("speaking", speaking)));
    for (args, starts) in [("eager", [1, 0]), ("speaking", [1, 1]), ("speaking", [1, 2])] {
        world.visit(&[args]);
        assert_eq!([world.starts("eager"), world.starts("speaking")], starts);
    }
    world.serve(&["--all"]);
    assert_eq!([world.starts("eager"), world.starts("speaking")], [2, 3]);
}

#[test]
fn a_known_server_that_cannot_start_fails_the_call_with_the_cause() {
    let world = World::new(&[("s", offering(&["a"]))]);
    world.visit(&["s"]);
    fs::remove_file(world.0.path("s.json")).unwrap();
    let mut client = world.serve(&["s"]);
    assert_eq!(client.tool_names(), ["a"]);
    assert_has(&client.call("a", json!({}))["error"]["message"], &["No such file"]);
}

#[test]
fn a_list_that_never_comes_holds_up_no_call() {
    let script = json!({ "tools": [tool("a")], "prompts": [], "hang_on": "prompts/list" });
    let world = World::new(&[("s", script)]);
    for _ in ["cold", "warm"] {
        let mut client = world.serve(&["s"]);
        client.tool_names();
        client.text("a", json!({}));
    }
    assert_eq!((world.starts("s"), world.received("s", "prompts/list").len()), (2, 1));
}

#[test]
fn a_known_remote_that_wants_a_sign_in_still_lets_the_agent_open() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use testkit::stand_in::{Answer, StandIn};

    let refuses = Arc::new(AtomicBool::new(false));
    let flag = refuses.clone();
    let remote = StandIn::new(move |seen| {
        let request = seen.json();
        let result = match request["method"].as_str() {
            _ if flag.load(SeqCst) => return Answer::new(401, ""),
            Some("initialize") => {
                json!({ "protocolVersion": REVISION, "capabilities": { "tools": {} } })
            }
            Some("tools/list") => offering(&["a"]),
            Some(_) => return Answer::new(202, ""),
            None => return Answer::new(405, ""),
        };
        Answer::json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    });
    let world = World::new(&[]);
    world.configure(&format!("[servers.s]\nurl = '{}/mcp'", remote.url));
    world.visit(&["s"]);
    refuses.store(true, SeqCst);

    let mut client = world.serve(&["s"]);
    assert_eq!(client.tool_names(), ["a"]);
    assert_has(&client.call("a", json!({}))["error"]["message"], &["401"]);
}

#[test]
fn the_gateway_starts_a_sessions_child_at_its_first_call() {
    let world = World::new(&[("s", offering(&["a"]))]);
    let gateway = world.gateway();
    let open = || Client::http(gateway.at("/s")).open(REVISION, json!({}));
    assert_eq!(open().tool_names(), ["a"]);
    let mut second = open();
    assert_eq!((second.tool_names(), world.starts("s")), (vec!["a".to_owned()], 1));
    second.text("a", json!({}));
    assert_eq!(world.starts("s"), 2);
}

#[test]
fn worktrees_share_a_catalog_until_the_server_differs_between_them() {
    let world = World::new(&[]);
    // Its script is found from the folder that it runs in.
    let (program, args) = (test_server("scripted"), json!(["s.json", world.0.path("s.log")]));
    world.configure(&format!("[servers.s]\ncommand = {program:?}\nargs = {args}"));
    let identity = ["-c", "user.name=t", "-c", "user.email=t@example.test"];
    for args in ["init -q", "commit -q --allow-empty -m x", "worktree add -q ../linked"] {
        Run::of(world.0.command("git").args(identity).args(args.split(' '))).exits(0);
    }
    world.0.write("project/s.json", offering(&["a"]).to_string());
    world.0.write("linked/s.json", offering(&["a", "b"]).to_string());
    let listed_in = |folder| world.serve_in(folder, &["s"]).tool_names();
    assert_eq!([listed_in("project"), listed_in("linked")], [["a"], ["a"]]);
    assert_eq!(world.starts("s"), 1);

    let mut client = world.serve_in("linked", &["s"]);
    client.tool_names();
    client.text("b", json!({}));
    client.expect(TOOLS_CHANGED);
    assert_eq!([listed_in("project"), listed_in("linked")], [&["a"][..], &["a", "b"]]);
    assert_eq!(world.starts("s"), 2);
}

#[test]
fn a_server_that_was_only_listed_is_stopped() {
    let world = World::new(&[]);
    let subscribable = json!({ "tools": [tool("a")], "resources": [{ "uri": "x:1" }] });
    world.configure(&format!(
        "{}{}{}lazy = false\n",
        world.server("called", offering(&["a"])),
        world.server("subscribed", subscribable),
        world.server("eager", offering(&["a"])),
    ));
    let mut others = world.serve(&["--all"]);
    others.text("called_a", json!({}));
    others.request("resources/list", json!({}));
    assert!(others.request("resources/subscribe", json!({ "uri": "x:1" }))["result"].is_object());

    // It is the last to fall idle, so the others' time has come when it stops.
    let later = World::new(&[("listed", offering(&["a"]))]);
    let mut client = later.serve(&["--all"]);
    client.tool_names();
    let runs = |world: &World, name| {
        is_running(world.received(name, "start")[0]["pid"].as_u64().unwrap() as u32)
    };
    assert!(runs(&later, "listed"));
    eventually("it stops", || !runs(&later, "listed"));
    assert_eq!(["called", "subscribed", "eager"].map(|name| runs(&world, name)), [true; 3]);
    assert_eq!((client.tool_names(), later.starts("listed")), (vec!["listed_a".to_owned()], 1));
    client.text("listed_a", json!({}));
}

#[test]
fn a_change_is_followed_though_the_agent_ignores_its_announcement() {
    let script = json!({ "tools": [tool("a")], "later_tools": [tool("a"), tool("late")] });
    let world = World::new(&[("s", script)]);
    let mut client = world.serve(&["s"]);
    client.tool_names();
    eventually("it is saved", || {
        fs::read_to_string(&files(&world)[0]).is_ok_and(|saved| saved.contains("Does late"))
    });
    world.visit(&["s"]);
    assert_eq!(world.starts("s"), 2);
}

#[test]
fn a_lifetime_counts_only_while_the_server_runs() {
    let world = World::new(&[("s", json!({ "tools": [tool("a")], "ttl_ms": 0 }))]);
    world.visit(&["--all"]);
    let mut client = world.serve(&["--all"]);
    assert_eq!([client.tool_names(), client.tool_names()], [["s_a"], ["s_a"]]);
    assert_eq!(world.starts("s"), 1);
    client.text("s_a", json!({ "new_tools": [tool("b")] }));
    assert_eq!(client.tool_names(), ["s_b"]);
}

#[test]
fn an_empty_list_of_tools_is_not_trusted() {
    let world = World::new(&[("s", offering(&[]))]);
    world.visit(&["s"]);
    world.script("s", offering(&["a"]));
    assert_eq!(world.visit(&["s"]), ["a"]);
}
