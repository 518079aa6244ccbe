//! The tools and the MCP prompts.

use serde_json::json;
use testkit::Sandbox;

use crate::{Personas, serving};

const RELEASE: &str = "---
description: Ship it
args:
  - name: version
    description: The version
    required: true
  - branch
---
Release {{version}} from {{branch|main}}.";

const PACK: &[(&str, &str)] = &[
    ("personas/base.md", "Base {{who}}\n"),
    ("personas/engineer.md", "---\nname: engineer\ncategory: persona\n---\n\nEngineer {{who}}\n"),
    ("personas/review.md", "Reviewer"),
    ("skills/review.md", "Review {{who}}"),
    ("skills/quiet.md", "{{loud}}Loud{{/loud}}\n"),
    ("scripts/release.md", RELEASE),
    ("teams/core.md", "Team {{who}}"),
];

#[test]
fn layers_come_in_order_and_share_the_arguments() {
    let (_home, mut personas) = serving(PACK);
    let all = json!({
        "script": "release", "skill": "review", "persona": "engineer", "team": "core",
        "args": { "who": "A", "version": "2" },
    });
    let sections = ["Base A", "Team A", "Engineer A", "Review A", "Release 2 from main."];
    assert_eq!(personas.compose(all).unwrap(), sections.join("\n\n---\n\n"));

    for (arguments, expected) in [
        (json!({}), "Base"),
        (json!({ "base": false, "team": "core" }), "Team"),
        (json!({ "base": true, "persona": "base" }), "Base"),
        (json!({ "skill": "quiet", "team": "", "script": null, "args": null }), "Base"),
        (json!({ "base": false, "persona": "personas/ENGINEER" }), "Engineer"),
        (json!({ "args": { "who": 12345678901234567890u64 } }), "Base 12345678901234567890"),
        (json!({ "args": { "who": "{{who}} $1 \n" } }), "Base {{who}} $1 \n"),
    ] {
        assert_eq!(personas.compose(arguments.clone()).as_deref(), Ok(expected), "{arguments}");
    }
}

#[test]
fn errors_list_the_choices() {
    let (_home, mut personas) = serving(PACK);
    let missing = "scripts/release needs a value for `version`. Its arguments are:\n\
        - version (required): The version\n- branch (optional)";
    for (arguments, expected) in [
        (json!({ "skill": "nap" }), "no skill is named `nap`; choose from: quiet, review"),
        (json!({ "team": "engineer" }), "no team is named `engineer`; choose from: core"),
        (json!({ "script": "release" }), missing),
        (json!({ "script": "release", "args": { "version": "" } }), missing),
        (json!({ "personna": "engineer" }), "`team`, `persona`, `skill`"),
        (json!({ "base": false }), "nothing to compose"),
    ] {
        let error = personas.compose(arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let error = personas.tool("list_prompts", json!({ "category": "role" })).unwrap_err();
    assert!(error.ends_with("choose from: team, persona, skill, script"), "{error}");
}

#[test]
fn a_pack_needs_no_base_unless_it_is_asked_for() {
    let (_home, mut personas) = serving(&[("teams/core.md", "Team")]);
    assert_eq!(personas.compose(json!({ "team": "core" })).unwrap(), "Team");
    let error = personas.compose(json!({ "base": true, "team": "core" })).unwrap_err();
    assert_eq!(error, "no persona is named `base`; the pack has none");
}

#[test]
fn list_prompts_filters_by_category() {
    let (_home, mut personas) = serving(PACK);
    let args = json!([
        { "name": "version", "description": "The version", "required": true },
        { "name": "branch", "required": false },
    ]);
    let release =
        json!({ "name": "release", "category": "script", "description": "Ship it", "args": args });
    for category in ["script", "Scripts"] {
        assert_eq!(personas.list(json!({ "category": category })), json!({ "prompts": [release] }));
    }
    assert_eq!(personas.list(json!({}))["prompts"].as_array().unwrap().len(), PACK.len());
}

#[test]
fn files_are_mcp_prompts() {
    let (_home, mut personas) = serving(PACK);
    let names = "core base engineer personas/review quiet skills/review release";
    assert_eq!(personas.names().join(" "), names);
    assert_eq!(personas.get("release", json!({ "version": "3" })).unwrap(), "Release 3 from main.");
    assert_eq!(personas.get("skills/review", json!(null)).unwrap(), "Review");
    assert_eq!(personas.get("teams/core", json!({})).unwrap(), "Team");
    for (name, arguments, expected) in [
        ("review", json!({}), "choose from: personas/review, skills/review"),
        ("nap", json!({}), "choose from: core, base, engineer"),
        ("release", json!({}), "needs a value for `version`"),
        ("core", json!([]), "must be an object"),
    ] {
        let error = personas.get(name, arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_samples_in_the_binary_are_those_in_the_tree() {
    let home = Sandbox::default();
    let mut embedded = Personas::start(&home, &[]);
    let tree = concat!(env!("CARGO_MANIFEST_DIR"), "/prompts");
    let mut on_disk = Personas::start(&home, &[("PERSONAS_DIR", tree)]);
    let listing = embedded.list(json!({}));
    assert_eq!(listing, on_disk.list(json!({})));
    assert_eq!(listing.get("problems"), None);

    let args = json!({ "report": "r", "version": "v", "service": "s" });
    for name in embedded.names() {
        let text = embedded.get(&name, args.clone()).unwrap();
        assert!(text.starts_with("# ") && !text.contains("{{"), "{text}");
    }
}
