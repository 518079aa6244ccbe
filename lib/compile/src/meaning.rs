//! Servers as the config writes them, and in a form in which equal ones compare equal.

use std::time::Duration;

use config::template::{self, FOLDER, Piece};
use config::{Auth, Connection, Server, paths};
use document::Map;
use serde_json::{Value, json};

/// The keys that an agent's entry can tell of, without those that have their default.
pub fn table_of(server: &Server, enabled: bool) -> Map {
    let table =
        |pairs: &[(String, String)]| (!pairs.is_empty()).then(|| pairs.iter().cloned().collect());
    let list = |words: &[String]| (!words.is_empty()).then(|| words.into());
    let text = |text: &Option<String>| text.as_deref().map(Value::from);
    let mut fields = vec![("type", Some(server.connection.kind().into()))];
    match &server.connection {
        Connection::Stdio(process) => fields.extend([
            ("command", Some(process.command.as_str().into())),
            ("args", list(&process.args)),
            ("cwd", text(&process.cwd)),
            ("env", table(&process.env)),
            ("pass_env", list(&process.pass_env)),
        ]),
        Connection::Remote(remote) => fields.extend([
            ("url", Some(remote.url.as_str().into())),
            ("headers", table(&remote.headers)),
            ("headers_command", list(&remote.headers_command)),
            ("auth", remote.auth.as_ref().map(auth_table)),
        ]),
        Connection::Builtin(name) => fields.push(("builtin", Some(name.as_str().into()))),
    }
    fields.extend([
        ("env_file", text(&server.env_file)),
        ("tools", server.tool_filter().map(Value::from)),
        ("deny_tools", list(&server.deny_tools)),
        ("startup_timeout", server.startup_timeout.map(seconds)),
        ("timeout", server.timeout.map(seconds)),
        ("windows", server.windows.then_some(true.into())),
        ("enabled", (!enabled).then_some(false.into())),
    ]);
    present(fields)
}

/// For each key of [`table_of`] that a server of this kind may lack, the value that says so.
pub fn defaults(connection: &Connection) -> Map {
    let own = match connection {
        Connection::Stdio(_) => {
            json!({"args": [], "cwd": "", "env": {}, "pass_env": [], "windows": false})
        }
        _ => json!({"headers": {}, "headers_command": [], "auth": false}),
    };
    let common = json!({
        "env_file": "", "tools": ["*"], "deny_tools": [], "startup_timeout": 0, "timeout": 0,
        "enabled": true,
    });
    [own, common].iter().filter_map(Value::as_object).flat_map(Map::clone).collect()
}

/// What a server of templates would run. A variable for which `value_of` has nothing stays one.
pub fn meaning(server: &Server, enabled: bool, value_of: impl Fn(&str) -> Option<String>) -> Map {
    let mut server = server.clone();
    if let Connection::Stdio(process) = &mut server.connection {
        let is_passed_on = |(name, value): &mut (String, String)| {
            matches!(template::variable(value), Some((Piece::Variable { name: it, default: None }, length))
                if it == name && length == value.len() && value_of(name).is_none())
        };
        process.pass_env.extend(process.env.extract_if(.., is_passed_on).map(|(name, _)| name));
        process.pass_env.sort();
    }
    server.each_value(|field, _, value| {
        if value.contains('$') {
            *value = String::from_iter(template::pieces(value).map(|piece| match piece {
                Piece::Text(text) => text.to_owned(),
                Piece::Variable { name, default } => {
                    let value = Some(name).filter(|name| *name != FOLDER).and_then(&value_of);
                    value.unwrap_or_else(|| {
                        format!("\0{name}{}\0", default.map_or("".into(), |it| format!(":{it}")))
                    })
                }
            }));
        }
        if field.is_path() && value.starts_with('~') {
            *value = paths::untilde(value).display().to_string();
        }
    });
    table_of(&server, enabled)
}

fn auth_table(auth: &Auth) -> Value {
    let text = |text: &Option<String>| text.as_deref().map(Value::from);
    match auth {
        Auth::Aws(aws) => json!({"aws": present(vec![
            ("service", Some(aws.service.as_str().into())),
            ("region", text(&aws.region)),
            ("profile", text(&aws.profile)),
        ])}),
        Auth::OAuth(oauth) => {
            let params =
                oauth.params.iter().map(|(name, it)| (name, text(it).unwrap_or(false.into())));
            json!({"oauth": present(vec![
                ("client_id", text(&oauth.client_id)),
                ("client_secret", text(&oauth.client_secret)),
                ("client_metadata_url", text(&oauth.client_metadata_url)),
                ("scopes", (!oauth.scopes.is_empty()).then(|| oauth.scopes.clone().into())),
                ("callback_port", oauth.callback_port.map(Value::from)),
                ("redirect_uri", text(&oauth.redirect_uri)),
                ("issuer", text(&oauth.issuer)),
                ("params", (!oauth.params.is_empty()).then(|| params.collect())),
                ("grant", (oauth.grant != Default::default()).then(|| oauth.grant.to_string().into())),
            ])})
        }
    }
}

fn seconds(limit: Duration) -> Value {
    if limit.subsec_nanos() == 0 { limit.as_secs().into() } else { limit.as_secs_f64().into() }
}

fn present(fields: Vec<(&str, Option<Value>)>) -> Map {
    fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}
