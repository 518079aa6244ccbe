//! Nothing of the user's is lost, and nothing of ours is left behind.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;
use testkit::Run;

use crate::world::*;

const CURSOR: &str = "project/.cursor/mcp.json";

fn with_tokens(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| format!("[servers.{name}]\ncommand = 'x'\nenv.TOKEN = 'secret-{name}'\n"))
        .collect()
}

#[test]
fn a_file_that_its_agent_is_saving_is_left_alone() {
    let world = World::new(TWO);
    for flags in ["", "--check", "--dry-run"] {
        world.write(CLAUDE, "");
        assert_has(
            &world.fails(&format!("compile claude-code --scope user {flags}")),
            &["0 bytes"],
        );
    }
    assert_eq!(world.read(CLAUDE), "");

    let file = fs::File::open(world.path(CLAUDE)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    world.ok("compile claude-code --scope user");
    assert_eq!(world.names(CLAUDE), ["a", "b"]);
}

#[test]
fn the_copy_that_a_killed_run_leaves_is_ignored_too() {
    let world = World::new(&format!(
        "servers.a.command = '{}'\nservers.a.env.TOKEN = 'planted'",
        "x".repeat(9000)
    ));
    world.git("init -q");
    world.write("project/.gitignore", ".mcp.json\n");
    let script = "ulimit -c 0; ulimit -f 4; exec \"$0\" compile claude-code";
    assert_eq!(Run::of(world.command("sh").args(["-c", script, TWMCP])).code, None);
    assert!(
        world
            .files()
            .iter()
            .any(|file| file.starts_with("project/.") && file.ends_with(".twmcp-new"))
    );
    assert_eq!(world.git("status --porcelain"), "?? .gitignore\n");
}

#[test]
fn restore_undoes_only_our_entries() {
    let world = World::new("servers.a.command = 'new'\nservers.b.command = 'x'");
    world.write(
        CLAUDE,
        json!({"login": "old", "mcpServers": {"a": {"command": "theirs"}}}).to_string(),
    );
    let original = world.read(CLAUDE);
    world.ok("compile claude-code --scope user");
    world.resave(CLAUDE, |it| {
        it["login"] = "new".into();
        it["mcpServers"]["a"]["session"] = "kept".into();
        it["mcpServers"]["mine"] = json!({"command": "y"});
    });
    world.ok("restore claude-code --scope user");
    assert_has(&world.read(CLAUDE), &[r#""login": "new""#]);
    assert_eq!(
        world.servers(CLAUDE),
        json!({"a": {"command": "theirs", "session": "kept"}, "mine": {"command": "y"}})
    );
    world.ok("restore claude-code 2 --scope user --whole");
    assert_eq!(world.read(CLAUDE), original);
}

#[test]
fn restore_takes_back_a_file_that_we_created() {
    let world = World::new(TWO);
    world.ok("compile cursor");
    assert_has(&world.ok("restore cursor").stderr, &["Removed: .cursor/mcp.json"]);
    assert!(!world.path("project/.cursor").exists());
    world.ok("restore cursor");
    world.resave(CURSOR, |it| it["mcpServers"]["mine"] = json!({"command": "y"}));
    world.ok("restore cursor");
    assert_eq!(world.names(CURSOR), ["mine"]);
}

#[test]
fn a_removed_server_leaves_whatever_came_between() {
    let check = |between: &dyn Fn(&World)| {
        let world = World::new(&with_tokens(&["a", "b"]));
        world.ok("compile cursor");
        between(&world);
        world.write(CONFIG, with_tokens(&["a"]));
        world.ok("compile cursor");
        assert_eq!(world.names(CURSOR), ["a"]);
    };
    check(&|world| {
        world.write(CONFIG, with_tokens(&["a"]));
        world.ok("compile cursor");
        world.ok("restore cursor");
    });
    check(&|world| {
        fs::rename(world.path("project"), world.path("away")).unwrap();
        world.ok_in("", "compile zed");
        assert_has(&world.ok_in("", "sync"), &["the folder is not there"]);
        fs::rename(world.path("away"), world.path("project")).unwrap();
    });
    check(&|world| world.resave(CURSOR, |it| it["mcpServers"]["b"]["args"] = json!([])));
    // As on a full disk, the record cannot be written.
    check(&|world| {
        world.write(CONFIG, with_tokens(&["a", "b", "c"]));
        world.chmod(RECORD, 0o400);
        assert_has(&world.fails("compile cursor"), &["compiled.json"]);
        world.chmod(RECORD, 0o600);
    });
    for written in [RECORD, CURSOR].repeat(3) {
        check(&|world| {
            world.write(CONFIG, with_tokens(&["a", "c"]));
            world.kill_after_write("compile cursor", written);
        });
    }
}

#[test]
fn two_configs_leave_each_others_entry_of_one_name() {
    let world = World::new("servers.s.command = 'first'");
    world.write("project/other.toml", "servers.s.command = 'second'\nservers.b.command = 'b'");
    world.ok("compile cursor");
    assert_has(
        &world.ok("compile cursor --config other.toml").stderr,
        &["leaving 's', which ~/.config/twmcp/config.toml wrote"],
    );
    world.write("project/other.toml", "servers.b.command = 'b'");
    world.ok("compile cursor --config other.toml");
    assert_eq!(world.servers(CURSOR), json!({"s": {"command": "first"}, "b": {"command": "b"}}));
}

#[test]
fn an_entry_that_comes_back_has_the_users_own_fields_again() {
    let world = World::new(&format!("{TWO}[profiles]\nfew = ['b']"));
    let file = "project/.gemini/settings.json";
    world.ok("compile gemini-cli");
    world.resave(file, |it| {
        it["mcpServers"]["a"]["excludeTools"] = json!(["drop"]);
        it["mcpServers"]["a"]["timeout"] = 5000.into();
    });
    let whole = world.servers(file);
    for lines in
        [["compile gemini-cli --profile few", "compile gemini-cli"], ["disable a", "enable a"]]
    {
        world.ok(lines[0]);
        assert_eq!(world.names(file), ["b"]);
        world.ok(lines[1]);
        assert_eq!(world.servers(file), whole);
    }
}

#[test]
fn check_and_dry_run_predict_every_refusal_and_create_nothing() {
    type Obstruct = fn(&World);
    let cases: [(Obstruct, &str); 4] = [
        (|world| drop((world.write(CURSOR, "{}"), world.git("add ."))), "git tracks it"),
        (|world| drop(world.write("project/.gitignore", "!mcp.json")), "`!` rule"),
        (|world| drop(world.write("project/.cursor", "")), "mcp.json"),
        (|world| (drop(world.write(CURSOR, "{}")), world.chmod(CURSOR, 0o444)).1, "read-only"),
    ];
    for (obstruct, expected) in cases {
        let world = World::new(TWO);
        world.git("init -q");
        obstruct(&world);
        let files = world.files();
        for flags in ["--check", "--dry-run", "--diff", ""] {
            assert_eq!(world.files(), files);
            let run =
                Run::of(&mut world.twmcp(&format!("compile cursor --via http {flags}"))).exits(1);
            assert_has(&run.stderr, &[expected]);
        }
    }
}
