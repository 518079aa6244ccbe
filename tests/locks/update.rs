//! `wmcp update`.

use serde_json::json;

use crate::{CLOCK, NOTES, NOTES_LOCK, World, assert_says};

#[test]
fn an_update_shows_what_changes_and_can_be_undone_offline() {
    let mut world = World::new(&format!("{NOTES}{CLOCK}"));
    let release = |tools| json!({ "needs": "below", "tools": tools });
    world.publish("@acme/notes", "1.1.0", release(json!({ "send": "Sends", "old": "Goes" })));
    world.wmcp("install").exits(0);
    assert_says(&world.wmcp("update --check").exits(0), &["notes unchanged", "clock unchanged"]);
    assert!(world.serve("notes").tool_names().contains(&"old".into()));
    let lock = world.home.read(NOTES_LOCK);

    world.publish("below", "1.0.1", json!({}));
    world.publish(
        "@acme/notes",
        "2.0.0",
        release(json!({ "send": "Sends a copy", "new": "Comes" })),
    );
    let offer = ["notes newer @acme/notes 1.1.0 -> 2.0.0, and 1 package below it changes"];
    assert_says(&world.wmcp("update --check").exits(1), &[offer[0], "clock 1.0.0, and 1 package"]);
    assert_says(&world.wmcp("update").exits(1), &[offer[0], "add --yes"]);
    assert_eq!(world.home.read(NOTES_LOCK), lock);

    let run = world.wmcp("update notes --yes").exits(0);
    assert_says(
        &run,
        &["new tools: new", "removed tools: old", "changed tools: send (description)"],
    );
    assert!(world.serve("notes").tool_names().contains(&"new".into()));

    world.set_registry(false);
    world.calls();
    assert_says(&world.wmcp("update notes --undo").exits(0), &["restored @acme/notes 1.1.0"]);
    assert_eq!(world.home.read(NOTES_LOCK), lock);
    assert!(world.serve("notes").tool_names().contains(&"old".into()));
    assert_eq!(world.package_managers_run(), [""; 0]);
    assert_says(&world.wmcp("update clock --undo").exits(1), &["no earlier version"]);
    world.wmcp("update --undo").exits(2);
}

#[test]
fn the_old_version_stays_if_the_new_one_does_not_start() {
    let mut world = World::locked(NOTES);
    world.publish("@acme/notes", "2.0.0", json!({ "broken": true }));
    assert_says(&world.wmcp("update --yes").exits(1), &["it stays at 1.0.0", "it is broken"]);
    assert_eq!(world.version("notes"), "1.0.0");
    assert_eq!(world.installed_versions(), ["1.0.0"]);
}

#[test]
fn a_replaced_release_is_named_and_an_older_one_is_not_taken() {
    let mut world = World::new(&format!("min_release_age = 0\n{NOTES}"));
    world.publish("@acme/notes", "1.10.0", json!({ "young": true, "needs": "below" }));
    world.wmcp("install").exits(0);
    world.publish("below", "1.0.0", json!({ "is": "replaced" }));
    assert_says(&world.wmcp("update --check").exits(1), &["OTHER FILES as below 1.0.0"]);
    world.publish("@acme/notes", "1.9.0", json!({}));
    world.configure(NOTES);
    assert_says(&world.wmcp("update --yes").exits(0), &["unchanged", "1.9.0, which is older"]);
}

#[test]
fn a_running_server_keeps_its_files_and_only_the_last_version_stays() {
    let mut world = World::locked(NOTES);
    let mut agent = world.serve("notes");
    assert!(agent.text("about", json!({})).contains("1.0.0"));
    for version in ["2.0.0", "3.0.0", "4.0.0"] {
        world.publish("@acme/notes", version, json!({}));
        assert_says(&world.wmcp("update --yes").exits(0), &["keeps version 1.0.0 until it ends"]);
    }
    assert_eq!(world.installed_versions(), ["1.0.0", "3.0.0", "4.0.0"]);
    assert_eq!(world.version("notes"), "4.0.0");

    // What it saves only now still reaches the new version.
    agent.text("remember", json!({ "text": "late" }));
    assert_says(&world.wmcp("call notes about").exits(1), &["close the agents"]);
    agent.close();
    assert_eq!(world.remember(""), "late");
    assert_eq!(world.installed_versions(), ["3.0.0", "4.0.0"]);
}
