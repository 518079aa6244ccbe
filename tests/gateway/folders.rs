//! The folder that a child runs in, and the project's layers of the config.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;
use testkit::{Client, Run, STATELESS, Service, eventually, is_running};

use crate::*;

impl Gateway {
    /// Makes a repository, and returns the query that names it.
    fn project(&self, folder: &str) -> String {
        self.sandbox.write(&format!("{folder}/.git/HEAD"), "");
        format!("project={}", self.sandbox.path(folder).display()).replace(' ', "%20")
    }

    fn trust(&self, folder: &str) {
        let mut twmcp = self.sandbox.command(env!("CARGO_BIN_EXE_twmcp"));
        Run::of(twmcp.args(["trust", "--yes"]).current_dir(self.sandbox.path(folder))).exits(0);
    }

    fn stdio_in(&self, folder: &str, args: &[&str]) -> Client {
        let mut command = wmcp_serve(&self.sandbox, args);
        Client::stdio(command.current_dir(self.sandbox.path(folder))).open(HANDSHAKE, json!({}))
    }
}

fn cwd(client: &mut Client) -> PathBuf {
    client.text("cwd", json!({})).into()
}

#[test]
fn a_child_runs_in_its_cwd_or_its_project_or_a_private_folder() {
    let servers = [("a", ""), ("fixed", "cwd = '~/.config'"), ("below", "cwd = '.git'")];
    let gateway = Gateway::with(&servers.map(|(name, more)| trouble(name, "both", more)).concat());
    let project = gateway.project("my billing");
    for (path, folder) in [
        ("a".into(), ".local/state/twmcp/servers/a"),
        (format!("a?{project}"), "my billing"),
        (format!("fixed?{project}"), ".config"),
        (format!("below?{project}"), "my billing/.git"),
    ] {
        assert_eq!(cwd(&mut gateway.client(&path, HANDSHAKE)), gateway.sandbox.path(folder));
    }
    let private = gateway.sandbox.path(".local/state/twmcp/servers/a").metadata().unwrap();
    assert_eq!(private.permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_private_folder_follows_a_new_name() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    std::fs::write(cwd(&mut gateway.client("a", HANDSHAKE)).join("data"), "kept").unwrap();
    let mut twmcp = gateway.sandbox.command(env!("CARGO_BIN_EXE_twmcp"));
    Run::of(twmcp.args(["rename", "a", "b"])).exits(0);
    assert_eq!(gateway.sandbox.read(".local/state/twmcp/servers/b/data"), "kept");
}

#[test]
fn on_stdio_a_child_inherits_the_folder_and_the_gateway_is_sent_the_project() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    gateway.project("billing");
    let (below, url) = ("billing/.git", gateway.service.at("").url);
    assert_eq!(cwd(&mut gateway.stdio_in(below, &["a"])), gateway.sandbox.path(below));
    let mut bridged = gateway.stdio_in(below, &["a", "--gateway", &url]);
    assert_eq!(cwd(&mut bridged), gateway.sandbox.path("billing"));
}

#[test]
fn projects_share_a_child_only_if_it_has_a_cwd() {
    let fixed = trouble("fixed", "both", "share = true\ncwd = '~'");
    let gateway = Gateway::with(&(trouble("a", "both", "share = true") + &fixed));
    let [one, two] = ["one", "two"].map(|folder| gateway.project(folder));
    let child = |name, project| pid(&mut gateway.client(&format!("{name}?{project}"), HANDSHAKE));
    assert_eq!(child("a", &one), child("a", &one));
    assert_ne!(child("a", &one), child("a", &two));
    assert_eq!(child("fixed", &one), child("fixed", &two));
}

#[test]
fn a_server_that_needs_a_project_is_refused_without_one() {
    for table in [
        after("true", "both").replace("\"]", "\", '.']"),
        trouble("a", "both", "env.DIR = '${workspaceFolder}'"),
    ] {
        let gateway = Gateway::with(&table);
        let error = error_of(gateway.client("a", STATELESS).call("pid", json!({})));
        assert!(error.contains("?project=PATH"), "{error}");
        let path = format!("a?{}", gateway.project("billing"));
        assert_eq!(cwd(&mut gateway.client(&path, HANDSHAKE)), gateway.sandbox.path("billing"));
        assert!(!gateway.service.at("/-/status").get().text().contains("misconfigured"));
    }
}

