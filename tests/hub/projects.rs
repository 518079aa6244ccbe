//! Which project a hub serves.

use serde_json::json;
use testkit::{Client, Run, eventually};

use crate::{REVISION, TOOLS_CHANGED, World, assert_has, echoed, offering};

/// `mine` is everywhere, and the projects `one` and `two` each have a server named after them.
fn world() -> World {
    let world = World::new(&[]);
    let mut config = world.server("mine", offering(&["t"]));
    for name in ["one", "two"] {
        world.0.write(&format!("{name}/src/main.rs"), "");
        let table = world.server(name, offering(&["t"]));
        config += &table.replace("[servers", &format!("[projects.'~/{name}'.servers"));
    }
    world.configure(&config);
    world
}

fn open_in(world: &World, folder: &str) -> Client {
    let mut command = world.command(&["serve", "--all"]);
    Client::stdio(command.current_dir(world.0.path(folder))).open(REVISION, json!({ "roots": {} }))
}

fn folder_of(client: &mut Client, tool: &str) -> String {
    echoed(&client.text(tool, json!({})))["folder"].as_str().unwrap().to_owned()
}

#[test]
fn the_folder_decides_where_it_is_in_a_project() {
    let world = world();
    let mut client = open_in(&world, "one/src");
    assert_eq!(client.tool_names(), ["mine_t", "one_t"]);
    assert!(folder_of(&mut client, "one_t").ends_with("/one"));
    assert!(folder_of(&mut client, "mine_t").ends_with("/one/src"));
    assert!(client.unread.is_empty());

    let gateway = world.gateway();
    let path = format!("/@all?project={}", world.0.path("two").display());
    let mut client = Client::http(gateway.at(&path)).open(REVISION, json!({}));
    assert_eq!(client.tool_names(), ["mine_t", "two_t"]);
    assert!(folder_of(&mut client, "mine_t").ends_with("/two"));
}

#[test]
fn elsewhere_the_first_root_decides_and_is_followed() {
    let world = world();
    let mut client = open_in(&world, "");
    for project in ["two", "one"] {
        let listing = client.begin("tools/list", json!({}));
        let question = client.expect("roots/list");
        let uri = format!("file://{}", world.0.path(project).display());
        client.answer(&question, json!({ "roots": [{ "uri": uri }, { "uri": "file:///" }] }));
        client.reply(&listing);
        eventually("it shows", || client.tool_names() == ["mine_t", &format!("{project}_t")]);
        assert!(folder_of(&mut client, &format!("{project}_t")).ends_with(project));
        client.notify("notifications/roots/list_changed", json!({}));
        client.expect(TOOLS_CHANGED);
    }
    assert_eq!(world.starts("mine"), 1);
}

#[test]
fn a_call_waits_for_the_latest_roots_though_a_listing_does_not() {
    let world = world();
    let mut client = open_in(&world, "");
    let roots = |project| json!({ "roots": [{ "uri": format!("file://{}", world.0.path(project).display()) }] });
    client.begin("tools/list", json!({}));
    let outdated = client.expect("roots/list");
    client.notify("notifications/roots/list_changed", json!({}));
    let call = client.begin_call("two_t", json!({}));
    let latest = client.expect("roots/list");
    client.answer(&outdated, roots("one"));
    assert_eq!(client.tool_names(), ["mine_t"]);
    client.answer(&latest, roots("two"));
    assert!(client.reply(&call)["result"].is_object());
}

#[test]
fn a_notification_that_names_no_member_reaches_none() {
    let world = world();
    let mut client = open_in(&world, "one");
    client.notify("tools/call", json!({ "name": "t" }));
    client.text("one_t", json!({}));
    assert_eq!(world.received("one", "tools/call").len(), 1);
}

#[test]
fn a_client_that_keeps_its_roots_to_itself_gets_the_users_servers() {
    assert_eq!(open_in(&world(), "").tool_names(), ["mine_t"]);
}

#[test]
fn a_teams_servers_join_once_they_are_trusted() {
    let world = world();
    let table = world.server("team", offering(&["t"]));
    let program = testkit::test_server("scripted");
    let on_path = table.replace(&format!("{program:?}"), "'scripted'");
    world.0.write("one/.twmcp.toml", on_path);
    let in_project = |mut command: std::process::Command| {
        command.current_dir(world.0.path("one")).env("PATH", program.parent().unwrap());
        command
    };
    let mut hub = in_project(world.command(&["serve", "--all"]));
    let mut client = Client::stdio(&mut hub).open(REVISION, json!({}));
    assert_eq!(client.tool_names(), ["mine_t", "one_t"]);
    for args in [
        &["search", "t"][..],
        &["tools", "--all"],
        &["tools", "mine"],
        &["call", "mine", "t"],
        &["check", "mine"],
    ] {
        let run = Run::of(&mut in_project(world.command(args))).exits(0);
        assert_eq!(run.stderr.matches("twmcp trust").count(), 1, "{run:?}");
    }
    assert_eq!(world.starts("team"), 0);

    Run::of(in_project(world.0.command(env!("CARGO_BIN_EXE_twmcp"))).args(["trust", "--yes"]))
        .exits(0);
    client.expect(TOOLS_CHANGED);
    eventually("it joins", || client.tool_names() == ["mine_t", "team_t", "one_t"]);

    world.0.write("one/.twmcp.toml", table);
    eventually("an edit ends the trust", || client.tool_names() == ["mine_t", "one_t"]);
    client.close();
    assert_has(client.stderr(), &["twmcp trust"]);
}
