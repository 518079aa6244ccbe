//! Editors, and the agents that live in them.

use config::{Field, Scope, Transport};
use document::Syntax;

use super::common::*;
use crate::hazard::Hazard;
use crate::row::Row;
use crate::shape::{CommandStyle, Shape, Tools};
use crate::variables::{Quirk, Variables};

pub const INTELLIJ: Row = Row {
    name: "intellij",
    always: true,
    user: &[
        ("<xdg>/github-copilot/intellij", "mcp.json"),
        ("~/.config/github-copilot/intellij", "mcp.json"),
    ],
    windows: &[("<local>/github-copilot/intellij", "mcp.json")],
    shape: Shape {
        key: &["servers"],
        headers: (Some("requestInit"), "headers"),
        tools: Tools::Ignored,
        variables: Some(Variables { fields: &[Field::Header], ..PREFIXED }),
        ..TYPED
    },
    ..ROW
};

pub const CURSOR: Row = Row {
    name: "cursor",
    project: &[".cursor/mcp.json"],
    user: &[("~/.cursor", "mcp.json")],
    shape: Shape { env_file: Some("envFile"), variables: Some(EDITOR), ..PLAIN },
    ..ROW
};

pub const VSCODE: Row = Row {
    name: "vscode",
    project: &[".vscode/mcp.json"],
    user: &[
        ("<app>/Code", "User/mcp.json"),
        ("<app>/Code - Insiders", "User/mcp.json"),
        ("~/.vscode-server", "data/User/mcp.json"),
    ],
    also_reads: &[("claude-code", Scope::Project)],
    shape: Shape {
        key: &["servers"],
        cwd: true,
        bare_url: None,
        env_file: Some("envFile"),
        variables: Some(EDITOR),
        hazards: &[Hazard::Tilde, Hazard::DecodesUrl, Hazard::UrlScheme],
        ..TYPED
    },
    ..ROW
};

pub const CLINE: Row = Row {
    name: "cline",
    user: &[
        ("$CLINE_MCP_SETTINGS_PATH", ""),
        ("$CLINE_DATA_DIR", "settings/cline_mcp_settings.json"),
        ("$CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("~/.cline", "data/settings/cline_mcp_settings.json"),
        (
            "<app>/Code/User/globalStorage/saoudrizwan.claude-dev",
            "settings/cline_mcp_settings.json",
        ),
    ],
    shape: Shape {
        syntax: Syntax::StrictJson,
        reads_bom: false,
        stdio: None,
        cwd: true,
        http: typed("streamableHttp"),
        bare_url: Some(Transport::Sse),
        timeout: seconds("timeout"),
        // Its extension expands them and its CLI does not, from the same file.
        variables: Some(Variables { fields: &[], ..PREFIXED }),
        ..TYPED
    },
    ..ROW
};

pub const ROO_CODE: Row = Row {
    name: "roo-code",
    project: &[".roo/mcp.json"],
    user: &[
        ("<app>/Code/User/globalStorage/rooveterinaryinc.roo-cline", "settings/mcp_settings.json"),
        (
            "~/.vscode-server/data/User/globalStorage/rooveterinaryinc.roo-cline",
            "settings/mcp_settings.json",
        ),
    ],
    shape: Shape {
        syntax: Syntax::StrictJson,
        reads_bom: false,
        stdio: None,
        cwd: true,
        http: typed("streamable-http"),
        bare_url: Some(Transport::Sse),
        deny_tools: Some("disabledTools"),
        timeout: seconds("timeout"),
        inherits_env: false,
        variables: Some(Variables { quirk: Quirk::BeforeParsing, ..EDITOR }),
        ..TYPED
    },
    ..ROW
};

pub const WINDSURF: Row = Row {
    name: "windsurf",
    user: &[("~/.codeium/windsurf", "mcp_config.json")],
    shape: Shape {
        http: untyped("serverUrl"),
        sse: untyped("serverUrl"),
        variables: Some(PREFIXED),
        ..PLAIN
    },
    ..ROW
};

pub const ZED: Row = Row {
    name: "zed",
    project: &[".zed/settings.json"],
    user: &[("<config>/zed", "settings.json")],
    windows: &[("<app>/Zed", "settings.json")],
    shape: Shape {
        key: &["context_servers"],
        reads_bom: false,
        timeout: seconds("timeout"),
        command: CommandStyle::WithArgs,
        sse: None,
        ..PLAIN
    },
    ..ROW
};

pub const KIRO: Row = Row {
    name: "kiro",
    project: &[".kiro/settings/mcp.json"],
    user: &[("$KIRO_HOME", "settings/mcp.json"), ("~/.kiro", "settings/mcp.json")],
    shape: Shape {
        deny_tools: Some("disabledTools"),
        variables: Some(Variables { defaults: false, ..IN_TABLES }),
        ..PLAIN
    },
    ..ROW
};

pub const JUNIE: Row = Row {
    name: "junie",
    project: &[".junie/mcp/mcp.json"],
    user: &[("~/.junie", "mcp/mcp.json")],
    shape: Shape { sse: None, ..PLAIN },
    ..ROW
};

pub const ANTIGRAVITY: Row = Row {
    name: "antigravity",
    project: &[".agents/mcp_config.json"],
    user: &[("~/.gemini/config", "mcp_config.json"), ("~/.gemini/antigravity", "mcp_config.json")],
    shape: Shape {
        deny_tools: Some("disabledTools"),
        http: untyped("serverUrl"),
        sse: untyped("serverUrl"),
        ..PLAIN
    },
    ..ROW
};

pub const VISUAL_STUDIO: Row = Row {
    name: "visual-studio",
    project: &[".vs/mcp.json"],
    user: &[("~", ".mcp.json")],
    found_by: Some("<local>/Microsoft/VisualStudio"),
    also_reads: &[
        ("claude-code", Scope::Project),
        ("vscode", Scope::Project),
        ("cursor", Scope::Project),
    ],
    shape: Shape {
        key: &["servers"],
        bare_url: None,
        variables: Some(Variables { fields: &[], ..PREFIXED }),
        ..TYPED
    },
    ..ROW
};

pub const TRAE: Row = Row {
    name: "trae",
    project: &[".trae/mcp.json"],
    user: &[("<app>/Trae", "User/mcp.json"), ("<app>/Trae CN", "User/mcp.json")],
    shape: Shape {
        variables: Some(Variables { fields: &[], ..PREFIXED }),
        hazards: &[Hazard::BlankInCommand],
        ..PLAIN
    },
    ..ROW
};

pub const XCODE_CLAUDE: Row = Row {
    name: "xcode-claude",
    user: &[("~/Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig", ".claude.json")],
    shape: CLAUDE_FORM,
    ..ROW
};

pub const XCODE_CODEX: Row = Row {
    name: "xcode-codex",
    user: &[("~/Library/Developer/Xcode/CodingAssistant/codex", "config.toml")],
    shape: CODEX_FORM,
    ..ROW
};
