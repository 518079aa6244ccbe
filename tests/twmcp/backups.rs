//! Backups hold old secrets, and so expire.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::world::{DOTENV, MCP_JSON, World, assert_has};

const STATE: &str = ".local/state/twmcp";

/// Claude Code's and Cursor's files, which the user had, and which have had three keys since.
fn rotated() -> World {
    let world = World::with_secrets("[servers.a]\ncommand = 'a'\nenv.KEY = '${KEY}'", "");
    world.write(MCP_JSON, r#"{"first": "claude"}"#);
    world.write("project/.cursor/mcp.json", r#"{"first": "cursor"}"#);
    for round in 1..=3 {
        world.write(DOTENV, format!("KEY=hush-{round}"));
        world.ok("compile claude-code");
        world.ok("compile cursor");
    }
    world
}

fn age(world: &World, days: u64) {
    for file in world.files().iter().filter(|file| file.starts_with(STATE)) {
        let time = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        File::options().write(true).open(world.path(file)).unwrap().set_modified(time).unwrap();
    }
}

fn copies_with(world: &World, text: &str) -> usize {
    let copies = world.files().into_iter().filter(|file| file.contains("/backups/"));
    copies.filter(|file| world.read(file).contains(text)).count()
}

#[test]
fn after_thirty_days_only_the_first_copy_of_an_existing_file_stays() {
    for is_from_an_earlier_version in [false, true] {
        let world = rotated();
        let notes = world.files().into_iter().filter(|file| file.ends_with("/path"));
        for note in notes.filter(|_| is_from_an_earlier_version) {
            fs::remove_file(world.path(&note)).unwrap();
        }
        fs::remove_dir_all(world.path("project/.cursor")).unwrap();
        age(&world, 29);
        world.ok("sync");
        assert_eq!(copies_with(&world, "hush-"), 4);

        age(&world, 31);
        world.ok("sync");
        assert_eq!(["hush-", "cursor", "claude"].map(|it| copies_with(&world, it)), [0, 0, 1]);
        world.ok("restore claude-code --whole");
        assert_eq!(world.read(MCP_JSON), r#"{"first": "claude"}"#);
    }
}

#[test]
fn forgetting_deletes_every_backup_and_nothing_else() {
    let world = rotated();
    world.run_in("project", "restore cursor --forget").exits(2);
    assert_has(&world.ok("restore --forget").stderr, &["Deleted 6 backups"]);
    assert!(!world.files().iter().any(|it| it.contains("/backups/") || it.contains("/undo/")));
    assert_has(&world.fails("restore cursor"), &["no such backup"]);
    world.ok("sync --check");
    assert_has(&world.read(MCP_JSON), &["hush-3"]);
}