#[test]
fn a_project_is_an_existing_absolute_folder_and_tells_nothing_without_the_token() {
    let sandbox = configured(&trouble("a", "both", ""));
    let service = Service::start(&mut wmcp_http(&sandbox));
    let token = format!("Bearer {}", Run::of(wmcp_http(&sandbox).arg("token")).stdout.trim());
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let [missing, file, folder] = ["missing", CONFIG, "project"].map(|it| sandbox.path(it));
    for project in [".".into(), "".into(), missing, file] {
        let web = service.at(&format!("/a?project={}", project.display()));
        assert_eq!(web.post(ping).status, 401);
        let response = web.with("Authorization", &token).post(ping);
        assert_eq!(response.status, 400);
        assert!(response.text().contains("existing folder"));
    }
    let status =
        |name| service.at(&format!("/{name}?project={}", folder.display())).post(ping).status;
    assert_eq!(["example", "a", "unknown"].map(status), [200, 401, 401]);
}

#[test]
fn a_projects_servers_are_its_own_and_count_only_while_they_are_trusted() {
    let gateway = Gateway::with(&trouble("a", "both", "env.WHOSE = 'mine'"));
    let [billing, other] = ["billing", "other"].map(|folder| gateway.project(folder));
    let team = trouble("a", "both", "env.WHOSE = 'team'") + &trouble("db", "both", "");
    gateway.edit("billing/.twmcp.toml", &team);
    let is_refused =
        |client: &mut Client| client.call("pid", json!({})).to_string().contains("twmcp trust");
    let mut client = gateway.client(&format!("a?{billing}"), STATELESS);
    assert!(is_refused(&mut client));
    let run =
        Run::of(wmcp_serve(&gateway.sandbox, &["db"]).current_dir(gateway.sandbox.path("billing")));
    assert!(run.exits(1).stderr.contains("is not trusted"));

    gateway.trust("billing");
    eventually("it is served", || !is_refused(&mut client));
    assert!(client.text("env", json!({})).contains("WHOSE=team\n"));
    assert!(
        gateway
            .client(&format!("a?{other}"), HANDSHAKE)
            .text("env", json!({}))
            .contains("WHOSE=mine\n")
    );
    for path in ["/db".into(), format!("/db?{other}")] {
        assert_eq!(
            gateway.service.at(&path).post(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#).status,
            404
        );
    }
    let mut stdio = gateway.stdio_in("billing/.git", &["db"]);
    assert_eq!(cwd(&mut stdio), gateway.sandbox.path("billing"));

    let children = [pid(&mut client), pid(&mut stdio)];
    gateway.edit("billing/.twmcp.toml", team + "env.PULLED = '1'");
    eventually("both are refused", || is_refused(&mut client) && is_refused(&mut stdio));
    eventually("both children stop", || !children.into_iter().any(is_running));
}

#[test]
fn callers_without_the_token_keep_no_project_out() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    for index in 0..300 {
        let path = format!("example?{}", gateway.project(&format!("p{index}")));
        assert_eq!(gateway.client(&path, STATELESS).text("ping", json!({})), "pong");
    }
    let path = format!("a?{}", gateway.project("billing"));
    assert_eq!(cwd(&mut gateway.client(&path, HANDSHAKE)), gateway.sandbox.path("billing"));
}

#[test]
fn a_project_that_cannot_be_read_hides_no_edit_of_the_users() {
    const DOTENV: &str = ".config/twmcp/billing.env";
    let config =
        |more| trouble("a", "both", more) + "[projects.'~/billing']\nenv_file = 'billing.env'";
    let gateway = Gateway::with(&config(""));
    let mut client = gateway.client(&format!("a?{}", gateway.project("billing")), HANDSHAKE);
    gateway.edit(CONFIG, config("timeout = 99"));
    gateway.service.logged("reloaded");
    let child = pid(&mut client);
    gateway.edit(DOTENV, "no assignment");
    gateway.service.logged("keeping the last good config");
    assert_eq!(pid(&mut client), child);

    gateway.edit(CONFIG, config("tools = ['cwd']"));
    eventually("it is refused", || client.call("pid", json!({})).to_string().contains("env:1"));
    gateway.edit(DOTENV, "");
    eventually("it is back", || client.call("cwd", json!({}))["result"].is_object());
    assert_eq!(client.tool_names(), ["cwd"]);
}

#[test]
fn a_projects_path_is_followed_when_it_goes_returns_or_leads_elsewhere() {
    let gateway = Gateway::with(&trouble("a", "both", ""));
    let [billing, search, link] = ["billing", "search", "link"].map(|it| gateway.sandbox.path(it));
    let point_at = |folder: &PathBuf| {
        std::fs::create_dir_all(folder).unwrap();
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(folder, &link).unwrap();
    };
    point_at(&billing);
    let path = format!("a?project={}", link.display());
    let mut client = gateway.client(&path, HANDSHAKE);
    std::fs::remove_file(&link).unwrap();
    eventually("it does without", || cwd(&mut client).ends_with("twmcp/servers/a"));
    point_at(&billing);
    eventually("it is back", || cwd(&mut client) == billing);
    point_at(&search);
    eventually("it has moved", || cwd(&mut client) == search);
}

