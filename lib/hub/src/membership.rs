//! Keeps a hub's members in step with the config, and with the project that its client is in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use agents::hub_names;
use config::{Config, Expose};
use gateway::lists::LISTS;
use gateway::{Caller, Endpoint, Refusal, Registry};
use mcp::sync::Lock;
use mcp::{Client, Error, Events, Request, Watch, log, method};

use crate::listing::Namespace;
use crate::member::{Link, Member, Settings};
use crate::members::Members;
use crate::options::Options;
use crate::policy::Policy;
use crate::roots::{FirstRoot, announce_all};

pub struct Membership {
    pub events: Events,
    /// Set only where the folder is in no project.
    pub root: Option<FirstRoot>,
    pub caller: Caller,
    registry: Arc<Registry>,
    options: Options,
    /// What the members announce, on its way to `events`.
    announcements: Events,
    members: Mutex<Arc<Members>>,
    /// Held while members are chosen, which reads files. It has the lines that were last logged.
    choosing: Mutex<Vec<String>>,
    _watches: [Watch; 2],
}

/// Why the members are chosen again.
enum Cause {
    NewClient,
    Edit,
    NewFolder(Option<PathBuf>),
}

impl Membership {
    pub fn new(
        registry: &Arc<Registry>,
        options: Options,
        caller: Caller,
    ) -> Result<Arc<Membership>, Refusal> {
        let config = registry.config(options.folder.as_deref())?;
        options.servers(&config).map_err(Refusal::NotFound)?;
        // Editors start a user's servers in the home folder, whichever project is open.
        let home = config::paths::home().and_then(|home| config::files::real_path(&home)).ok();
        let is_in_project = config.project().is_some_and(|root| Some(root) != home.as_deref());
        let (events, announcements) = (Events::default(), Events::default());
        let membership = Arc::new_cyclic(|this: &Weak<Membership>| {
            let (edited, announced) = (this.clone(), this.clone());
            let on_edit = registry.edits().watch(move |_| {
                if let Some(membership) = edited.upgrade() {
                    membership.follow_edit();
                }
            });
            let on_announcement = announcements.watch(move |event| {
                let Some(this) = announced.upgrade() else { return };
                if event.method != method::TOOLS_CHANGED || this.now().expose == Expose::Flat {
                    this.events.announce(event);
                }
            });
            Membership {
                root: (options.follows_root && !is_in_project).then(|| FirstRoot::new(&events)),
                members: Mutex::new(Arc::new(Members::none())),
                events,
                caller,
                registry: registry.clone(),
                options,
                announcements,
                choosing: Mutex::default(),
                _watches: [on_edit, on_announcement],
            }
        });
        membership.start_over();
        Ok(membership)
    }

    /// For a new client, which inherits no process and no listing.
    pub fn start_over(&self) {
        self.choose(Cause::NewClient);
    }

    pub fn now(&self) -> Arc<Members> {
        self.members.locked().clone()
    }

    /// Asks the client for its roots, where they decide the project.
    pub fn follow_root(&self, request: &Request, client: &Client) -> Result<(), Error> {
        let Some(root) = &self.root else { return Ok(()) };
        let is_listing = LISTS.iter().any(|list| list.method == request.method);
        let folder = root.folder(client, is_listing)?.or_else(|| self.options.folder.clone());
        if folder != self.now().folder {
            self.choose(Cause::NewFolder(folder));
        }
        Ok(())
    }

    fn follow_edit(&self) {
        let expose = self.now().expose;
        if self.choose(Cause::Edit) {
            announce_all(&self.events);
        } else if expose != self.now().expose {
            self.events.list_changed(method::TOOLS_CHANGED);
        }
    }

    /// Returns whether a member has come, gone or changed.
    fn choose(&self, cause: Cause) -> bool {
        let mut logged = self.choosing.locked();
        let old = self.now();
        let (folder, earlier) = match cause {
            Cause::NewClient => (self.options.folder.clone(), &[][..]),
            Cause::Edit => (old.folder.clone(), &old.all[..]),
            Cause::NewFolder(folder) => (folder, &old.all[..]),
        };
        let mut new = Members { folder, expose: old.expose, ..Members::none() };
        let config = self.registry.config(new.folder.as_deref()).map_err(|it| it.to_string());
        let lines = config.and_then(|config| self.fill(&mut new, &config, earlier));
        let lines = lines.unwrap_or_else(|fault| vec![fault]);
        for line in lines.iter().filter(|line| !logged.contains(line)) {
            log::line("hub", line);
        }
        *logged = lines;
        let has_changed =
            !old.all.iter().map(|it| &it.settings).eq(new.all.iter().map(|it| &it.settings));
        *self.members.locked() = Arc::new(new);
        has_changed
    }

    /// Returns what the user should be told of those that are left out.
    fn fill(
        &self,
        members: &mut Members,
        config: &Config,
        earlier: &[Arc<Member>],
    ) -> Result<Vec<String>, String> {
        let (agent, folder) = (self.options.agent.as_deref(), members.folder.clone());
        members.expose = self.options.expose.unwrap_or(config.expose(agent));
        let policy = Policy::read(config, agent, folder.as_deref())?;
        let mut lines = Vec::from_iter(config.untrusted());
        for name in self.options.servers(config)? {
            if config.is_refused(name) {
                members.refused.push((name.into(), config.untrusted().unwrap_or_default()));
                continue;
            }
            let (server, prefix, policy) = (name.into(), hub_names::prefix(name), policy.clone());
            let settings = Settings {
                namespace: Namespace { server, prefix, policy },
                written: config.unexpanded(name, agent).ok(),
                resolved: config.resolve(name, agent).ok(),
            };
            let earlier = earlier.iter().find(|member| member.name() == name);
            match self.member(settings, earlier, members) {
                Ok(member) => members.all.push(member),
                Err(reason) => {
                    lines.push(format!("'{name}' is left out: {reason}"));
                    members.refused.push((name.into(), reason));
                }
            }
        }
        Ok(lines)
    }

    fn member(
        &self,
        settings: Settings,
        earlier: Option<&Arc<Member>>,
        Members { folder, expose, .. }: &Members,
    ) -> Result<Arc<Member>, String> {
        let Namespace { server: name, policy, .. } = &settings.namespace;
        if let Some(reason) = policy.exclusion(name, settings.resolved.as_ref(), *expose) {
            return Err(reason);
        }
        // A server that two projects define alike keeps its process when the client moves, unless
        // it has a sandbox, whose grants and home are those of one project.
        let is_defined_alike = |there: &Option<PathBuf>| {
            let config = self.registry.config(there.as_deref()).ok();
            let resolved =
                config.and_then(|it| it.resolve(name, self.options.agent.as_deref()).ok());
            resolved == settings.resolved && resolved.is_some_and(|it| it.sandbox.is_none())
        };
        let earlier =
            earlier.filter(|it| it.link.folder == *folder || is_defined_alike(&it.link.folder));
        let link = match earlier {
            Some(earlier) if earlier.settings == settings => return Ok(earlier.clone()),
            Some(earlier) => earlier.link.clone(),
            None => {
                let (agent, project) = (self.options.agent.clone(), folder.clone());
                let client = self.options.client.clone();
                let endpoint =
                    Endpoint { name: name.clone(), agent, project, client, expose: None };
                let server =
                    self.registry.server(&endpoint, &self.caller).map_err(|it| it.to_string())?;
                Link { server, folder: folder.clone(), subscriptions: Arc::default() }
            }
        };
        Ok(Arc::new(Member::new(settings, link, &self.announcements, self.options.patience)))
    }
}
