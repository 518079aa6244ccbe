//! The top level of the config file.

use std::collections::BTreeSet;

use toml::de::DeValue;

use crate::definition::Definition;
use crate::source::{Node, Source};
use crate::{AgentSettings, Error, Secrets, Via, template};

#[derive(Default)]
pub struct Schema {
    pub env_file: Option<String>,
    pub via: Option<Via>,
    pub secrets: Option<Secrets>,
    pub servers: Vec<(String, Result<Definition, Error>)>,
    pub profiles: Vec<(String, Vec<String>)>,
    pub agents: Vec<AgentSettings>,
    pub variables: BTreeSet<String>,
}

const KEYS: &[&str] = &["env_file", "via", "secrets", "servers", "profiles", "agents"];

impl Schema {
    pub fn read(source: &Source) -> Result<Schema, Error> {
        let document = source.parse()?;
        let root = Node::root(source, &document);
        let mut schema = Schema::default();
        for node in root.children()? {
            match node.key {
                "env_file" => schema.env_file = Some(node.string()?),
                "via" => schema.via = Some(node.choice(Via::CHOICES)?),
                "secrets" => schema.secrets = Some(node.choice(Secrets::CHOICES)?),
                "servers" => {
                    collect_variables(node.value, &mut schema.variables);
                    let read = |server: Node| (server.key.to_owned(), Definition::read(&server));
                    schema.servers = node.children()?.map(read).collect();
                }
                "profiles" => {
                    for profile in node.children()? {
                        schema.profiles.push((profile.key.into(), profile.words()?));
                    }
                }
                "agents" => {
                    for agent in node.children()? {
                        schema.agents.push(AgentSettings::read(&agent)?);
                    }
                }
                _ => return Err(node.unknown_key(KEYS)),
            }
        }
        Ok(schema)
    }
}

fn collect_variables(value: &DeValue, names: &mut BTreeSet<String>) {
    match value {
        DeValue::String(text) if text.contains('$') => {
            names.extend(template::variables(text).map(str::to_owned));
        }
        DeValue::Array(items) => items.iter().for_each(|it| collect_variables(it.get_ref(), names)),
        DeValue::Table(table) => {
            table.values().for_each(|it| collect_variables(it.get_ref(), names))
        }
        _ => {}
    }
}
