//! Makes random tokens, and tells credentials from other text.

use std::ops::Range;

use ring::rand::{SystemRandom, generate};

/// 256 random bits as 64 hex digits.
pub fn random_token() -> String {
    let random = generate::<[u8; 32]>(&SystemRandom::new()).expect("the system has randomness");
    crate::text::hex(&random.expose())
}

/// A credential inside a value.
#[derive(Debug, PartialEq)]
pub struct Credential<'a> {
    /// What the text calls it.
    pub name: &'a str,
    pub range: Range<usize>,
}

/// Variables that describe the machine and not an account.
pub fn is_plain_variable(name: &str) -> bool {
    #[rustfmt::skip]
    const PLAIN: &[&str] = &[
        "HOME", "USER", "LOGNAME", "USERNAME", "PATH", "PWD", "SHELL", "LANG", "TERM", "TZ",
        "HOSTNAME", "TMPDIR", "TMP", "TEMP", "DISPLAY", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
        "PROGRAMFILES", "SYSTEMROOT", "WSL_DISTRO_NAME", "JAVA_HOME", "NVM_DIR", "NVM_BIN", "GOPATH",
        "CARGO_HOME", "VIRTUAL_ENV", "PROJECT_ROOT",
    ];
    PLAIN.contains(&name) || name.starts_with("XDG_") || name.starts_with("LC_")
}

/// Whether a variable, header, flag or parameter of this name holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "token",
        "secret",
        "secrets",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "authorization",
        "cookie",
    ];
    const WORDS: &[&str] = &[
        "key",
        "pat",
        "pass",
        "pw",
        "pwd",
        "auth",
        "bearer",
        "jwt",
        "dsn",
        "sig",
        "signature",
        "creds",
    ];
    /// `TOKEN_FILE` and `AUTH_MODE` are about a credential, and are none.
    const ABOUT: &[&str] = &[
        "file", "path", "dir", "url", "uri", "endpoint", "host", "port", "mode", "type", "method",
        "name", "user", "username", "limit", "ttl", "timeout", "sock", "provider", "var",
    ];
    let mut spaced = String::with_capacity(name.len());
    let mut after_lower = false;
    for c in name.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    let mut words = spaced.split_whitespace();
    words.clone().next_back().is_some_and(|last| !ABOUT.contains(&last))
        && words.any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|end| word.ends_with(end)))
}

/// Whether a name such as `API_KEY` says what a credential is, and not whose.
pub fn is_bare_name(name: &str) -> bool {
    #[rustfmt::skip]
    const GENERIC: &[&str] = &[
        "ACCESS", "ACCOUNT", "ADMIN", "API", "APIKEY", "APITOKEN", "APP", "AUTH", "AUTHORIZATION",
        "BEARER", "BOT", "CLIENT", "COOKIE", "CREDENTIAL", "CREDENTIALS", "CREDS", "DATABASE", "DB",
        "DSN", "ID", "JWT", "KEY", "MCP", "OAUTH", "PASS", "PASSPHRASE", "PASSWD", "PASSWORD", "PAT",
        "PERSONAL", "PRIVATE", "PW", "REFRESH", "SECRET", "SERVER", "SERVICE", "SESSION", "TOKEN",
        "URI", "URL", "USER", "X",
    ];
    name.split(['_', '-']).all(|word| GENERIC.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// The label that `arg` gives to the argument after it: `--token` does, `--token=x` does not.
pub fn flag_label(arg: &str) -> &str {
    let takes_value = arg.starts_with('-') && !arg.contains('=') && !arg.starts_with("--no-");
    if takes_value { arg } else { "" }
}

/// The credentials in `value`, in order. `label` is the name or flag that it stands under.
pub fn find<'a>(label: &'a str, value: &'a str) -> Vec<Credential<'a>> {
    let is_next_flag = label.starts_with('-') && value.starts_with("--");
    if !is_next_flag && !label.is_empty() && is_credential_name(label) {
        return credential(label, value, 0..value.len()).into_iter().collect();
    }
    let is_script = ["-c", "-lc", "-ic"].contains(&label);
    let (mut found, mut at) = (Vec::new(), 0);
    while at < value.len() {
        let length = value[at..].bytes().take_while(|&byte| is_word_byte(byte)).count();
        if length == 0 {
            at = value.ceil_char_boundary(at + 1);
            continue;
        }
        let next = starting_at(value, at..at + length, is_script);
        at = next.as_ref().map_or(at + length, |it| it.range.end);
        found.extend(next);
    }
    found
}

/// The credentials, and whatever else looks generated, such as a key in a URL's path. For uses
/// where a false alarm costs little.
pub fn suspect<'a>(label: &'a str, value: &'a str) -> Vec<Credential<'a>> {
    let is_random = |text: &str| {
        text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
            run.len() >= 20
                && (2..run.len()).contains(&run.bytes().filter(u8::is_ascii_digit).count())
        })
    };
    let mut found = find(label, value);
    // Paths and pinned versions hold hashes.
    if value.starts_with(['/', '.', '~'])
        || value.contains(['@', '\\']) && !value.starts_with("http")
        || !is_random(value)
    {
        return found;
    }
    let name = if label.is_empty() { "key" } else { label };
    if found.is_empty()
        && value
            .trim_end_matches('=')
            .bytes()
            .all(|byte| is_word_byte(byte) || b"+/".contains(&byte))
    {
        return vec![Credential { name, range: 0..value.len() }];
    }
    let (named, mut start) = (found.len(), 0);
    for word in value.as_bytes().split(|&byte| !is_word_byte(byte)) {
        let range = start..start + word.len();
        start = range.end + 1;
        let after = found[..named].partition_point(|it| it.range.end <= range.start);
        let is_free = found[..named].get(after).is_none_or(|it| it.range.start >= range.end);
        if is_free && value.get(range.clone()).is_some_and(is_random) {
            found.push(Credential { name: "key", range });
        }
    }
    found.sort_by_cached_key(|it| it.range.start);
    found
}

