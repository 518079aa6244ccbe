//! Keeping a login alive when each refresh token works only once.

use serde_json::json;
use testkit::{Client, eventually, signal, text_of};

use crate::world::{World, agree, assert_fails, bearer, token_of};

#[test]
fn ten_processes_cause_one_refresh() {
    let world = World::signed_in();
    let mut agents: Vec<Client> = (0..10).map(|_| world.agent("docs")).collect();
    for round in 1..=4 {
        // The clock tells them, or the server does.
        if round % 2 == 0 {
            world.let_time_pass();
        } else {
            world.state().access_revoked = true;
        }
        let gate = world.gate.lock();
        let calls: Vec<_> = agents
            .iter_mut()
            .map(|agent| [(); 3].map(|()| agent.begin_call("read", json!({}))))
            .collect();
        eventually("a refresh begins", || world.refreshes() >= round);
        drop(gate);
        for (agent, ids) in agents.iter_mut().zip(calls) {
            ids.iter().for_each(|id| assert_eq!(text_of(&agent.reply(id)), bearer(round + 1)));
        }
        assert_eq!(world.refreshes(), round);
    }
    assert_eq!(world.tabs().len(), 1);
}

#[test]
fn a_refresh_outlives_the_call_and_the_process_that_began_it() {
    let cancel = |agent: &mut Client| {
        agent.notify("notifications/cancelled", json!({ "requestId": 2 }));
        agent.request("server/discover", json!({}));
    };
    let terminate = |agent: &mut Client| {
        signal(agent.process().id(), "TERM");
        assert!(agent.reply(&json!(2))["error"].is_object());
    };
    for interrupt in [cancel, terminate] {
        let world = World::signed_in();
        let mut agent = world.agent("docs");
        token_of(&mut agent);
        world.let_time_pass();
        let gate = world.gate.lock();
        agent.begin_call("read", json!({}));
        eventually("a refresh begins", || world.refreshes() == 1);
        interrupt(&mut agent);
        drop(gate);
        agent.close();
        assert_eq!(token_of(&mut world.agent("docs")), bearer(2));
        assert_eq!(world.refreshes(), 1);
    }
}

#[test]
fn an_outage_of_the_issuer_costs_no_login() {
    let world = World::signed_in();
    let mut agent = world.agent("docs");
    token_of(&mut agent);
    world.state().token_fault = Some(503);
    world.let_time_pass();
    let gate = world.gate.lock();
    let calls = [(); 8].map(|()| agent.begin_call("read", json!({})));
    eventually("a refresh begins", || world.refreshes() == 1);
    // Once this is answered, the other calls have been read too.
    agent.request("server/discover", json!({}));
    drop(gate);
    calls.iter().for_each(|id| assert_eq!(text_of(&agent.reply(id)), bearer(1)));
    assert_eq!(world.refreshes(), 1);

    world.state().access_revoked = true;
    assert_fails(
        &agent.call("read", json!({})),
        "HTTP 503: grant_type=refresh_token&refresh_token=***&",
    );
    world.state().token_fault = None;
    assert_eq!(token_of(&mut agent), bearer(2));
    assert_eq!(world.tabs().len(), 1);
}

#[test]
fn a_refresh_that_is_refused_without_a_code_leads_to_a_sign_in() {
    let world = World::signed_in();
    world.let_time_pass();
    world.state().access_revoked = true;
    world.state().token_fault = Some(401);
    let mut agent = world.agent("docs");
    let call = agent.begin_call("read", json!({}));
    let url = world.tab(1);
    world.state().token_fault = None;
    agree(&url);
    assert_eq!(text_of(&agent.reply(&call)), bearer(2));
}

#[test]
fn a_login_that_the_issuer_has_ended_is_made_again() {
    let world = World::signed_in();
    world.let_time_pass();
    world.state().login_revoked = true;
    let mut agent = world.agent("docs");
    let call = agent.begin_call("read", json!({}));
    agree(&world.tab(1));
    assert_eq!(text_of(&agent.reply(&call)), bearer(2));
    assert_eq!(world.refreshes(), 1);
}

#[test]
fn a_refresh_that_hangs_holds_no_call_whose_token_is_still_good() {
    let world = World::signed_in();
    let mut agent = world.agent("docs");
    world.age_token(3541);
    let gate = world.gate.lock();
    for _ in 0..2 {
        assert_eq!(token_of(&mut agent), bearer(1));
    }
    eventually("a refresh begins", || world.refreshes() == 1);
    drop(gate);
    eventually("the new token is used", || token_of(&mut agent) == bearer(2));
    assert_eq!(world.refreshes(), 1);
}
