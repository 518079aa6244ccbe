//! What a server's clients have been told of it, and where a real start has shown that to be wrong.

use std::collections::HashMap;
use std::time::Instant;

use mcp::{Client, Description};

use super::record::Answer;
use crate::lists::{List, TOOLS};

#[derive(Default)]
pub struct Advertised {
    /// The id of the newest session. Stateless clients count as one, with the id 0.
    newest_client: u64,
    /// Whether any client has been greeted, and so has `instructions`.
    is_greeted: bool,
    instructions: Option<String>,
    /// By method.
    lists: HashMap<&'static str, Answer>,
    new_instructions: Option<Correction>,
    /// By the tool's name.
    new_definitions: HashMap<String, Correction>,
}

/// What a client has to hear before its call may run.
struct Correction {
    text: String,
    /// Later ones were told the truth.
    newest_client: u64,
    /// When each client was given it.
    given: HashMap<u64, Instant>,
}

fn id_of(client: &Client) -> u64 {
    if client.answers_live() { client.id } else { 0 }
}

impl Correction {
    /// A call that `began` before the client had the text was made without it too.
    fn due(&mut self, client: &Client, began: Instant) -> Option<&str> {
        let id = Some(id_of(client)).filter(|id| *id <= self.newest_client)?;
        (began <= *self.given.entry(id).or_insert_with(Instant::now)).then_some(&self.text)
    }
}

impl Advertised {
    /// Agents read instructions once, so only the first count.
    pub fn greet(&mut self, client: &Client, description: &Description, is_shared: bool) {
        if id_of(client) > self.newest_client {
            if !is_shared {
                *self = Advertised::default();
            }
            self.newest_client = client.id;
        }
        if !std::mem::replace(&mut self.is_greeted, true) {
            self.instructions.clone_from(&description.instructions);
        }
    }

    pub fn has_list(&self, list: &List) -> bool {
        self.lists.contains_key(list.method)
    }

    /// Returns whether that is a change from what clients had.
    pub fn set_list(&mut self, list: &List, answer: &Answer) -> bool {
        let earlier = self.lists.insert(list.method, answer.clone());
        earlier.is_some_and(|earlier| !earlier.is_like(answer, list))
    }

    pub fn forget_list(&mut self, list: &List) {
        self.lists.remove(list.method);
    }

    /// The client has got the running server's tools.
    pub fn has_listed_tools(&mut self, client: &Client) {
        for correction in self.new_definitions.values_mut() {
            correction.given.entry(id_of(client)).or_insert_with(Instant::now);
        }
    }

    /// For the greeting of a new start.
    pub fn check_instructions(&mut self, greeting: &Description) {
        if self.is_greeted && self.instructions != greeting.instructions {
            self.instructions.clone_from(&greeting.instructions);
            self.new_instructions = Some(self.correction(match &self.instructions {
                Some(text) => format!("Its server's instructions are now:\n\n{text}"),
                None => "Its server has withdrawn its instructions.".to_owned(),
            }));
        }
    }

    /// For the first tools of a new start. One that has gone is for the server to refuse.
    pub fn check_tools(&mut self, tools: &Answer) {
        let Some(advertised) = self.lists.get(TOOLS.method).filter(|it| !it.is_like(tools, &TOOLS))
        else {
            return;
        };
        let advertised = advertised.items(&TOOLS);
        let advertised: HashMap<_, _> =
            advertised.iter().map(|tool| (tool["name"].as_str(), tool)).collect();
        for tool in tools.items(&TOOLS) {
            if let Some(name) = tool["name"].as_str()
                && advertised.get(&Some(name)).is_some_and(|advertised| **advertised != tool)
            {
                let correction =
                    self.correction(format!("The tool's definition is now:\n\n{tool}"));
                self.new_definitions.insert(name.to_owned(), correction);
            }
        }
    }

    /// Why a call of this tool, which `began` then, is not to run.
    pub fn objection(&mut self, tool: &str, client: &Client, began: Instant) -> Option<String> {
        let corrections =
            self.new_instructions.iter_mut().chain(self.new_definitions.get_mut(tool));
        let texts = Vec::from_iter(corrections.filter_map(|it| it.due(client, began)));
        let lead = "This call was not run, because what you were told of the tool is out of date. \
                    Call it again if it still does what you want.";
        (!texts.is_empty()).then(|| format!("{lead}\n\n{}", texts.join("\n\n")))
    }

    fn correction(&self, text: String) -> Correction {
        Correction { text, newest_client: self.newest_client, given: HashMap::new() }
    }
}