/// The credential that the word at `word` is, or introduces.
fn starting_at(text: &str, word: Range<usize>, is_script: bool) -> Option<Credential<'_>> {
    const ISSUED: &[&str] = &[
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "github_pat_",
        "glpat-",
        "sk-",
        "sk_live_",
        "sk_test_",
        "rk_live_",
        "xoxb-",
        "xoxp-",
        "xapp-",
        "AKIA",
        "AIza",
        "ntn_",
        "hf_",
        "sbp_",
        "eyJ",
    ];
    let (name, rest) = (&text[word.clone()], &text[word.end..]);
    let until = |start: usize, ends: &[char]| {
        start..text[start..].find(ends).map_or(text.len(), |length| start + length)
    };
    if name.len() >= 20 && ISSUED.iter().any(|prefix| name.starts_with(prefix)) {
        return Some(Credential { name: "token", range: word });
    }
    if rest.starts_with("://") {
        let start = word.end + 3;
        let userinfo = userinfo(&text[start..])?;
        // A lone name before the `@` of a web address is a token.
        let skip = userinfo.find(':').map(|at| at + 1).or(name.starts_with("http").then_some(0))?;
        return credential("password", text, start + skip..start + userinfo.len());
    }
    // Go's MySQL driver takes user:password@tcp(host)/database.
    if word.start == 0
        && rest.starts_with(':')
        && let Some(length) = rest.rfind("@tcp(")
    {
        return credential("password", text, word.end + 1..word.end + length);
    }
    // MySQL's clients take -pPASSWORD, where others have a port or the rest of a word.
    if let Some(password) = name.strip_prefix("-p")
        && password.contains(|c: char| c.is_ascii_digit())
        && password.contains(|c: char| c.is_ascii_alphabetic())
        && !rest.starts_with('=')
    {
        return credential("password", text, until(word.start + 2, &[' ']));
    }
    if name == "Bearer" && rest.starts_with(' ') {
        return credential("token", text, until(word.end + 1, &[' ', '"', '\'']));
    }
    // JSON inside a URL.
    const BETWEEN: &str = "%22%3A%22";
    if rest.get(..BETWEEN.len()).is_some_and(|it| it.eq_ignore_ascii_case(BETWEEN))
        && is_credential_name(name)
    {
        let start = word.end + BETWEEN.len();
        let end = text[start..].find("%22").map_or(text.len(), |length| start + length);
        return credential(name.trim_start_matches("22"), text, start..end);
    }
    // NAME=value, Name: value, "name": "value", or --name value in a shell's line.
    let spaced = rest
        .strip_prefix(' ')
        .filter(|next| !flag_label(name).is_empty() && !next.starts_with('-'));
    let value = rest.trim_start_matches(['\\', '"']).strip_prefix(['=', ':']).or(spaced)?;
    let is_tag = rest.starts_with(':') && !value.starts_with(' ') && word.start > 0;
    if is_tag || !is_credential_name(name) {
        return None;
    }
    let start = text.len() - value.trim_start().len();
    let escapes = text[start..].bytes().take_while(|&byte| byte == b'\\').count();
    let inside = start + escapes + 1;
    let range = match text[start + escapes..].chars().next()? {
        '\'' if escapes == 0 => until(inside, &['\'']),
        '"' => inside..inside + string_length(&text[inside..], escapes),
        _ if word.start == 0 && spaced.is_none() && !is_script => start..text.len(),
        _ if rest.starts_with(':') => until(start, &['"', '\'', '\n']),
        _ => until(start, &['&', ';', ' ', '"', '\'', '\n']),
    };
    credential(name, text, range)
}

/// What stands before the `@` of a URL, given from after its `://`.
fn userinfo(url: &str) -> Option<&str> {
    /// It keeps the time linear.
    const REACH: usize = 256;
    let end = url.bytes().position(|byte| matches!(byte, b'/' | b'?' | b' ' | b'"'));
    let authority = &url[..end.unwrap_or(url.len())];
    if let Some((userinfo, _)) = authority.rsplit_once('@') {
        return Some(userinfo);
    }
    // A pasted password may hold a `/` or `?`. Then no port follows the colon.
    let (host, port) = authority.split_once(':')?;
    if host.starts_with('[')
        || port.contains(['{', '\0'])
        || port.bytes().all(|it| it.is_ascii_digit())
    {
        return None;
    }
    let near = url[..url.floor_char_boundary(REACH)].split([' ', '"']).next()?;
    let (userinfo, _) = near.split_once('@')?;
    Some(userinfo)
}

