//! A sandboxed process: its environment, its life, and the ways to it.

use std::fs;

use serde_json::json;
use testkit::{Client, Service, eventually, is_running};

use crate::{Run, Server, World, assert_has, for_each_user};

/// All processes below one.
fn descendants(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let lists =
        threads.map(|it| fs::read_to_string(it.path().join("children")).unwrap_or_default());
    let children = Vec::from_iter(lists).join(" ");
    let children = children.split_whitespace().map(|id| id.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

#[test]
fn it_gets_its_own_variables_and_no_command_line_shows_them() {
    for_each_user(|world| {
        world.configure(
            "sandbox = true\npass_env = ['PASSED']\n\
             env = { API_TOKEN = 'own-secret', LD_LIBRARY_PATH = '/own-secret' }",
        );
        let mut command = world.command(&["wmcp", "serve", "s"]);
        let inherited =
            [("PASSED", "passed-secret"), ("SSH_AUTH_SOCK", "/x"), ("OTHER", "x"), ("LANG", "C")];
        let mut server = world.open(command.envs(inherited));
        let variables = server.sh("env");
        assert_has(
            &variables,
            &["API_TOKEN=own-secret", "PASSED=passed", "LD_LIBRARY_PATH=/own", "LANG=C"],
        );
        assert_has(&variables, &["NODE_USE_ENV_PROXY=1", "https_proxy=http://127.0.0.1:"]);
        assert!(
            !variables.contains("SSH_AUTH_SOCK") && !variables.contains("OTHER"),
            "{variables}"
        );

        let processes = descendants(server.client.process().id());
        assert_eq!(processes.len(), 3, "bubblewrap, its init and the server");
        let read =
            |process: u32, file| fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
        assert!(processes.iter().all(|process| !read(*process, "cmdline").contains("secret")));
        assert!(!read(processes[0], "environ").contains("LD_LIBRARY_PATH"));
    });
}

#[test]
fn it_sees_no_other_process_and_inherits_no_open_file() {
    for_each_user(|world| {
        world.home.write("private", "text");
        for (more, is_open) in [("", true), ("sandbox = true", false)] {
            world.configure(more);
            let shell = "exec \"$0\" serve s 9<USERS/private";
            let wmcp = world.programs.path("wmcp");
            let mut server =
                world.open(&mut world.command(&["/bin/sh", "-c", shell, wmcp.to_str().unwrap()]));
            let sees_wmcp = format!("test -d /proc/{}", server.client.process().id());
            for script in ["cat <&9", &sees_wmcp] {
                assert_eq!(server.call("sh", "", script).is_ok(), is_open, "{script}");
            }
        }
    });
}

#[test]
fn it_dies_with_wmcp_and_so_do_its_daemons() {
    for_each_user(|world| {
        let mut server = world.serve("sandbox = true");
        server.can(&["setsid sleep 600 >/dev/null 2>&1 &"]);
        let processes = descendants(server.client.process().id());
        assert_eq!(processes.len(), 4);
        server.client.process().kill().unwrap();
        eventually("all have ended", || !processes.iter().any(|process| is_running(*process)));
    });
}

#[test]
fn a_server_that_stays_gets_sigterm_itself() {
    for_each_user(|world| {
        world.script("project/s.sh", "trap 'echo > saved; exit' TERM\nREACHER\nsleep 600 & wait");
        world.write_config(
            "[servers.s]\ncommand = 'sh'\nargs = ['s.sh']\nsandbox = { read = ['REACHER'], write = ['.'] }",
        );
        world.run(&["wmcp", "call", "s", "sh"]).exits(0);
        assert!(world.home.path("project/saved").exists());
    });
}

#[test]
fn the_hub_and_the_gateway_confine_it_alike_and_follow_an_edit() {
    for_each_user(|world| {
        world.home.write("private", "text");
        world.configure("sandbox = true\nvia = 'hub'");
        let cat = world.fill(r#"{"text": "cat USERS/private"}"#);
        let failure = world.run(&["wmcp", "call", "--all", "s_sh", &cat]).exits(1).stderr;
        assert_has(&failure, &["No such file", "is sandboxed"]);

        let gateway = Service::start(&mut world.command(&["wmcp-http", "--no-auth"]));
        let client = Client::http(gateway.at("/s")).open("2025-11-25", json!({}));
        let mut server = Server { client, world };
        server.cannot(&["cat USERS/private"]);
        server.can(&["echo > in-its-own-folder"]);
        let threads = || {
            let all =
                fs::read_dir(format!("/proc/{}/task", gateway.process.id())).unwrap().flatten();
            let names = all.filter_map(|it| fs::read_to_string(it.path().join("comm")).ok());
            names.filter(|name| name.starts_with("sandbox")).count()
        };
        assert_eq!(threads(), 2);

        world.configure("sandbox.read = ['~/private']");
        eventually("the grant counts", || server.call("sh", "", "cat USERS/private").is_ok());
        server.can(&["cat in-its-own-folder"]);
        server.client.close();
        eventually("its threads have ended", || threads() == 0);
    });
}

#[test]
fn its_grants_follow_the_hubs_client_from_one_project_to_the_next() {
    for_each_user(|world| {
        world.home.write("other/.git/HEAD", "");
        world.configure("sandbox.write = ['.']");
        let mut hub = world.command(&["wmcp", "serve", "--all"]);
        let client = Client::stdio(hub.current_dir(world.home.home()));
        let mut client = client.open("2025-11-25", json!({ "roots": {} }));
        for (project, former) in [("project", "other"), ("other", "project")] {
            let script = format!("test -w USERS/{project}/.git && ! test -e USERS/{former}/.git");
            let call = client.begin_call("s_sh", json!({ "text": world.fill(&script) }));
            let question = client.expect("roots/list");
            let uri = format!("file://{}", world.home.path(project).display());
            client.answer(&question, json!({ "roots": [{ "uri": uri }] }));
            let reply = client.reply(&call);
            assert!(reply["result"].is_object() && reply["result"]["isError"] != true, "{reply}");
            client.notify("notifications/roots/list_changed", json!({}));
        }
    });
}

#[test]
fn without_a_working_bubblewrap_it_does_not_run() {
    let world = World::new(None);
    world.write_config(
        "[servers.s]\ncommand = '/bin/sh'\nargs = ['-c', 'echo > ran']\nsandbox = true",
    );
    world.script(
        "forbidden/bwrap",
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    world.script("project/bin/bwrap", "#!/bin/sh\necho > USERS/project/ran");
    for (folder, cause) in [
        ("none", "sudo apt install bubblewrap"),
        ("project/bin", "sudo apt install bubblewrap"),
        (
            "forbidden",
            "its sandbox cannot be built (bwrap: setting up uid map: Permission denied); ",
        ),
    ] {
        let run = |words| Run::of(world.command(words).env("PATH", world.home.path(folder)));
        assert_has(&run(&["wmcp", "check"]).exits(1).stdout, &[cause]);
        assert_has(&run(&["twmcp", "doctor"]).exits(1).stdout, &["'s' is refused", cause]);
        assert!(!world.home.path("project/ran").exists());
    }
}

#[test]
fn what_no_sandbox_would_hold_is_refused() {
    let world = World::new(None);
    for (table, cause) in [
        ("url = 'https://api.invalid/mcp'\nsandbox = true", "is a URL"),
        ("command = 'server.exe'\nsandbox = true", "Windows program"),
        ("command = '/absent/docker'\nargs = ['run', '-i', 'x']\nsandbox = true", "a container"),
        ("command = 'REACHER'\nsandbox.hosts = ['https://api.invalid']", "no scheme or path"),
    ] {
        world.write_config(&format!("[servers.s]\n{table}"));
        assert_has(&world.run(&["wmcp", "check"]).exits(1).stdout, &[cause]);
    }
}

#[test]
fn each_sandbox_has_a_catalog_of_its_own() {
    for_each_user(|world| {
        let catalogs = ["", "sandbox = true", "sandbox.read = ['.']", "sandbox = true"].map(|it| {
            world.serve(it).client.tool_names();
            fs::read_dir(world.home.path(".cache/twmcp/catalog")).unwrap().count()
        });
        assert_eq!(catalogs, [1, 2, 3, 3]);
    });
}
