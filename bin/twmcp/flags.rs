use agents::AGENT_NAMES;
use cli::{COMPLETIONS, Command, Flag, Program};
use config::{Layer, Scope, Secrets, Via};

const JSON: Flag = Flag::switch("json", "Print JSON");
const SCOPE: Flag = Flag::choice("scope", Scope::WORDS, "Which file, for an agent that has both");
const LAYER: Flag =
    Flag::choice("scope", Layer::WORDS, "Yours everywhere, the team's, or yours in this project");
const WINDOWS: Flag = Flag::switch("windows", "From inside WSL, the agents on the Windows side");
const WINDOWS_HOME: Flag =
    Flag::value("windows-home", "DIR", "The Windows profile; implies --windows");
const DIFF: Flag =
    Flag::switch("diff", "Print what would change, with secrets hidden, and write nothing");
const CHECK: Flag = Flag::switch("check", "Write nothing, and exit 1 if anything would change");
const NO_SYNC: Flag = Flag::switch("no-sync", "Change only the config, and no agent's file");
const YES: Flag = Flag::switch("yes", "Do not ask").short('y');

const COMPILE: &[Flag] = &[
    Flag::switch("all", "The agents that are installed, or named in the config"),
    Flag::value("select", "NAMES", "Only these servers, between commas, or none"),
    Flag::value("profile", "NAME", "Only the servers of this profile"),
    Flag::switch("interactive", "Pick the servers from a menu"),
    Flag::choice(
        "via",
        Via::WORDS,
        "Reach servers directly, by wmcp, by wmcp-http, or by one entry",
    ),
    Flag::choice("secrets", Secrets::WORDS, "Write variables' values, or references to them"),
    SCOPE,
    Flag::switch("replace", "Also drop the servers that twmcp did not write"),
    Flag::switch("dry-run", "Print the new file instead of writing it"),
    Flag::switch("show-secrets", "With --dry-run, do not hide secrets on a terminal"),
    DIFF,
    CHECK,
    WINDOWS,
    WINDOWS_HOME,
];

const ADD: &[Flag] = &[
    Flag::value(
        "env",
        "NAME=VALUE",
        "A variable for the command; without a value, it is asked for",
    )
    .short('e'),
    Flag::value("header", "'NAME: VALUE'", "A header for the URL").short('H'),
    Flag::choice("transport", &["stdio", "http", "sse"], "By default, what the operands say")
        .short('t'),
    LAYER.short('s'),
    NO_SYNC,
];

const SHOW: &[Flag] = &[Flag::value("agent", "AGENT", "As this agent gets it"), JSON];

