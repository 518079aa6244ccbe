//! Prompt files as people save them, break them and change them.

use std::fs;

use serde_json::json;
use testkit::{Run, Sandbox};

use crate::{Personas, WMCP, serving};

const CLEAN: &str = "---
name: role
description: A role
args:
  - name: stack
    required: true
---

One {{stack}}
Two
";

#[test]
fn a_file_reads_the_same_however_it_is_saved() {
    let read = |path: &str, text: &str| {
        let (_home, mut personas) = serving(&[(path, text)]);
        (personas.list(json!({})), personas.get("role", json!({ "stack": "Rust" })))
    };
    let clean = read("personas/role.md", CLEAN);
    assert_eq!(clean.1.as_deref(), Ok("One Rust\nTwo"));
    for text in [
        format!("\u{feff}{CLEAN}"),
        format!("\n \n{CLEAN}\n\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace("---\n", "--- \t\n"),
        CLEAN.replace("name: role", "# Ours\nName: \"role\" # quoted\ntags: [a, {b: c}]"),
        CLEAN.replace("A role", ">\n  A\n  role"),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("args", "arguments"),
        CLEAN.replace("{{stack}}", "{{ stack }}"),
    ] {
        assert_eq!(read("personas/role.md", &text), clean, "{text:?}");
    }
    assert_eq!(read("Personas/Role.MD", CLEAN), clean);
}

#[test]
fn a_broken_file_is_reported_and_the_rest_serve() {
    let deep = format!("---\nargs: {}\n---", "[".repeat(100));
    let broken: &[(&[u8], &str)] = &[
        (b"---\nname: x\nText", "no closing `---`"),
        (b"\n---\nname: x\ndescription: Use: this\n---", "line 4: mapping values"),
        (b"---\ndescription: {{x}}\n---", "line 2: a key must be text"),
        (b"---\nname: a\nname: b\n---", "`name` is given twice"),
        (b"---\nname: [a]\n---", "`name` must be text"),
        (b"---\nargs: stack\n---", "`args` must be a list"),
        (b"---\nargs: [a, a]\n---", "`a` is given twice"),
        (b"---\nargs: [a b]\n---", "only letters"),
        (b"---\nargs: [{name: a, required: maybe}]\n---", "true or false"),
        (b"---\na: &a b\nc: *a\n---", "line 3: aliases"),
        (b"---\njust words\n---", "`key: value`"),
        (b"---\nname: good\n---", "another skill is named `good`"),
        (deep.as_bytes(), "nested too deeply"),
        (b"\xff\xfeH\0i\0", "not UTF-8"),
        (b"H\0i\0", "not UTF-8"),
        (&vec![b'a'; (16 << 20) + 1], "16 MiB at most"),
    ];
    let home = Sandbox::default();
    home.write("project/prompts/skills/good.md", "Good");
    for (number, (bytes, _)) in broken.iter().enumerate() {
        home.write(&format!("project/prompts/skills/{number}.md"), bytes);
    }
    let mut personas = Personas::start(&home, &[]);
    assert_eq!(personas.compose(json!({ "skill": "good" })).unwrap(), "Good");
    assert_eq!(personas.names(), ["good"]);
    let problems = personas.list(json!({}))["problems"].clone();
    for (number, (_, cause)) in broken.iter().enumerate() {
        let error = personas.compose(json!({ "skill": number.to_string() })).unwrap_err();
        assert!(error.starts_with(&format!("skills/{number}.md: ")), "{error}");
        assert!(error.contains(cause), "{error}");
        assert!(problems.as_array().unwrap().contains(&json!(error)));
    }
    let run = Run::of(home.command(WMCP).args(["serve", "personas"])).exits(0);
    assert_eq!(run.stderr.lines().count(), broken.len(), "{}", run.stderr);
}

#[test]
fn a_broken_base_is_never_left_out_silently() {
    let (_home, mut personas) = serving(&[("personas/base.md", "---"), ("teams/core.md", "Team")]);
    let error = personas.compose(json!({ "team": "core" })).unwrap_err();
    assert!(error.starts_with("personas/base.md: "), "{error}");
    assert_eq!(personas.compose(json!({ "base": false, "team": "core" })).unwrap(), "Team");
}

#[test]
fn names_come_from_the_frontmatter_or_the_path() {
    let (_home, mut personas) = serving(&[
        ("personas/base.md", "---\nname: House rules\n---\nBase"),
        ("personas/backend/go.md", "Go"),
        ("personas/bond.md", "---\nname: 007\ncategory: spy\n---\nBond"),
        ("personas/moved.md", "---\ncategory: skill\n---\nMoved"),
        ("personas/README.md", ""),
        ("personas/.#lock.md", ""),
        ("personas/notes.txt", ""),
        ("drafts/idea.md", ""),
    ]);
    assert_eq!(personas.names(), ["007", "House rules", "backend/go", "moved"]);
    let composed = personas.compose(json!({ "persona": "backend/go", "skill": "moved" }));
    assert_eq!(composed.unwrap(), ["Base", "Go", "Moved"].join("\n\n---\n\n"));
    assert_eq!(personas.get("bond", json!({})), personas.get("007", json!({})));
}

#[cfg(unix)]
#[test]
fn nothing_outside_the_pack_is_served() {
    let home = Sandbox::default();
    let secret = home.write("project/secret.md", "Secret");
    home.write("pack/skills/good.md", "Good");
    home.write("pack/.env", "Secret");
    home.write("pack/scripts/README.md", "");
    for (link, target) in [
        ("project/prompts", "pack"),
        ("pack/skills/alias.md", "pack/skills/good.md"),
        ("pack/skills/leak.md", "project/secret.md"),
        ("pack/scripts/env.md", "pack/.env"),
        ("pack/teams", "project"),
        ("pack/skills/loop", "pack/skills"),
    ] {
        std::os::unix::fs::symlink(home.path(target), home.path(link)).unwrap();
    }
    let mut personas = Personas::start(&home, &[]);
    assert_eq!(personas.get("alias", json!({})).unwrap(), "Good");
    let absolute = secret.with_extension("");
    for name in
        ["leak", "env", "secret", "../../secret", "..\\..\\secret", absolute.to_str().unwrap()]
    {
        personas.get(name, json!({})).unwrap_err();
        personas.compose(json!({ "skill": name })).unwrap_err();
    }
    let outside = ["teams", "skills/leak.md", "skills/loop/leak.md"];
    let mut problems =
        outside.map(|path| format!("{path}: a link that leads outside the pack")).to_vec();
    problems.push("scripts/env.md: a link to a file that is not Markdown".into());
    assert_eq!(personas.list(json!({}))["problems"], json!(problems));
}

#[test]
fn a_named_pack_may_start_with_a_tilde_and_must_exist() {
    let home = Sandbox::default();
    home.write("pack/skills/mine.md", "Mine");
    assert_eq!(Personas::start(&home, &[("PERSONAS_DIR", "~/pack")]).names(), ["mine"]);
    let run = Run::of(home.command(WMCP).args(["serve", "personas"]).env("PERSONAS_DIR", "gone"));
    assert!(run.exits(1).stderr.contains("gone"));
}

#[test]
fn changes_show_and_are_announced() {
    let home = Sandbox::default();
    let mut personas = Personas::start(&home, &[]);
    let samples = personas.names();
    let says = |expected: &'static str| {
        move |it: &mut Personas| it.get("note", json!({})).as_deref() == Ok(expected)
    };

    let note = home.write("project/prompts/skills/note.md", "one");
    personas.hears_of_changes_until(says("one"));

    // The same size and time stamp, as after `cp -p` or on a coarse clock.
    let modified = note.metadata().unwrap().modified().unwrap();
    fs::write(&note, "two").unwrap();
    fs::File::options().write(true).open(&note).unwrap().set_modified(modified).unwrap();
    personas.hears_of_changes_until(says("two"));

    fs::write(&note, "---").unwrap();
    personas.hears_of_changes_until(|it| it.list(json!({})).get("problems").is_some());
    fs::write(&note, "three").unwrap();
    personas.hears_of_changes_until(says("three"));

    home.write("project/prompts/teams/new.md", "New");
    personas.hears_of_changes_until(|it| it.names() == ["new", "note"]);
    fs::remove_file(&note).unwrap();
    personas.hears_of_changes_until(|it| it.names() == ["new"]);
    fs::remove_dir_all(home.path("project/prompts")).unwrap();
    personas.hears_of_changes_until(|it| it.names() == samples);
}
