//! The hub as one server with everybody's tools and prompts.

use serde_json::{Value, json};
use testkit::{Client, STATELESS, eventually, is_running, test_server};

use crate::{REVISION, TOOLS_CHANGED, World, assert_has, echoed, offering, reading_tool, tool};

#[test]
fn tools_keep_all_but_their_names_and_only_the_called_server_starts() {
    let mut detailed = reading_tool("get-sum");
    detailed["outputSchema"] = json!({ "type": "object" });
    detailed["_meta"] = json!({ "n": 1.10 });
    let mut task = tool("task");
    task["execution"] = json!({ "taskSupport": "required" });
    let math = json!({ "tools": [detailed, task], "instructions": "Add with care" });
    let world = World::new(&[("math", math), ("my-files", offering(&["read"]))]);
    assert_eq!(world.visit(&["--all"]), ["math_get_sum", "myFiles_read"]);

    let mut client = Client::stdio(&mut world.command(&["serve", "--all"]));
    let hello = json!({ "protocolVersion": REVISION, "capabilities": {} });
    let instructions = client.request("initialize", hello)["result"]["instructions"].take();
    assert_has(instructions, &["math", "Add with care"]);
    detailed["name"] = "math_get_sum".into();
    assert_eq!(client.request("tools/list", json!({}))["result"]["tools"][0], detailed);
    for list in ["prompts", "resources"] {
        assert_eq!(client.request(&format!("{list}/list"), json!({}))["result"][list], json!([]));
    }
    assert_eq!([world.starts("math"), world.starts("my-files")], [1, 1]);

    let params = json!({ "name": "math_get_sum", "arguments": { "a": 1 }, "_meta": { "x": 2 } });
    let answer = echoed(&testkit::text_of(&client.request("tools/call", params)));
    let sent = json!({ "name": "get-sum", "arguments": { "a": 1 }, "_meta": { "x": 2 } });
    assert_eq!(answer["params"], sent);
    assert_eq!([world.starts("math"), world.starts("my-files")], [2, 1]);
    assert_has(&client.call("math_get_sun", json!({}))["error"]["message"], &["math_get_sum"]);
}

#[test]
fn names_that_could_collide_reach_their_own_tools_whoever_else_is_there() {
    let long = ["x".repeat(70) + "1", "x".repeat(70) + "2"];
    let tools = ["c", "b_c", "b-c", "b.c", "名前", &long[0], &long[1]];
    let servers = ["a", "a_b", "a-b"];
    let world = World::new(&servers.map(|name| (name, offering(&tools))));
    let mut client = world.serve(&["--all"]);
    let names = client.tool_names();
    assert_eq!(names.len(), servers.len() * tools.len());
    for (server, names) in servers.iter().zip(names.chunks(tools.len())) {
        for (tool, name) in tools.iter().zip(names) {
            let answer = echoed(&client.text(name, json!({})));
            assert_eq!([&answer["server"], &answer["params"]["name"]], [server, tool]);
        }
        let others = servers.iter().filter(|it| *it != server).flat_map(|it| ["--except", it]);
        assert_eq!(world.visit(&Vec::from_iter(others.chain(["--all"]))), names);
    }
}

#[test]
fn the_config_and_the_flags_choose_the_members() {
    let world = World::new(&[]);
    let server = |name, rest: &str| world.server(name, offering(&["t"])) + rest + "\n";
    world.configure(
        &[
            "profiles.work = ['b', 'off']\n".to_owned(),
            server("a", "overrides.codex.enabled = false"),
            server("b", "via = 'hub'"),
            server("own", "via = 'direct'"),
            server("off", "enabled = false"),
        ]
        .concat(),
    );
    assert_eq!(world.visit(&["--all"]), ["a_t", "b_t"]);
    assert_eq!(world.visit(&["--all", "--agent", "codex"]), ["b_t"]);
    assert_eq!(world.visit(&["--all", "--except", "b", "--except", "gone"]), ["a_t"]);
    assert_eq!(world.visit(&["--profile", "work"]), ["b_t"]);
    assert_has(world.wmcp(&["serve", "--profile", "wrok"]).exits(1).stderr, &["'work'"]);
    for args in [&["serve"][..], &["serve", "a", "--all"], &["serve", "a", "--expose", "search"]] {
        world.wmcp(args).exits(2);
    }
    assert_eq!(world.starts("own") + world.starts("off"), 0);
}

