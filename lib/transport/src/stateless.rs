//! Answers clients of the revision in which every request stands alone.

use std::borrow::Cow;
use std::sync::Arc;

use mcp::backpressure::ResultCharge;
use mcp::sync::Outbox;
use mcp::{
    Cancel, Client, Context, Description, Error, Id, InputRequired, Logs, Object, Outcome, Request,
    Retry, Revision, Server, encode, lines, meta, method,
};

use crate::eras::Eras;
use crate::outlet::Outlet;
use crate::questions::OutletPeer;
use crate::subscriptions::Subscriptions;

/// Events past this, which a listener has yet to read, are dropped.
const MAX_QUEUED_BYTES: usize = 256 << 10;

/// A request together with its `_meta`.
pub struct Call {
    pub request: Request,
    meta: Object,
}

impl Call {
    pub fn new(request: Request) -> Call {
        Call { meta: request.params.object(meta::META).unwrap_or_default(), request }
    }

    /// Handshake-era requests carry `_meta` too, but never this key.
    pub fn is_stateless(&self) -> bool {
        self.meta.has(meta::VERSION)
    }

    pub fn version(&self) -> Result<Cow<'_, str>, Error> {
        self.meta.text(meta::VERSION).ok_or_else(|| lacks(meta::VERSION))
    }

    /// Checks the two keys that every request must have.
    pub fn check(&self, eras: Eras) -> Result<(), Error> {
        let capabilities = self.meta.raw(meta::CLIENT_CAPABILITIES);
        match self.version()? {
            version if version != Revision::STATELESS.name() => Err(eras.unsupported(&version)),
            _ if capabilities.is_some_and(|value| value.get().starts_with('{')) => Ok(()),
            _ => Err(lacks(meta::CLIENT_CAPABILITIES)),
        }
    }

    /// Passes a notification on to the server.
    pub fn notify(mut self, server: &dyn Server) {
        let client = self.take_client();
        server.notify(&self.into_request(), &client);
    }

    /// Moves what the protocol reserves out of the request, into its context.
    pub fn into_parts(
        mut self,
        outlet: Arc<dyn Outlet>,
        cancel: Cancel,
        charge: ResultCharge,
    ) -> Result<(Request, Context), Error> {
        let logs = match self.meta.remove(meta::LOG_LEVEL) {
            Some(level) => serde_json::from_str(level.get())
                .map(Logs::From)
                .map_err(|_| Error::invalid_params("unknown log level"))?,
            None => Logs::Off,
        };
        let context = Context {
            client: self.take_client(),
            peer: Some(Arc::new(OutletPeer { outlet, questions: None })),
            cancel,
            deadline: None,
            timeout: None,
            progress_token: self.meta.remove(meta::PROGRESS_TOKEN),
            logs,
            retry: Retry::take_from(&mut self.request.params)?,
            charge,
        };
        Ok((self.into_request(), context))
    }

    fn take_client(&mut self) -> Arc<Client> {
        let capabilities = self.meta.object(meta::CLIENT_CAPABILITIES).unwrap_or_default();
        self.meta.remove(meta::CLIENT_CAPABILITIES);
        self.meta.remove(meta::VERSION);
        Client::stateless(self.meta.remove(meta::CLIENT_INFO), capabilities)
    }

    fn into_request(mut self) -> Request {
        self.request.params.remove(meta::META);
        if !self.meta.is_empty() {
            self.request.params.set(meta::META, &self.meta);
        }
        self.request
    }
}

pub fn answer(
    server: &Arc<dyn Server>,
    eras: Eras,
    id: &Id,
    request: &Request,
    context: &Context,
    outlet: &dyn Outlet,
) -> Outcome {
    let outcome = match &*request.method {
        method::INITIALIZE
        | method::PING
        | method::SET_LOG_LEVEL
        | method::SUBSCRIBE
        | method::UNSUBSCRIBE => Err(Error::method_not_found(&request.method)),
        method::DISCOVER => return discover(&**server, eras, request, context),
        method::LISTEN => listen(server, id, request, context, outlet),
        _ => server.call(request, context),
    };
    let mut result = match outcome {
        Ok(result) => complete(request, result),
        Err(error) => input_required(request, context, error)?,
    };
    if let Ok(description) = server.describe(context) {
        name_server(&mut result, &description);
    }
    Ok(result)
}

fn name_server(result: &mut Object, description: &Description) {
    result.edit(meta::META, |meta| meta.set(meta::SERVER_INFO, &description.info));
}

fn lacks(key: &str) -> Error {
    Error::invalid_params(format!("`_meta` needs a valid `{key}`"))
}

