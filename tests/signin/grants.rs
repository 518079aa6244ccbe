//! Signing in without a browser: client credentials, and the device flow.

use std::fs;

use serde_json::json;
use testkit::Run;

use crate::serving::through;
use crate::stand_ins::form;
use crate::world::{World, assert_fails, bearer, finish, token_of};

fn as_service(world: &World, secret: &str) {
    world.configure(&format!(
        "auth.oauth = {{ grant = 'client_credentials', client_id = 'service', \
         client_secret = '{secret}', params.audience = 'docs' }}"
    ));
}

#[test]
fn a_service_signs_in_by_itself_and_again_when_its_token_ends() {
    let world = World::new();
    as_service(&world, "SECRET");
    let gateway = world.gateway();
    let mut agent = through(&gateway, "docs");
    assert_eq!(token_of(&mut agent), bearer(1));
    assert_eq!(token_of(&mut world.agent("docs")), bearer(1));
    world.let_time_pass();
    assert_eq!(token_of(&mut agent), bearer(2));
    world.state().access_revoked = true;
    assert_eq!(token_of(&mut agent), bearer(3));
    assert_eq!(agent.text("write", json!({})), bearer(4));
    assert_fails(&agent.call("admin", json!({})), "check `auth.oauth.scopes`");

    for request in world.issuer.seen(|request| request.path() == "/token") {
        let form = form(&request.body);
        assert_eq!([&form["grant_type"], &form["audience"]], ["client_credentials", "docs"]);
    }
    assert!(world.tabs().is_empty());
    assert!(!fs::read_to_string(&world.login_files()[0]).unwrap().contains("\"SECRET\""));
}

#[test]
fn a_service_with_a_wrong_secret_is_told_so_and_leaves_the_users_login_alone() {
    let world = World::signed_in();
    let users = fs::read(&world.login_files()[0]).unwrap();
    as_service(&world, "SECRET-wrong");
    assert_fails(&world.agent("docs").call("read", json!({})), "invalid_client");
    as_service(&world, "SECRET");
    Run::of(&mut world.wmcp(&["login", "docs"])).exits(0);
    Run::of(&mut world.wmcp(&["logout", "docs"])).exits(0);
    let files: Vec<_> = world.login_files().iter().map(|it| fs::read(it).unwrap()).collect();
    assert_eq!(files, [users]);
}

#[test]
fn a_device_code_is_shown_and_polled_for() {
    let world = World::new();
    world.state().device_errors = vec!["temporarily_unavailable", "authorization_pending"];
    let run = finish(world.wmcp(&["login", "docs", "--device-code"]).spawn().unwrap()).exits(0);
    assert!(run.stderr.contains("WXYZ-1234") && run.stderr.contains("/#/enter\n"), "{run:?}");
    assert_eq!(world.issuer.seen(|request| request.path() == "/token").len(), 3);
    world.let_time_pass();
    assert_eq!(token_of(&mut world.agent("docs")), bearer(2));
    assert!(world.tabs().is_empty());
}

#[test]
fn only_a_bearer_token_is_kept() {
    for (kind, code) in [("bearer", 0), ("mac", 1), ("DPoP", 1)] {
        let world = World::new();
        world.state().token_type = Some(kind);
        let login = world.wmcp(&["login", "docs", "--device-code"]).spawn().unwrap();
        let run = finish(login).exits(code);
        assert_eq!(run.stderr.contains(&format!("of the type `{kind}`")), code == 1, "{run:?}");
        assert_eq!(world.login_files().is_empty(), code == 1);
    }
}

#[test]
fn an_agent_leaves_the_device_flow_to_the_login_command() {
    let world = World::new();
    world.configure("auth.oauth.grant = 'device_code'");
    assert_fails(&world.agent("docs").call("read", json!({})), "run `wmcp login docs`");
    world.state().device_errors = vec!["access_denied"];
    let run = finish(world.wmcp(&["login", "docs"]).spawn().unwrap()).exits(1);
    assert!(run.stderr.contains("access_denied"), "{run:?}");
    assert!(world.tabs().is_empty() && world.login_files().is_empty());
}