/// The length of a JSON string that a quote with `escapes` backslashes opened. Each time that JSON
/// is encoded again, its backslashes double and every quote gains one.
fn string_length(text: &str, escapes: usize) -> usize {
    let mut backslashes = 0;
    for (at, byte) in text.bytes().enumerate() {
        if byte == b'"' && backslashes % (2 * (escapes + 1)) == escapes {
            return at - escapes;
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    text.len()
}

fn credential<'a>(name: &'a str, text: &str, mut range: Range<usize>) -> Option<Credential<'a>> {
    if let Some((scheme, _)) = text[range.clone()].split_once(' ')
        && ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    {
        range.start += scheme.len() + 1;
    }
    let is_setting = |word: &&str| text[range.clone()].eq_ignore_ascii_case(word);
    // These say where a secret is.
    let rest = &text[range.start..];
    let is_pointer = rest.starts_with("op://") || rest.starts_with("$(") && rest.contains(' ');
    (!is_pointer && !["", "true", "false", "none", "0", "1"].iter().any(is_setting))
        .then_some(Credential { name, range })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

#[cfg(test)]
mod tests {
    #[test]
    fn generated_text_is_suspect_unless_it_is_a_hash() {
        const KEY: &str = "a1B2c3D4e5F6g7H8i9J0kL";
        for (value, expected) in [
            ("KEY+x/y==", &["KEY+x/y=="][..]),
            ("https://h/s/KEY/mcp?token=t", &["KEY", "t"]),
            ("/nix/store/KEY-node/bin/node", &[]),
            ("image@sha256:KEY", &[]),
            ("modelcontextprotocol-server-2026", &[]),
        ] {
            let value = value.replace("KEY", KEY);
            let found = super::suspect("X", &value)
                .into_iter()
                .map(|it| value[it.range].replace(KEY, "KEY"));
            assert_eq!(found.collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn credentials_are_found_and_settings_are_not() {
        for (label, value, expected) in [
            ("PGPASSWORD", "a b", &["a b"][..]),
            ("Authorization", "Bearer abc", &["abc"]),
            ("DB_PW", "abc", &["abc"]),
            ("X-Api-Key", "abc", &["abc"]),
            ("--apiKey", "abc", &["abc"]),
            ("--auth", "--verbose", &[]),
            ("MAX_TOKENS", "100", &[]),
            ("TOKEN_FILE", "/run/token", &[]),
            ("USE_AUTH", "true", &[]),
            ("KEYBOARD", "us", &[]),
            ("", "--api-key=a&b c", &["a&b c"]),
            ("--header", "Authorization: Basic YTpi", &["YTpi"]),
            ("DATABASE_URL", "postgres://me:p@ss@db:5432/x", &["p@ss"]),
            ("", "mongodb+srv://me:a/b?c@db/x", &["a/b?c"]),
            ("", "me:a@b@tcp(db:3306)/x", &["a@b"]),
            ("", r#"{"password": "a\"b\\", "v": "1"}"#, &[r#"a\"b\\"#]),
            ("", "http://[::1]/@me http://h:80/@me http://h:${PORT}/@me", &[]),
            ("", "ssh://git@host/repo", &[]),
            ("", "https://h/mcp?v=1&api_key=abc&token=d", &["abc", "d"]),
            ("", "https://auth.example.com:8443/mcp", &[]),
            ("", "ghcr.io/acme/auth:latest", &[]),
            ("HEADERS", r#"{"Authorization": "Bearer é", "V": "1"}"#, &["é"]),
            ("", r#""{\"apiKey\": \"a\\\"b\", \"v\": 1}""#, &[r#"a\\\"b"#]),
            ("", r#"{\\\"token\\\":\\\"abc\\\"}"#, &["abc"]),
            ("", "https://h?c=%7B%22apiKey%22%3A%22abc%22%7D", &["abc"]),
            ("TOKEN", "op://vault/item/field", &[]),
            ("-c", "TOKEN=$(gh auth token) run", &[]),
            ("-c", "API_KEY=abc exec run", &["abc"]),
            ("", "-pS3cret!", &["S3cret!"]),
            ("-c", "run -p8080:80 -port -python3=x", &[]),
            ("-c", "run --token abc --quiet", &["abc"]),
            ("", "Server=db;Password=abc;Port=1", &["abc"]),
            ("", "ghp_0123456789abcdefghij", &["ghp_0123456789abcdefghij"]),
        ] {
            let found = super::find(label, value).into_iter().map(|it| &value[it.range]);
            assert_eq!(found.collect::<Vec<_>>(), expected, "{label} {value}");
        }
    }
}
