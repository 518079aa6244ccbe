//! Following the references that a server gives, without ever leaving its origin.

use ureq::http::Uri;

/// `reference` as seen from `base`, unless it leads to another origin.
pub fn resolve(base: &str, reference: &str) -> Option<String> {
    let base: Uri = base.parse().ok()?;
    let origin = format!("{}://{}", base.scheme_str()?, base.authority()?);
    let is_absolute = reference.split(['/', '?']).next().is_some_and(|first| first.ends_with(':'));
    let resolved = match reference.as_bytes() {
        _ if is_absolute => reference.to_owned(),
        [] | [b'#', ..] => base.to_string(),
        [b'/', b'/', ..] => format!("{}:{reference}", base.scheme_str()?),
        [b'/', ..] => format!("{origin}{reference}"),
        [b'?', ..] => format!("{origin}{}{reference}", base.path()),
        _ => format!("{origin}{}", beside(base.path(), reference)),
    };
    let place = |uri: &Uri| {
        (uri.scheme().cloned(), uri.host().map(str::to_ascii_lowercase), net::port(uri))
    };
    (place(&resolved.parse().ok()?) == place(&base)).then_some(resolved)
}

/// Follows a relative path, with the `./` and `../` that it starts with.
fn beside(path: &str, mut reference: &str) -> String {
    let parent = |path| str::rsplit_once(path, '/').map_or("", |(parent, _)| parent);
    let mut folder = parent(path);
    while let Some((dots @ ("." | ".."), rest)) = reference.split_once('/') {
        (folder, reference) = (if dots == ".." { parent(folder) } else { folder }, rest);
    }
    format!("{folder}/{reference}")
}

pub fn path_of(url: &str) -> String {
    url.parse().map_or_else(|_| "/".into(), |uri: Uri| uri.path().into())
}

/// Such a redirect is for good, though it is sent as a temporary one.
pub fn differ_by_a_slash(one: &str, other: &str) -> bool {
    let parts = |url| {
        let (place, query) = str::split_once(url, '?').unwrap_or((url, ""));
        (place.trim_end_matches('/'), query)
    };
    parts(one) == parts(other)
}

#[cfg(test)]
mod tests {
    #[test]
    fn references_stay_on_the_origin() {
        let resolve = |reference| super::resolve("https://host/a/sse?key=1", reference);
        assert_eq!(resolve("/m?s=http://x").unwrap(), "https://host/m?s=http://x");
        assert_eq!(resolve("m?s=1").unwrap(), "https://host/a/m?s=1");
        assert_eq!(resolve("./m").unwrap(), "https://host/a/m");
        assert_eq!(resolve("../../m?s=../").unwrap(), "https://host/m?s=../");
        assert_eq!(resolve("").unwrap(), "https://host/a/sse?key=1");
        assert_eq!(resolve("?s=1").unwrap(), "https://host/a/sse?s=1");
        assert_eq!(resolve("https://HOST:443/m").unwrap(), "https://HOST:443/m");
        for foreign in [
            "//other/m",
            "https://other/m",
            "http://host/m",
            "https://host:1/m",
            "https://host@other/m",
        ] {
            assert_eq!(resolve(foreign), None, "{foreign}");
        }
    }
}
