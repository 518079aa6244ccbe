//! What a server has saved inside its package.

use std::fs;

use serde_json::json;

use crate::{NOTES, NOTES_LOCK, World, assert_says};

/// As an agent with a direct entry does.
fn remember_through_npx(world: &World, text: &str) -> String {
    let mut npx = world.command(world.home.path("bin/npx").to_str().unwrap(), "@acme/notes");
    let mut agent = testkit::Client::stdio(&mut npx).open("2025-11-25", json!({}));
    agent.text("remember", json!({ "text": text }))
}

#[test]
fn saved_files_follow_the_server_from_npx_and_back() {
    let mut world = World::new(NOTES);
    // npx has a release that is too young to lock, with a file that the older one lacks.
    world.publish("@acme/notes", "1.0.1", json!({ "saves_at_start": true }));
    world.publish("@acme/notes", "1.1.0", json!({ "young": true, "files": { "new.json": "{}" } }));
    world.remember("a");
    let run = world.wmcp("install").exits(0);
    assert_says(&run, &["@acme/notes 1.0.1", "copied its saved", "memory.txt from npx's folder"]);
    assert!(!run.stdout.contains("new.json"));
    assert_eq!(world.remember("b"), "ab");

    world.publish("@acme/notes", "2.0.0", json!({ "saves_at_start": true }));
    assert_says(
        &world.wmcp("update --yes").exits(0),
        &["carried its saved @acme/notes/memory.txt"],
    );
    assert_eq!(world.remember("c"), "abc");
    assert_says(&world.wmcp("update notes --undo").exits(0), &["carried its saved"]);
    assert_eq!(world.remember("d"), "abcd");

    world.releases.pop();
    world.set_registry(true);
    world.configure(&format!("{NOTES}lock = false"));
    assert_eq!(world.remember("e"), "abcde");
    assert_eq!(world.version("notes"), "1.1.0");
    world.configure(NOTES);
    assert_eq!(world.remember("f"), "abcdef");
    assert_eq!(world.version("notes"), "1.0.1");
}

#[test]
fn they_follow_a_lock_from_elsewhere_another_node_and_a_new_name() {
    let mut world = World::locked(NOTES);
    let first = world.home.read(NOTES_LOCK);
    world.publish("@acme/notes", "2.0.0", json!({ "files": { "memory.txt": "shipped," } }));
    world.wmcp("update --yes").exits(0);
    assert_eq!(world.remember("a"), "shipped,a");
    world.home.write(NOTES_LOCK, first);
    assert_eq!(
        (world.remember("b"), world.version("notes")),
        ("shipped,ab".into(), json!("1.0.0"))
    );
    world.home.write("bin/node-version", "24.0.0");
    assert_eq!(world.remember("c"), "shipped,abc");

    world.twmcp("rename notes diary").exits(0);
    world.set_registry(false);
    assert_eq!(world.wmcp("call diary remember").exits(0).stdout.trim(), "shipped,abc");

    assert_says(&world.twmcp("remove diary").exits(0), &["has saved stays in", "memory.txt"]);
    assert_eq!(world.installs().len(), 1);
    world.set_registry(true);
    world.twmcp("add diary -- npx @acme/notes").exits(0);
    world.wmcp("install").exits(0);
    assert_eq!(world.wmcp("call diary remember").exits(0).stdout.trim(), "shipped,abc");
}

#[test]
fn nothing_is_moved_while_wmcp_runs_the_server() {
    let mut world = World::new(NOTES);
    let refused = |world: &World, command: &str| {
        let mut agent = world.serve("notes");
        agent.text("remember", json!({ "text": "x" }));
        assert_says(&world.wmcp(command).exits(1), &["memory.txt", "close the agents"]);
        agent.close();
        world.wmcp(command).exits(0);
    };
    refused(&world, "install");
    world.publish("@acme/notes", "2.0.0", json!({}));
    refused(&world, "update --yes");
    refused(&world, "update notes --undo");

    // An agent with another Node shares the data of the one that runs.
    let mut agent = world.serve("notes");
    assert_eq!(agent.text("remember", json!({})), "xxx");
    world.home.write("bin/node-version", "24.0.0");
    world.remember("y");
    assert_eq!(agent.text("remember", json!({})), "xxxy");
}

