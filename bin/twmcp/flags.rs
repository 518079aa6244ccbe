use cli::{COMPLETIONS, Command, Flag, Program};
use compile::AGENT_NAMES;
use config::{Scope, Secrets, Via};

const JSON: Flag = Flag::switch("json", "Print JSON");
const SCOPE: Flag = Flag::choice("scope", Scope::WORDS, "Which file, for an agent that has both");
const WINDOWS: Flag = Flag::switch("windows", "From inside WSL, the agents on the Windows side");
const WINDOWS_HOME: Flag =
    Flag::value("windows-home", "DIR", "The Windows profile; implies --windows");

const COMPILE: &[Flag] = &[
    Flag::switch("all", "The first four agents, and those installed or named in the config"),
    Flag::value("select", "NAMES", "Only these servers, between commas, or none"),
    Flag::value("profile", "NAME", "Only the servers of this profile"),
    Flag::switch("interactive", "Pick the servers from a menu"),
    Flag::choice("via", Via::WORDS, "Reach servers directly, through wmcp, or through wmcp-http"),
    Flag::choice("secrets", Secrets::WORDS, "Write variables' values, or references to them"),
    SCOPE,
    Flag::switch("replace", "Also drop the servers that twmcp did not write"),
    Flag::switch("dry-run", "Print the new file instead of writing it"),
    Flag::switch("show-secrets", "With --dry-run, do not hide secrets on a terminal"),
    Flag::switch("diff", "Print what would change, with secrets hidden, and write nothing"),
    Flag::switch("check", "Write nothing, and exit 1 if anything would change"),
    WINDOWS,
    WINDOWS_HOME,
];

pub const PROGRAM: Program = Program {
    name: "twmcp",
    version: concat!("twmcp version: ", env!("CARGO_PKG_VERSION")),
    about: "Compiles one TOML file of MCP servers into each AI agent's own config.",
    flags: &[
        Flag::value("config", "PATH", "The config file (default: ~/.config/twmcp/config.toml)"),
        Flag::switch("verbose", "Say more on stderr").short('v'),
    ],
    commands: &[
        Command::new("compile", "Merge the config's servers into an agent's file")
            .operands("[AGENT]")
            .completing(&AGENT_NAMES)
            .flags(COMPILE),
        Command::new("import", "Add the servers of installed agents, or of files, to the config")
            .operands("[AGENT|FILE]...")
            .completing(&AGENT_NAMES)
            .flags(&[Flag::switch(
                "dry-run",
                "Print what the config would gain, and write nothing",
            )]),
        Command::new("extract", "Print an agent's file as a config").operands("FILE"),
        Command::new("restore", "Bring back an agent's file as it was N changes ago (default: 1)")
            .operands("AGENT [N]")
            .completing(&AGENT_NAMES)
            .flags(&[
                Flag::switch("list", "List the backups instead"),
                SCOPE,
                WINDOWS,
                WINDOWS_HOME,
            ]),
        Command::new("edit", "Open the config in $EDITOR")
            .flags(&[Flag::switch("init", "Create it first, from a template")]),
        Command::new("agents", "List the agents, their files, and which were found").flags(&[
            JSON,
            SCOPE,
            WINDOWS,
            WINDOWS_HOME,
        ]),
        Command::new("servers", "List the config's servers").flags(&[JSON]),
        Command::new("profiles", "List the config's profiles").flags(&[JSON]),
        COMPLETIONS,
        Command::new("version", ""),
        Command::new("--show-completion", "").operands("[SHELL]"),
        Command::new("--install-completion", "").operands("[SHELL]"),
    ],
    epilogue: "To start from the servers that your agents already have:\n  twmcp import && twmcp compile --all\n\
               To set up your shell's Tab key:\n  twmcp --install-completion",
    ..Program::BASE
};
