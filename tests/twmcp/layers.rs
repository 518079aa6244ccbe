//! Tables that refine an earlier layer's server, and a team's file that cannot be honoured.

use testkit::Run;

use crate::world::*;

const TEAM: &str = "project/.twmcp.toml";
const MINE: &str = "[servers.mine]\nbuiltin = 'example'\n[servers.other]\nbuiltin = 'example'\n";

fn tools(world: &World, server: &str) -> Run {
    Run::of(world.command(WMCP).args(["tools", server, "--json"]))
}

#[test]
fn each_layer_adds_to_the_denied_tools() {
    let world = World::new(
        "[servers.a]\ncommand = 'a'\ndeny_tools = ['one']\n\
         [projects.'~/project'.servers]\na.deny_tools = ['three', 'one']\nabsent.deny_tools = ['x']",
    );
    world.write(TEAM, "[servers.a]\ndeny_tools = ['two']\n[servers.unknown]\nsandbox = true");
    world.ok("trust --yes");
    let written: toml::Table = world.ok("compile codex --dry-run").stdout.parse().unwrap();
    let servers = written["mcp_servers"].as_table().unwrap();
    assert_eq!(Vec::from_iter(servers.keys()), ["a"]);
    assert_eq!(servers["a"]["command"].as_str(), Some("a"));
    assert_eq!(servers["a"]["disabled_tools"], vec!["one", "two", "three"].into());
}

#[test]
fn a_refinement_takes_no_other_key() {
    let world = World::new(&format!("{MINE}[projects.'~/project'.servers.mine]\ntimeout = 5"));
    assert_has(&tools(&world, "mine").exits(1).stderr, &["config.toml:6", "may hold only"]);
    tools(&world, "other").exits(0);
}

#[test]
fn the_new_keys_refuse_what_they_cannot_mean() {
    for (config, expected) in [
        ("[servers.a]\nurl = 'https://h'\nsandbox = true", ":3: servers.a.sandbox: confines"),
        ("[servers.a]\ncommand = 'a.EXE'\nsandbox = true", "a Windows program"),
        ("[servers.a]\ncommand = 'a'\nsandbox = 'yes'", "expected true, false or a table"),
        ("[servers.a]\ncommand = 'a'\nsandbox.host = []", "did you mean 'hosts'"),
        ("[servers.a]\ncommand = 'a'\nlock = 1", "expected true or false"),
        ("min_release_age = -1", "expected whole days"),
        ("min_release_age = 1.5", "expected whole days"),
        ("min_release_age = '3 months'", "expected whole days"),
    ] {
        assert_has(&World::new(config).fails("compile cursor"), &[expected]);
    }
}

#[test]
fn an_untrusted_file_refuses_the_names_that_it_refines() {
    let world = World::new(&format!("{MINE}[projects.'~/project'.servers.mine]\nenabled = true"));
    world.write(TEAM, "[servers.mine]\ndeny_tools = ['echo']");
    assert_has(&tools(&world, "mine").exits(1).stderr, &["'mine' is refused", "twmcp trust"]);
    assert_has(&tools(&world, "other").exits(0).stdout, &["\"echo\""]);
    world.ok("trust --yes");
    assert!(!tools(&world, "mine").exits(0).stdout.contains("\"echo\""));
}

#[test]
fn a_file_that_does_not_parse_refuses_the_names_in_it() {
    let world = World::new(MINE);
    world.write(TEAM, "[servers.mine]\n<<<<<<< HEAD\n[servers.db]\n# an-other");
    for name in ["mine", "db"] {
        assert_has(&tools(&world, name).exits(1).stderr, &["is refused", ".twmcp.toml:2"]);
    }
    tools(&world, "other").exits(0);
}
