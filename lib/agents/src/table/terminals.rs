//! Coding agents for the terminal.

use config::{Field, Scope, Transport};
use document::Syntax;

use super::common::*;
use crate::hazard::Hazard;
use crate::row::{Companion, Row};
use crate::shape::{CommandStyle, Names, Shape, Tools};
use crate::variables::{Quirk, Variables};

pub const COPILOT_CLI: Row = Row {
    name: "copilot-cli",
    always: true,
    project: &[".copilot/mcp-config.json"],
    user: &[("$COPILOT_HOME", "mcp-config.json"), ("~/.copilot", "mcp-config.json")],
    companion: Some(Companion {
        path: ".mcp.json",
        hides: ".github/mcp.json",
        // Claude Code skips a `local` server, and a remote one with `tools`.
        shape: Shape { stdio: Some("stdio"), tools: Tools::StdioOnly, ..COPILOT_FORM },
    }),
    shape: COPILOT_FORM,
    ..ROW
};

pub const CLAUDE_CODE: Row = Row {
    name: "claude-code",
    always: true,
    project: &[".mcp.json"],
    user: &[("$CLAUDE_CONFIG_DIR", ".claude.json"), ("~", ".claude.json")],
    local_scope: Some("projects"),
    shape: CLAUDE_FORM,
    ..ROW
};

pub const CODEX: Row = Row {
    name: "codex",
    project: &[".codex/config.toml"],
    user: &[("$CODEX_HOME", "config.toml"), ("~/.codex", "config.toml")],
    needs_trust: &[Scope::Project],
    shape: Shape { merges_scopes: true, ..CODEX_FORM },
    ..ROW
};

pub const GEMINI_CLI: Row = Row {
    name: "gemini-cli",
    project: &[".gemini/settings.json"],
    user: &[("$GEMINI_CLI_HOME/.gemini", "settings.json"), ("~/.gemini", "settings.json")],
    needs_trust: &[Scope::Project, Scope::User],
    shape: Shape {
        reads_bom: false,
        stdio: None,
        drops_env: GEMINI_DROPS,
        cwd: true,
        bare_url: None,
        deny_tools: Some("excludeTools"),
        timeout: milliseconds("timeout"),
        inherits_env: false,
        tools: Tools::Key("includeTools"),
        variables: Some(Variables { bare: true, quirk: Quirk::Twice, ..BRACES }),
        ..TYPED
    },
    ..ROW
};

pub const QWEN_CODE: Row = Row {
    name: "qwen-code",
    project: &[".qwen/settings.json"],
    user: &[("$QWEN_HOME", "settings.json"), ("~/.qwen", "settings.json")],
    shape: Shape {
        cwd: true,
        bare_url: Some(Transport::Sse),
        deny_tools: Some("excludeTools"),
        timeout: milliseconds("timeout"),
        http: untyped("httpUrl"),
        stays_private: false,
        tools: Tools::Key("includeTools"),
        variables: Some(Variables { bare: true, defaults: false, ..BRACES }),
        ..PLAIN
    },
    ..ROW
};

pub const OPENCODE: Row = Row {
    name: "opencode",
    project: &["opencode.json", "opencode.jsonc"],
    user: &[
        ("$OPENCODE_CONFIG", ""),
        ("$OPENCODE_CONFIG_DIR", "opencode.json"),
        ("$OPENCODE_CONFIG_DIR", "opencode.jsonc"),
        ("<xdg>/opencode", "opencode.json"),
        ("<xdg>/opencode", "opencode.jsonc"),
    ],
    shape: OPENCODE_FORM,
    ..ROW
};

pub const KILO_CODE: Row = Row {
    name: "kilo-code",
    project: &["kilo.json", "kilo.jsonc", ".kilo/kilo.jsonc"],
    user: &[("<xdg>/kilo", "kilo.json"), ("<xdg>/kilo", "kilo.jsonc")],
    shape: Shape { cwd: false, ..OPENCODE_FORM },
    // One reference makes it skip the whole file.
    project_shape: Some(Shape {
        cwd: false,
        variables: Some(Variables { fields: &[], ..PASTED }),
        ..OPENCODE_FORM
    }),
    ..ROW
};

pub const DROID: Row = Row {
    name: "droid",
    project: &[".factory/mcp.json"],
    user: &[("$FACTORY_HOME_OVERRIDE/.factory", "mcp.json"), ("~/.factory", "mcp.json")],
    shape: Shape {
        reads_bom: false,
        deny_tools: Some("disabledTools"),
        startup_timeout: milliseconds("connectTimeout"),
        timeout: milliseconds("timeout"),
        tools: Tools::Key("enabledTools"),
        variables: Some(IN_TABLES),
        ..TYPED
    },
    ..ROW
};

pub const AMP: Row = Row {
    name: "amp",
    project: &[".amp/settings.json", ".amp/settings.jsonc"],
    user: &[
        ("$AMP_SETTINGS_FILE", ""),
        ("<xdg>/amp", "settings.json"),
        ("<xdg>/amp", "settings.jsonc"),
    ],
    shape: Shape {
        key: &["amp.mcpServers"],
        reads_bom: false,
        variables: Some(Variables { defaults: false, ..BRACES }),
        ..PLAIN
    },
    ..ROW
};

pub const DEVIN: Row = Row {
    name: "devin",
    project: &[".devin/mcp_config.json"],
    user: &[("~/.config/devin", "mcp_config.json")],
    windows: &[("<app>/devin", "mcp_config.json")],
    shape: Shape {
        deny_tools: Some("disabledTools"),
        type_key: "transport",
        http: typed("http"),
        sse: None,
        ..PLAIN
    },
    ..ROW
};

