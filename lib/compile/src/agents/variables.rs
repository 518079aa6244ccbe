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

    /// Whether a reference to a variable that holds `value` delivers it unchanged.
    pub fn delivers(&self, field: Field, value: &str) -> bool {
        match self.quirk {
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
        let (mut read, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let (piece, length) = if self.sigils().iter().any(|sigil| rest.starts_with(sigil)) {
                match rest.find('}') {
                    Some(end) => (self.read_reference(&rest[..=end], foreign), end + 1),
                    None => (template::escape(rest), rest.len()),
                }
            } else if self.expands_twice(field) && rest.starts_with(r"\$") {
                ("$".into(), 2)
            } else if let Some(name) = rest.strip_prefix('$').and_then(template::leading_name)
                && self.bare
                && is_likely_set(name)
            {
                (format!("${{{name}}}"), name.len() + 1)
            } else {
                (next.into(), next.len_utf8())
            };
            read += &piece;
            rest = &rest[length..];
        }
        read
    }

    fn read_reference(&self, reference: &str, foreign: &mut Vec<String>) -> String {
        let ours = reference.strip_prefix(self.open).map(|inside| format!("${{{inside}"));
        match ours.filter(|ours| template::variable(ours).is_some()) {
            Some(ours) => ours,
            None if reference == "${userHome}" => "${HOME}".into(),
            None => {
                // With plain braces, what is no variable is text to the agent too.
                foreign.extend((self.open != "${").then(|| reference.into()));
                template::escape(reference)
            }
        }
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
