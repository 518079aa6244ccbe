//! `twmcp`: one TOML file becomes each agent's MCP config.

mod adding;
mod changing;
mod compiling;
mod completing;
mod diagnosing;
mod flags;
mod importing;
mod installing;
mod listing;
mod loading;
mod picker;
mod prompt;
mod report;
mod sandbox;
mod secret;
mod setup;
mod showing;
mod sys;
mod undoing;

use std::process::ExitCode;

fn main() -> ExitCode {
    sys::grow_heap_in_huge_pages();
    if completing::is_old_script() {
        cli::note("\ntwmcp: this completion script is out of date; run twmcp --install-completion");
        return ExitCode::FAILURE;
    }
    flags::PROGRAM.main(|args| match args.command {
        "setup" => setup::run(&args),
        "compile" => compiling::compile(&args),
        "sync" => compiling::sync(&args),
        "restore" => undoing::restore(&args),
        "uninstall" => undoing::uninstall(&args),
        "import" => importing::import(&args),
        "extract" => importing::extract(&args),
        "add" => adding::add(&args),
        "remove" | "rename" | "move" | "enable" | "disable" => changing::change(&args),
        "secret" => secret::run(&args),
        "sandbox" => sandbox::sandbox(&args),
        "trust" => changing::trust(&args),
        "edit" => changing::edit(&args),
        "doctor" => diagnosing::doctor(&args),
        "agents" => listing::agents(&args),
        "servers" | "list" => listing::servers(&args),
        "show" | "get" => showing::show(&args),
        "profiles" => listing::profiles(&args),
        "schema" => cli::print(config::json_schema()),
        "--show-completion" => completing::show(&args),
        "--install-completion" => completing::install(&args),
        _ => cli::print(format_args!("{}\n", flags::PROGRAM.version)),
    })
}
