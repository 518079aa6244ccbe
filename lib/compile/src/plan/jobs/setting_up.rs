//! The jobs of `twmcp setup`.

use agents::Kind;
use config::Via;

use super::Jobs;
use crate::Result;
use crate::plan::request::{Compile, Repeat};
use crate::record::{Asked, Layers, Selector};

impl Jobs<'_, '_> {
    /// A compile here for each installed agent, and a sync, which brings the route to the entries
    /// of other projects. An agent keeps its selection, and stays on the hub or the gateway.
    pub(super) fn setup(&mut self) -> Result<()> {
        let roster = self.roster;
        for agent in roster.agents().iter().filter(|agent| roster.is_wanted(agent, false)) {
            let earlier = self.last_compile(agent.name());
            self.compile(&Compile {
                agent: Some(agent),
                selector: earlier.as_ref().map_or(Selector::All, |it| it.selector.clone()),
                via: earlier
                    .as_ref()
                    .and_then(|it| it.via)
                    .filter(|it| matches!(it, Via::Hub | Via::Http)),
                secrets: earlier.and_then(|it| it.secrets),
                scope: None,
                replace: false,
            })?;
        }
        self.sync(&Repeat::default())
    }

    /// How the agent last got the user's servers, everywhere or in this folder.
    fn last_compile(&self, agent: &str) -> Option<Asked> {
        let claims = self.record.claims_of(&self.config_id).map(|(.., claim)| claim);
        let mut own = claims.filter(|it| it.agent == agent).map(|it| &it.asked);
        let is_here =
            |it: &Asked| it.layers == Layers::All && it.folder.as_deref() == self.config.folder();
        own.find(|it| !it.is_adopted() && !it.windows && (it.kind == Kind::User || is_here(it)))
            .cloned()
    }
}
