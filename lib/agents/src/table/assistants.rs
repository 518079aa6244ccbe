//! Desktop apps and assistants that are not for code alone.

use config::Transport;
use document::Syntax;

use super::common::*;
use crate::row::Row;
use crate::shape::{CommandStyle, Endpoint, Names, Shape, Tools};
use crate::variables::{Quirk, Variables};

pub const CLAUDE_DESKTOP: Row = Row {
    name: "claude-desktop",
    always: true,
    user: &[("<app>/Claude", "claude_desktop_config.json")],
    windows: &[
        ("<local>/Packages/Claude_*", "LocalCache/Roaming/Claude/claude_desktop_config.json"),
        ("<app>/Claude", "claude_desktop_config.json"),
    ],
    has_folder: false,
    shape: Shape { reads_bom: false, http: None, sse: None, tools: Tools::Removed, ..PLAIN },
    ..ROW
};

pub const LM_STUDIO: Row = Row {
    name: "lm-studio",
    user: &[
        ("@.lmstudio-home-pointer", "mcp.json"),
        ("~/.lmstudio", "mcp.json"),
        ("~/.cache/lm-studio", "mcp.json"),
    ],
    has_folder: false,
    shape: Shape { sse: None, ..PLAIN },
    ..ROW
};

pub const OPENCLAW: Row = Row {
    name: "openclaw",
    user: &[
        ("$OPENCLAW_CONFIG_PATH", ""),
        ("$OPENCLAW_STATE_DIR", "openclaw.json"),
        ("$OPENCLAW_HOME/.openclaw", "openclaw.json"),
        ("~/.openclaw", "openclaw.json"),
    ],
    has_folder: false,
    shape: Shape {
        syntax: Syntax::Json5,
        key: &["mcp", "servers"],
        drops_env: OPENCLAW_DROPS,
        cwd: true,
        http: typed("streamable-http"),
        bare_url: Some(Transport::Sse),
        tools: Tools::Nested("toolFilter"),
        startup_timeout: milliseconds("connectionTimeoutMs"),
        timeout: milliseconds("requestTimeoutMs"),
        inherits_env: false,
        variables: Some(Variables { defaults: false, quirk: Quirk::Capitals, ..BRACES }),
        ..TRANSPORT
    },
    ..ROW
};

pub const GOOSE: Row = Row {
    name: "goose",
    user: &[("$GOOSE_PATH_ROOT/config", "config.yaml"), ("<config>/goose", "config.yaml")],
    windows: &[
        ("$GOOSE_PATH_ROOT/config", "config.yaml"),
        ("<app>/Block/goose/config", "config.yaml"),
    ],
    shape: Shape {
        syntax: Syntax::Yaml,
        key: &["extensions"],
        names: Names::Except(GOOSE_EXTENSIONS),
        command_key: "cmd",
        command: CommandStyle::WithArgs,
        env: "envs",
        drops_env: GOOSE_DROPS,
        cwd: true,
        http: Some(Endpoint { kind: Some("streamable_http"), url_key: "uri" }),
        sse: None,
        tools: Tools::NonEmpty("available_tools"),
        timeout: seconds("timeout"),
        required: &[("enabled", "true"), ("description", "\"\"")],
        name_key: Some("name"),
        builtin_types: &["builtin", "platform", "frontend", "inline_python"],
        ..TYPED
    },
    ..ROW
};

pub const HERMES: Row = Row {
    name: "hermes",
    user: &[("$HERMES_HOME", "config.yaml"), ("~/.hermes", "config.yaml")],
    windows: &[("$HERMES_HOME", "config.yaml"), ("<local>/hermes", "config.yaml")],
    shape: Shape {
        syntax: Syntax::Yaml,
        key: &["mcp_servers"],
        tools: Tools::Nested("tools"),
        startup_timeout: seconds("connect_timeout"),
        timeout: seconds("timeout"),
        inherits_env: false,
        variables: Some(Variables { defaults: false, ..BRACES }),
        ..TRANSPORT
    },
    ..ROW
};

/// Its own extensions, which a server of the same name would replace.
#[rustfmt::skip]
const GOOSE_EXTENSIONS: &[&str] = &[
    "apps", "autovisualiser", "chatrecall", "code_execution", "computercontroller", "developer",
    "extensionmanager", "memory", "summon", "todo", "tom", "tutorial",
];

#[rustfmt::skip]
const GOOSE_DROPS: &[&str] = &[
    "APPINIT_DLLS", "CLASSPATH", "COMSPEC", "DYLD_*", "GEM_*", "GO111MODULE", "GOROOT", "HOMEDRIVE",
    "HOMEPATH", "LD_*", "LOCALAPPDATA", "NODE_OPTIONS", "PATH", "PATHEXT", "PYTHONHOME", "PYTHONPATH",
    "RUBYOPT", "SESSIONNAME", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE", "WINDIR",
];

/// Its list has over 200 names. These are the families that servers are known to need.
#[rustfmt::skip]
const OPENCLAW_DROPS: &[&str] = &[
    "ANSIBLE_*", "AWS_CONTAINER_*", "BROWSER", "BUN_*", "CARGO_*", "CLASSPATH", "CONDA_*", "DENO_DIR",
    "DOTNET_*", "DYLD_*", "EDITOR", "ENV", "GEM_*", "GIT_*", "GOFLAGS", "GOPATH", "GOPRIVATE", "GOPROXY",
    "HELM_*", "JAVA_*", "LD_*", "NODE_OPTIONS", "NODE_PATH", "OPENSSL_*", "PERL5*", "PIP_*",
    "PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "PYTHONUSERBASE", "RUBY*", "SHELL", "TF_CLI_*", "UV_*",
    "VIRTUAL_ENV",
];
