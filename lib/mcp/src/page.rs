//! Both ends of pagination.

use std::time::Duration;

use serde::Serialize;

use crate::{Context, Error, Object, Outcome, Raw, Request, Server};

/// Large, because some clients never ask for a second page.
const PAGE_SIZE: usize = 1000;
const MAX_PAGES: usize = 1000;

/// Answers a list request with one page of `items`, under `key`.
pub fn of<T: Serialize>(key: &'static str, items: &[T], request: &Request) -> Outcome {
    let start = match request.params.raw("cursor").filter(|cursor| cursor.get() != "null") {
        None => Some(0),
        Some(_) => request.params.text("cursor").and_then(|cursor| cursor.parse().ok()),
    };
    let start = start
        .filter(|&start| start <= items.len())
        .ok_or_else(|| Error::invalid_params("unknown cursor"))?;
    let end = items.len().min(start + PAGE_SIZE);
    let page = Object::new().with(key, &items[start..end]);
    Ok(if end < items.len() { page.with("nextCursor", &end.to_string()) } else { page })
}

/// What all the pages of a list hold.
#[derive(Default)]
pub struct Whole {
    pub items: Vec<Raw>,
    /// The least `ttlMs` of any page.
    pub lifetime: Option<Duration>,
}

/// Collects what every page of `method` holds under `key`.
pub fn all(
    server: &dyn Server,
    method: &str,
    key: &str,
    context: &Context,
) -> Result<Vec<Raw>, Error> {
    Ok(whole(server, Request::new(method, Object::new()), key, context)?.items)
}

/// Like [`all`], for a request with parameters.
pub fn whole(
    server: &dyn Server,
    mut request: Request,
    key: &str,
    context: &Context,
) -> Result<Whole, Error> {
    let (method, mut whole) = (request.method.clone(), Whole::default());
    for _ in 0..MAX_PAGES {
        let page = server.call(&request, context)?;
        let missing = || Error::unavailable(format!("the reply to {method} has no `{key}` list"));
        whole.items.extend(page.get::<Vec<Raw>>(key).ok_or_else(missing)?);
        whole.lifetime = whole.lifetime.into_iter().chain(lifetime(&page)).min();
        match next_cursor(&page) {
            Some(cursor) if !request.params.is("cursor", &cursor) => {
                request.params.set("cursor", &cursor)
            }
            _ => return Ok(whole),
        }
    }
    Err(Error::unavailable(format!("{method} has more than {MAX_PAGES} pages")))
}

/// For how long a page may be kept.
pub fn lifetime(page: &Object) -> Option<Duration> {
    page.get("ttlMs").map(|ms: f64| Duration::from_millis(ms as u64))
}

/// Some servers end a list with an empty one, and would answer it with the first page again.
pub fn next_cursor(page: &Object) -> Option<String> {
    page.get("nextCursor").filter(|cursor: &String| !cursor.is_empty())
}
