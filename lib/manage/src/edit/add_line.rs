//! Reads the `claude mcp add`, `codex mcp add` and `gemini mcp add` lines that READMEs give.

use agents::entry::variable_name;
use agents::shell;
use config::{Layer, template};
use serde_json::{Value, json};

use super::add::Typed;

const PROGRAMS: [&str; 3] = ["claude", "codex", "gemini"];

/// The three programs' flags, of which no two disagree.
#[rustfmt::skip]
const FLAGS: &[(&[&str], Flag)] = &[
    (&["-s", "--scope"], Flag::Scope),
    (&["-t", "--transport", "--type"], Flag::Transport),
    (&["-e", "--env"], Flag::Env),
    (&["-H", "--header"], Flag::Header),
    (&["--url"], Flag::Url),
    (&["--bearer-token-env-var"], Flag::Text(&["bearer_token_env_var"])),
    (&["--client-id", "--oauth-client-id"], Flag::Text(&["oauth", "clientId"])),
    (&["--oauth-client-secret"], Flag::Text(&["oauth", "clientSecret"])),
    (&["--client-secret"], Flag::AskForSecret),
    (&["--callback-port"], Flag::Number(&["oauth", "callbackPort"])),
    (&["--oauth-resource"], Flag::Text(&["oauth_resource"])),
    (&["--oauth-client-registration"], Flag::Text(&["oauth-client-registration"])),
    (&["--timeout"], Flag::Number(&["timeout"])),
    (&["--description"], Flag::Text(&["description"])),
    (&["--include-tools"], Flag::Tools("includeTools")),
    (&["--exclude-tools"], Flag::Tools("excludeTools")),
    (&["--trust"], Flag::Switch("trust")),
    (&["--web"], Flag::Switch("web")),
];

/// Those with keys set that field of the entry.
#[derive(Clone, Copy)]
enum Flag {
    Scope,
    Transport,
    Env,
    Header,
    Url,
    AskForSecret,
    Text(&'static [&'static str]),
    Number(&'static [&'static str]),
    Tools(&'static str),
    Switch(&'static str),
}

pub struct AddLine {
    pub name: String,
    /// In the form that Claude Code has.
    pub entry: Value,
    pub scope: Option<Layer>,
}

/// Whether the text is such lines, and not an agent's file.
pub fn is_in(text: &str) -> bool {
    text.lines().any(|line| {
        let words =
            line.split(|c: char| !c.is_ascii_graphic()).filter(|it| !["", "$", "%"].contains(it));
        matches!(Vec::from_iter(words.take(2))[..], [program, "mcp"] if PROGRAMS.contains(&program))
    })
}

pub fn read(text: &str) -> Result<Vec<AddLine>, String> {
    let at = |line, why: &str| format!("stdin:{line}: {why}");
    let commands = shell::commands(text).map_err(|(line, why)| at(line, why))?;
    commands.iter().map(|it| read_one(&it.words).map_err(|why| at(it.line, &why))).collect()
}

fn read_one(words: &[String]) -> Result<AddLine, String> {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let (program, is_json, words) = match &words[..] {
        [program, "mcp", "add", rest @ ..] if PROGRAMS.contains(program) => (*program, false, rest),
        ["claude", "mcp", "add-json", rest @ ..] => ("claude", true, rest),
        _ => Err("this is no `mcp add` line of claude, codex or gemini; paste only those")?,
    };
    let (flags, mut operands) = split(program, words)?;
    if operands.len() < 2 && !flags.iter().any(|(flag, _)| matches!(flag, Flag::Url))
        || operands.is_empty()
    {
        Err("the line needs a name, and a command or a URL")?;
    }
    let name = operands.remove(0).to_owned();
    let mut typed =
        Typed { words: operands.iter().map(|it| it.to_string()).collect(), ..Typed::default() };
    let (mut scope, mut fields) = (None, Vec::<(Vec<&str>, Value)>::new());
    for (flag, value) in flags {
        match flag {
            Flag::Scope => {
                scope = Some(value.parse().map_err(|_| "--scope is user, project or local")?)
            }
            Flag::Transport => typed.transport = Some(value.to_lowercase()),
            Flag::Env => typed.env.push(value.into()),
            Flag::Header => typed.add_header(value)?,
            Flag::Url => {
                typed.words.insert(0, value.into());
                typed.transport = Some("http".into());
            }
            Flag::AskForSecret => {
                let variable = format!("${{{}}}", variable_name(&name, "client_secret"));
                fields.push((vec!["oauth", "clientSecret"], variable.into()));
            }
            Flag::Text(keys) => fields.push((keys.into(), value.into())),
            Flag::Number(keys) => {
                let number = value.parse::<u32>().map_err(|_| "a port or timeout is no number")?;
                fields.push((keys.into(), number.into()));
            }
            Flag::Tools(key) => {
                let tools = value.split(',').map(str::trim).filter(|it| !it.is_empty());
                fields.push((vec![key], tools.collect()));
            }
            Flag::Switch(key) => fields.push((vec![key], json!(true))),
        }
    }
    let mut entry = match operands[..] {
        [text] if is_json => serde_json::from_str::<document::Map>(text)
            .map_err(|error| format!("its JSON is not valid at column {}", error.column()))?
            .into(),
        _ if is_json => Err("add-json takes a name, and JSON in quotes")?,
        _ => typed.entry(&name)?,
    };
    for (keys, value) in fields {
        let object =
            |it: &'_ mut Value| *it = Value::Object(it.as_object().cloned().unwrap_or_default());
        let field = keys.iter().fold(&mut entry, |table, key| {
            object(table);
            &mut table[key]
        });
        match (field, value) {
            (Value::Array(tools), Value::Array(more)) => tools.extend(more),
            (field, value) => *field = value,
        }
    }
    Ok(AddLine { name, entry, scope })
}

type Flags<'a> = Vec<(Flag, &'a str)>;

