//! `wmcp login` and `wmcp logout`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process;

use serde_json::json;
use testkit::{Run, Web};

use crate::stand_ins::{form, query};
use crate::world::{World, agree, assert_fails, bearer, finish, token_of};

#[test]
fn one_login_serves_the_name_and_the_url() {
    let world = World::new();
    let run = world.login(&["docs"]).exits(0);
    assert_eq!(run.stdout, "Signed in to docs.\n");
    assert!(run.stderr.lines().any(|line| line == world.tab(0)), "{run:?}");
    let request = query(&world.tab(0));
    assert_eq!([&request["resource"], &request["scope"]], [&world.url(), "read"]);

    for server in ["docs", &world.url(), &format!("{}/", world.url().replace("http", "HTTP"))] {
        assert_eq!(token_of(&mut world.agent(server)), bearer(1), "{server}");
    }
    assert_eq!(world.tabs().len(), 1);
    let file = &world.login_files()[0];
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&**file), mode(file.parent().unwrap())], [0o600, 0o700]);
}

#[test]
fn a_token_goes_to_no_other_path_or_query() {
    let world = World::signed_in();
    let url = world.url();
    world.configure(&format!("[servers.path]\nurl = '{url}/x'\n[servers.query]\nurl = '{url}?x'"));
    let gateway = world.gateway();
    for name in ["path", "query"] {
        let mut agent = crate::serving::through(&gateway, name);
        assert_fails(&agent.call("read", json!({})), &format!("run `wmcp login {name}`"));
    }
    assert!(world.server.seen(|request| !request.header("authorization").is_empty()).is_empty());
}

#[test]
fn logout_revokes_and_holds_in_running_processes() {
    let world = World::signed_in();
    let gateway = world.gateway();
    let mut agent = crate::serving::through(&gateway, "docs");
    assert_eq!(token_of(&mut agent), bearer(1));

    let logout = || Run::of(&mut world.wmcp(&["logout", "docs"])).exits(0).stdout;
    assert_eq!(logout(), "Signed out of docs.\n");
    let revocation = world.issuer.expect(|request| request.path() == "/revoke");
    assert_eq!(form(&revocation.body)["token"], "SECRET-refresh/1");
    assert!(world.login_files().is_empty());
    assert_fails(&agent.call("read", json!({})), "wmcp login docs");
    assert_eq!(logout(), "Not signed in to docs.\n");
}

#[test]
fn a_configured_client_keeps_its_port_scopes_and_secret() {
    // Below the ports that the system hands out, so that no other test can take it meanwhile.
    let first = 10_000 + (process::id() % 20_000) as u16;
    let spare = (first..).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let configure = |port: u16| {
        let client = "client_id = 'mine', client_secret = 'SECRET:&', scopes = ['write']";
        world.configure(&format!("auth.oauth = {{ {client}, callback_port = {port} }}"));
        port
    };
    let port = configure(taken.local_addr().unwrap().port());
    let run = Run::of(&mut world.wmcp(&["login", "docs"])).exits(1);
    assert!(
        run.stderr.contains(&format!("cannot listen for the browser on port {port}")),
        "{run:?}"
    );

    let port = configure(spare);
    world.login(&["docs", "--scope", "extra"]).exits(0);
    let request = query(&world.tab(0));
    assert_eq!(request["redirect_uri"], format!("http://127.0.0.1:{port}/callback"));
    assert_eq!(request["scope"], "extra write");
    let exchange = world.issuer.expect(|request| request.path() == "/token");
    // mine:SECRET%3A%26
    assert_eq!(exchange.header("authorization"), "Basic bWluZTpTRUNSRVQlM0ElMjY=");
    assert!(world.issuer.seen(|request| request.path() == "/register").is_empty());
}

#[test]
fn other_visitors_do_not_disturb_the_wait() {
    let world = World::new();
    let (process, url) = world.begin_login(&mut world.wmcp(&["login", "docs"]));
    let callback = Web::new(&query(&url)["redirect_uri"]);
    let _silent = TcpStream::connect(callback.origin().trim_start_matches("http://")).unwrap();
    for stray in ["", "?code=stray&state=other", "?error=access_denied", "/favicon.ico"] {
        assert_eq!(callback.at(stray).get().status, 404);
    }
    agree(&url);
    finish(process).exits(0);
    assert_eq!(world.issuer.seen(|request| request.path() == "/token").len(), 1);
}

#[test]
fn the_browser_is_a_list_of_commands_and_under_wsl_that_of_windows() {
    let world = World::new();
    world.install_browser("bin/rundll32.exe");
    world.install_browser("bin/browser");
    let path = format!("{}:/usr/bin:/bin", world.sandbox.path("bin").display());
    let mut ways = vec![("missing:browser --tab=%s", "--tab=")];
    if cfg!(target_os = "linux") {
        ways.push(("", "url.dll,FileProtocolHandler "));
    }
    for (browser, before_url) in ways {
        let variables = [("BROWSER", browser), ("PATH", &path), ("WSL_DISTRO_NAME", "Ubuntu")];
        let (process, tab) = world.begin_login(world.wmcp(&["login", "docs"]).envs(variables));
        agree(tab.strip_prefix(before_url).unwrap());
        finish(process).exits(0);
    }
}

#[test]
fn a_login_of_version_1_still_works() {
    let world = World::signed_in();
    let stored = include_str!("../../fixtures/state/login-v1.json")
        .replace("http://mcp.invalid", &world.server.url)
        .replace("http://issuer.invalid", &world.issuer.url);
    // Old files are found only while this stays their name.
    let hash = ring::digest::digest(&ring::digest::SHA256, world.url().as_bytes());
    let name: String = hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    world.sandbox.write(&format!(".local/state/twmcp/logins/{name}.json"), stored);

    assert_eq!(token_of(&mut world.agent("docs")), bearer(2));
    let refresh = world.issuer.expect(|request| request.body.contains("SECRET-refresh"));
    assert_eq!(form(&refresh.body)["client_secret"], "SECRET-client");
}

#[test]
fn an_unreadable_login_is_named_and_kept_until_logout() {
    let world = World::signed_in();
    let file = &world.login_files()[0];
    for (text, cause) in
        [(r#"{"version":2}"#, "newer wmcp"), (r#"{"version":"SECRET"}"#, "damaged")]
    {
        fs::write(file, text).unwrap();
        assert_fails(&world.agent("docs").call("read", json!({})), cause);
        assert!(Run::of(&mut world.wmcp(&["login", "docs"])).exits(1).stderr.contains(cause));
        assert_eq!(fs::read_to_string(file).unwrap(), text);
    }
    Run::of(&mut world.wmcp(&["logout", "docs"])).exits(0);
    world.login(&["docs"]).exits(0);
}
