//! What `wmcp serve` and `wmcp-http` do when a server refuses them.

use serde_json::{Value, json};
use testkit::stand_in::StandIn;
use testkit::{Client, STATELESS, Service, eventually, text_of};

use crate::stand_ins::{open_server, query};
use crate::world::{World, agree, assert_fails, bearer, come_back, finish, token_of};

pub fn through(gateway: &Service, name: &str) -> Client {
    let separator = if name.contains('?') { '&' } else { '?' };
    Client::http(gateway.at(&format!("/{name}{separator}client=test"))).open(STATELESS, json!({}))
}

/// Agents that have all been refused, each with its waiting call.
fn refused_agents(world: &World, count: usize) -> Vec<(Value, Client)> {
    let refusals = || world.server.seen(|request| request.path() == "/mcp").len();
    let before = refusals();
    let agents = (0..count).map(|_| world.agent("docs"));
    let agents = agents.map(|mut agent| (agent.begin_call("read", json!({})), agent)).collect();
    eventually("all are refused", || refusals() >= before + count);
    agents
}

#[test]
fn ten_agents_open_one_browser() {
    let world = World::new();
    let agents = refused_agents(&world, 10);
    agree(&world.tab(0));
    let mut printed = String::new();
    for (call, mut agent) in agents {
        assert_eq!(text_of(&agent.reply(&call)), bearer(1));
        assert_eq!(agent.close(), Some(0));
        assert!(agent.unread.is_empty(), "{:?}", agent.unread);
        printed += &agent.stderr();
    }
    assert!(printed.contains(&world.tab(0)) && !printed.contains("SECRET"), "{printed}");
    assert_eq!(world.tabs().len(), 1);
    assert_eq!(world.issuer.seen(|request| request.path() == "/register").len(), 1);
}

#[test]
fn a_user_who_declines_is_not_asked_again() {
    let world = World::new();
    let mut agents = refused_agents(&world, 3);
    come_back(&world.tab(0), "error=access_denied");
    for (call, agent) in &mut agents {
        assert_fails(&agent.reply(call), "access_denied");
        assert_fails(&agent.call("read", json!({})), "run `wmcp login docs`");
    }
    assert_eq!(world.tabs().len(), 1);
    world.login(&["docs"]).exits(0);
    assert_eq!(token_of(&mut agents[0].1), bearer(1));
}

#[test]
fn another_agent_takes_over_from_one_that_was_killed() {
    let world = World::new();
    let (_, first) = refused_agents(&world, 1).remove(0);
    world.tab(0);
    let (call, mut second) = refused_agents(&world, 1).remove(0);
    drop(first);
    agree(&world.tab(1));
    assert_eq!(text_of(&second.reply(&call)), bearer(1));
}

#[test]
fn the_login_command_ends_an_agents_wait() {
    let world = World::new();
    let (call, mut agent) = refused_agents(&world, 1).remove(0);
    world.tab(0);
    world.login(&["docs"]).exits(0);
    assert_eq!(text_of(&agent.reply(&call)), bearer(1));
}

#[test]
fn the_login_command_joins_an_agent_that_holds_the_port() {
    let world = World::new();
    // Any port, but a configured one.
    world.configure("auth.oauth.callback_port = 0");
    let (call, mut agent) = refused_agents(&world, 1).remove(0);
    let first = world.tab(0);
    let (process, url) = world.begin_login(&mut world.wmcp(&["login", "docs"]));
    assert_eq!(url, first);
    agree(&url);
    finish(process).exits(0);
    assert_eq!(text_of(&agent.reply(&call)), bearer(1));
}

#[test]
fn a_missing_scope_is_asked_for_once() {
    let world = World::signed_in();
    let mut agent = world.agent("docs");
    let call = agent.begin_call("write", json!({}));
    assert_eq!(query(&world.tab(1))["scope"], "read write");
    agree(&world.tab(1));
    assert_eq!(text_of(&agent.reply(&call)), bearer(2));

    let call = agent.begin_call("admin", json!({}));
    agree(&world.tab(2));
    assert_fails(&agent.reply(&call), "wmcp login docs --scope admin");
    assert_fails(&agent.call("admin", json!({})), "HTTP 403");
    assert_eq!(agent.text("write", json!({})), bearer(3));
    assert_eq!(world.tabs().len(), 3);
}

#[test]
fn the_gateway_gives_the_command_and_then_needs_no_restart() {
    let world = World::new();
    let gateway = world.gateway();
    let mut agent = through(&gateway, "docs");
    assert_fails(&agent.call("read", json!({})), "it wants a sign-in; run `wmcp login docs`");
    assert!(world.tabs().is_empty());
    world.login(&["docs"]).exits(0);
    assert_eq!(token_of(&mut agent), bearer(1));
    world.state().access_revoked = true;
    assert_eq!(token_of(&mut agent), bearer(2));

    assert_fails(&agent.call("a;b", json!({})), "run `wmcp login docs --scope 'a;b'`");
    world.login(&["docs", "--scope", "a;b"]).exits(0);
    assert_eq!(agent.text("a;b", json!({})), bearer(3));
    assert!(!gateway.log().contains("SECRET"));
}

#[test]
fn the_command_names_the_agent_whose_url_it_is() {
    let world = World::new();
    world.configure(&format!("overrides.codex.url = '{}?team=2'", world.url()));
    let gateway = world.gateway();
    let reply = through(&gateway, "docs?agent=codex").call("read", json!({}));
    assert_fails(&reply, "`wmcp login docs --agent codex`");
}

#[test]
fn an_open_server_gets_no_token_and_leaves_no_login() {
    let (world, server) = (World::new(), StandIn::new(open_server));
    assert_eq!(token_of(&mut world.agent(&server.url)), "");
    assert!(server.seen(|request| request.path() != "/").is_empty());
    assert!(!world.sandbox.path(".local/state/twmcp/logins").exists());
}

#[test]
fn a_refused_key_from_a_command_is_fetched_again_and_opens_no_browser() {
    let world = World::signed_in();
    let fetch = "[variables.KEY]\ncommand = ['sh', '-c', 'echo >> ~/runs; echo SECRET']";
    world.configure(&format!("headers.X-Api-Key = '${{KEY}}'\n{fetch}"));
    let mut agent = world.agent("docs");
    token_of(&mut agent);
    world.state().login_revoked = true;
    assert_fails(&agent.call("read", json!({})), "its `X-Api-Key` header comes from KEY");
    assert_eq!((world.sandbox.read("runs").len(), world.tabs().len()), (2, 1));
}
