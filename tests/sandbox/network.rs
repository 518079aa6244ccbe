//! What a sandboxed server can connect to.

use std::io::{self, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

use crate::{Run, World, assert_has, for_each_user, has_bubblewrap, skip};

const OK: &str = "HTTP/1.1 200 OK\r\n\r\n";

/// Runs the test again where there is only loopback, so that no fault of the filter reaches
/// anybody. There, `inside.test` is a name for loopback.
fn in_own_network(test: impl Fn(&World)) {
    const MARK: &str = "IN_OWN_NETWORK";
    if env::var_os(MARK).is_some() {
        return for_each_user(test);
    }
    if has_bubblewrap() {
        let scratch = testkit::Sandbox::default();
        let hosts = scratch.write("hosts", "127.0.0.1 localhost inside.test\n");
        let mut again = Command::new("bwrap");
        again
            .args(["--unshare-net", "--dev-bind", "/", "/", "--ro-bind"])
            .arg(hosts)
            .arg("/etc/hosts");
        again.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
        let run = Run::of(again.env(MARK, "1").stderr(std::process::Stdio::inherit()));
        assert!(run.stdout.contains("ok. 1 passed"), "{}", run.stdout);
    }
}

/// A loopback listener that greets each client, and reports all that the client then says.
fn listen(greeting: &'static str) -> (u16, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (report, heard)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            client.write_all(greeting.as_bytes()).unwrap();
            let _ = report.send(io::read_to_string(client).unwrap());
        }
    });
    (port, heard)
}

fn listen_at(address: io::Result<SocketAddr>) {
    let listener = UnixListener::bind_addr(&address.unwrap()).unwrap();
    thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|mut it| it.write_all(b"hello"))
    });
}

