use serde_json::json;
use testkit::Rng;
use yaml_rust2::{Yaml, YamlLoader};

use super::*;

fn edit(at: &[&str], set: Value, remove: &[&str]) -> Edit {
    let owned = |names: &[&str]| names.iter().map(|&it| it.into()).collect();
    let set = set.as_object().cloned().into_iter().flatten().collect();
    Edit { at: owned(at), set, remove: owned(remove), secrets: vec!["hush".into()] }
}

fn edited(syntax: Syntax, text: &str, edits: &[Edit]) -> std::result::Result<String, String> {
    let (path, tables) = (Path::new("f"), edits.iter().map(|it| it.at.clone()).collect());
    let [whole, part] =
        [Document::parse(path, text, syntax), Document::parse_tables(path, text, syntax, tables)]
            .map(|it| it.and_then(|it| it.edited(edits)).map_err(|error| error.to_string()));
    assert_eq!(part, whole);
    whole
}

/// `before` gains the entry `a` under `s`, and then loses it.
#[track_caller]
fn check(syntax: Syntax, before: &str, after: &str, cleared: &str) {
    let entry = json!({"c": "no", "l": ["x"]});
    assert_eq!(edited(syntax, before, &[edit(&["s"], json!({"a": entry}), &[])]).unwrap(), after);
    let document = Document::parse(Path::new("f"), after, syntax).unwrap();
    assert_eq!(document.table(&["s"]).unwrap()["a"], entry);
    assert_eq!(edited(syntax, after, &[edit(&["s"], json!({}), &["a"])]).unwrap(), cleared);
}

