//! A server that is renamed, and a project that is moved, lose nothing.

use std::fs;

use serde_json::json;
use testkit::Run;

use crate::world::*;

const CURSOR: &str = ".cursor/mcp.json";
const TEAM: &str = "project/.twmcp.toml";

#[test]
fn an_uninstall_gives_back_a_server_that_was_renamed_while_it_had_no_entry() {
    for (away, back) in [("compile cursor --via hub", "sync"), ("disable db", "enable pg")] {
        let world = World::default();
        world.give(CURSOR, json!({"db": {"command": "cat"}}));
        for line in ["import", away, "rename db pg", back, "uninstall --yes"] {
            world.ok(line);
        }
        assert_eq!(world.names(CURSOR), ["pg"], "{away}");
    }
}

#[test]
fn fields_that_are_set_aside_follow_a_rename() {
    let world = World::default();
    world.give(CURSOR, json!({"db": {"command": "cat", "autoApprove": ["read"]}}));
    for line in ["import", "disable db", "rename db pg", "enable pg"] {
        world.ok(line);
    }
    assert_eq!(world.servers(CURSOR)["pg"]["autoApprove"], json!(["read"]));
}

/// The kernel ends a run at the first file that outgrows its limit, so each limit is another point.
#[test]
#[cfg(target_os = "linux")]
fn the_next_run_finishes_a_rename_that_was_interrupted() {
    let mut finished = 0;
    for limit in (0..12).map(|step| step * step * 30) {
        let world = World::default();
        world.repositories(&["project"]);
        world.give(CURSOR, json!({"db": {"command": "cat"}}));
        world.write(TEAM, format!("[servers.wiki]\ncommand = 'cat'\n{}", "#\n".repeat(400)));
        for line in ["trust --yes", "import", "disable wiki", "compile claude-code --select db"] {
            world.ok(line);
        }
        for rename in [["db", "pg"], ["wiki", "docs"]] {
            let mut command = world.command("prlimit");
            Run::of(
                command
                    .args(["--core=0", &format!("--fsize={limit}"), TWMCP, "rename"])
                    .args(rename),
            );
            finished += usize::from(world.ok("sync").stderr.contains("finished the interrupted"));
        }
        let servers = world.ok("servers --json").stdout;
        let servers: Vec<serde_json::Value> = serde_json::from_str(&servers).unwrap();
        let (on, off): (Vec<_>, Vec<_>) = servers.iter().partition(|it| it["enabled"] == true);
        assert_eq!((on.len(), off.len(), &off[0]["type"]), (1, 1, &json!("stdio")), "{limit}");
        for file in [CURSOR, CLAUDE] {
            assert_eq!(json!(world.names(file)), json!([on[0]["name"]]), "{limit}");
        }
    }
    assert!(finished > 1, "only {finished} renames were cut short between their writes");
}

#[test]
fn a_teams_restrictions_hold_under_the_new_name() {
    let world = World::new("scope = 'user'\nservers.db.command = 'cat'\n");
    world.repositories(&["project", "off", "own"]);
    world.write(TEAM, "servers.db.deny_tools = ['drop']");
    world.write("off/.twmcp.toml", "servers.db.enabled = false");
    world.write("own/.twmcp.toml", "servers.db.command = 'theirs'");
    for folder in ["project", "off", "own"] {
        world.ok_in(folder, "trust --yes");
    }
    world.ok_in("own", "disable db");
    world.write(
        CONFIG,
        world.read(CONFIG) + "[projects.'~/project']\nservers.db.deny_tools = ['wipe']\n",
    );
    assert_has(
        &world.ok("rename db pg --scope user").stderr,
        &["~/off/.twmcp.toml restricts 'db'"],
    );
    let config: serde_json::Value = toml::from_str(&world.read(CONFIG)).unwrap();
    assert_eq!(
        config["projects"],
        json!({
            "~/project": {"servers": {"pg": {"deny_tools": ["wipe", "drop"]}}},
            "~/off": {"servers": {"pg": {"enabled": false}}},
            "~/own": {"servers": {"db": {"enabled": false}}},
        })
    );
    world.ok_in("off", "compile cursor");
}

#[test]
fn a_moved_project_is_noticed_and_takes_its_servers_along() {
    let world = World::default();
    world.repositories(&["billing"]);
    world.give(
        "billing/.cursor/mcp.json",
        json!({"db": {"command": "cat", "env": {"TOKEN": "planted"}}}),
    );
    world.write(CLAUDE, "{}");
    world.mkdir(".cursor");
    world.ok_in("billing", "import");
    world.ok_in("billing", "compile --all --via stdio");
    let old = world.real("billing");
    assert_has(&world.fails(&format!("move {old}")), &["run this in the project's new folder"]);
    fs::rename(&old, world.path("moved")).unwrap();

    let fix = format!("twmcp move {old}");
    assert_has(&world.ok_in("moved", "servers"), &["~/billing, with 'db',", &fix]);
    world.ok_in("moved", &fix["twmcp ".len()..]);
    assert_eq!(world.ok_in("moved", "servers"), "");
    assert!(world.local_servers("moved")["db"].is_object());
    assert_eq!(world.read(CLAUDE).matches("\"serve\"").count(), 1);
    world.ok_in("moved", "uninstall --yes");
    assert_eq!(world.servers("moved/.cursor/mcp.json")["db"]["env"], json!({"TOKEN": "planted"}));
}

#[test]
fn a_moved_project_keeps_the_trust_in_what_was_accepted_and_no_more() {
    for (team, is_trusted) in
        [("servers.wiki.command = 'x'", true), ("servers.wiki.command = 'y'", false)]
    {
        let world = World::new("scope = 'user'\nvia = 'stdio'");
        world.repositories(&["billing"]);
        world.write("billing/.twmcp.toml", "servers.wiki.command = 'x'");
        world.ok_in("billing", "trust --yes");
        world.ok_in("billing", "add db --scope local -- cat");
        world.ok_in("billing", "compile claude-code");
        assert!(world.local_servers("billing")["db"].is_object());
        let old = world.real("billing");
        fs::rename(&old, world.path("moved")).unwrap();
        world.write("moved/.twmcp.toml", team);
        world.ok_in("moved", &format!("move {old}"));
        assert_eq!(!world.ok_in("moved", "servers").contains("not trusted"), is_trusted);
        assert!(!is_trusted || world.local_servers("moved")["db"].is_object());
    }
}
