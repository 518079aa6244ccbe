//! What agents do to a value, other than expanding variables in it.

use config::Field;

#[derive(Clone, Copy, PartialEq)]
pub enum Hazard {
    /// A leading `~` in an argument becomes the home folder.
    Tilde,
    /// Escapes in a URL are decoded, so that `%2B` arrives as `+`.
    DecodesUrl,
    /// A URL that starts with a reference hides that server and all after it.
    UrlScheme,
    /// An env or header value that starts with `!` is run.
    Bang,
    /// Text between backticks is run.
    Backticks,
    /// The command may hold no blank.
    BlankInCommand,
    /// A shell reads the command and its arguments.
    Shell,
}

impl Hazard {
    /// What it does to `text`, as that stands in the agent's file, if anything.
    pub fn effect(self, field: Field, text: &str) -> Option<&'static str> {
        Some(match (self, field) {
            (Hazard::Tilde, Field::Arg) if text.starts_with('~') => "the agent would expand a `~`",
            (Hazard::DecodesUrl, Field::Url) if text.replace("%20", "").contains('%') => {
                "the agent would decode its URL"
            }
            (Hazard::UrlScheme, Field::Url) if text.starts_with('$') => {
                "the agent takes no URL that starts with a variable"
            }
            (Hazard::Bang, Field::Env | Field::Header) if text.starts_with('!') => RUNS,
            (Hazard::Backticks, _) if text.contains('`') => RUNS,
            (Hazard::BlankInCommand, Field::Command) if text.contains(' ') => {
                "the agent takes no blank in a command"
            }
            (Hazard::Shell, Field::Command | Field::Arg) if !is_shell_word(text) => {
                "the agent would give a value to a shell"
            }
            _ => return None,
        })
    }
}

const RUNS: &str = "the agent would run a value as a command";

/// Whether the system's shell takes `text` for one word, and leaves it as it is.
pub fn is_shell_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:=@,+".contains(c);
    !text.is_empty() && text.chars().all(|c| is_plain(c) || cfg!(windows) && c == '\\')
}