fn connect(host: &str) -> String {
    format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

#[test]
fn a_port_of_this_machine_is_reached_only_if_it_is_granted() {
    in_own_network(|world| {
        let ((port, heard), (other, _)) = (listen(OK), listen(OK));
        for open in ["", "sandbox.hosts = ['*']"] {
            assert_eq!(world.serve(open).call("tcp", other, "").unwrap(), OK);
        }
        assert!(world.serve("sandbox = true").call("tcp", port, "").is_err());

        // Only root may listen on port 1 outside.
        let mut server =
            world.serve(&format!("sandbox.hosts = ['localhost:{port}', 'localhost:1']"));
        let large = "x".repeat(300_000);
        assert_eq!(server.call("tcp", port, &large).unwrap(), OK);
        assert_eq!(heard.recv().unwrap(), large);
        let tunnel = connect(&format!("127.0.0.1:{port}")) + "early";
        assert!(server.call("proxy", "", &tunnel).unwrap().ends_with(&format!("\r\n\r\n{OK}")));
        assert_eq!(heard.recv().unwrap(), "early");

        assert!(server.call("tcp", other, "").is_err());
        let refusal =
            server.call("proxy", "", &connect(&format!("localhost:{other}"))).unwrap_err();
        assert_has(&refusal, &["403", &format!("twmcp sandbox s --host localhost:{other}")]);
    });
}

#[test]
fn a_granted_name_that_leads_to_this_machine_is_refused() {
    in_own_network(|world| {
        let (port, heard) = listen(OK);
        let mut server = world.serve(&format!("sandbox.hosts = ['inside.test:{port}']"));
        let refusal =
            server.call("proxy", "", &connect(&format!("inside.test:{port}"))).unwrap_err();
        assert_has(&refusal, &["403", "at the local address 127.0.0.1"]);
        assert!(heard.try_recv().is_err() && !refusal.contains("--host"));
    });
}

#[test]
fn plain_http_is_passed_on_one_request_at_a_time() {
    in_own_network(|world| {
        let (port, heard) = listen(OK);
        let mut server = world.serve(&format!("sandbox.hosts = ['localhost:{port}']"));
        for (framing, body) in
            [("Content-Length: 2", "hi"), ("Transfer-Encoding: chunked", "2\r\nhi\r\n0\r\n\r\n")]
        {
            let request = format!(
                "POST http://localhost:{port}/a HTTP/1.1\r\n{framing}\r\n\r\n{body}\
                 GET http://second.invalid/ HTTP/1.1\r\n\r\n"
            );
            assert_eq!(server.call("proxy", "", &request).unwrap(), OK);
            let head = format!("POST /a HTTP/1.1\r\nHost: localhost:{port}\r\n{framing}\r\n");
            assert_eq!(heard.recv().unwrap(), format!("{head}Connection: close\r\n\r\n{body}"));
        }
        assert_has(&server.call("proxy", "", "nonsense\r\n\r\n").unwrap_err(), &["400"]);
    });
}

#[test]
fn granted_hosts_go_through_the_users_own_proxy() {
    in_own_network(|world| {
        let ((port, heard), (unwilling, told)) = (listen(OK), listen("HTTP/1.1 407 No\r\n\r\n"));
        world.configure("sandbox.hosts = ['192.0.2.1']");
        let serve = |port| {
            let url = format!("http://me:pass@127.0.0.1:{port}");
            let mut command = world.command(&["wmcp", "serve", "s"]);
            world.open(command.env("HTTPS_PROXY", &url).env("http_proxy", &url))
        };
        let mut server = serve(port);
        assert!(!server.sh("env").contains("me:pass"));
        server.call("proxy", "", &(connect("192.0.2.1:443") + "inside")).unwrap();
        let login = "Proxy-Authorization: Basic bWU6cGFzcw==\r\n";
        assert_has(&heard.recv().unwrap(), &["CONNECT 192.0.2.1:443 ", login, "\r\n\r\ninside"]);
        server.call("proxy", "", "GET http://192.0.2.1/a HTTP/1.1\r\n\r\n").unwrap();
        assert_has(&heard.recv().unwrap(), &["GET http://192.0.2.1:80/a ", login]);
        for host in ["192.0.2.2:443", "192.0.2.1:22"] {
            assert_has(&server.call("proxy", "", &connect(host)).unwrap_err(), &["403"]);
        }
        assert!(heard.try_recv().is_err());

        let failure = serve(unwilling).call("proxy", "", &(connect("192.0.2.1:443") + "inside"));
        assert_has(&failure.unwrap_err(), &["502", "HTTP 407 (through the proxy"]);
        assert!(!told.recv().unwrap().contains("inside"));
    });
}

#[test]
fn the_users_unix_sockets_are_out_of_reach() {
    in_own_network(|world| {
        let path = world.fill("USERS/project/agent.sock");
        let name = world.fill("@USERS/bus");
        listen_at(SocketAddr::from_pathname(&path));
        listen_at(SocketAddr::from_abstract_name(&name[1..]));
        let reached = |more: &str| {
            let mut server = world.serve(more);
            [&path, &name].map(|socket| server.call("unix", socket, "").is_ok())
        };
        assert_eq!(reached(""), [true, true]);
        assert_eq!(reached("sandbox = true"), [false, false]);
        for grants in
            ["read = ['.']", "write = ['agent.sock']", "read = ['.'], write = ['agent.sock']"]
        {
            assert_eq!(reached(&format!("sandbox = {{ {grants} }}")), [true, false]);
        }

        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let release =
            Vec::from_iter(release.split('.').take(2).map(|it| it.parse::<u32>().unwrap()));
        let whole_network = reached("sandbox.hosts = ['*']");
        assert!(!whole_network[0]);
        let has_landlock =
            std::fs::read_to_string("/proc/kallsyms").is_ok_and(|it| it.contains("landlock_add_"));
        if release >= vec![6, 12] && has_landlock {
            assert!(!whole_network[1]);
        }
    });
}

#[test]
fn no_socket_to_the_hypervisor_can_be_made() {
    in_own_network(|world| {
        if world.serve("").call("vsock", "", "").is_err() {
            skip("the comparison, since this kernel has no such sockets");
        }
        for grant in ["sandbox = true", "sandbox.hosts = ['*']"] {
            assert_has(&world.serve(grant).call("vsock", "", "").unwrap_err(), &["not supported"]);
        }
    });
}

#[test]
fn a_refused_host_is_logged_and_printed_with_the_command_that_allows_it() {
    in_own_network(|world| {
        let remedy = "`twmcp sandbox s --host api.invalid`";
        let mut server = world.serve("sandbox = true\nenv.API_TOKEN = 'Sk-0123456789'");
        for host in ["api.invalid:443", "api.invalid:443", "Sk-0123456789.invalid:8443"] {
            server.call("proxy", "", &connect(host)).unwrap_err();
        }
        server.client.close();
        let stderr = server.client.stderr();
        assert_eq!(stderr.matches(remedy).count(), 1, "{stderr}");
        let history = world.run(&["wmcp", "log"]).exits(0).stdout;
        assert_has(&history, &[remedy, ".invalid:8443"]);
        assert!(!(history + &stderr).contains("0123456789"));

        let request = serde_json::json!({ "text": connect("api.invalid:443") }).to_string();
        let failure = world.run(&["wmcp", "call", "s", "proxy", &request]).exits(1).stderr;
        assert_has(failure.lines().last().unwrap(), &["is sandboxed", remedy]);
        assert_eq!(failure.matches(remedy).count(), 1, "{failure}");

        // A server that asks as it starts, and then goes on or gives up.
        let asks = "exec 3<>/dev/tcp/127.0.0.1/$(echo $HTTPS_PROXY | cut -d: -f3)\n\
            printf 'CONNECT api.invalid:443 HTTP/1.1\\r\\n\\r\\n' >&3; read -r <&3; exec 3>&-\n";
        world.write_config(
            "[servers.s]\ncommand = 'bash'\nargs = ['s.sh']\nsandbox.read = ['REACHER']",
        );
        for (then, code) in [("exec REACHER", 0), ("exit 3", 1)] {
            world.script("project/s.sh", &format!("{asks}{then}"));
            for words in [&["wmcp", "check"][..], &["wmcp", "call", "s", "sh"]] {
                let Run { stdout, stderr, .. } = world.run(words).exits(code);
                assert_eq!((stdout + &stderr).matches(remedy).count(), 1, "{words:?} {then}");
            }
        }
    });
}

#[test]
fn the_history_and_the_status_show_the_sandbox_and_what_it_refused() {
    in_own_network(|world| {
        let mut server = world.serve("sandbox = true");
        server.call("proxy", "", &connect("api.invalid:443")).unwrap_err();
        let refusal = world.run(&["wmcp", "log", "--failed", "--json"]).exits(0).stdout;
        assert_has(&refusal, &[r#""event":"refused""#, r#""host":"api.invalid:443""#]);

        let status = world.run(&["wmcp", "status", "--json"]).exits(0).stdout;
        let status = serde_json::from_str::<serde_json::Value>(&status).unwrap()[0].take();
        assert_eq!((&status["sandbox"], &status["failures"]), (&true.into(), &1.into()));
        assert!(status["processes"][0]["memory_bytes"].as_u64().unwrap() > 100_000);
        let cause = "the tool reported an error; its sandbox refused api.invalid";
        assert_has(status["last_error"].as_str().unwrap(), &[cause]);
    });
}

#[test]
fn a_node_that_ignores_the_proxy_is_named() {
    in_own_network(|world| {
        world.write_config(
            "[servers.s]\ncommand = 'USERS/manager/shims/node'\n\
             sandbox = { read = ['REACHER'], hosts = ['api.invalid'] }",
        );
        for (version, is_named) in
            [("20.20.2", true), ("22.21.0", false), ("24.4.0", true), ("25.0.0", false)]
        {
            let node =
                format!("#!/bin/sh\n[ \"$1\" = --version ] && echo v{version} || exec REACHER");
            world.script("manager/shims/node", &node);
            let report = world.run(&["wmcp", "check"]).exits(0).stdout;
            assert_eq!(report.contains("ignores the sandbox's proxy"), is_named, "{report}");
        }
    });
}
