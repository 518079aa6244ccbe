//! One request to a server, from giving it an id to its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::backpressure::Charge;
use mcp::sync::Mailbox;
use mcp::{Context, Error, Logs, Object, Outcome, Request, encode, meta, method};

use crate::channel::Channel;
use crate::link::{Envelope, Failure, Link};
use crate::pending::{Caller, Event, Pending, Question};
use crate::tasks;

/// Questions that come this close together cost a stateless client one round, not one each.
const GATHERING_TIME: Duration = Duration::from_millis(50);

/// Dropping a call that has not ended cancels it at the server.
pub struct Call {
    pub is_sent: bool,
    id: u64,
    channel: Arc<Channel>,
    link: Arc<dyn Link>,
    events: Arc<Mailbox<Event>>,
    notify_on_cancel: bool,
    /// For a stateless client, which hears of them only when the call stops.
    unasked: Vec<Question>,
    /// Those that it has heard of, under the keys of their answers.
    asked: BTreeMap<String, Question>,
    last_key: usize,
}

/// What makes a request one of the stateless era.
pub struct Stateless {
    /// The reserved `_meta` keys.
    pub meta: Object,
    pub headers: Vec<(String, String)>,
    /// The members that a repeated call adds.
    pub retry: Object,
}

impl Call {
    pub fn new(
        channel: &Arc<Channel>,
        request: &Request,
        context: &Context,
    ) -> Result<Call, Failure> {
        // Or this result could wait for the room that an earlier one of the same call takes.
        context.charge.set(Charge::default());
        let events = Arc::<Mailbox<Event>>::default();
        let (id, link) = channel.begin(Pending {
            events: events.clone(),
            caller: if context.peer.is_some() { Caller::Waiting } else { Caller::Ourselves },
            wants_logs: context.logs != Logs::Off,
            takes_questions: context.client.answers_live() || request.may_need_input(),
        })?;
        let (is_sent, notify_on_cancel, unasked, asked, last_key) = Default::default();
        let channel = channel.clone();
        Ok(Call { is_sent, id, channel, link, events, notify_on_cancel, unasked, asked, last_key })
    }

    /// Sends a request of our own, which no client stands behind.
    pub fn ours(
        channel: &Arc<Channel>,
        request: &Request,
        era: Option<Stateless>,
    ) -> Result<Call, Failure> {
        let context = Context::detached();
        let mut call = Call::new(channel, request, &context)?;
        call.send(request, &context, era);
        Ok(call)
    }

    pub fn send(&mut self, request: &Request, context: &Context, era: Option<Stateless>) {
        let opens = matches!(&*request.method, method::INITIALIZE | method::DISCOVER);
        let closing_cancels = era.is_some() && self.link.has_streams();
        (self.is_sent, self.notify_on_cancel) = (true, !opens && !closing_cancels);
        let (mut added, mirrored, mut patch) =
            era.map(|era| (era.meta, Some(era.headers), era.retry)).unwrap_or_default();
        match &context.progress_token {
            Some(token) if tasks::is_started_by(request) && !self.channel.options.shared => {
                added.set(meta::PROGRESS_TOKEN, &tasks::progress_token(token));
            }
            Some(_) => added.set(meta::PROGRESS_TOKEN, &self.id),
            None => {}
        }
        if !added.is_empty() {
            let own = request.params.object(meta::META).unwrap_or_default();
            patch.set(meta::META, &own.overlaid(&added));
        }
        let json = encode::request(self.id, request, &patch);
        self.link.request(self.id, json, Envelope { method: &request.method, mirrored });
    }

