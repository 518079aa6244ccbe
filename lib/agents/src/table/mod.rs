//! The agents. Where two share a file, the one with its own project file there gives the form.

mod assistants;
mod common;
mod editors;
mod terminals;

use super::row::Row;

pub static ROWS: &[Row] = &[
    terminals::COPILOT_CLI,
    editors::INTELLIJ,
    terminals::CLAUDE_CODE,
    assistants::CLAUDE_DESKTOP,
    editors::CURSOR,
    editors::VSCODE,
    terminals::CODEX,
    terminals::GEMINI_CLI,
    terminals::QWEN_CODE,
    terminals::OPENCODE,
    terminals::KILO_CODE,
    terminals::DROID,
    terminals::AMP,
    editors::CLINE,
    editors::ROO_CODE,
    editors::WINDSURF,
    terminals::DEVIN,
    editors::ZED,
    editors::KIRO,
    editors::JUNIE,
    editors::ANTIGRAVITY,
    assistants::LM_STUDIO,
    terminals::PI,
    assistants::OPENCLAW,
    assistants::GOOSE,
    editors::VISUAL_STUDIO,
    terminals::WARP,
    assistants::HERMES,
    terminals::GROK,
    terminals::KIMI_CODE,
    terminals::MISTRAL_VIBE,
    terminals::AUGGIE,
    terminals::CRUSH,
    editors::TRAE,
    terminals::ROVO_DEV,
    editors::XCODE_CLAUDE,
    editors::XCODE_CODEX,
];

pub const AGENT_NAMES: [&str; ROWS.len()] = {
    let (mut names, mut at) = ([""; ROWS.len()], 0);
    while at < names.len() {
        names[at] = ROWS[at].name;
        at += 1;
    }
    names
};
