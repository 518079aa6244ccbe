//! How a call ended, and what may be said of it where.

use activity::Outcome;
use mcp::{Error, Object};

/// `None` for a call that waits for input: it ends when it is repeated.
pub fn of(reply: &mcp::Outcome) -> Option<Outcome> {
    Some(match reply {
        Ok(result) if result.get("isError") == Some(true) => Outcome::ToolError,
        Ok(_) => Outcome::Ok,
        Err(Error { needs: Some(_), .. }) => return None,
        Err(Error { code: Error::UNAVAILABLE, .. }) => Outcome::Unavailable,
        Err(Error { code: Error::CANCELLED, .. }) => Outcome::Cancelled,
        Err(_) => Outcome::Error,
    })
}

/// Whether the server has answered, if only by refusing to open.
pub fn is_answer(reply: &mcp::Outcome) -> bool {
    let is_servers = |it: &Error| !it.is_ours || it.message.starts_with(upstream::REFUSED_OPENING);
    reply.as_ref().err().is_none_or(is_servers)
}

/// Why a call failed, in our own words only, since a server's may repeat the arguments.
pub fn cause(reply: &mcp::Outcome) -> String {
    match reply {
        Ok(_) => "the tool reported an error".into(),
        Err(error @ Error { code: Error::UNAVAILABLE, is_ours: true, .. }) => {
            upstream::without_quotes(&error.message)
        }
        Err(error) => format!("error {}{}", error.code, meaning(error.code)),
    }
}

fn meaning(code: i64) -> &'static str {
    match code {
        Error::METHOD_NOT_FOUND => ", method not found",
        Error::INVALID_PARAMS => ", unknown name or invalid parameters",
        Error::UNAVAILABLE => ", no answer from the server behind it",
        Error::INTERNAL => ", internal error",
        Error::RESOURCE_NOT_FOUND => ", resource not found",
        Error::MISSING_CAPABILITY => ", the client lacks a capability",
        _ => "",
    }
}

/// What the client was told of a failure.
pub fn message(reply: &mcp::Outcome) -> String {
    match reply {
        Ok(result) => {
            let content = result.get::<Vec<Object>>("content").unwrap_or_default();
            content.iter().find_map(|item| item.get("text")).unwrap_or_else(|| cause(reply))
        }
        Err(error) => error.message.clone(),
    }
}
