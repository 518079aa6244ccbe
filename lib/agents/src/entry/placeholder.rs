//! Turns an entry's text into our templates. Every agent's placeholders count in every file, since
//! people paste entries across, and a placeholder must never be taken for a secret.

use std::path::Path;

use config::template::{self, FOLDER, Piece};
use config::{Connection, Field, Server, secret};

use crate::{Variables, is_likely_set};

const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "cmd", "pwsh", "powershell"];
const FOLDER_NAMES: &[&str] = &[FOLDER, "workspaceRoot", "CLAUDE_PROJECT_DIR"];
/// Only the agent knows what these stand for.
const FOREIGN: &[&str] =
    &["command:", "config:", "workspaceFolder", "user_config.", "extensionPath", "CLAUDE_PLUGIN_"];

/// Reads the values of one server.
pub struct Placeholders<'a> {
    server: String,
    /// What the file's own agent expands.
    variables: Option<&'a Variables>,
    /// What the entry's `env` defines, and the server may expand itself, as `mcp-remote` does.
    defined: Vec<String>,
    runs_shell: bool,
    pub foreign: Vec<String>,
}

/// Where in a server the text at hand stands.
#[derive(Clone, Copy)]
struct Spot<'a> {
    field: Field,
    /// The agent's syntax, if it expands this field.
    syntax: Option<&'a Variables>,
    /// Whether a `$` here may be meant for a shell.
    is_script: bool,
    /// Whether it starts at the value's start or a credential's, and where that ends.
    whole_length: Option<usize>,
}

impl<'a> Placeholders<'a> {
    pub fn of(server: &Server, variables: Option<&'a Variables>) -> Self {
        let (mut defined, mut runs_shell) = (Vec::new(), false);
        if let Connection::Stdio(process) = &server.connection {
            let is_plain =
                |(name, value): &&(String, String)| !value.contains(&format!("{name}}}"));
            defined.extend(process.env.iter().filter(is_plain).map(|(name, _)| name.clone()));
            let program = Path::new(&process.command).file_stem().unwrap_or_default();
            runs_shell = SHELLS.iter().any(|shell| program.eq_ignore_ascii_case(shell));
        }
        let foreign = Vec::new();
        Placeholders { server: server.name.clone(), variables, defined, runs_shell, foreign }
    }

    pub fn template(&mut self, field: Field, label: &str, text: &str) -> String {
        let syntax = self.variables.filter(|it| it.expands(field));
        let is_script = field == Field::HeadersCommand || field == Field::Arg && self.runs_shell;
        let mut credentials = secret::find(label, text).into_iter().peekable();
        let (mut template, mut literal, mut at) = (String::new(), String::new(), 0);
        while let Some(next) = text[at..].chars().next() {
            while credentials.next_if(|it| it.range.start < at).is_some() {}
            let credential = credentials.peek().filter(|it| it.range.start == at);
            let whole_length =
                credential.map(|it| it.range.len()).or((at == 0).then_some(text.len()));
            let (rest, spot) = (&text[at..], Spot { field, syntax, is_script, whole_length });
            let name = credential.map(|it| it.name);
            let found = self.reference(rest, spot).or_else(|| self.sample(rest, spot, name, label));
            let Some((variable, length)) = found else {
                let is_escape =
                    syntax.is_some_and(|it| it.expands_twice(field)) && rest.starts_with(r"\$");
                literal.push(if is_escape { '$' } else { next });
                at += next.len_utf8() + usize::from(is_escape);
                continue;
            };
            // In a template, a `$` before a variable would escape it.
            if literal.ends_with('$') && syntax.is_none() {
                literal += &rest[..length];
            } else {
                self.foreign.extend(literal.ends_with('$').then(|| rest[..length].into()));
                template += &(template::escape(&std::mem::take(&mut literal)) + &variable);
            }
            at += length;
        }
        template + &template::escape(&literal)
    }

