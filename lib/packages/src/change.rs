//! Locking, updating and undoing. A new lock is written last, after its program has worked.

use std::thread;
use std::time::{Duration, Instant};

use crate::activate::{activate, refuse_if_saving};
use crate::install::Install;
use crate::manager::Manager;
use crate::runtime::Node;
use crate::start::{find_node, start};
use crate::store::{Store, exclude};
use crate::{Lock, Owner, Package, Result, Start, State, fail, npx};

/// A little more than a server is given to end.
const END_PATIENCE: Duration = Duration::from_secs(6);
/// A lock cannot be waited for with a limit.
const END_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Starts a server, asks it something, and stops it.
pub type Trial<'a, T> = &'a dyn Fn(Start) -> std::result::Result<T, String>;

pub struct Outcome {
    pub done: Done,
    /// What became of saved files and old locks.
    pub notes: Vec<String>,
}

pub enum Done {
    /// This lock is new.
    Locked(Lock),
    Installed(Lock),
    Unchanged(Lock),
    /// It runs as it is written, for this reason.
    AsWritten(String),
}

/// What the trials of both versions gave.
pub struct Updated<T> {
    /// `None` if the old version no longer starts.
    pub before: Option<T>,
    pub after: T,
    pub notes: Vec<String>,
}

/// One server's store, with its lock held.
struct Transaction<'a> {
    package: &'a Package,
    manager: Manager<'a>,
    store: Store,
    node: Option<Node>,
    _alone: std::fs::File,
}

impl Package {
    /// Installs what the lock says. Where none fits, it first writes one for `writer`, if any.
    pub fn install<T>(&self, writer: Option<Owner>, trial: Trial<T>) -> Result<Outcome> {
        if !self.server.lock {
            return self.leave_as_written("it has `lock = false`".into(), Vec::new());
        }
        if writer == Some(Owner::Team) && self.places.team.is_none() {
            return fail("it is not one of the team's servers, so its lock is your own");
        }
        let why = match &self.launch {
            Err(why) => why.clone(),
            Ok(_) => match Transaction::begin(self)?.install(writer, trial)? {
                Outcome { done: Done::AsWritten(why), .. } => why,
                outcome => return Ok(outcome),
            },
        };
        let mut notes = Vec::new();
        if let Some(stale) = self.stored_lock()? {
            self.check_writer(writer)?;
            self.remove_lock()?;
            notes.push(format!("removed its lock of {} {}", stale.package(), stale.version()));
        }
        self.leave_as_written(why, notes)
    }

    /// What the command asks for today. It writes and installs nothing.
    pub fn newest(&self) -> Result<Lock> {
        let transaction = Transaction::begin(self)?;
        let newest = transaction.manager.resolve(&transaction.store, transaction.node.as_ref())?;
        if !self.locked()?.is_outdated_by(&newest) {
            transaction.store.note_checked()?;
        }
        Ok(newest)
    }

    /// Replaces the lock `old`, unless the new version fails its trial.
    pub fn update<T>(&self, (old, new): (&Lock, &Lock), trial: Trial<T>) -> Result<Updated<T>> {
        let (transaction, owner) = (Transaction::begin(self)?, self.owner());
        if self.locked()?.digest != old.digest {
            return fail("its lock has changed meanwhile; try again");
        }
        transaction.refuse_if_saving()?;
        let mut notes = Vec::new();
        // Installing the old version, if need be, also makes it the one to go back to.
        let before = transaction.switch_to(old, owner).ok().and_then(|(install, _, said)| {
            notes = said;
            transaction.try_out(&install, old, trial).ok()
        });
        let (after, said) = transaction.adopt(new, owner, trial)?;
        notes.extend(said);
        Ok(Updated { before, after, notes })
    }

    /// Goes back to the lock before this one, and returns that with notes.
    pub fn undo(&self) -> Result<(Lock, Vec<String>)> {
        let (transaction, owner) = (Transaction::begin(self)?, self.owner());
        let (now, status) = (self.locked()?, transaction.store.status());
        // A lock that came from elsewhere may not have been installed yet.
        let known = [status.current, status.previous].into_iter().flatten();
        let mut known = known.filter_map(|name| transaction.store.install(&name)?.lock());
        let Some(earlier) = known.find(|lock| lock.digest != now.digest) else {
            return fail("this machine has no earlier version of it");
        };
        if !earlier.fits(transaction.manager.launch) {
            let (package, version) = (earlier.package(), earlier.version());
            return fail(format!(
                "its earlier lock, of {package} {version}, does not fit its command"
            ));
        }
        let (.., notes) = transaction.switch_to(&earlier, owner)?;
        self.write_lock(owner, &earlier)?;
        Ok((earlier, notes))
    }

    /// The lock in force, or why there is none.
    pub fn locked(&self) -> Result<Lock> {
        match self.state() {
            State::Locked(lock) => Ok(lock),
            State::Refused(refusal) => Err(refusal.into()),
            other => fail(other.to_string()),
        }
    }

