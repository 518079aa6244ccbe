//! Keeps the tables of `docs/agents.md` equal to the rows. `UPDATE_FIXTURES=1` renews them.

use std::path::Path;

use config::{Field, Scope};

use super::row::{Place, Row};
use super::shape::{Shape, Tools};
use super::table::ROWS;
use super::variables::Quirk;

fn code(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut spans = Vec::from_iter(items.into_iter().map(|it| format!("`{}`", it.as_ref())));
    spans.dedup();
    spans.join(", ")
}

fn usual_file(places: &[Place]) -> String {
    let usual = places.iter().find(|(folder, _)| folder.starts_with(['~', '<']));
    code(usual.map(|(folder, file)| format!("{folder}/{file}")))
}

fn files(row: &Row) -> Vec<String> {
    let project = row.project.iter().take(1).chain(row.companion.iter().map(|it| &it.path));
    let mut user = usual_file(row.user);
    if !row.windows.is_empty() {
        user += &format!("; Windows: {}", usual_file(row.windows));
    }
    let moving = row.user.iter().filter_map(|(folder, _)| folder.strip_prefix(['$', '@']));
    vec![code(project), user, code(moving.filter_map(|it| it.split('/').next()))]
}

fn abilities(row: &Row) -> Vec<String> {
    let shape = &row.shape;
    let those = |items: &[(&'static str, bool)]| {
        Vec::from_iter(items.iter().filter(|(_, has)| *has).map(|(name, _)| *name)).join(", ")
    };
    let allows = !matches!(shape.tools, Tools::None | Tools::Removed | Tools::Ignored);
    let denies = shape.deny_tools.is_some() || matches!(shape.tools, Tools::Nested(_));
    vec![
        those(&[("http", shape.http.is_some()), ("sse", shape.sse.is_some())]),
        those(&[("allow", allows), ("deny", denies)]),
        those(&[("start", shape.startup_timeout.is_some()), ("call", shape.timeout.is_some())]),
        those(&[
            ("`cwd`", shape.cwd),
            ("`env_file`", shape.env_file.is_some()),
            ("`headers_command`", shape.headers_command.is_some()),
        ]),
        references(shape) + &those(&[(", in the user file", row.project_shape.is_some())]),
    ]
}

fn references(shape: &Shape) -> String {
    let Some(variables) = shape.variables.as_ref().filter(|it| !it.fields.is_empty()) else {
        return String::new();
    };
    if variables.quirk == Quirk::ByName {
        return "an env variable under its own name, a bearer token, a whole header".into();
    }
    let spelling = code([variables.reference("X", variables.defaults.then_some("default"))]);
    if variables.fields.contains(&Field::Arg) {
        return spelling;
    }
    format!("{spelling} in {}", code(variables.fields.iter().map(|field| field.key())))
}

fn also_reads(row: &Row) -> Vec<String> {
    let of = |scope| code(row.also_reads.iter().filter(|it| it.1 == scope).map(|it| it.0));
    if row.also_reads.is_empty() { Vec::new() } else { vec![of(Scope::Project), of(Scope::User)] }
}

/// `manual` with new lines in the table under `header`.
fn with_table(manual: &str, header: &str, cells: impl Fn(&Row) -> Vec<String>) -> String {
    let (before, rest) = manual.split_once(header).unwrap_or_else(|| panic!("no {header}"));
    let (table, after) = rest.split_once("\n\n").unwrap();
    let mut lines = Vec::from_iter(table.lines().take(2).map(String::from));
    for row in ROWS.iter().filter(|row| !cells(row).is_empty()) {
        lines.push(format!("| `{}` | {} |", row.name, cells(row).join(" | ")).replace("  |", " |"));
    }
    format!("{before}{header}{}\n\n{after}", lines.join("\n"))
}

fn read(from_root: &str) -> (std::path::PathBuf, String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(from_root);
    (path.clone(), std::fs::read_to_string(path).unwrap())
}

#[test]
fn the_manuals_tables_are_the_codes() {
    let (path, manual) = read("docs/agents.md");
    let wanted = with_table(&manual, "| Agent | Project file |", files);
    let wanted = with_table(&wanted, "| Agent | Remote |", abilities);
    let wanted = with_table(&wanted, "| Agent | Also loads", also_reads);
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert_eq!(manual, wanted);
}

#[test]
fn the_manual_says_what_each_row_was_checked_against() {
    let (manual, pins) = (read("docs/agents.md").1, read("scripts/harness/tools.toml").1);
    let table = manual.split_once("| Checked against |").unwrap().1.split("\n\n").next().unwrap();
    let pins: toml::Table = pins.parse().unwrap();
    for Row { name, .. } in ROWS {
        let mentions = Vec::from_iter(table.split(&format!("`{name}`")).skip(1));
        assert_eq!(mentions.len(), 1, "{name}");
        // A version follows the name of each agent that the interop tests run, and of no other.
        let word = mentions[0].split([' ', ',']).nth(1).unwrap_or_default();
        let version = Some(word).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        match (pins.get(*name), version) {
            (Some(pin), Some(version)) => assert!(pin.to_string().contains(version), "{name}"),
            (pin, version) => assert!(pin.is_none() && version.is_none(), "{name}"),
        }
    }
}