    /// The reference that `text` starts with, in our syntax, and its length in the agent's.
    fn reference(&mut self, text: &str, spot: Spot) -> Option<(String, usize)> {
        if spot.is_script && spot.syntax.is_none() {
            return None;
        }
        let Some(open) = ["${", "{"].into_iter().find(|open| text.starts_with(open)) else {
            return self.unbraced(text, spot);
        };
        let end = open.len() + text[open.len()..].find(['{', '}'])?;
        let (inside, whole) = (&text[open.len()..end], &text[..=end]);
        let pastes = spot.syntax.is_some_and(Variables::pastes_files);
        let ours = match inside.split_once(':') {
            _ if !whole.ends_with('}') => return None,
            Some(("env", name)) => {
                Some(format!("${{{name}}}")).filter(|it| template::variable(it).is_some())
            }
            Some(("file", _)) if pastes => None,
            _ if open == "{" => return None,
            Some(("input", id)) => Some(self.blank(identifier(id))),
            _ => return self.braced(inside, whole, spot),
        };
        self.foreign.extend(ours.is_none().then(|| whole.into()));
        Some((ours?, whole.len()))
    }

    fn braced(&mut self, inside: &str, whole: &str, spot: Spot) -> Option<(String, usize)> {
        if let Some(name) = inside.strip_prefix("process.env.") {
            return Some((format!("${{{}}}", identifier(name)), whole.len()));
        }
        let name = match template::variable(whole) {
            Some((Piece::Variable { name, .. }, _)) => name,
            _ => inside,
        };
        let is_editor = spot.syntax.is_some_and(|it| it.folder.is_some());
        let is_meant = spot.syntax.is_some_and(|it| it.open == "${")
            || spot.whole_length == Some(whole.len())
            || spot.whole_length.is_some() && secret::is_plain_variable(name);
        let ours = match name {
            _ if FOLDER_NAMES.contains(&name) => format!("${{{FOLDER}}}"),
            "userHome" => "${HOME}".into(),
            "pathSeparator" | "/" => "/".into(),
            _ if spot.field != Field::Env && self.defined.iter().any(|it| it == name) => {
                return None;
            }
            _ if FOREIGN.iter().any(|start| name.starts_with(start))
                || is_editor && name.starts_with(|c: char| c.is_ascii_lowercase()) =>
            {
                self.foreign.push(whole.into());
                return None;
            }
            _ if is_meant && template::variable(whole).is_some() => whole.into(),
            _ => return None,
        };
        Some((ours, whole.len()))
    }

    /// `$NAME` and `%NAME%`. A password may start so, unless the name is a credential's.
    fn unbraced(&self, text: &str, spot: Spot) -> Option<(String, usize)> {
        let name = template::leading_name(text.strip_prefix(['$', '%'])?)?;
        let is_dollar = text.starts_with('$');
        let length = name.len() + if is_dollar { 1 } else { 2 };
        let is_expanded = is_dollar && spot.syntax.is_some_and(|it| it.bare);
        let is_meant = spot.whole_length == Some(length)
            && (is_dollar || text[1 + name.len()..].starts_with('%'))
            && name.contains('_')
            && secret::is_credential_name(name);
        let is_defined = spot.field != Field::Env && self.defined.iter().any(|it| it == name);
        ((is_expanded || is_meant) && is_likely_set(name) && !is_defined)
            .then(|| (format!("${{{name}}}"), length))
    }

    /// A variable in place of the sample value that `text` starts with.
    fn sample(
        &self,
        text: &str,
        spot: Spot,
        credential: Option<&str>,
        label: &str,
    ) -> Option<(String, usize)> {
        let value = &text[..spot.whole_length?];
        let may_be = credential.is_some() || matches!(spot.field, Field::Env | Field::Header);
        if !may_be || !is_sample(value, credential.is_some()) {
            return None;
        }
        let name = variable_name(&self.server, credential.unwrap_or(label));
        Some((self.blank(name), value.len()))
    }

    fn blank(&self, mut name: String) -> String {
        if secret::is_plain_variable(&name) {
            name = variable_name(&self.server, &name);
        }
        format!("${{{name}}}")
    }
}