#[test]
fn a_slow_dead_or_misconfigured_server_holds_up_no_other() {
    let world = World::new(&[]);
    let slow = json!({ "tools": [tool("t")], "wait_for": world.0.path("go") });
    world.configure(
        &[
            &world.server("slow", slow),
            "[servers.dead]\ncommand = 'sh'\nargs = ['-c', 'echo no key >&2; exit 3']\n",
            "[servers.unset]\ncommand = '${NO_SUCH_VARIABLE}'\n[servers.typo]\ncomand = 'x'\n",
            &world.server("good", offering(&["t"])),
        ]
        .concat(),
    );

    let mut stateless =
        Client::stdio(&mut world.command(&["serve", "--all"])).open(STATELESS, json!({}));
    stateless.text("good_t", json!({}));
    assert_eq!(world.starts("slow"), 0);

    let mut client = world.serve(&["--all"]);
    assert_eq!(client.tool_names(), ["good_t"]);
    assert_eq!(client.request("resources/list", json!({}))["result"]["resources"], json!([]));
    for (name, cause) in
        [("dead_t", "no key"), ("unset_t", "NO_SUCH_VARIABLE"), ("typo_t", "comand")]
    {
        assert_has(&client.call(name, json!({}))["error"]["message"], &[cause]);
    }
    let waiting = client.begin_call("slow_t", json!({}));
    client.text("good_t", json!({}));

    world.0.write("go", "");
    testkit::text_of(&client.reply(&waiting));
    client.expect(TOOLS_CHANGED);
    assert_eq!(client.tool_names(), ["slow_t", "good_t"]);
}

#[test]
fn progress_logs_cancellation_and_questions_pass_in_both_eras_and_modes() {
    let world = World::new(&[]);
    world.configure(&format!("[servers.t]\ncommand = {:?}", test_server("troublemaker")));
    for revision in [REVISION, STATELESS] {
        for expose in ["flat", "search"] {
            let mut command = world.command(&["serve", "--all", "--expose", expose]);
            let mut client =
                Client::stdio(&mut command).open(revision, json!({ "elicitation": {} }));
            let call = |name: &'static str, arguments: Value| match expose {
                "flat" => (name, arguments),
                _ => ("call", json!({ "name": name, "arguments": arguments })),
            };
            let (name, arguments) = call("t_sleep", json!({ "ms": 600_000, "tag": "mine" }));
            let meta = json!({ "progressToken": "p" });
            let params = json!({ "name": name, "arguments": arguments, "_meta": meta });
            let id = client.begin("tools/call", params);
            assert_eq!(client.expect("notifications/progress")["params"]["progressToken"], "p");
            if revision == REVISION {
                assert_eq!(client.expect("notifications/message")["params"]["data"], "mine");
            }
            client.cancel(&id);
            let (name, arguments) = call("t_sleeping", json!({}));
            eventually("the sleep ends", || client.text(name, arguments.clone()) == "0");

            let form = json!({ "message": "?", "requestedSchema": { "type": "object" } });
            let question = json!({ "method": "elicitation/create", "params": form });
            let (name, arguments) = call("t_ask", json!({ "question": question }));
            let answer = client.text_answering(name, arguments, |_| json!({ "action": "decline" }));
            assert_has(answer, &["decline"]);
        }
    }
}

#[test]
fn prompts_and_their_completions_reach_their_servers() {
    let script = json!({ "prompts": [{ "name": "fix-bug", "arguments": [{ "name": "id" }] }] });
    let world = World::new(&[("a", script.clone()), ("b", script)]);
    let mut client = world.serve(&["--all"]);
    let prompts = client.request("prompts/list", json!({}))["result"]["prompts"].take();
    assert_eq!(prompts[1], json!({ "name": "b_fix_bug", "arguments": [{ "name": "id" }] }));

    let reply = client.request("prompts/get", json!({ "name": "b_fix_bug" }));
    let answer = echoed(reply["result"]["description"].as_str().unwrap());
    assert_eq!([&answer["server"], &answer["params"]["name"]], ["b", "fix-bug"]);

    let reference = json!({ "ref": { "type": "ref/prompt", "name": "a_fix_bug" } });
    let reply = client.request("completion/complete", reference);
    let answer = echoed(reply["result"]["completion"]["values"][0].as_str().unwrap());
    assert_eq!([&answer["server"], &answer["params"]["ref"]["name"]], ["a", "fix-bug"]);
    assert_eq!(client.request("prompts/get", json!({ "name": "a_no" }))["error"]["code"], -32602);
}

