//! What several rows have in common.

use std::time::Duration;

use config::{Field, Transport};
use document::Syntax;

use crate::row::Row;
use crate::shape::{CommandStyle, Endpoint, Names, Shape, Timeout, Tools};
use crate::variables::{Quirk, Variables};

pub const fn untyped(url_key: &'static str) -> Option<Endpoint> {
    Some(Endpoint { kind: None, url_key })
}

pub const fn typed(kind: &'static str) -> Option<Endpoint> {
    Some(Endpoint { kind: Some(kind), url_key: "url" })
}

pub const fn seconds(key: &'static str) -> Option<Timeout> {
    Some(Timeout { key, unit: Duration::from_secs(1) })
}

pub const fn milliseconds(key: &'static str) -> Option<Timeout> {
    Some(Timeout { key, unit: Duration::from_millis(1) })
}

/// `{command, args, env}` or `{url, headers}`; the agent finds the transport by itself.
pub const PLAIN: Shape = Shape {
    syntax: Syntax::Json,
    key: &["mcpServers"],
    reads_bom: true,
    names: Names::Any,
    type_key: "type",
    stdio: None,
    command_key: "command",
    command: CommandStyle::Plain,
    env: "env",
    drops_env: &[],
    cwd: false,
    cwd_key: "cwd",
    http: untyped("url"),
    sse: untyped("url"),
    bare_url: None,
    headers: (None, "headers"),
    tools: Tools::None,
    deny_tools: None,
    startup_timeout: None,
    timeout: None,
    env_file: None,
    headers_command: None,
    inherits_env: true,
    remote_only: &[],
    not_with_headers: &[],
    required: &[],
    name_key: None,
    builtin_types: &[],
    merges_scopes: false,
    stays_private: true,
    variables: None,
    hazards: &[],
};
pub const TYPED: Shape = Shape {
    stdio: Some("stdio"),
    http: typed("http"),
    sse: typed("sse"),
    bare_url: Some(Transport::Http),
    ..PLAIN
};
/// Only an SSE server says what it is.
pub const TRANSPORT: Shape =
    Shape { type_key: "transport", stdio: None, http: untyped("url"), ..TYPED };
pub const CLAUDE_FORM: Shape = Shape {
    timeout: milliseconds("timeout"),
    headers_command: Some("headersHelper"),
    names: Names::Except(&["workspace"]),
    tools: Tools::Removed,
    variables: Some(Variables {
        quirk: Quirk::Withholds(&[
            "ANTHROPIC_",
            "CLAUDE_CODE_",
            "AZURE_CLIENT_SECRET",
            "NPM_TOKEN",
            "NODE_AUTH_TOKEN",
            "PYPI_TOKEN",
            "CARGO_REGISTRY_TOKEN",
        ]),
        ..BRACES
    }),
    ..TYPED
};
pub const CODEX_FORM: Shape = Shape {
    syntax: Syntax::Toml,
    key: &["mcp_servers"],
    names: Names::Only("_:@/.-"),
    cwd: true,
    sse: None,
    headers: (None, "http_headers"),
    tools: Tools::Key("enabled_tools"),
    remote_only: &[
        "auth",
        "oauth",
        "oauth_resource",
        "bearer_token",
        "http_headers_helper",
        "http_headers_helper_env_vars",
    ],
    deny_tools: Some("disabled_tools"),
    startup_timeout: seconds("startup_timeout_sec"),
    timeout: seconds("tool_timeout_sec"),
    inherits_env: false,
    variables: Some(Variables { defaults: false, quirk: Quirk::ByName, ..IN_TABLES }),
    ..PLAIN
};
pub const COPILOT_FORM: Shape = Shape {
    stdio: Some("local"),
    cwd: true,
    tools: Tools::Wildcard,
    timeout: milliseconds("timeout"),
    variables: Some(Variables { bare: true, ..BRACES }),
    ..TYPED
};
pub const OPENCODE_FORM: Shape = Shape {
    key: &["mcp"],
    stdio: Some("local"),
    command: CommandStyle::List,
    env: "environment",
    cwd: true,
    http: typed("remote"),
    sse: typed("remote"),
    timeout: milliseconds("timeout"),
    variables: Some(PASTED),
    ..PLAIN
};

pub const BRACES: Variables = Variables {
    open: "${",
    bare: false,
    defaults: true,
    folder: None,
    fields: &[Field::Command, Field::Arg, Field::Env, Field::Url, Field::Header],
    anywhere: true,
    quirk: Quirk::None,
};
pub const PREFIXED: Variables = Variables { open: "${env:", defaults: false, ..BRACES };
pub const EDITOR: Variables =
    Variables { folder: Some("${workspaceFolder}"), quirk: Quirk::Patterns, ..PREFIXED };
pub const PASTED: Variables = Variables { open: "{env:", quirk: Quirk::BeforeParsing, ..PREFIXED };
pub const IN_TABLES: Variables =
    Variables { fields: &[Field::Env, Field::Header], anywhere: false, ..BRACES };
pub const DOLLARS: Variables =
    Variables { bare: true, defaults: false, anywhere: true, quirk: Quirk::AnyDollar, ..IN_TABLES };

pub const ROW: Row = Row {
    name: "",
    always: false,
    project: &[],
    user: &[],
    windows: &[],
    found_by: None,
    companion: None,
    local_scope: None,
    has_folder: true,
    needs_trust: &[],
    also_reads: &[],
    shape: PLAIN,
    project_shape: None,
};