#[test]
fn many_tables_change_in_one_pass() {
    let edits = [
        edit(&["p", "/x", "s"], json!({"a": {"c": 1}}), &["b"]),
        edit(&["p", "/y", "s"], json!({"a": {"c": 2}}), &[]),
        edit(&["p", "/z", "s"], json!({}), &["a"]),
        edit(&[], json!({"k": true}), &[]),
    ];
    #[rustfmt::skip]
    let cases = [
        (Syntax::Json, r#"{"p": {"/x": {"t": 1E3, "s": {"b": {}}}}}"#, r#"{"p": {"/x": {"t": 1E3, "s": {"a": {"c":1}}}, "/y": {"s":{"a":{"c":2}}}}, "k": true}"#),
        (Syntax::Toml, "[p.'/x'.s.b]\nc = 0\n", "k = true\n\n[p.\"/x\".s.a]\nc = 1\n\n[p.\"/y\".s.a]\nc = 2\n"),
        (Syntax::Yaml, "p:\n /x:\n  s:\n   b: 1", "p:\n /x:\n  s:\n   a:\n    c: 1\n \"/y\":\n  s:\n   a:\n    c: 2\nk: true\n"),
    ];
    for (syntax, before, after) in cases {
        assert_eq!(edited(syntax, before, &edits).unwrap(), after);
    }
}

#[test]
fn yaml_keeps_its_own_style() {
    let a = "  a:\n    c: \"no\"\n    l:\n      - \"x\"\n";
    for empty in ["", "{}\n", "s:\n", "s: {}\n", "s: ~\n"] {
        check(Syntax::Yaml, empty, &format!("s:\n{a}"), "s: {}\n");
    }
    for own in [
        "# é\ns:\n  z: {c: 'it''s #', d: [1, ]} # mine\n",
        "s:\n  z:\n    t: |\n      é # text\n      # too\n",
        "d: &d\n  c: x\ns:\n  z:\n    <<: *d\n    l:\n    - long\n      text\n",
        "---\ns:\n  z:\n    t: \"two\n      \\\" lines\"\n    u:\n",
    ] {
        let (before, after) = (format!("{own}\n# Next\nk: 1"), format!("{own}{a}\n# Next\nk: 1"));
        check(Syntax::Yaml, &before, &after, &before);
        let [before, after] =
            [before, after].map(|it| format!("\u{feff}{}", it.replace('\n', "\r\n")));
        check(Syntax::Yaml, &before, &after, &before);
    }
    check(
        Syntax::Yaml,
        "s:\n    a: # A\n        c: old # C\n        l:\n        - o # O\n        - '#'\n        g: 1 # G\n    z: 1\n",
        "s:\n    a: # A\n        c: \"no\" # C\n        # O\n        l:\n            - \"x\"\n        # G\n    z: 1\n",
        "s:\n    # A\n    # C\n    # O\n        # G\n    z: 1\n",
    );
}

#[test]
fn a_form_that_cannot_be_edited_gives_the_entry_to_paste() {
    let entry = json!({"a": {"args": ["x", "hush"], "env": {"K": "v"}}});
    for text in ["s: {z: 1}\n", "{k: 1}", "s: &all\n  z: 1\ncopy: *all\n", "t: &t\n  z: 1\ns: *t\n"]
    {
        let error =
            edited(Syntax::Yaml, text, &[edit(&["s"], entry.clone(), &["old"])]).unwrap_err();
        let paste = "s:\n  a:\n    args:\n      - \"x\"\n      - \"<hidden 1>\"\n    env:\n      K: \"<hidden 2>\"\n";
        assert!(error.contains(paste) && error.contains("Remove 'old' from `s`"), "{error}");
    }
}

#[test]
fn what_is_no_table_of_servers_is_named_with_its_line() {
    let laughs = String::from_iter((1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)));
    for (syntax, text, wanted) in [
        (Syntax::Yaml, "k: 1\ns: [a]", "f:2: `s` must map names to servers"),
        (Syntax::Yaml, "k: 1\ns: 'a", "f:2: invalid YAML"),
        (Syntax::Yaml, "k: 1\n---\ns: {}", "f:3: expected one YAML document"),
        (Syntax::Yaml, &"- ".repeat(500), "nested too deeply"),
        (Syntax::Yaml, &format!("a0: &a0 1\n{laughs}"), "too many values"),
        (Syntax::StrictJson, "{\n// c\n}", "f:2: invalid JSON: Comments are not allowed"),
        (Syntax::TomlList, "\n[[s]]\nc = 1", "f:2: `s` must map names to servers"),
    ] {
        let error = edited(syntax, text, &[edit(&["s"], json!({"a": {}}), &[])]).unwrap_err();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn json5_keeps_its_own_style() {
    let before = "{\n  s: {\n    z: {t: 'it\\'s //', n: 0xFF},\n  },\n}";
    let a = "    \"a\": {\n      \"c\": \"no\",\n      \"l\": [\n        \"x\"\n      ]\n    },\n";
    check(Syntax::Json5, before, &before.replace("  },\n}", &format!("{a}  }},\n}}")), before);

    // Fields that come back as they were read keep their spelling.
    let text = "{s: {a: {c: 'it\\'s //', n: [0xFF, +1, .5, 5., -Infinity, 1E3]}}}";
    let mut table =
        Document::parse(Path::new("f"), text, Syntax::Json5).unwrap().table(&["s"]).unwrap();
    assert_eq!(table["a"]["n"][0], 255);
    table["a"]["c"] = "new".into();
    let after = edited(Syntax::Json5, text, &[edit(&["s"], table.into(), &[])]).unwrap();
    assert_eq!(after, text.replace("'it\\'s //'", "\"new\""));
}

#[test]
fn a_list_is_a_table_by_its_items_names() {
    let a = "[[s]]\nname = \"a\"\nc = \"no\"\nl = [\"x\"]\n";
    let check =
        |before: &str, after: &str, cleared: &str| check(Syntax::TomlList, before, after, cleared);
    check("", a, "");
    check("s = []\nk = 1\n", &format!("k = 1\n\n{a}"), "k = 1\n");
    let own = "[[s]]\nname = 'z' # mine\n[s.env]\nK = '1'\n";
    check(&format!("{own}[t]\n"), &format!("{own}\n{a}[t]\n"), &format!("{own}[t]\n"));
    check(
        &format!("[[s]]\nname = 'a'\nc = 'no'\n[s.env]\nK = '1'\n{own}"),
        &format!("[[s]]\nname = 'a'\nc = 'no'\nl = [\"x\"]\n{own}"),
        own,
    );
    let inline = "s = [\n  { name = 'z' }, # mine\n]\n";
    check(
        inline,
        &inline.replace("\n]", "\n  { name = \"a\", c = \"no\", l = [\"x\"] },\n]"),
        inline,
    );

    let nested = json!({"a": {"env": {"K": "2"}}, "b": {"env": {"K": "3"}}});
    let after = edited(Syntax::TomlList, "[[s]]\nname = 'a'\n", &[edit(&["s"], nested, &[])]);
    let wanted =
        "[[s]]\nname = 'a'\n\n[s.env]\nK = \"2\"\n\n[[s]]\nname = \"b\"\n\n[s.env]\nK = \"3\"\n";
    assert_eq!(after.unwrap(), wanted);
}

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "a", "no", "1:30", " ", "#", ": ", "- ", "'", "\"", "\\", "\n", "\r", "\t", "é", "😀", "\u{85}",
    "\u{7f}", "*", "&", "!", "|", "{", "]", ",", "~", "?", "<<", "---",
];

#[test]
fn a_yaml_edit_keeps_foreign_bytes_and_every_comment() {
    /// `!` marks our entry. A comment may stand at each `~`.
    #[rustfmt::skip]
    const BLOCKS: &[&str] = &[
        "  x:~\n    c: é 'x'#y~\n", "  \"y\": {c: [1,~\n    2]}~\n", "  z:\n    t: >-\n      é # a\n\n      b\n",
        "  w: &w~\n    e:~\n  v: *w~\n", "!  a:~\n    c: old~\n    l:~\n    - 'o #'~\n    e: {K: v}~\n",
        "!  b: {c: x,~\n    l: []}~\n",
    ];
    for mut rng in (0..300).map(Rng) {
        let newline = *rng.pick(&["\n", "\r\n"]);
        let (mut text, mut foreign) = (format!("s:{newline}"), Vec::new());
        for block in BLOCKS {
            let plant = |part: &str| format!("{part}{}", rng.pick(&["", " ", " # §'"]));
            let parts = block.trim_start_matches('!').trim_end().split_terminator('~').map(plant);
            let lines =
                (String::from_iter(parts).replace("b # §'", "b") + "\n").replace('\n', newline);
            if rng.below(3) > 0 {
                text += &(lines.clone() + &rng.text(&["\n", "# §'\n"], 2).replace('\n', newline));
                foreign.extend((!block.starts_with('!')).then_some(lines));
            }
        }
        text += *rng.pick(&["", "k: 1"]);
        let (key, value) = (rng.text(AWKWARD, 3) + "k", rng.text(AWKWARD, 5));
        let entry = json!({"a": {"l": [value], "e": {&key: value}}});
        let after = edited(Syntax::Yaml, &text, &[edit(&["s"], entry, &["b"])]).expect(&text);

        let servers = &YamlLoader::load_from_str(&after).expect(&after)[0]["s"];
        let wanted = Yaml::String(value);
        assert_eq!([&servers["a"]["l"][0], &servers["a"]["e"][&*key]], [&wanted; 2], "{after}");
        assert!(servers["b"].is_badvalue() && servers["a"]["c"].is_badvalue(), "{after}");
        assert!(foreign.iter().all(|lines| after.contains(lines)), "{text}\n{after}");
        assert_eq!(after.matches("# §'").count(), text.matches("# §'").count(), "{text}\n{after}");
    }
}

#[test]
fn any_yaml_is_edited_as_asked_or_refused() {
    let pieces = [AWKWARD, &["\n", "\n  ", "\n    ", "a:", "b: ", "&x ", "*x", "}", "["]].concat();
    let mut edits = 0;
    for mut rng in (0..20_000).map(Rng) {
        let text = format!("{}s:{}", rng.text(&pieces, 2), rng.text(&pieces, 8));
        let change = edit(&["s"], json!({"a": {"c": "x"}}), &["b"]);
        if let Ok(after) = edited(Syntax::Yaml, &text, &[change])
            && let Ok(loaded) = YamlLoader::load_from_str(&after)
        {
            assert_eq!(loaded[0]["s"]["a"]["c"].as_str(), Some("x"), "{text:?}");
            edits += 1;
        }
    }
    assert!(edits > 1000, "{edits}");
}
