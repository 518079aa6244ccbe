//! Variables whose value a command prints.

use serde_json::json;
use testkit::{Client, Sandbox, eventually, is_running};

use crate::{HANDSHAKE, configured, error_of, trouble, wmcp_serve};

fn with_command(script: &str, more: &str, servers: &[&str]) -> Sandbox {
    let servers = servers.iter().map(|name| trouble(name, "both", "env.SECRET = '${KEY}'"));
    let variable = format!("[variables.KEY]\ncommand = ['sh', '-c', {script:?}]\n{more}\n");
    configured(&(variable + &servers.collect::<String>()))
}

#[test]
fn servers_that_start_together_share_one_run_and_a_later_start_has_its_own() {
    let sandbox = with_command("echo >> ~/runs; sleep 0.3; echo hush-key", "", &["a", "b", "c"]);
    let mut hub = Client::stdio(&mut wmcp_serve(&sandbox, &["--all"])).open(HANDSHAKE, json!({}));
    for tool in ["a_env", "b_env", "c_env"] {
        assert!(hub.text(tool, json!({})).contains("SECRET=hush-key\n"));
    }
    assert_eq!(sandbox.read("runs").len(), 1);
    error_of(hub.call("a_die", json!({})));
    assert!(hub.text("a_env", json!({})).contains("SECRET=hush-key\n"));
    assert_eq!(sandbox.read("runs").len(), 2);
}

#[test]
fn several_lines_need_a_key_that_says_which_are_meant() {
    let call = |more| {
        let sandbox = with_command(r"printf 'hush-key\r\nlogin: robin\n'", more, &["a"]);
        Client::stdio(&mut wmcp_serve(&sandbox, &["a"])).call("env", json!({}))
    };
    let error = error_of(call(""));
    assert!(error.contains("printed 2 lines") && error.contains("`first_line = true`"), "{error}");
    assert!(!error.contains("hush") && !error.contains("robin"), "{error}");
    assert!(testkit::text_of(&call("first_line = true")).contains("SECRET=hush-key\n"));
    let all = testkit::text_of(&call("multiline = true"));
    assert!(all.contains("SECRET=hush-key\r\nlogin: robin\n"), "{all}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_that_it_leaves_is_neither_waited_for_nor_killed() {
    let script = "(until [ -e ~/done ]; do sleep 0.05; done; rm ~/done) & echo hush";
    let sandbox = with_command(script, "", &["a"]);
    let mut client = Client::stdio(&mut wmcp_serve(&sandbox, &["a"]));
    assert!(client.text("env", json!({})).contains("SECRET=hush\n"));
    client.close();
    let done = sandbox.write("done", "");
    eventually("the daemon goes on", || !done.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn it_ends_with_wmcp_and_so_do_its_children() {
    let sandbox = with_command("sleep 600 & echo $! > ~/id; touch ~/asks; wait", "", &["a"]);
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_wmcp"));
    let mut wmcp = command.args(["tools", "a"]).spawn().unwrap();
    eventually("the command runs", || sandbox.path("asks").exists());
    let id = sandbox.read("id").trim().parse().unwrap();
    assert!(is_running(id));
    wmcp.kill().and_then(|()| wmcp.wait()).unwrap();
    eventually("the command has ended", || !is_running(id));
}
