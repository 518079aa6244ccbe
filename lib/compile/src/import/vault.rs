//! Moves credentials out of servers and into variables.

use std::collections::{BTreeSet, HashMap};

use config::template::{self, Piece};
use config::{Config, Field, Server, secret};

#[derive(Default)]
pub struct Vault<'a> {
    /// Its variables are taken, unless they hold the same value.
    config: Option<&'a Config>,
    /// Names that the agents' entries refer to, and so are taken as well.
    referred: BTreeSet<String>,
    values: HashMap<String, String>,
    /// The variables that this made, in order.
    pub new: Vec<(String, String)>,
}

impl<'a> Vault<'a> {
    pub fn for_config(config: &'a Config) -> Self {
        Vault { config: Some(config), ..Vault::default() }
    }

    /// Call this for every server before any [`Vault::deposit`].
    pub fn reserve(&mut self, server: &mut Server) {
        server.each_value(|_, _, value| {
            self.referred.extend(template::variables(value).map(str::to_owned))
        });
    }

    pub fn referred(&self) -> impl Iterator<Item = &String> {
        self.referred.iter()
    }

    pub fn deposit(&mut self, server: &mut Server) {
        let owner = server.name.clone();
        server.each_value(|field, label, value| {
            *value = self.without_credentials(&owner, field, label, value);
        });
    }

    fn without_credentials(
        &mut self,
        owner: &str,
        field: Field,
        label: &str,
        value: &str,
    ) -> String {
        // Variables turn into one mark each, so that what surrounds them still reads as a whole.
        const MARK: char = '\0';
        let mut variables = Vec::new();
        let text = String::from_iter(template::pieces(value).map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Variable { name, default } => {
                variables.push(format!(
                    "${{{name}{}}}",
                    default.map(|it| format!(":-{it}")).unwrap_or_default()
                ));
                "\0"
            }
        }));
        let (mut result, mut done) = (String::new(), 0);
        for found in secret::suspect(label, &text) {
            let credential = &text[found.range.clone()];
            // A dotenv file cannot hold a carriage return, nor a template a `$` before a variable.
            if credential.contains([MARK, '\r']) || text[..found.range.start].ends_with('$') {
                continue;
            }
            let own_name = (field == Field::Env && found.name == label).then_some(label);
            let name = self.name_for(owner, found.name, own_name, credential);
            result += &format!("{}${{{name}}}", template::escape(&text[done..found.range.start]));
            done = found.range.end;
        }
        result += &template::escape(&text[done..]);
        let mut variables = variables.into_iter();
        result
            .split(MARK)
            .flat_map(|part| [part.to_owned(), variables.next().unwrap_or_default()])
            .collect()
    }

    /// An env variable keeps its name if that is free. Others are named after their server.
    fn name_for(
        &mut self,
        owner: &str,
        label: &str,
        own_name: Option<&str>,
        value: &str,
    ) -> String {
        let label = if label.eq_ignore_ascii_case("authorization") { "token" } else { label };
        let long = identifier(&format!("{owner}_{label}"));
        let numbered = (2..).map(|number| format!("{long}_{number}"));
        for name in own_name.map(identifier).into_iter().chain([long.clone()]).chain(numbered) {
            let in_dotenv = self.config.and_then(|config| config.dotenv().ok()?.get(&name));
            let in_shell = self.config.and_then(|_| std::env::var(&name).ok());
            let stored = self.values.get(&name).or(in_dotenv);
            if [stored, in_shell.as_ref()].into_iter().flatten().any(|held| held != value) {
                continue;
            }
            if stored.is_none() {
                let in_config = self.config.is_some_and(|it| it.variable_names().contains(&name));
                if in_shell.is_none() && (in_config || self.referred.contains(&name)) {
                    continue;
                }
                self.values.insert(name.clone(), value.into());
                self.new.push((name.clone(), value.into()));
            }
            return name;
        }
        unreachable!("the numbers do not run out")
    }

    /// What the server would be if started now, in a form in which equal servers compare equal.
    pub fn meaning(&self, server: &Server) -> Server {
        let mut server = server.clone();
        server.each_value(|field, _, value| {
            *value = String::from_iter(template::pieces(value).map(|piece| match piece {
                Piece::Text(text) => text.to_owned(),
                Piece::Variable { name, default } => {
                    let set = self.config.and_then(|config| config.variable(name).ok()?);
                    let value = self.values.get(name).cloned().or(set.map(|(value, _)| value));
                    value.or(default.map(str::to_owned)).unwrap_or(format!("\0{name}\0"))
                }
            }));
            if matches!(field, Field::Command | Field::Cwd) {
                *value = config::paths::untilde(value).display().to_string();
            }
        });
        server.listed_tools = server.tool_filter().map(<[String]>::to_vec);
        server
    }
}

/// Capitals and single underscores: `x-apiKey` becomes `X_APIKEY`.
pub fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if template::leading_name(&name).is_some() { name } else { format!("MCP_{name}") }
}
