//! The completion flags of twmcp 1.3.0.

use cli::Args;

use crate::flags::PROGRAM;

pub fn show(args: &Args) -> cli::Result {
    cli::print(PROGRAM.completions(&shell(args)?)?)
}

pub fn install(args: &Args) -> cli::Result {
    let path = PROGRAM.install_completions(&shell(args)?, &config::paths::home()?)?;
    cli::note(format_args!("Written: {}; it takes effect in a new shell", compile::shown(&path)));
    Ok(())
}

/// Whether a script that 1.3.0 installed is calling. It would run our help as commands.
pub fn is_old_script() -> bool {
    std::env::var_os("_TWMCP_COMPLETE").is_some_and(|request| !request.is_empty())
}

fn shell(args: &Args) -> cli::Result<String> {
    args.operands()?.pop().map_or_else(cli::current_shell, Ok)
}
