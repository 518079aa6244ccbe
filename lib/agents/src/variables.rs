//! How an agent expands variables in its own file: what to avoid, and what to write.

use config::Field;
use config::template;

pub struct Variables {
    /// What stands before the name. `}` closes it.
    pub open: &'static str,
    /// Whether `$NAME` is expanded too.
    pub bare: bool,
    /// Whether `:-default` may follow the name.
    pub defaults: bool,
    /// How it spells the project's root.
    pub folder: Option<&'static str>,
    /// Where a reference is known to work.
    pub fields: &'static [Field],
    /// Whether other fields may be expanded too.
    pub anywhere: bool,
    pub quirk: Quirk,
}

#[derive(PartialEq)]
pub enum Quirk {
    None,
    /// Env and header values are expanded a second time, in which an unset `$name` vanishes and
    /// `\$` becomes `$`.
    Twice,
    /// Values are pasted into the file's text before it is parsed.
    BeforeParsing,
    /// No `$` is safe: `$$` is an escape, `$(…)` is run, or an unset `$name` is an error.
    AnyDollar,
    /// `$&` and `$$` in a variable's value are taken for patterns of a replacement.
    Patterns,
    /// Only names without small letters are expanded.
    Capitals,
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
            // Several agents expand what they have put in once more.
            _ if self.expands(field) && self.sigils().iter().any(|it| value.contains(it)) => false,
            Quirk::Withholds(names) => {
                !matches!(field, Field::Url | Field::Header)
                    || !names.iter().any(|it| name.starts_with(it))
            }
            Quirk::Patterns => !value.contains('$'),
            Quirk::Capitals => !name.contains(char::is_lowercase),
            Quirk::BeforeParsing => !value.contains(|c: char| c.is_control() || "\"\\".contains(c)),
            _ => !(self.expands_twice(field) && value.contains('$')),
        }
    }

    pub fn reference(&self, name: &str, default: Option<&str>) -> String {
        let default = default.map(|text| format!(":-{text}")).unwrap_or_default();
        format!("{}{name}{default}}}", self.open)
    }

    fn sigils(&self) -> &'static [&'static str] {
        match self.quirk {
            Quirk::AnyDollar => &["$"],
            _ if self.pastes_files() => &["{env:", "{file:"],
            _ => &["${"],
        }
    }

    /// Whether `{file:PATH}` stands for that file's text.
    pub fn pastes_files(&self) -> bool {
        self.open == "{env:"
    }

    /// No agent expands a shell's command line.
    pub fn expands(&self, field: Field) -> bool {
        self.quirk != Quirk::ByName
            && field != Field::HeadersCommand
            && (self.anywhere || self.fields.contains(&field))
    }

    pub fn expands_twice(&self, field: Field) -> bool {
        self.quirk == Quirk::Twice && matches!(field, Field::Env | Field::Header)
    }
}

pub fn is_likely_set(name: &str) -> bool {
    !name.contains(|c: char| c.is_ascii_lowercase()) || std::env::var_os(name).is_some()
}