    /// Relays the server's messages until the call ends. `None` means that it cannot go on before
    /// its stateless client has answered [`Call::park`]'s questions.
    pub fn wait(
        &mut self,
        request: &Request,
        context: &Context,
    ) -> Option<Result<Outcome, Failure>> {
        let events = self.events.clone();
        context.cancel.on_cancel(move || events.push(Event::Cancelled));
        let timeout = context.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let deadline = context.deadline.into_iter().chain(timeout).min();
        let mut ask_at = None;
        loop {
            ask_at = match self.has_questions() {
                true => ask_at.or_else(|| Some(Instant::now() + GATHERING_TIME)),
                false => None,
            };
            match self.events.pop(ask_at.or(deadline)) {
                Some(Event::Ended(ended, charge)) => {
                    context.charge.set(charge);
                    return Some(ended);
                }
                Some(Event::Cancelled) if context.cancel.is_cancelled() => {
                    return Some(Ok(Err(Error::cancelled())));
                }
                Some(event) => self.relay(event, context),
                None if self.has_questions() => return None,
                None if ask_at.is_some() => {}
                None => {
                    let mut error = too_late(&request.method);
                    if let Some(limit) = context.timeout.filter(|_| deadline == timeout) {
                        error.message += &format!("; its `timeout` is {limit:?}");
                    }
                    return Some(Err(Failure::lost(error)));
                }
            }
        }
    }

    /// Before the call is sent: whether a stateless client has earlier questions to answer.
    pub fn must_ask_first(&mut self, context: &Context) -> bool {
        while let Some(event) = self.events.try_pop() {
            if matches!(event, Event::Ended(..)) {
                self.events.push(event);
                return false;
            }
            self.relay(event, context);
        }
        self.has_questions()
    }

    /// For requests of our own. `None` means not yet.
    pub fn poll(&self, deadline: Instant) -> Option<Result<Outcome, Failure>> {
        loop {
            if let Event::Ended(ended, _) = self.events.pop(Some(deadline))? {
                return Some(ended);
            }
        }
    }

    /// Waits until a listen request is taken up, or has ended, which `poll` then tells.
    pub fn await_acknowledgement(&self, deadline: Instant) {
        while let Some(event) = self.events.pop(Some(deadline)) {
            match event {
                Event::Acknowledged => return,
                Event::Ended(..) => return self.events.push(event),
                _ => {}
            }
        }
    }

    /// Returns the questions that the client is to answer before it resumes the call.
    pub fn park(&mut self) -> BTreeMap<String, Request> {
        self.channel.set_caller(self.id, Caller::Parked);
        for question in self.unasked.drain(..) {
            self.last_key += 1;
            self.asked.insert(format!("input-{}", self.last_key), question);
        }
        self.asked.iter().map(|(key, question)| (key.clone(), question.request.clone())).collect()
    }

    /// Passes a retry's answers to the server.
    pub fn resume(&mut self, context: &Context) {
        self.channel.set_caller(self.id, Caller::Waiting);
        for (key, answer) in &context.retry.answers {
            if let Some(question) = self.asked.remove(key) {
                self.channel.answer(&question.id, &Ok(answer.clone()));
            }
        }
    }

    fn has_questions(&mut self) -> bool {
        self.unasked.retain(|question| !question.settled.is_cancelled());
        self.asked.retain(|_, question| !question.settled.is_cancelled());
        !self.unasked.is_empty() || !self.asked.is_empty()
    }

    fn relay(&mut self, event: Event, context: &Context) {
        match (event, &context.peer) {
            (Event::Progress(params), _) => context.relay_progress(params),
            (Event::Notification(notification), _) => context.relay(&notification),
            (Event::Question(question), Some(peer)) if context.client.answers_live() => {
                self.channel.ask(&**peer, question);
            }
            (Event::Question(question), _) => match context.client.accepts(&question.request) {
                Ok(()) => self.unasked.push(question),
                Err(error) => self.channel.answer(&question.id, &Err(error)),
            },
            (Event::Ended(..) | Event::Acknowledged | Event::Cancelled, _) => {}
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.channel.leave(self.id) && self.is_sent {
            if self.notify_on_cancel {
                let params = Object::new().with("requestId", &self.id);
                self.link.post(encode::notification(&Request::new(method::CANCELLED, params)));
            }
            self.link.release_streams();
        }
        for question in self.asked.values() {
            self.channel.answer(&question.id, &Err(Error::cancelled()));
        }
        // These may be another call's, which still waits for the answers.
        while let Some(event) = self.events.try_pop() {
            if let Event::Question(question) = event {
                self.unasked.push(question);
            }
        }
        for question in self.unasked.drain(..) {
            self.channel.pass_question(question, None);
        }
    }
}

pub fn too_late(method: &str) -> Error {
    Error::unavailable(format!("the server did not answer {method} in time"))
}
