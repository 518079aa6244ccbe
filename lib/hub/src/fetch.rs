//! A list that is fetched on a thread of its own, so that nobody has to wait for a slow server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::sync::Monitor;
use mcp::{Cancel, Error, threads};

use crate::hang::HangMark;

/// Before a listing tries again what has failed. A call tries at once.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
/// For a list that hung the last time. It is enough for an answer from the catalog.
const PATIENCE_AFTER_HANG: Duration = Duration::from_millis(20);

pub type Fetched<T> = Result<Arc<T>, Error>;

pub struct Fetch<T> {
    state: Arc<Monitor<State<T>>>,
    patience: Duration,
    mark: Option<Arc<HangMark>>,
}

struct State<T> {
    latest: Option<Fetched<T>>,
    /// When `latest` is to be fetched again, even if no change is announced.
    expires: Option<Instant>,
    /// Nothing has been fetched since the last announced change.
    is_stale: bool,
    running: Option<Running>,
    /// The latest listing went out without the latest fetch.
    is_late: bool,
}

struct Running {
    began: Instant,
    /// Until when listings wait for it.
    deadline: Instant,
    cancel: Cancel,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        State { latest: None, expires: None, is_stale: true, running: None, is_late: false }
    }
}

impl<T> Clone for Fetch<T> {
    fn clone(&self) -> Self {
        Fetch { state: self.state.clone(), patience: self.patience, mark: self.mark.clone() }
    }
}

impl<T: Send + Sync + 'static> Fetch<T> {
    /// A listing waits for `patience` at most.
    pub fn new(patience: Duration, mark: Option<HangMark>) -> Fetch<T> {
        Fetch { state: Arc::default(), patience, mark: mark.map(Arc::new) }
    }

    /// Does nothing while the list is current or on its way. `fetch` also says how long its list is
    /// good for. `on_late` hears of one that has come after a listing went out without it.
    pub fn begin(
        &self,
        limit: Option<Instant>,
        fetch: impl FnOnce(Cancel) -> Result<(Arc<T>, Option<Duration>), Error> + Send + 'static,
        on_late: impl FnOnce() + Send + 'static,
    ) {
        let (mut state, began) = (self.state.peek(), Instant::now());
        let has_failed = matches!(state.latest, Some(Err(_)));
        // A late list is kept for the listing that its announcement brings, which would else be
        // too early again.
        let is_expired =
            state.expires.is_some_and(|it| it <= began) && (has_failed || !state.is_late);
        if state.running.is_some() || !(state.is_stale || is_expired) {
            return;
        }
        let patience = match &self.mark {
            // Nobody waits twice for a server that has failed, unless something has changed.
            _ if has_failed && !state.is_stale => Duration::ZERO,
            Some(mark) if mark.is_set() => PATIENCE_AFTER_HANG,
            _ => self.patience,
        };
        let deadline = limit.map_or(began + patience, |limit| limit.min(began + patience));
        let cancel = Cancel::default();
        state.running = Some(Running { began, deadline, cancel: cancel.clone() });
        (state.is_stale, state.is_late) = (false, false);
        drop(state);
        let this = self.clone();
        let spawned = threads::spawn("listing", move || {
            if this.finish(fetch(cancel), began) {
                on_late();
            }
        });
        if let Err(error) = spawned {
            self.finish(Err(error), began);
        }
    }

    /// Returns whether that is news to a client.
    fn finish(&self, outcome: Result<(Arc<T>, Option<Duration>), Error>, began: Instant) -> bool {
        self.state.change(|state| {
            if let Some(mark) = &self.mark {
                mark.note_end(outcome.as_ref().err(), began.elapsed() < self.patience);
            }
            let lifetime = outcome.as_ref().map_or(Some(RETRY_PAUSE), |(_, lifetime)| *lifetime);
            state.expires = lifetime.and_then(|it| Instant::now().checked_add(it));
            let is_news = state.is_late && outcome.is_ok();
            (state.latest, state.running) = (Some(outcome.map(|(list, _)| list)), None);
            is_news
        })
    }

    /// For a list that the caller has fetched itself.
    pub fn set(&self, list: Arc<T>) {
        self.state.peek().latest = Some(Ok(list));
    }

    pub fn expire(&self) {
        self.state.peek().is_stale = true;
    }

    /// So that the next fetch is made at once.
    pub fn forget_failure(&self) {
        let mut state = self.state.peek();
        state.is_stale |= state.running.is_none() && matches!(state.latest, Some(Err(_)));
    }

    pub fn cancel(&self) {
        let cancel = self.state.peek().running.as_ref().map(|running| running.cancel.clone());
        cancel.iter().for_each(Cancel::cancel);
    }

    /// Whether a change has been announced since the latest list was asked for.
    pub fn is_stale(&self) -> bool {
        self.state.peek().is_stale
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.state.peek().running.as_ref().map(|running| running.deadline)
    }

    pub fn latest(&self) -> Option<Fetched<T>> {
        self.state.peek().latest.clone()
    }

    /// The latest, once a running fetch has ended or its deadline has passed.
    pub fn in_time(&self) -> Option<Fetched<T>> {
        let deadline = self.deadline().unwrap_or_else(Instant::now);
        let mut state = self.state.wait(Some(deadline), |state| state.running.is_none());
        state.is_late = state.running.is_some();
        if let Some((mark, running)) = self.mark.as_ref().zip(state.running.as_ref())
            && running.deadline - running.began == self.patience
        {
            mark.set();
        }
        state.latest.clone()
    }

    /// Waits for a running fetch however long it takes.
    pub fn awaited(&self, cancel: &Cancel) -> Fetched<T> {
        let state = Arc::downgrade(&self.state);
        cancel.on_cancel(move || {
            if let Some(state) = state.upgrade() {
                state.change(|_| ());
            }
        });
        drop(self.state.wait(None, |state| state.running.is_none() || cancel.is_cancelled()));
        self.latest().filter(|_| !cancel.is_cancelled()).unwrap_or_else(|| Err(Error::cancelled()))
    }
}
