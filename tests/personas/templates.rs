//! The template language.

use serde_json::{Map, Value, json};
use testkit::Rng;

use crate::serving;

const VARIABLES: [&str; 3] = ["a", "b-2", "é_"];
const TEXT: &[&str] = &["x", " ", "\n", "é", "{ ", " }", "|", "/", "$1", "{{.}}", "{{/never}}"];
const VALUES: &[&str] = &["v", " ", "\n", "{{a}}", "{{/a}}", "{{b-2|x}}", "{{", "}}", "$&", "\\"];

fn assert_renders(cases: &[(String, Value, String)]) {
    let paths: Vec<_> = (0..cases.len()).map(|number| format!("skills/{number}.md")).collect();
    let files: Vec<_> = paths.iter().zip(cases).map(|(path, case)| (&**path, &*case.0)).collect();
    let (_home, mut personas) = serving(&files);
    for (number, (template, values, expected)) in cases.iter().enumerate() {
        let rendered = personas.get(&number.to_string(), values.clone());
        assert_eq!(rendered.as_ref(), Ok(expected), "{template:?} with {values}");
    }
}

#[test]
fn examples() {
    let cases = [
        ("{{set}}Stack: {{set}}.{{/set}}", "Stack: S."),
        ("a{{unset}}Stack: {{unset}}.{{/unset}}b", "ab"),
        ("{{set|d}} {{unset|a|b c}} {{empty|d}} {{null|d}} {{unset}}.", "S a|b c d d ."),
        ("{{set}}1{{/set}} and {{set}}2{{/set}} {{set}}", "1 and 2 S"),
        ("{{unset}}1{{/unset}}kept{{unset}}2{{/unset}}", "kept"),
        ("{{set}} opens; {{set}} prints{{/set}}", " opens; S prints"),
        ("{{set|}} prints; {{set}}opens{{/set}}", "S prints; opens"),
        ("{{set}}1{{unset}}2{{/set}}3{{/unset}}4", "14"),
        (
            "{{{set}}} {{ set }} ${{ a.b }} {{/if}} {{}} {{",
            "{S} {{ set }} ${{ a.b }} {{/if}} {{}} {{",
        ),
        ("\n{{unset}}\n{{/unset}}\n    code\n\n{{unset}}", "    code"),
        ("{{unset}} \n", ""),
    ];
    let values = json!({ "set": "S", "empty": "", "null": null });
    assert_renders(&cases.map(|(from, to)| (from.to_owned(), values.clone(), to.to_owned())));
}

#[test]
fn generated_templates_render_as_they_were_meant() {
    let mut rng = Rng(3);
    let case = |_| {
        let mut values = Map::new();
        for name in VARIABLES {
            values.insert(name.into(), rng.text(VALUES, 2).into());
        }
        let (template, expected) = generate(&mut rng, &values, &[]);
        (format!("<{template}>"), Value::Object(values), format!("<{expected}>"))
    };
    assert_renders(&(0..400).map(case).collect::<Vec<_>>());
}

/// A template and what it means, inside the blocks that are `open`.
fn generate(rng: &mut Rng, values: &Map<String, Value>, open: &[&str]) -> (String, String) {
    let (mut template, mut expected) = (String::new(), String::new());
    for _ in 0..rng.below(6) {
        let (name, text) = (*rng.pick(&VARIABLES), rng.text(TEXT, 3));
        let value = values[name].as_str().unwrap();
        let (written, meant) = match rng.below(4) {
            0 => (text.clone(), text),
            1 => (format!("{{{{{name}|d}}}}"), if value.is_empty() { "d" } else { value }.into()),
            _ if open.contains(&name) => (format!("{{{{{name}}}}}"), value.into()),
            _ => {
                let (inner, meant) = generate(rng, values, &[open, &[name]].concat());
                let block = format!("{{{{{name}}}}}{inner}{{{{/{name}}}}}");
                (block, if value.is_empty() { String::new() } else { meant })
            }
        };
        template += &written;
        expected += &meant;
    }
    (template, expected)
}

#[test]
fn no_file_takes_the_server_down() {
    let pieces = [
        "---\n", "name", "args", ": ", "- ", "\n", "\r", "  ", "\t", "[", "]", "\"", "&", "*",
        "? ", "{{", "}}", "{{a}}", "{{/a}}", "|", "é", "\u{a0}", "\u{feff}", "...\n",
    ];
    let mut rng = Rng(5);
    let mut text = || format!("---\n{}\n---\n{}", rng.text(&pieces, 6), rng.text(&pieces, 12));
    let mut files: Vec<_> = (0..500).map(|number| (format!("teams/{number}.md"), text())).collect();
    files.push(("teams/huge.md".into(), "{{a}}{{b}}{{/a}}{{ {{/b}}".repeat(20_000)));
    let files: Vec<_> = files.iter().map(|(path, text)| (&**path, &**text)).collect();
    let (_home, mut personas) = serving(&files);
    let names = personas.names();
    let problems = personas.list(json!({}))["problems"].as_array().unwrap().len();
    assert_eq!(names.len() + problems, files.len());
    for name in names {
        personas.get(&name, json!({ "a": " " })).unwrap();
    }
}
