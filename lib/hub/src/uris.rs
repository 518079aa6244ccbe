//! Resources keep their URIs, so that links to them keep working. Only one that several members
//! have is spelled `SERVER+URI`, which is still a URI.

use std::collections::HashSet;

use mcp::Request;

pub fn qualified(prefix: &str, uri: &str) -> String {
    format!("{prefix}+{uri}")
}

pub fn original<'a>(prefix: &str, spelling: &'a str) -> &'a str {
    spelling.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('+')).unwrap_or(spelling)
}

/// A member's notice that a resource has changed, in each spelling that the client has used there.
pub fn updates(prefix: &str, update: &Request, subscriptions: &HashSet<String>) -> Vec<Request> {
    let Some(uri) = update.params.get::<String>("uri") else { return Vec::new() };
    let spellings = [qualified(prefix, &uri), uri].into_iter();
    let wanted = spellings.filter(|uri| subscriptions.iter().any(|it| uri.starts_with(it)));
    wanted
        .map(|uri| Request::new(&update.method, update.params.clone().with("uri", &uri)))
        .collect()
}

/// How much of a URI a template accounts for: its literal text, if all of that is there in order.
pub fn fit(template: &str, uri: &str) -> Option<usize> {
    let mut pieces = template.split('{');
    let start = pieces.next()?;
    let (mut rest, mut matched) = (uri.strip_prefix(start)?, start.len());
    for piece in pieces {
        let literal = piece.split_once('}')?.1;
        rest = rest.split_once(literal)?.1;
        matched += literal.len();
    }
    Some(matched)
}
