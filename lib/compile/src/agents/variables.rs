//! How an agent expands variables in its own file: what to avoid, to write, and to read back.

use config::Field;
use config::template;

pub struct Variables {
    /// What stands before the name. `}` closes it.
    pub open: &'static str,
    /// Whether `$NAME` is expanded too.
    pub bare: bool,
    /// Whether `:-default` may follow the name.
    pub defaults: bool,
    /// Where a reference is known to work.
    pub fields: &'static [Field],
    pub quirk: Quirk,
}

#[derive(PartialEq)]
pub enum Quirk {
    None,
    /// Env and header values are expanded a second time, in which an unset `$name` vanishes and
    /// `\$` becomes `$`.
    Twice,
    /// Values are pasted into the file's text before it is parsed, and `{file:…}` is too.
    BeforeParsing,
    /// Nothing is expanded. Separate keys name the variables that stand for whole values.
    ByName,
    /// A remote server gets nothing for a variable whose name starts with one of these.
    Withholds(&'static [&'static str]),
}

impl Variables {
    /// How to write `text` so that it arrives unchanged, if there is a way.
    pub fn spell(&self, field: Field, text: &str) -> Option<String> {
        if !self.expands(field) {
            return Some(text.into());
        }
        if self.sigils().iter().any(|sigil| text.contains(sigil)) {
            return None;
        }
        // An unset `$name` is left alone, and so survives unless some shell is likely to set it.
        let mut after_dollars = text.split('$').skip(1).filter_map(template::leading_name);
        if self.bare && after_dollars.any(is_likely_set) {
            return None;
        }
        if self.expands_twice(field) && text.contains('$') {
            return (field == Field::Env && !text.contains('\\')).then(|| text.replace('$', r"\$"));
        }
        Some(text.into())
    }

    /// Whether a reference to `name`, which holds `value` as far as we know, delivers it unchanged.
    pub fn delivers(&self, field: Field, name: &str, value: &str) -> bool {
        match self.quirk {
            Quirk::Withholds(names) => {
                !matches!(field, Field::Url | Field::Header)
                    || !names.iter().any(|it| name.starts_with(it))
            }
            Quirk::BeforeParsing => !value.contains(|c: char| c.is_control() || "\"\\".contains(c)),
            _ => !(self.expands_twice(field) && value.contains('$')),
        }
    }

    pub fn reference(&self, name: &str, default: Option<&str>) -> String {
        let default = default.map(|text| format!(":-{text}")).unwrap_or_default();
        format!("{}{name}{default}}}", self.open)
    }

    /// The agent's text as one of our templates. A reference that only the agent can expand, such
    /// as `${workspaceFolder}`, stays as text and is added to `foreign`.
    pub fn read(&self, field: Field, text: &str, foreign: &mut Vec<String>) -> String {
        if !self.expands(field) {
            return template::escape(text);
        }
        let (mut read, mut literal, mut rest) = (String::new(), String::new(), text);
        while let Some(next) = rest.chars().next() {
            let Some((variable, length)) = self.variable_at(rest, foreign) else {
                let escaped = self.expands_twice(field) && rest.starts_with(r"\$");
                literal.push(if escaped { '$' } else { next });
                rest = &rest[next.len_utf8() + usize::from(escaped)..];
                continue;
            };
            // In a template, a `$` before a variable would escape it.
            foreign.extend(literal.ends_with('$').then(|| rest[..length].into()));
            read += &(template::escape(&std::mem::take(&mut literal)) + &variable);
            rest = &rest[length..];
        }
        read + &template::escape(&literal)
    }

    /// The reference that `text` starts with, in our syntax, and its length in the agent's.
    fn variable_at(&self, text: &str, foreign: &mut Vec<String>) -> Option<(String, usize)> {
        if let Some(name) = text.strip_prefix('$').and_then(template::leading_name) {
            return (self.bare && is_likely_set(name))
                .then(|| (format!("${{{name}}}"), name.len() + 1));
        }
        let sigil = self.sigils().iter().find(|sigil| text.starts_with(*sigil))?;
        let end = sigil.len() + text[sigil.len()..].find(['{', '}'])?;
        let reference = Some(&text[..=end]).filter(|reference| reference.ends_with('}'))?;
        let ours = reference.strip_prefix(self.open).map(|inside| format!("${{{inside}"));
        let ours = ours.or((reference == "${userHome}").then(|| "${HOME}".into()));
        let ours = ours.filter(|ours| template::variable(ours).is_some());
        // With plain braces, what is no variable is text to the agent too.
        foreign.extend((ours.is_none() && self.open != "${").then(|| reference.into()));
        ours.map(|ours| (ours, reference.len()))
    }

    fn sigils(&self) -> &'static [&'static str] {
        if self.quirk == Quirk::BeforeParsing { &["{env:", "{file:"] } else { &["${"] }
    }

    /// An agent that expands arguments is taken to expand everything.
    fn expands(&self, field: Field) -> bool {
        self.quirk != Quirk::ByName && [field, Field::Arg].iter().any(|it| self.fields.contains(it))
    }

    fn expands_twice(&self, field: Field) -> bool {
        self.quirk == Quirk::Twice && matches!(field, Field::Env | Field::Header)
    }
}

fn is_likely_set(name: &str) -> bool {
    !name.contains(|c: char| c.is_ascii_lowercase()) || std::env::var_os(name).is_some()
}