#[test]
fn a_file_that_cannot_be_carried_keeps_its_version() {
    let mut world = World::locked(NOTES);
    let patched = world.about("notes")["file"].as_str().unwrap().to_owned();
    fs::write(&patched, fs::read_to_string(&patched).unwrap() + " ").unwrap();
    for version in ["2.0.0", "3.0.0", "4.0.0"] {
        world.publish("@acme/notes", version, json!({}));
        assert_says(
            &world.wmcp("update --yes").exits(0),
            &[&format!("{patched} stays where it is")],
        );
        assert_eq!(world.version("notes"), version);
    }
    assert_eq!(world.installed_versions(), ["1.0.0", "3.0.0", "4.0.0"]);
    assert_says(&world.twmcp("doctor"), &[&patched]);
}

#[test]
fn uninstall_copies_them_back_or_prints_both_paths() {
    let world = World::new(NOTES);
    world.remember("a");
    world.wmcp("install").exits(0);
    world.remember("b");
    assert_says(&world.twmcp("uninstall --yes").exits(0), &["notes: copied its saved", "_npx"]);
    let direct = |text| remember_through_npx(&world, text);
    assert_eq!(direct(""), "ab");

    assert_eq!((world.remember("c"), direct("d")), ("abc".into(), "abd".into()));
    let run = world.twmcp("uninstall --yes").exits(0);
    assert_says(&run, &["packages/notes-", "stays where it is, and was not copied to", "_npx"]);
    assert_eq!((world.remember(""), direct("")), ("abc".into(), "abd".into()));
}

#[test]
fn doctor_names_what_was_saved_through_npx_after_the_lock() {
    let world = World::new(NOTES);
    remember_through_npx(&world, "a");
    world.wmcp("install").exits(0);
    world.remember("b");
    assert!(!world.twmcp("doctor").stdout.contains("no longer sees"));
    remember_through_npx(&world, "c");
    assert_says(&world.twmcp("doctor"), &["_npx", "memory.txt, and no longer sees it"]);
}

#[test]
fn a_server_that_npx_never_fetched_is_said_to_start_empty_with_the_remedy() {
    const FETCH: &str = "npx -y --package @acme/notes -c true";
    for (unlocking, first, again) in [
        ("", "twmcp uninstall cursor --yes", "twmcp uninstall cursor"),
        ("lock = false", "wmcp install", "wmcp install notes"),
    ] {
        let world = World::locked(NOTES);
        world.twmcp("compile cursor --via auto").exits(0);
        world.remember("a");
        world.configure(&format!("{NOTES}{unlocking}"));
        let run = |line: &str| match line.split_once(' ').unwrap() {
            ("twmcp", rest) => world.twmcp(rest).exits(0),
            (_, rest) => world.wmcp(rest).exits(0),
        };
        let (said, remedy) = (run(first), format!("{FETCH} && {again}"));
        assert_says(&said, &["will start empty", "npx has yet to fetch it", &remedy]);
        if unlocking.is_empty() {
            let (plan, _) = said.stderr.split_once("Written:").expect(&said.stderr);
            assert!(plan.contains(&remedy) && plan.contains("locks stop applying"), "{said:?}");
            assert!(said.stderr.lines().last().unwrap().contains(&remedy), "{said:?}");
        }
        assert_says(&world.twmcp("doctor"), &[&format!("fix: {remedy}")]);

        // The stand-in has no `-c`. It fetches, and its server ends with its input.
        testkit::Run::of(
            &mut world.command(world.home.path("bin/npx").to_str().unwrap(), "@acme/notes"),
        )
        .exits(0);
        assert_says(&run(again), &["copied its saved"]);
        assert_eq!(remember_through_npx(&world, "b"), "ab");
        assert!(!world.twmcp("doctor").stdout.contains("no longer sees"));
    }
}