#[test]
fn a_variable_of_one_teams_file_reaches_no_other_project() {
    let sandbox = configured(&trouble("a", "both", ""));
    sandbox.write("billing/.twmcp.toml", trouble("db", "both", "env.KEY = '${BILLING_KEY}'"));
    let service = Service::start(wmcp_http(&sandbox).arg("--no-auth").env("BILLING_KEY", "hush"));
    let gateway = Gateway { service, sandbox };
    let [billing, search] = ["billing", "search"].map(|folder| gateway.project(folder));
    gateway.trust("billing");
    let sees_it =
        |path: String| gateway.client(&path, HANDSHAKE).text("env", json!({})).contains("hush");
    assert!(!sees_it(format!("a?{search}")));
    assert!(sees_it(format!("db?{billing}")));
}

/// `db` is the user's, and in `billing` the team's. `notes` is the user's alone.
fn with_two_databases() -> (Gateway, String) {
    let mine = trouble("db", "both", "env.STAGE = 'production'") + &trouble("notes", "both", "");
    let gateway = Gateway::with(&mine);
    let billing = gateway.project("billing");
    gateway.edit("billing/.twmcp.toml", trouble("db", "both", "env.STAGE = 'staging'"));
    gateway.trust("billing");
    (gateway, billing)
}

/// A client on each way to `db`, with the prefix of its tools.
fn clients_of_db(gateway: &Gateway, project: &str) -> [(Client, &'static str); 4] {
    let mut clients = [
        (gateway.stdio_in("billing", &["db"]), ""),
        (gateway.client(&format!("db?{project}"), STATELESS), ""),
        (gateway.stdio_in("billing", &["--all"]), "db_"),
        (gateway.client(&format!("@all?{project}"), HANDSHAKE), "db_"),
    ];
    await_without_production(&mut clients, "STAGE=staging");
    clients
}

#[track_caller]
fn await_without_production(clients: &mut [(Client, &str)], wanted: &str) {
    for (client, prefix) in clients {
        eventually(wanted, || {
            let reply = client.call(&format!("{prefix}env"), json!({})).to_string();
            assert!(!reply.contains("STAGE=production"), "before `{wanted}`");
            reply.contains(wanted)
        });
    }
}

#[test]
fn a_running_clients_name_stays_with_the_teams_file() {
    const FILE: &str = "billing/.twmcp.toml";
    let (gateway, billing) = with_two_databases();
    let (mut clients, team) = (clients_of_db(&gateway, &billing), gateway.sandbox.read(FILE));
    gateway.edit(FILE, format!("<<<<<<< HEAD\n{team}"));
    await_without_production(&mut clients, ".twmcp.toml:1");
    std::fs::remove_file(gateway.sandbox.path(FILE)).unwrap();
    await_without_production(&mut clients, ".twmcp.toml is gone");
    let mut newcomer = gateway.client(&format!("db?{billing}"), HANDSHAKE);
    assert!(newcomer.text("env", json!({})).contains("STAGE=production"));
    gateway.edit(FILE, team);
    await_without_production(&mut clients, "STAGE=staging");

    gateway.edit(FILE, "# no servers");
    await_without_production(&mut clients, "is not trusted");
    gateway.trust("billing");
    let (client, _) = &mut clients[0];
    eventually("the user has agreed", || {
        client.call("env", json!({})).to_string().contains("STAGE=production")
    });
}

#[test]
fn a_deleted_folder_costs_only_its_own_servers() {
    let (gateway, billing) = with_two_databases();
    let mut clients = clients_of_db(&gateway, &billing);
    std::fs::remove_dir_all(gateway.sandbox.path("billing")).unwrap();
    await_without_production(&mut clients, "is gone");
    for (hub, _) in &mut clients[2..] {
        assert!(hub.text("notes_env", json!({})).contains("HOME="));
    }
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    assert_eq!(gateway.service.at(&format!("/db?{billing}")).post(ping).status, 400);
}

#[test]
fn a_deleted_folder_frees_its_place() {
    let gateway = Gateway::with("[servers.a]\ncommand = 'true'");
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let visit = |index| {
        let project = gateway.project(&format!("p{index}"));
        gateway.service.at(&format!("/a?{project}")).post(ping).status
    };
    assert!((0..256).map(visit).all(|status| status == 200));
    assert_eq!(visit(256), 503);
    std::fs::remove_dir_all(gateway.sandbox.path("p0")).unwrap();
    assert_eq!(visit(256), 200);
}