fn discover(server: &dyn Server, eras: Eras, request: &Request, context: &Context) -> Outcome {
    let description = server.describe(context)?;
    let mut result = description.introduction().with("supportedVersions", &eras.revisions());
    name_server(&mut result, &description);
    Ok(complete(request, result))
}

/// Streams the events that the client asked for, until the call is cancelled.
fn listen(
    server: &Arc<dyn Server>,
    id: &Id,
    request: &Request,
    context: &Context,
    outlet: &dyn Outlet,
) -> Outcome {
    const URIS: &str = "resourceSubscriptions";
    let filter: Object = request
        .params
        .get("notifications")
        .ok_or_else(|| Error::invalid_params("`notifications` must be an object"))?;
    let description = server.describe(context)?;
    let lists: Vec<_> = (method::LISTS.iter())
        .filter(|list| {
            filter.get(list.listen_filter) == Some(true)
                && description.offers(list.capability, "listChanged")
        })
        .collect();
    let mut granted =
        lists.iter().fold(Object::new(), |granted, list| granted.with(list.listen_filter, &true));

    let _open = server.open_stream();
    let subscriptions = Arc::new(Subscriptions::new(server.clone()));
    let queue = Arc::new(Outbox::default());
    let (events, end, covered, tag) =
        (queue.clone(), queue.clone(), subscriptions.clone(), id.clone());
    context.cancel.on_cancel(move || end.close());
    let watch = server.events().watch(move |event| {
        let updated = event.method == method::RESOURCE_UPDATED && covered.covers(event);
        if updated || lists.iter().any(|list| list.notification == event.method) {
            let event = Request::new(&event.method, tagged(event.params.clone(), &tag));
            events.push(lines::frame(encode::notification(&event)), MAX_QUEUED_BYTES);
        }
    });

    if let Some(mut uris) =
        filter.get::<Vec<String>>(URIS).filter(|_| description.offers("resources", "subscribe"))
    {
        uris.retain(|uri| subscriptions.add(uri, context).is_ok());
        granted.set(URIS, &uris);
    }
    let granted = tagged(Object::new().with("notifications", &granted), id);
    outlet.send(encode::notification(&Request::new(method::ACKNOWLEDGED, granted)));
    while let Some(events) = queue.take(None) {
        for event in events.trim_ascii_end().split(|&byte| byte == b'\n') {
            outlet.send(event.to_vec());
        }
    }
    drop(watch);
    subscriptions.clear();
    Ok(tagged(Object::new(), id))
}

fn tagged(mut params: Object, subscription: &Id) -> Object {
    params.edit(meta::META, |meta| meta.set(meta::SUBSCRIPTION_ID, subscription));
    params
}

fn complete(request: &Request, mut result: Object) -> Object {
    use method::{
        DISCOVER, LIST_PROMPTS, LIST_RESOURCES, LIST_TEMPLATES, LIST_TOOLS, READ_RESOURCE,
    };
    if matches!(
        &*request.method,
        DISCOVER | LIST_TOOLS | LIST_PROMPTS | LIST_RESOURCES | LIST_TEMPLATES | READ_RESOURCE
    ) {
        if !result.has("ttlMs") {
            result.set("ttlMs", &0);
        }
        if !result.has("cacheScope") {
            result.set("cacheScope", "private");
        }
    }
    // An extension, such as tasks, may have a type of its own.
    if !result.has("resultType") {
        result.set("resultType", "complete");
    }
    result
}

/// Turns a need for input into its result, and any other error into this revision's.
fn input_required(request: &Request, context: &Context, error: Error) -> Outcome {
    let input = match error {
        Error { needs: Some(input), .. } => *input,
        Error { code: Error::RESOURCE_NOT_FOUND, .. } => {
            return Err(Error { code: Error::INVALID_PARAMS, ..error });
        }
        Error { code: Error::URL_ELICITATION_REQUIRED, .. } => {
            // Asking again after a refusal would never end.
            let refused =
                context.retry.answers.values().any(|answer| !answer.is("action", "accept"));
            let urls = error.detail::<Vec<Object>>("elicitations").unwrap_or_default();
            if refused || urls.is_empty() || !request.may_need_input() {
                return Err(Error { code: Error::INTERNAL, ..error });
            }
            let question =
                |(index, url)| (format!("visit-{index}"), Request::new(method::ELICIT, url));
            InputRequired {
                questions: urls.into_iter().enumerate().map(question).collect(),
                state: None,
            }
        }
        _ => return Err(error),
    };
    input.questions.values().try_for_each(|question| context.client.accepts(question))?;
    Ok(Object::of(&input).with("resultType", "input_required"))
}