    fn check_writer(&self, writer: Option<Owner>) -> Result<Owner> {
        let command = self.install_command();
        match writer {
            None => fail(format!("it has no lock that fits its command; run `{command}`")),
            Some(Owner::User) if self.owner() == Owner::Team => {
                fail(format!("the team's lock does not fit its command; run `{command}`"))
            }
            Some(writer) => Ok(writer),
        }
    }

    fn leave_as_written(&self, why: String, mut notes: Vec<String>) -> Result<Outcome> {
        notes.extend(npx::return_saved(&self.store()?, self)?);
        Ok(Outcome { done: Done::AsWritten(why), notes })
    }
}

impl<'a> Transaction<'a> {
    fn begin(package: &'a Package) -> Result<Transaction<'a>> {
        let (manager, store) = (Manager::of(package)?, package.store()?);
        let node = find_node(&store, &manager)?;
        let _alone = store.lock()?;
        Ok(Transaction { package, manager, store, node, _alone })
    }

    fn install<T>(&self, writer: Option<Owner>, trial: Trial<T>) -> Result<Outcome> {
        let package = self.package;
        if let Some(lock) = package.stored_lock()?.filter(|lock| lock.fits(self.manager.launch)) {
            let (_, is_new, notes) = self.switch_to(&lock, package.owner())?;
            let is_shared_now = writer == Some(Owner::Team) && package.owner() == Owner::User;
            let done = match is_new {
                _ if is_shared_now => {
                    package.write_lock(Owner::Team, &lock).map(|()| Done::Locked(lock))?
                }
                true => Done::Installed(lock),
                false => Done::Unchanged(lock),
            };
            return Ok(Outcome { done, notes });
        }
        if let Some(why) = self.manager.provided_elsewhere(&self.store, self.node.as_ref())? {
            return Ok(Outcome { done: Done::AsWritten(why), notes: Vec::new() });
        }
        let owner = package.check_writer(writer)?;
        self.refuse_if_saving()?;
        let lock = self.manager.resolve(&self.store, self.node.as_ref())?;
        let (_, notes) = self.adopt(&lock, owner, trial)?;
        Ok(Outcome { done: Done::Locked(lock), notes })
    }

    /// Also returns whether the install is new, and notes.
    fn switch_to(&self, lock: &Lock, owner: Owner) -> Result<(Install, bool, Vec<String>)> {
        let node = self.node.as_ref();
        let (install, is_new) = self.package.find_or_install(&self.store, (lock, owner), node)?;
        let notes = activate(&self.store, &self.manager, (&install, lock), node)?;
        Ok((install, is_new, notes))
    }

    /// The trial comes before the saved files do, so that a version that fails never sees them.
    fn adopt<T>(&self, lock: &Lock, owner: Owner, trial: Trial<T>) -> Result<(T, Vec<String>)> {
        let node = self.node.as_ref();
        let (install, _) = self.package.find_or_install(&self.store, (lock, owner), node)?;
        let is_bare = install.saved()?.is_empty() && exclude(&install.running())?.is_some();
        let tried = self.try_out(&install, lock, trial);
        if is_bare {
            install.forget_trial(lock)?;
        }
        let answer = tried.or_else(|cause| {
            let (package, version, hint) = (lock.package(), lock.version(), self.hint(lock));
            fail(format!(
                "{package} {version} does not list its tools, so it is not locked: {cause}{hint}"
            ))
        })?;
        let notes = activate(&self.store, &self.manager, (&install, lock), node)?;
        self.package.write_lock(owner, lock)?;
        Ok((answer, notes))
    }

    /// Returns once the server has ended.
    fn try_out<T>(&self, install: &Install, lock: &Lock, trial: Trial<T>) -> Result<T> {
        let running = self.store.folder.join("trial-running");
        let answer = trial(start(&self.manager, (install, lock), self.node.as_ref(), &running)?);
        let deadline = Instant::now() + END_PATIENCE;
        while exclude(&running)?.is_none() && Instant::now() < deadline {
            thread::sleep(END_CHECK_INTERVAL);
        }
        answer.or_else(fail)
    }

    fn hint(&self, lock: &Lock) -> String {
        let skipped = lock.with_install_scripts();
        if skipped.is_empty() || self.package.server.install_scripts {
            return String::new();
        }
        format!(
            "\nThe install scripts of {} were not run; if you trust them, set `install_scripts = true`",
            skipped.join(", ")
        )
    }

    /// [`activate`] refuses too, but only after the wait for an install.
    fn refuse_if_saving(&self) -> Result<()> {
        for install in self.store.installs() {
            if exclude(&install.running())?.is_none() {
                refuse_if_saving(&install)?;
            }
        }
        Ok(())
    }
}

/// However a change ends, what it has made needless goes.
impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.store.sweep();
    }
}