#[test]
fn edits_add_and_remove_servers_and_restart_no_other() {
    let world = World::new(&[]);
    let [a, b, c] = ["a", "b", "c"].map(|name| world.server(name, offering(&["t", "u"])));
    world.configure(&format!("{a}{b}"));
    let mut client = world.serve(&["--all"]);
    client.tool_names();

    world.configure(&format!("{a}deny_tools = ['u']\n{c}"));
    client.expect(TOOLS_CHANGED);
    eventually("the edit shows", || client.tool_names() == ["a_t", "c_t", "c_u"]);
    assert_eq!(client.call("a_u", json!({}))["error"]["code"], -32602);
    assert_eq!(world.starts("a"), 1);
    let removed = world.received("b", "start")[0]["pid"].as_u64().unwrap() as u32;
    eventually("the removed server stops", || !is_running(removed));

    let a = world.server("a", json!({ "prompts": [{ "name": "p" }] })) + "env.NEW = '1'\n";
    client.unread.clear();
    world.configure(&format!("{a}{c}"));
    client.expect("notifications/prompts/list_changed");
    eventually("its prompts show", || {
        client.request("prompts/list", json!({})).to_string().contains("a_p")
    });

    world.configure(&format!("expose = 'search'\n{a}"));
    eventually("the mode changes", || client.tool_names().contains(&"search".into()));
}

#[test]
fn a_session_after_a_stateless_probe_gets_servers_that_were_greeted_for_it() {
    let world = World::new(&[("s", offering(&["for_the_probe"]))]);
    let mut client = Client::stdio(&mut world.command(&["serve", "--all"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    client.request("server/discover", json!({ "_meta": meta }));
    world.script("s", offering(&["for_the_session"]));
    assert_eq!(client.open(REVISION, json!({})).tool_names(), ["s_for_the_session"]);
}

#[test]
fn a_server_that_leads_back_to_the_hub_ends() {
    let world = World::new(&[]);
    let wmcp = env!("CARGO_BIN_EXE_wmcp");
    let looping = format!("[servers.loop]\ncommand = {wmcp:?}\nargs = ['serve', '--all']\n");
    world.configure(&(looping + &world.server("a", offering(&["t"]))));
    assert!(world.visit(&["--all"]).contains(&"a_t".to_owned()));
    assert!(world.starts("a") <= 2);
}

#[test]
fn the_gateway_gives_each_client_a_hub_of_its_own() {
    let world = World::new(&[]);
    let servers = ["a", "b"].map(|name| world.server(name, offering(&["t"]))).concat();
    world.configure(&format!("profiles.work = ['b']\n{servers}"));
    let gateway = world.gateway();
    let open = |path, revision| Client::http(gateway.at(path)).open(revision, json!({}));

    for (path, revision) in [("/@all", REVISION), ("/%40all?client=me", STATELESS)] {
        let (before, mut client) = (world.starts("a"), open(path, revision));
        assert_eq!(client.tool_names(), ["a_t", "b_t"]);
        assert_eq!(echoed(&client.text("a_t", json!({})))["server"], "a");
        assert!(world.starts("a") > before);
    }
    assert_eq!(open("/@work", REVISION).tool_names(), ["b_t"]);
    assert_eq!(open("/@all?expose=search", REVISION).tool_names().len(), 4);

    let hello = json!({ "protocolVersion": REVISION, "capabilities": {} });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello });
    let status = |web: testkit::Web| web.post(&hello.to_string()).status;
    assert_eq!(status(gateway.service.at("/@all")), 401);
    assert_eq!(status(gateway.service.at("/@nobody")), 401);
    assert_eq!(status(gateway.at("/@nobody")), 404);
    assert_eq!(status(gateway.at("/@all?expose=all")), 400);
    let mut unnamed = open("/@all", STATELESS);
    unnamed.begin("tools/list", json!({}));
    assert_has(unnamed.receive(|_| true), &["?client="]);
}
