//! Splits the command lines that READMEs give into words, as a shell would, and runs nothing.
//!
//! A library's splitter would not do: it forgets the quotes, and so whether `$KEY` is a variable.

use config::template::{self, FOLDER};

/// A command's first line, from 1, and its words. A variable stands in them as `${NAME}`.
#[derive(Debug, PartialEq)]
pub struct Command {
    pub line: usize,
    pub words: Vec<String>,
}

/// An error has the line and the cause, and none of the text, which may hold a secret.
pub fn commands(text: &str) -> Result<Vec<Command>, (usize, &'static str)> {
    let (mut rest, mut line) = (text, 1);
    let mut commands = vec![Command { line, words: Vec::new() }];
    while let Some(next) = rest.chars().next() {
        let (before, words) = (rest, &mut commands.last_mut().expect("there is one").words);
        let mut ends_command = false;
        if let Some(after) = continued(rest).or(rest.strip_prefix(is_blank)) {
            rest = after;
        } else if let Some(after) = ["\n", ";", "&&"].iter().find_map(|it| rest.strip_prefix(it)) {
            (rest, ends_command) = (after, true);
        } else if next == '#' || rest.starts_with("```") {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if words.is_empty() && ["$ ", "% "].iter().any(|prompt| rest.starts_with(prompt)) {
            rest = &rest[2..];
        } else {
            words.push(word(&mut rest).map_err(|why| (line, why))?);
        }
        line += before[..before.len() - rest.len()].matches('\n').count();
        commands.extend(ends_command.then_some(Command { line, words: Vec::new() }));
    }
    commands.retain(|command| !command.words.is_empty());
    Ok(commands)
}

/// A web page may give a no-break space for a blank.
fn is_blank(c: char) -> bool {
    c != '\n' && (c.is_whitespace() || c == '\u{feff}')
}

/// What follows the end of a line that goes on: in a POSIX shell, PowerShell or cmd.
fn continued(text: &str) -> Option<&str> {
    text.strip_prefix(['\\', '`', '^'])?.trim_start_matches(is_blank).strip_prefix('\n')
}

/// Takes one word off `rest`.
fn word(rest: &mut &str) -> Result<String, &'static str> {
    if sample(rest).is_none() && rest.starts_with(['|', '&', '<', '>']) {
        return Err("it has a pipe or a redirection");
    }
    let (mut word, mut quote) = (String::new(), None);
    while let Some(next) = rest.chars().next() {
        let after = &rest[next.len_utf8()..];
        let (text, after) = match (quote, next) {
            (None, _) if next == '\n' || next == ';' || is_blank(next) => break,
            (Some(open), _) if open == next => {
                quote = None;
                (String::new(), after)
            }
            (Some('\''), _) => (next.into(), after),
            (None, '\'' | '"') => {
                quote = Some(next);
                (String::new(), after)
            }
            (None, '“' | '”' | '‘' | '’') => {
                return Err("it has curly quotes; use straight ones");
            }
            (_, '\\') if continued(rest).is_some() => {
                (String::new(), continued(rest).unwrap_or(after))
            }
            (_, '\\') if quote.is_none() || after.starts_with(['$', '`', '"', '\\']) => {
                let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
                (escaped.into(), after)
            }
            (_, '$' | '`') => expansion(rest)?,
            (None, '<') => {
                let sample = sample(rest).unwrap_or("<");
                (sample.into(), &rest[sample.len()..])
            }
            (None, '~') if is_home(&word, after) => ("${HOME}".into(), after),
            _ => (next.into(), after),
        };
        word += &text;
        *rest = after;
    }
    if quote.is_some() { Err("a quote is not closed") } else { Ok(word) }
}

/// What stands for the `$` or backtick that `text` starts with, and the text after that.
fn expansion(text: &str) -> Result<(String, &str), &'static str> {
    let after = &text[1..];
    let name = after.strip_prefix("env:").unwrap_or(after);
    let variable = template::leading_name(name).map(|it| (it, &name[it.len()..]));
    let here = ["$(pwd)", "`pwd`", "${PWD}"].iter().find_map(|it| text.strip_prefix(it));
    match (here, variable) {
        (Some(after), _) | (_, Some(("PWD", after))) => Ok((format!("${{{FOLDER}}}"), after)),
        _ if text.starts_with('`') || after.starts_with('(') => {
            Err("it takes a value from a command. Write $NAME there, and give that command under \
             [variables.NAME] in the config")
        }
        (_, Some((name, after))) => Ok((format!("${{{name}}}"), after)),
        _ => Ok(("$".into(), after)),
    }
}

/// The `<your key>` that `text` starts with.
fn sample(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('<').filter(|it| it.starts_with(char::is_alphabetic))?;
    let end = inside.find(|c: char| !c.is_alphanumeric() && !" _-./".contains(c))?;
    (inside[end..].starts_with('>') && !inside[..end].ends_with(' ')).then(|| &text[..end + 2])
}

/// Whether a `~` between these two is the home folder.
fn is_home(before: &str, after: &str) -> bool {
    let is_assignment =
        || before.strip_suffix('=').is_some_and(|it| template::leading_name(it) == Some(it));
    after.chars().next().is_none_or(|next| next == '/' || next.is_whitespace())
        && (before.is_empty() || is_assignment())
}
