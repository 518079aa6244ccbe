//! What a compile says, and when it keeps quiet.

use std::fs;

use crate::world::*;

const SSE: &str = "[servers.old]\ntype = 'sse'\nurl = 'https://h/sse'\n";

#[test]
fn a_note_is_said_when_it_is_news() {
    let world = World::new(&format!("{TWO}{SSE}"));
    assert_has(&world.ok("compile codex").stderr, &["skipped 'old'"]);
    for line in ["compile codex", "sync"] {
        assert!(!world.ok(line).stderr.contains("skipped"), "{line}");
    }
    assert_has(&world.ok("compile codex --dry-run").stderr, &["skipped 'old'"]);

    world.write(CONFIG, format!("{TWO}{SSE}{}", SSE.replace("old", "new")));
    assert_has(&world.ok("compile codex").stderr, &["skipped 'new':"]);
    world.write(CONFIG, TWO);
    world.ok("compile codex");
    world.write(CONFIG, format!("{TWO}{SSE}"));
    assert_has(&world.ok("compile codex").stderr, &["skipped 'old'"]);
}

#[test]
fn a_route_that_only_a_flag_gives_says_how_to_keep_it() {
    let world = World::new(&format!("via = 'stdio'\n{TWO}"));
    assert_has(
        &world.ok("compile --all --via hub").stderr,
        &["will not reach another machine", "via = \"hub\" at the top of"],
    );
    assert_has(&world.ok("compile cursor --via direct").stderr, &["under [agents.cursor]"]);
    assert!(!world.ok("compile cursor --via stdio").stderr.contains("another machine"));
}

#[test]
fn whatever_takes_a_secret_out_of_a_file_names_the_backups() {
    for (line, takes) in [
        ("compile cursor --via stdio", true),
        ("compile cursor --secrets reference", true),
        ("remove a", true),
        ("uninstall --yes", true),
        ("remove b", false),
        ("rename a c", false),
        ("compile cursor", false),
    ] {
        let world =
            World::with_secrets(&format!("{TWO}[servers.a.env]\nKEY = '${{K}}'"), "K=planted");
        world.ok("compile cursor");
        assert_eq!(world.ok(line).stderr.contains("twmcp restore --forget"), takes, "{line}");
    }
}

#[test]
fn a_missing_dotenv_file_stops_only_the_servers_that_need_it() {
    let config = format!("scope = 'user'\nenv_file = 'gone.env'\n{TWO}env.KEY = '${{KEY}}'");
    let world = World::new(&config);
    assert_has(&world.fails("compile cursor"), &["servers.b.env.KEY", "gone.env does not exist"]);
    assert_eq!(world.names(".cursor/mcp.json"), ["a"]);
}

#[test]
fn a_deleted_worktree_is_forgotten_without_a_word() {
    let world = World::new("scope = 'user'\n[projects.'~/project'.servers.a]\ncommand = 'one'");
    world.git("init -q");
    world.git("-c user.name=n -c user.email=e commit -q --allow-empty -m first");
    world.git("worktree add -q ../linked");
    world.ok_in("linked", "compile cursor");
    assert_has(&world.read(RECORD), &["linked"]);
    fs::remove_dir_all(world.path("linked")).unwrap();
    assert_eq!(world.ok("sync").stderr.matches("linked").count(), 0);
    world.ok("add b -- two");
    assert!(!world.read(RECORD).contains("linked"));
}