/// Whether a README, or its reader, left this where a value should go.
fn is_sample(value: &str, is_credential: bool) -> bool {
    let lower = value.to_lowercase();
    let words =
        Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()));
    let brackets = [("<", ">"), ("{{", "}}")]
        .into_iter()
        .chain((is_credential && value.contains('-')).then_some(("${", "}")));
    let is_bracketed = brackets.into_iter().any(|(open, close)| {
        let inside = lower.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        inside.is_some_and(|it| it.chars().all(|c| c.is_alphabetic() || " _-.".contains(c)))
    });
    let is_wordy = value.chars().all(|c| c.is_alphabetic() || " _-<>[]".contains(c));
    let asks = match words[..] {
        ["your", _, ..] | [_, _, .., "here"] | ["replace" | "insert" | "paste", _, ..] => true,
        [_, "your", ..] | [_, "here"] | ["placeholder" | "todo"] | ["redacted", ..] => {
            is_credential
        }
        _ => false,
    };
    let is_blanked = lower.ends_with("...")
        || words.last().is_some_and(|last| last.len() > 2 && last.bytes().all(|byte| byte == b'x'));
    is_bracketed || is_wordy && asks || is_credential && is_blanked && words.len() < 5
}

/// The variable for the value that a server has under `label`.
pub fn variable_name(server: &str, label: &str) -> String {
    let label = if label.eq_ignore_ascii_case("authorization") { "token" } else { label };
    let repeats_server = identifier(label).starts_with(&(identifier(server) + "_"));
    identifier(&if repeats_server { label.into() } else { format!("{server}_{label}") })
}

/// Capitals and single underscores: `x-apiKey` becomes `X_APIKEY`.
pub fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if template::leading_name(&name).is_some() { name } else { format!("MCP_{name}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::ROWS;
    use crate::entry::read;

    #[test]
    fn placeholders_become_variables_and_text_stays_text() {
        for (agent, label, text, expected) in [
            ("claude-desktop", "KEY", "${A}", "${A}"),
            ("claude-desktop", "V", "a ${A} b", "a $${A} b"),
            ("claude-desktop", "V", "${HOME}/x", "${HOME}/x"),
            ("claude-desktop", "V", "https://h?token=${T}&x", "https://h?token=${T}&x"),
            ("claude-code", "V", "a ${env:A} {env:B} ${C:-}", "a ${A} ${B} ${C:-}"),
            ("claude-code", "V", "${CLAUDE_PROJECT_DIR:-.}/x", "${workspaceFolder}/x"),
            ("codex", "V", "${workspaceRoot}${/}${userHome}", "${workspaceFolder}/${HOME}"),
            ("cursor", "KEY", "${input:api-key}", "${API_KEY}"),
            ("vscode", "V", "${input:path}", "${S_PATH}"),
            ("cursor", "API_KEY", "YOUR_KEY_HERE", "${S_API_KEY}"),
            ("cursor", "TOKEN", "Bearer <your token>", "Bearer ${S_TOKEN}"),
            ("cursor", "TOKEN", "ghp_xxxxxxxx", "${S_TOKEN}"),
            ("cursor", "TOKEN", "[REDACTED_API_KEY]", "${S_TOKEN}"),
            ("cursor", "TOKEN", "${my-key}", "${S_TOKEN}"),
            ("cursor", "TOKEN", "${process.env.A_KEY}", "${A_KEY}"),
            ("cursor", "TOKEN", "$GH_TOKEN", "${GH_TOKEN}"),
            ("cursor", "PASSWORD", "$ECRET", "$ECRET"),
            ("cursor", "PASSWORD", "your-4ever", "your-4ever"),
            ("cursor", "V", "{\"a\": \"{b}\"} é", "{\"a\": \"{b}\"} é"),
            ("gemini-cli", "V", r"$A \$b", "${A} $b"),
        ] {
            let shape = &ROWS.iter().find(|row| row.name == agent).unwrap().shape;
            let entry = json!({"command": "x", "env": {label: text}});
            let mut server = read("s", &entry, shape).unwrap().server;
            let mut values = Vec::new();
            server.each_value(|_, _, value| values.push(value.clone()));
            assert_eq!(values, ["x", expected], "{agent}: {text}");
        }
    }
}