/// The program's own flags with their values, and the other words: the name and what the server is.
fn split<'a>(program: &str, words: &[&'a str]) -> Result<(Flags<'a>, Vec<&'a str>), String> {
    let (mut flags, mut operands) = (Vec::new(), Vec::<&str>::new());
    let mut words = words.iter().copied().peekable();
    let is_short = |flag: &str| flag.starts_with('-') && flag != "--";
    while let Some(word) = words.next() {
        let has_command = operands.len() > 1;
        let (name, attached) = match word.split_at_checked(2) {
            // As in `-eKEY=1`. After the command, `-test` is more likely the server's.
            Some((short, value)) if !has_command && is_short(short) && !value.is_empty() => {
                (short, Some(value.strip_prefix('=').unwrap_or(value)))
            }
            _ => word.split_once('=').map_or((word, None), |(it, value)| (it, Some(value))),
        };
        let known = FLAGS.iter().find(|(names, _)| names.contains(&name)).map(|(_, flag)| *flag);
        match known {
            _ if has_command && program == "codex" => operands.push(word),
            _ if word == "--" => operands.extend(&mut words),
            None if name.starts_with('-') && !has_command => Err(format!("unknown option {name}"))?,
            None => operands.push(word),
            // In `docker run -i -e NAME`, it would be a guess whose flag this is.
            Some(_) if program == "claude" && operands.iter().any(|it| it.starts_with('-')) => {
                Err(format!("is {name} the server's or claude's? Put `--` before the command"))?
            }
            Some(flag @ (Flag::Switch(_) | Flag::AskForSecret)) => flags.push((flag, "")),
            Some(flag) => {
                let value = attached.or_else(|| words.next());
                flags.push((flag, value.ok_or(format!("{name} needs a value"))?));
                while let Some(more) = words.next_if(|it| takes_more(flag, it, has_command)) {
                    flags.push((flag, more));
                }
            }
        }
    }
    Ok((flags, operands))
}

/// Whether `word` is one more value of a flag, as in `-e A=1 B=2`.
fn takes_more(flag: Flag, word: &str, has_command: bool) -> bool {
    match flag {
        _ if word.starts_with('-') => false,
        Flag::Env => {
            template::leading_name(word).is_some_and(|it| word[it.len()..].starts_with('='))
        }
        Flag::Header => word.split_once(':').is_some_and(|(_, value)| !value.starts_with("//")),
        Flag::Tools(_) => has_command,
        _ => false,
    }
}
