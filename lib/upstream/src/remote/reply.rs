//! Reading a response's body. Limits count its bytes after decompression.

use std::io::{self, BufReader, Read};

use mcp::backpressure::{Charge, Charged};
use mcp::{Error, MAX_MESSAGE_BYTES, sse};
use ureq::http::Response;
use ureq::{Body, BodyReader};

/// Of a body that holds no result.
const MAX_SHORT_BYTES: u64 = 64 << 10;

/// The start of a refusal or an acknowledgement. Reading it frees its connection for reuse.
pub fn start(body: Body) -> Vec<u8> {
    let mut start = Vec::new();
    // The status alone says enough.
    let _ = body.into_reader().take(MAX_SHORT_BYTES).read_to_end(&mut start);
    start
}

/// A body that is one message or batch.
pub fn whole(body: Body) -> io::Result<(Vec<u8>, Charge)> {
    let mut json = Vec::with_capacity(body.content_length().unwrap_or(0).min(1 << 20) as usize);
    let mut body = Charged::new(body.into_reader());
    body.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut json)?;
    if json.len() > MAX_MESSAGE_BYTES {
        return Err(io::Error::other(Error::too_large()));
    }
    Ok((json, body.take_charge()))
}

pub fn is_event_stream(response: &Response<Body>) -> bool {
    response.body().mime_type().is_some_and(|kind| kind.eq_ignore_ascii_case(sse::CONTENT_TYPE))
}

pub type Events = sse::Reader<BufReader<Charged<BodyReader<'static>>>>;

pub fn events(body: Body) -> Events {
    sse::Reader::new(BufReader::with_capacity(32 << 10, Charged::new(body.into_reader())))
}

pub fn next_event(events: &mut Events) -> io::Result<Option<(sse::Event, Charge)>> {
    Ok(events.next_event()?.map(|event| (event, events.input.get_mut().take_charge())))
}

/// Whether reading failed on a message over the limit, as it would again.
pub fn is_too_large(cause: &io::Error) -> bool {
    cause.get_ref().is_some_and(|inner| inner.is::<Error>())
}

pub fn describe(cause: &io::Error) -> String {
    if is_too_large(cause) {
        format!("the reply was dropped: {cause}")
    } else {
        format!("the reply broke off: {cause}")
    }
}

/// A compression other than gzip, which is undone as the body is read.
pub fn unknown_encoding(response: &Response<Body>) -> Option<&'static str> {
    let encoding = response.headers().get("Content-Encoding")?.to_str().ok()?;
    ["br", "deflate", "zstd"].into_iter().find(|known| encoding.eq_ignore_ascii_case(known))
}
