//! The jobs of a compile.

use std::path::Path;

use agents::{Agent, Kind};
use config::{Layer, Scope, Via, gateway};

use super::Jobs;
use crate::Result;
use crate::plan::job::Mode;
use crate::plan::request::Compile;
use crate::record::{Asked, Claim, Layers};

impl<'a> Jobs<'a, '_> {
    pub(super) fn compile(&mut self, compile: &Compile<'a>) -> Result<()> {
        let windows = !self.roster.side.is_local();
        // The agents that come onto the hub, stay on it or leave it.
        let mut of_hub = Vec::new();
        for agent in compile.agent.map_or_else(|| self.roster.all(), |agent| vec![agent]) {
            let configured = agent.settings.via.or(self.config.via());
            let had_hub = compile.scope != Some(Scope::Project) && self.has_hub(agent, windows);
            let mut flag = compile.via;
            // The hub serves every project, so a plain compile in one of them does not undo it.
            if had_hub && flag.or(configured).is_none() {
                flag = Some(Via::Hub);
                let why = " on the hub; `--via direct` or `--via stdio` leaves it";
                self.notes.list("keeping".into(), agent.name(), why);
            }
            let via = flag.or(configured);
            let asked = Asked {
                via: flag,
                secrets: compile.secrets,
                port: (via == Some(Via::Http)).then(gateway::port).transpose()?,
                ..Asked::plain(compile.selector.clone(), Kind::User, None, windows)
            };
            let is_hub = via == Some(Via::Hub);
            if is_hub && compile.scope == Some(Scope::Project) {
                Err("--via hub writes the user's files, so it does not go with --scope project"
                    .to_owned())?;
            }
            let scope = if is_hub { Some(Scope::User) } else { compile.scope };
            self.compile_agent(agent, &asked, scope)?;
            of_hub.extend((had_hub || is_hub).then_some((agent, asked, is_hub)));
        }
        for (agent, asked, is_hub) in of_hub {
            self.every_project(agent, &asked, is_hub)?;
        }
        self.adopted_here(compile, windows);
        Ok(())
    }

    /// The hub takes the place of the agent's entries in every project, and gives it back.
    fn every_project(&mut self, agent: &'a Agent, asked: &Asked, is_hub: bool) -> Result<()> {
        for root in self.config.known_projects().iter().filter(|it| !asked.windows && it.is_dir()) {
            self.project(agent, asked, root, Layers::Project, Mode::Sync)?;
        }
        let is_agents =
            |claim: &Claim| claim.agent == agent.name() && claim.asked.windows == asked.windows;
        self.recorded(Mode::Sync, is_agents, |earlier| {
            earlier.via = if is_hub { Some(Via::Hub) } else { asked.via };
            if is_hub {
                earlier.layers =
                    if earlier.kind == Kind::User { Layers::User } else { Layers::Project };
            }
        });
        Ok(())
    }

    /// What an import found in the agent's other files here must not outlive a rotation.
    fn adopted_here(&mut self, compile: &Compile, windows: bool) {
        let here = self.config.folder().map(|it| config::main_checkout(it).unwrap_or(it.into()));
        let folders = [None, self.config.folder(), here.as_deref()];
        let is_adopted_here = |claim: &Claim| {
            claim.asked.is_adopted()
                && claim.asked.windows == windows
                && compile.agent.is_none_or(|agent| agent.name() == claim.agent)
                && folders.contains(&claim.asked.folder.as_deref())
        };
        self.recorded(Mode::Sync, is_adopted_here, |asked| {
            (asked.via, asked.secrets) = (compile.via, compile.secrets);
        });
    }

    fn has_hub(&self, agent: &Agent, windows: bool) -> bool {
        self.record.claims_of(&self.config_id).any(|(.., Claim { agent: name, asked, .. })| {
            name == agent.name()
                && !asked.is_adopted()
                && (asked.kind, asked.via, asked.windows) == (Kind::User, Some(Via::Hub), windows)
        })
    }

    fn compile_agent(
        &mut self,
        agent: &'a Agent,
        asked: &Asked,
        scope: Option<Scope>,
    ) -> Result<()> {
        if self.roster.scope(agent, scope)? == Scope::Project {
            return self.project(agent, asked, &self.roster.folder()?, Layers::All, Mode::Compile);
        }
        if let Some(place) = self.roster.user_place(agent)? {
            self.add(agent, place, asked.clone(), Mode::Compile);
        }
        match self.config.project().filter(|_| !asked.windows) {
            Some(root) => self.project(agent, asked, root, Layers::Project, Mode::Compile),
            None => Ok(()),
        }
    }

    pub(super) fn project(
        &mut self,
        agent: &'a Agent,
        asked: &Asked,
        folder: &Path,
        layers: Layers,
        mode: Mode,
    ) -> Result<()> {
        let Some(view) = self.view(Some(folder), mode) else { return Ok(()) };
        let mut places = self.roster.project_places(agent, folder)?;
        let asked = Asked { layers, folder: Some(folder.into()), ..asked.clone() };
        // A file there is the user's, or is read from every folder below.
        if config::holds_everything(folder) && view.has_own_servers() {
            for place in places.drain(..).filter(|_| layers == Layers::All) {
                self.add(agent, place, Asked { folder: None, ..asked.clone() }, mode);
            }
        }
        let has_local =
            view.config.project().is_some_and(|it| self.roster.local_place(agent, it).is_some());
        if places.is_empty() && !has_local && mode == Mode::Compile && asked.via != Some(Via::Hub) {
            let own = view.config.server_names().filter(|name| view.is_projects(name));
            // wmcp applies a refinement to the entry that the agent has.
            let own = own.filter(|it| {
                !view.is_refined(it) || view.config.defining_layer(it) != Some(Layer::User)
            });
            for name in own.filter(|name| view.config.is_enabled(name, Some(agent.name()))) {
                let before = format!(
                    "{} has no project file, and goes without this project's",
                    agent.name()
                );
                self.notes.list(before, name, "");
            }
        }
        // The agent reads its own project file only when told to, so none is made for it.
        if layers == Layers::Project && places.iter().any(|place| place.is_companion) {
            places.retain(|place| place.is_companion || place.path.exists());
        }
        for place in places {
            self.add(agent, place, asked.clone(), mode);
        }
        let local = view.config.project().and_then(|root| self.roster.local_place(agent, root));
        if let Some((place, _)) = local {
            self.add(agent, place, asked, mode);
        }
        Ok(())
    }
}
