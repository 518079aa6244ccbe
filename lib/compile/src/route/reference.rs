//! Entries in which variables stay variables, in the agent's own syntax.

use agents::{Kind, Quirk, Variables, entry};
use config::template::{self, FOLDER, Piece};
use config::{Field, Origin, Server, paths, secret};

use super::output::{Caveat, Compiled, literal_secrets};
use super::target::{Audience, Fault, MANGLED, Obstacle, Target};
use crate::view::Defined;

pub struct Referring<'a> {
    pub target: &'a Target<'a>,
    pub defined: &'a Defined,
    pub caveats: Vec<Caveat>,
}

impl Referring<'_> {
    /// `server` has templates for values.
    pub fn entry(mut self, mut server: Server) -> Result<Compiled, Obstacle> {
        let shape = self.target.shape;
        let mut outcome = Ok(());
        server.each_value(|field, _, value| match self.settled(value, field) {
            Ok(text) => *value = text,
            Err(obstacle) => outcome = Err(obstacle),
        });
        outcome?;
        let (secrets, secrecy) = literal_secrets(&mut server);
        let mut named = Default::default();
        if shape.variables.as_ref().is_some_and(|it| it.quirk == Quirk::ByName) {
            named = entry::name_variables(&mut server).map_err(|label| {
                self.refusal(format!("only whole values by their own name, which {label} is not"))
            })?;
        }
        let mut outcome = Ok(());
        server.each_value(|field, _, value| match self.respelled(value, field) {
            Ok(text) => *value = text,
            Err(obstacle) => outcome = Err(obstacle),
        });
        outcome?;
        if let Some(effect) = entry::hazard(&mut server, shape) {
            return Err(Obstacle::Detour(effect));
        }
        let mut fields = entry::write(&server, shape);
        for (key, value) in named {
            fields[key] = value;
        }
        Ok(Compiled { fields, secrets, secrecy, caveats: self.caveats, ..Compiled::default() })
    }

    fn syntax(&self, field: Field) -> Option<&Variables> {
        self.target.shape.variables.as_ref().filter(|it| it.fields.contains(&field))
    }

    /// Fills in what the agent has no way to refer to, where that is no secret: a plain variable
    /// such as `HOME`, or the default of a variable that is not set.
    fn settled(&mut self, value: &str, field: Field) -> Result<String, Obstacle> {
        let mut settled = String::new();
        for piece in template::pieces(value) {
            settled += &match piece {
                Piece::Text(text) => template::escape(text),
                Piece::Variable { name, default } => self.settled_variable(name, default, field)?,
            };
        }
        match self.target.audience {
            _ if !field.is_path() || !settled.starts_with('~') => Ok(settled),
            Audience::Team => Err(Obstacle::Detour("`~` is another folder for each teammate")),
            _ => Ok(paths::untilde(&settled).display().to_string()),
        }
    }

    fn settled_variable(
        &mut self,
        name: &str,
        default: Option<&str>,
        field: Field,
    ) -> Result<String, Obstacle> {
        let Referring { target, defined, .. } = *self;
        let variable = defined.variable(name);
        let current = variable.and_then(|it| it.value.as_ref());
        let is_by_name = self.syntax(field).is_some_and(|it| it.quirk == Quirk::ByName);
        let expands = self.syntax(field).is_some() && !is_by_name;
        let keeps_default = self.syntax(field).is_some_and(|it| it.defaults);
        let is_mine = target.audience == Audience::Me;
        match (current, default) {
            (Some((root, Origin::Folder)), _) if is_mine && target.kind == Kind::Project => {
                return Ok(template::escape(root));
            }
            (Some((value, Origin::Environment)), _)
                if is_mine && !expands && secret::is_plain_variable(name) && name != "PWD" =>
            {
                return Ok(template::escape(value));
            }
            // Such an agent passes a variable on if it is set, which is all that this default says.
            (_, Some("")) if is_by_name => {}
            (_, Some(_)) if !keeps_default && target.refers_by_itself(defined) => {
                return Err(Obstacle::Detour("the agent has no syntax for a default"));
            }
            (None, Some(default)) if !keeps_default => {
                self.caveats.push(Caveat::DefaultWritten(name.into()));
                return Ok(template::escape(default));
            }
            _ => {}
        }
        if let Some((_, Origin::Dotenv)) = current {
            self.caveats.push(Caveat::OnlyInDotenv(name.into()));
        }
        let default = default.filter(|_| keeps_default).map(|it| format!(":-{it}"));
        Ok(format!("${{{name}{}}}", default.unwrap_or_default()))
    }

    fn respelled(&self, value: &str, field: Field) -> Result<String, Obstacle> {
        let variables = self.target.shape.variables.as_ref();
        let (mut respelled, mut literal) = (String::new(), String::new());
        let spell = |literal: String| match variables {
            Some(variables) => variables.spell(field, &literal).ok_or(MANGLED),
            None => Ok(literal),
        };
        for piece in template::pieces(value) {
            match piece {
                Piece::Text(text) => literal += text,
                Piece::Variable { name, default } => {
                    respelled += &spell(std::mem::take(&mut literal))?;
                    respelled += &self.reference(name, default, field)?;
                }
            }
        }
        Ok(respelled + &spell(literal)?)
    }

    fn reference(
        &self,
        name: &str,
        default: Option<&str>,
        field: Field,
    ) -> Result<String, Obstacle> {
        if name == FOLDER {
            let spelling = self.target.shape.variables.as_ref().and_then(|it| it.folder);
            return spelling.map(str::to_owned).ok_or(NO_FOLDER);
        }
        let Some(variables) = self.syntax(field) else {
            return Err(self.refusal(format!("no variables in `{}`, where {name} is", field.key())));
        };
        // A team's file must not depend on who compiles it.
        let variable =
            self.defined.variable(name).filter(|_| self.target.audience != Audience::Team);
        let current = variable.and_then(|it| it.value.as_ref()).map_or("", |(value, _)| value);
        match variables.delivers(field, name, current) {
            true => Ok(variables.reference(name, default)),
            false => Err(MANGLED),
        }
    }

    fn refusal(&self, ability: String) -> Obstacle {
        if self.target.refers_by_itself(self.defined) {
            return Obstacle::Detour("the agent cannot refer to a variable there");
        }
        Obstacle::Fault(Fault::Agent(format!(
            "cannot write '{}' with --secrets reference: this agent takes {ability}; \
             --via stdio keeps secrets out of any agent's file",
            self.defined.written.name
        )))
    }
}

pub const NO_FOLDER: Obstacle = Obstacle::Detour("the agent has no `${workspaceFolder}`");