pub const PROGRAM: Program = Program {
    name: "twmcp",
    version: concat!("twmcp version: ", env!("CARGO_PKG_VERSION")),
    about: "Compiles one TOML file of MCP servers into each AI agent's own config.",
    flags: &[
        Flag::value("config", "PATH", "The config file (default: ~/.config/twmcp/config.toml)"),
        Flag::switch("verbose", "Say more on stderr").short('v'),
    ],
    commands: &[
        Command::new("setup", "Give every agent all your servers: on demand, locked and checked")
            .flags(&[
                Flag::switch("yes", "Do not ask; a team's file stays untrusted").short('y'),
                Flag::switch("dry-run", "Only show what would change"),
                Flag::switch("no-lock", "Do not lock and install the servers of npx and uvx"),
            ]),
        Command::new("import", "Add the servers of installed agents, or of files, to the config")
            .operands("[AGENT|FILE|-]...")
            .completing(&AGENT_NAMES)
            .flags(&[
                Flag::choice(
                    "scope",
                    Layer::WORDS,
                    "Take tracked files too: for the team, or for you here",
                ),
                Flag::switch("rules", "Take only the agents' deny rules, and sync"),
                Flag::value("select", "NAME", "Only the entry of this name; may be repeated"),
                Flag::switch("dry-run", "Print what the config would gain, and write nothing"),
                WINDOWS,
                WINDOWS_HOME,
            ]),
        Command::new("compile", "Merge the config's servers into an agent's file")
            .operands("[AGENT]")
            .completing(&AGENT_NAMES)
            .flags(COMPILE),
        Command::new(
            "add",
            "Add a server: NAME -- COMMAND ARG..., NAME URL, or [NAME] - to paste from a README",
        )
        .operands("NAME [URL|COMMAND|-]...")
        .flags(ADD),
        Command::new("remove", "Remove servers from the config and from every agent")
            .operands("NAME...")
            .flags(&[LAYER.short('s'), NO_SYNC]),
        Command::new("rename", "Give a server another name")
            .operands("OLD NEW")
            .flags(&[LAYER.short('s'), NO_SYNC]),
        Command::new("move", "In a project that has moved, take its servers along")
            .operands("OLD-FOLDER")
            .flags(&[NO_SYNC]),
        Command::new("enable", "Switch servers on")
            .operands("NAME...")
            .flags(&[LAYER.short('s'), NO_SYNC]),
        Command::new("disable", "Switch servers off")
            .operands("NAME...")
            .flags(&[LAYER.short('s'), NO_SYNC]),
        Command::new("sandbox", "Confine a server to the files and hosts that you grant")
            .operands("NAME")
            .flags(&[
                Flag::value(
                    "host",
                    "HOST",
                    "Let it reach HOST, *.DOMAIN or HOST:PORT, or * for all",
                ),
                Flag::value("read", "PATH", "Let it read a file or folder"),
                Flag::value("write", "PATH", "Let it read and change a file or folder"),
                Flag::switch("off", "End its sandbox"),
                LAYER.short('s'),
                NO_SYNC,
            ]),
        Command::new("sync", "Repeat every compile, in every project").flags(&[
            Flag::switch(
                "here",
                "Also give the agents this project's servers, if it was never compiled",
            ),
            Flag::value(
                "rewrite",
                "AGENT/NAME",
                "Write this one entry as the config has it, whatever was done to it",
            ),
            Flag::switch("renew-path", "Store this shell's PATH in wmcp's entries"),
            DIFF,
            CHECK,
        ]),
        Command::new("doctor", "Show what each agent loads here, and what is wrong").flags(&[
            JSON,
            WINDOWS,
            WINDOWS_HOME,
        ]),
        Command::new("secret", "Keep variables' values: set NAME, list, remove NAME, move SERVER")
            .operands("ACTION [NAME]...")
            .completing(&["set", "list", "remove", "move"])
            .flags(&[
                Flag::choice("scope", &["user", "local"], "Your general file, or this project's")
                    .short('s'),
                JSON,
                NO_SYNC,
            ]),
        Command::new("trust", "Review this project's .twmcp.toml, and let it count")
            .flags(&[YES, Flag::switch("revoke", "Stop trusting it")]),
        Command::new("extract", "Print an agent's file as a config").operands("FILE"),
        Command::new("restore", "Undo twmcp's last N changes of an agent's files (default: 1)")
            .operands("[AGENT] [N]")
            .completing(&AGENT_NAMES)
            .flags(&[
                Flag::switch("list", "List the backups instead"),
                Flag::switch("forget", "Delete all backups instead, with the old secrets in them"),
                Flag::switch("whole", "Bring back the whole file, and lose what was saved since"),
                SCOPE,
                WINDOWS,
                WINDOWS_HOME,
            ]),
        Command::new("uninstall", "Take back what twmcp added to agents' files, in every project")
            .operands("[AGENT]")
            .completing(&AGENT_NAMES)
            .flags(&[YES]),
        Command::new("edit", "Open the config in $EDITOR")
            .flags(&[Flag::switch("init", "Create it first, from a template")]),
        Command::new("agents", "List the agents, their files, and which were found").flags(&[
            JSON,
            SCOPE,
            WINDOWS,
            WINDOWS_HOME,
        ]),
        Command::new("servers", "List the servers that count here").flags(&[JSON]),
        Command::new("show", "Say all about one server here").operands("NAME").flags(SHOW),
        // The names that `claude mcp` has for those two.
        Command::new("list", "").flags(&[JSON]),
        Command::new("get", "").operands("NAME").flags(SHOW),
        Command::new("profiles", "List the config's profiles").flags(&[JSON]),
        Command::new("schema", "Print the config's JSON Schema"),
        COMPLETIONS,
        Command::new("version", ""),
        Command::new("--show-completion", "").operands("[SHELL]"),
        Command::new("--install-completion", "").operands("[SHELL]"),
    ],
    epilogue: "To start from the servers that your agents already have:\n  twmcp setup\n\
               To set up your shell's Tab key:\n  twmcp --install-completion",
    ..Program::BASE
};
