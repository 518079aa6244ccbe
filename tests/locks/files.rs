//! Lock files as people save them, and what twmcp says of them.

use serde_json::{Value, json};

use crate::{CLOCK, CLOCK_LOCK, NOTES, NOTES_LOCK, World, assert_says};

#[test]
fn a_lock_means_the_same_however_it_is_saved() {
    let world = World::locked(&format!("{NOTES}{CLOCK}"));
    world.set_registry(false);
    for (name, path) in [("notes", NOTES_LOCK), ("clock", CLOCK_LOCK)] {
        let plain = world.home.read(path);
        let variants = [
            format!("\u{feff}{}", plain.replace('\n', "\r\n")),
            format!("\n{}\n\n", plain.replace('\n', "  \n").replace("    ", "\t")),
            plain.trim_end().to_owned(),
            plain.replace('\n', "\r"),
        ];
        for variant in variants {
            world.home.write(path, variant);
            assert_eq!(world.version(name), "1.0.0");
        }
    }
    let mut lock: Value = serde_json::from_str(&world.home.read(NOTES_LOCK)).unwrap();
    let packages = lock["packages"].as_object().unwrap().clone();
    lock["packages"] = Value::from_iter(packages.into_iter().rev());
    world.home.write(NOTES_LOCK, lock.to_string());
    assert_eq!(world.version("notes"), "1.0.0");
}

#[test]
fn an_archive_is_not_taken_for_a_package() {
    for file in ["notes.TGZ", "notes.tar.gz@latest"] {
        let world = World::new(&NOTES.replace("@acme/notes", file));
        assert_says(&world.wmcp("install").exits(0), &["not from a registry"]);
    }
}

#[test]
fn pipx_has_the_indexes_that_pip_installs_from() {
    let world = World::new("[servers.clock]\ncommand = 'pipx'\nargs = ['run', 'clock']\n");
    world.home.write(".pip/pip.conf", "[install]\r\nindex_url = https://install.test\r\n");
    world.home.write(
        ".config/pip/pip.conf",
        "[download]\nextra-index-url = https://download.test\n\
         [global]\nindex-url = https://global.test\n\
         extra-index-url =\n  https://a.test\n  # https://old.test\n  https://b.test\n",
    );
    world.wmcp("install").exits(0);
    let call = world.calls().into_iter().find(|call| call["args"][1] == "compile").unwrap();
    assert_eq!(call["env"]["UV_DEFAULT_INDEX"], "https://install.test");
    assert_eq!(call["env"]["UV_INDEX"], "https://a.test https://b.test");
}

#[test]
fn a_lock_that_would_install_anything_unchecked_is_refused() {
    let mut world = World::locked(&format!("{NOTES}{CLOCK}"));
    let (npm, uv) = (world.home.read(NOTES_LOCK), world.home.read(CLOCK_LOCK));
    let with = |key: &str, value: Value| {
        let mut lock: Value = serde_json::from_str(&npm).unwrap();
        lock["packages"]["node_modules/below"][key] = value;
        lock.to_string()
    };
    let cases = [
        (NOTES_LOCK, with("integrity", Value::Null), "below has no hash"),
        (NOTES_LOCK, with("integrity", "md5-abc".into()), "below has no hash"),
        (NOTES_LOCK, with("resolved", "https://other.example/b.tgz".into()), "not from a registry"),
        (NOTES_LOCK, npm.replace("node_modules/below", "node_modules/../x"), "not a package"),
        (NOTES_LOCK, format!("<<<<<<< HEAD\n{npm}"), "not valid JSON"),
        (NOTES_LOCK, String::new(), "not valid JSON"),
        (CLOCK_LOCK, format!("{uv}more==1.0\n"), "line 6: more has no hash"),
        (CLOCK_LOCK, format!("{uv}--index-url https://other.example\n"), "line 6: it is not one"),
        (CLOCK_LOCK, uv[..uv.len() - 70].to_owned(), "has no hash"),
        (CLOCK_LOCK, uv.split_once('\n').unwrap().1.to_owned(), "which command it is for"),
    ];
    world.calls();
    for (path, text, flaw) in cases {
        let name = path.split('/').nth(3).unwrap();
        world.home.write(path, text);
        assert_says(&world.wmcp(&format!("call {name} about")).exits(1), &[path, flaw]);
    }
    assert_eq!(world.calls().len(), 0);

    std::fs::remove_file(world.home.path(NOTES_LOCK)).unwrap();
    world.publish("below", "2.0.0", json!({ "from_git": "git+https://me:hunter2222@example.com" }));
    let run = world.wmcp("install notes").exits(1);
    assert_says(&run, &["below comes from git"]);
    assert!(!run.stdout.contains("hunter"));
}

#[test]
fn twmcp_shows_versions_and_locks_what_it_adds() {
    let world = World::new(NOTES);
    world.twmcp("add first -- uvx clock").exits(0);
    assert_eq!(world.calls().len(), 0);
    world.wmcp("install").exits(0);
    assert_says(
        &world.twmcp("add second -- npx -y below").exits(0),
        &["second locked below 1.0.0"],
    );
    assert_says(&world.twmcp("servers").exits(0), &["On Locked", "notes stdio user yes 1.0.0"]);
    let listed: Value =
        serde_json::from_str(&world.twmcp("servers --json").exits(0).stdout).unwrap();
    assert_eq!(listed[1]["locked"], "1.0.0");

    world.twmcp("remove second").exits(0);
    assert!(!world.home.path(".config/twmcp/locks/second").exists());
}

#[test]
fn direct_entries_and_old_locks_are_named() {
    let world = World::new(&format!("scope = 'user'\n{NOTES}"));
    world.home.write(".cursor/argv.json", "{}");
    world.home.write(".codex/config.toml", "\n");
    world.twmcp("compile cursor").exits(0);
    world.twmcp("compile codex --via stdio").exits(0);
    for run in [world.wmcp("install").exits(0), world.twmcp("doctor")] {
        assert_says(&run, &["cursor starts notes itself"]);
        assert!(!run.stdout.contains("codex starts") && !run.stdout.contains("days"), "{run:#?}");
    }
    world.twmcp("compile cursor --via auto").exits(0);
    let run = world.twmcp("doctor");
    assert!(!run.stdout.contains("itself"), "{run:#?}");

    let mut lock: Value = serde_json::from_str(&world.home.read(NOTES_LOCK)).unwrap();
    lock["wmcp"]["updated"] = "2020-01-01T00:00:00Z".into();
    world.home.write(NOTES_LOCK, lock.to_string());
    assert_says(&world.twmcp("doctor"), &["has not been updated for", "wmcp update notes"]);
    world.wmcp("update").exits(0);
    assert!(!world.twmcp("doctor").stdout.contains("has not been updated"));
}
