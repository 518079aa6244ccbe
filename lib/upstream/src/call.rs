//! One request to a server, from sending it to its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use mcp::sync::Mailbox;
use mcp::{Context, Error, Object, Outcome, Request, encode, meta, method};

use crate::link::{Envelope, Failure};
use crate::roots;
use crate::router::{Event, Question, Router, SIBLING_WINDOW};

/// Dropping a call that has not ended cancels it at the server.
pub struct Call {
    pub is_stateless: bool,
    id: u64,
    router: Arc<Router>,
    events: Arc<Mailbox<Event>>,
    notify_on_cancel: bool,
    /// Questions for a stateless client, which hears of them only when the call stops.
    questions: BTreeMap<String, Question>,
    questions_seen: usize,
    /// Questions that other threads are putting to a client with a session.
    asking: Vec<Question>,
    wants_roots: bool,
}

/// Why waiting for a call has stopped.
pub enum Stop {
    Ended(Result<Outcome, Failure>),
    RootsWanted,
    /// The call goes on once its stateless client has answered.
    NeedsInput,
}

/// What makes a request one of the stateless era.
pub struct Stateless {
    /// The reserved `_meta` keys.
    pub meta: Object,
    pub headers: Vec<(String, String)>,
}

impl Call {
    pub fn start(
        router: &Arc<Router>,
        request: &Request,
        context: &Context,
        stateless: Option<Stateless>,
    ) -> Result<Call, Failure> {
        let events = Arc::default();
        let is_stateless = stateless.is_some();
        let (id, link) = router.begin(request, is_stateless, context, &events)?;
        let (mut added, mirrored) =
            stateless.map_or((Object::new(), None), |era| (era.meta, Some(era.headers)));
        if context.progress_token.is_some() {
            added.set(meta::PROGRESS_TOKEN, &id);
        }
        let mut patch = Object::new();
        if !added.is_empty() {
            patch.set(
                meta::META,
                &request.params.object(meta::META).unwrap_or_default().overlaid(&added),
            );
        }
        if is_stateless {
            context.retry.add_to(&mut patch);
        }
        let opens = matches!(&*request.method, method::INITIALIZE | method::DISCOVER);
        let closing_cancels = is_stateless && link.has_streams();
        link.request(
            id,
            encode::request(id, request, &patch),
            Envelope { method: &request.method, mirrored },
        );
        let notify_on_cancel = !opens && !closing_cancels;
        let router = router.clone();
        Ok(Call {
            is_stateless,
            id,
            router,
            events,
            notify_on_cancel,
            questions: BTreeMap::new(),
            questions_seen: 0,
            asking: Vec::new(),
            wants_roots: false,
        })
    }

    /// Relays progress, logs and questions to the client until something needs our caller.
    pub fn wait(&mut self, request: &Request, context: &Context) -> Stop {
        let events = self.events.clone();
        context.cancel.on_cancel(move || events.push(Event::Wake));
        let mut ask_at = None;
        loop {
            self.questions.retain(|_, question| !question.withdrawn.is_cancelled());
            let has_questions = self.wants_roots || !self.questions.is_empty();
            ask_at =
                has_questions.then(|| ask_at.unwrap_or_else(|| Instant::now() + SIBLING_WINDOW));
            match self.router.next_event(&self.events, ask_at.or(context.deadline)) {
                Some(Event::Ended(ended)) => return Stop::Ended(ended),
                Some(Event::Progress(params)) => context.relay_progress(params),
                Some(Event::Log(params)) => context.relay_log(params),
                Some(Event::Question(question)) => self.take_question(question, request, context),
                Some(Event::Asking(question)) => self.asking.push(question),
                Some(Event::RootsWanted) => return Stop::RootsWanted,
                Some(Event::Wake) if context.cancel.is_cancelled() => {
                    return Stop::Ended(Ok(Err(Error::cancelled())));
                }
                Some(Event::Wake | Event::Acknowledged) => {}
                None if has_questions => return Stop::NeedsInput,
                None => return Stop::Ended(Err(Failure::lost(too_late(&request.method)))),
            }
        }
    }

    /// For requests of our own, which no client stands behind. `None` means not yet.
    pub fn poll(&self, deadline: Option<Instant>) -> Option<Result<Outcome, Failure>> {
        loop {
            if let Event::Ended(ended) = self.events.pop(deadline)? {
                return Some(ended);
            }
        }
    }

    /// Waits until a listen request is taken up, or has ended, which `poll` then tells.
    pub fn await_acknowledgement(&self, deadline: Instant) {
        while let Some(event) = self.events.pop(Some(deadline)) {
            match event {
                Event::Acknowledged => return,
                Event::Ended(_) => return self.events.push(event),
                _ => {}
            }
        }
    }

    fn take_question(&mut self, question: Question, request: &Request, context: &Context) {
        match context.client.accepts(&question.request) {
            Ok(()) if request.may_need_input() => {
                self.questions_seen += 1;
                self.questions.insert(format!("input-{}", self.questions_seen), question);
            }
            Ok(()) => self.router.answer(
                &question.id,
                &Err(Error::unavailable("this client can be asked only during a call")),
            ),
            Err(error) => self.router.answer(&question.id, &Err(error)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.router.is_awaited(self.id)
    }

    pub fn ask_for_roots(&mut self) {
        self.wants_roots = true;
    }

    pub fn open_questions(&self) -> BTreeMap<String, Request> {
        let questions =
            self.questions.iter().map(|(key, question)| (key.clone(), question.request.clone()));
        questions
            .chain(self.wants_roots.then(|| (roots::KEY.to_owned(), roots::question())))
            .collect()
    }

    /// Passes a retry's answers to the server, but for the roots, which are returned.
    pub fn take_answers(&mut self, context: &Context) -> Option<Object> {
        let answers = &context.retry.answers;
        for (key, question) in self.questions.extract_if(.., |key, _| answers.contains_key(key)) {
            self.router.answer(&question.id, &Ok(answers[&key].clone()));
        }
        let roots = answers.get(roots::KEY).filter(|_| self.wants_roots)?;
        self.wants_roots = false;
        Some(roots.clone())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.router.leave(self.id)
            && let Ok(link) = self.router.link()
        {
            if self.notify_on_cancel {
                link.post(encode::notification(&Request::new(
                    method::CANCELLED,
                    Object::new().with("requestId", &self.id),
                )));
            }
            link.release_streams();
        }
        // Or a question could reach the client after its call's reply.
        self.asking.iter().for_each(Question::await_withdrawal);
    }
}

pub fn too_late(method: &str) -> Error {
    Error::unavailable(format!("the server did not answer {method} in time"))
}