pub const PI: Row = Row {
    name: "pi",
    project: &[".pi/mcp.json"],
    user: &[("$PI_CODING_AGENT_DIR", "mcp.json"), ("~/.pi/agent", "mcp.json")],
    shape: Shape {
        syntax: Syntax::StrictJson,
        names: Names::Folded,
        cwd: true,
        sse: None,
        timeout: seconds("timeout"),
        variables: Some(Variables { anywhere: false, ..DOLLARS }),
        hazards: &[Hazard::Tilde, Hazard::Bang],
        ..PLAIN
    },
    ..ROW
};

pub const WARP: Row = Row {
    name: "warp",
    project: &[".warp/.mcp.json", ".agents/.mcp.json"],
    user: &[("~/.warp", ".mcp.json")],
    also_reads: &[
        ("claude-code", Scope::Project),
        ("claude-code", Scope::User),
        ("codex", Scope::Project),
        ("codex", Scope::User),
    ],
    shape: Shape {
        cwd: true,
        cwd_key: "working_directory",
        variables: Some(Variables { defaults: false, quirk: Quirk::BeforeParsing, ..BRACES }),
        ..PLAIN
    },
    ..ROW
};

pub const GROK: Row = Row {
    name: "grok",
    project: &[".grok/config.toml"],
    user: &[("$GROK_HOME", "config.toml"), ("~/.grok", "config.toml")],
    also_reads: &[
        ("claude-code", Scope::Project),
        ("claude-code", Scope::User),
        ("cursor", Scope::Project),
        ("cursor", Scope::User),
    ],
    shape: Shape {
        syntax: Syntax::Toml,
        key: &["mcp_servers"],
        names: Names::Identifier,
        sse: None,
        startup_timeout: seconds("startup_timeout_sec"),
        timeout: seconds("tool_timeout_sec"),
        variables: Some(Variables { bare: true, quirk: Quirk::AnyDollar, ..BRACES }),
        ..PLAIN
    },
    ..ROW
};

pub const KIMI_CODE: Row = Row {
    name: "kimi-code",
    project: &[".kimi-code/mcp.json"],
    user: &[("$KIMI_CODE_HOME", "mcp.json"), ("~/.kimi-code", "mcp.json")],
    also_reads: &[("claude-code", Scope::Project)],
    shape: Shape {
        syntax: Syntax::StrictJson,
        reads_bom: false,
        cwd: true,
        tools: Tools::Key("enabledTools"),
        deny_tools: Some("disabledTools"),
        startup_timeout: milliseconds("startupTimeoutMs"),
        timeout: milliseconds("toolTimeoutMs"),
        ..TRANSPORT
    },
    ..ROW
};

pub const MISTRAL_VIBE: Row = Row {
    name: "mistral-vibe",
    project: &[".vibe/config.toml"],
    user: &[("$VIBE_HOME", "config.toml"), ("~/.vibe", "config.toml")],
    shape: Shape {
        syntax: Syntax::TomlList,
        key: &["mcp_servers"],
        reads_bom: false,
        names: Names::Only("_-"),
        stdio: Some("stdio"),
        // It would split a command that is text.
        command: CommandStyle::List,
        cwd: true,
        http: typed("streamable-http"),
        sse: None,
        deny_tools: Some("disabled_tools"),
        startup_timeout: seconds("startup_timeout_sec"),
        timeout: seconds("tool_timeout_sec"),
        inherits_env: false,
        not_with_headers: &["auth"],
        ..TRANSPORT
    },
    ..ROW
};

pub const AUGGIE: Row = Row {
    name: "auggie",
    project: &[".augment/settings.json"],
    user: &[("~/.augment", "settings.json")],
    shape: Shape {
        reads_bom: false,
        stdio: None,
        command: CommandStyle::Shell,
        cwd: true,
        inherits_env: false,
        variables: Some(Variables { fields: &[Field::Env, Field::Url], ..BRACES }),
        hazards: &[Hazard::Shell],
        ..TYPED
    },
    ..ROW
};

pub const CRUSH: Row = Row {
    name: "crush",
    project: &["crush.json"],
    user: &[("$CRUSH_GLOBAL_CONFIG", "crush.json"), ("<xdg>/crush", "crush.json")],
    shape: Shape {
        syntax: Syntax::StrictJson,
        key: &["mcp"],
        reads_bom: false,
        deny_tools: Some("disabled_tools"),
        startup_timeout: seconds("timeout"),
        variables: Some(DOLLARS),
        hazards: &[Hazard::Backticks],
        ..TYPED
    },
    ..ROW
};

pub const ROVO_DEV: Row = Row {
    name: "rovo-dev",
    user: &[("~/.rovodev", "mcp.json")],
    shape: Shape { type_key: "transport", ..TYPED },
    ..ROW
};

#[rustfmt::skip]
const GEMINI_DROPS: &[&str] = &[
    "BASH_ENV", "CLASSPATH", "CORECLR_*", "DOTNET_STARTUP_HOOKS", "DYLD_*", "ELECTRON_RUN_AS_NODE",
    "ENV", "JAVA_TOOL_OPTIONS", "LD_*", "NODE_CLI_FLAGS", "NODE_OPTIONS", "NODE_PATH", "PERL5*",
    "PYTHONPATH", "PYTHONSTARTUP", "RUBYLIB", "RUBYOPT", "_FORCE_NODE_OPTIONS", "_JAVA_OPTIONS",
];
