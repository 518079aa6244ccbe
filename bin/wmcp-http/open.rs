//! `wmcp-http open`.

use cli::{Args, Flag};
use gateway::{Tickets, Variables};

use crate::options;

pub const FLAGS: &[Flag] = &[
    Flag::value("port", "PORT", "The gateway's port, 8820 by default [MCP_PORT]"),
    Flag::switch("print", "Only print the link, which works once, within two minutes"),
];

pub fn run(args: &Args) -> cli::Result {
    let url = Tickets::fetch_url(options::port(args, &Variables::load())?)?;
    if !args.has("print") {
        oauth::browser::open(&url);
    }
    cli::print(format_args!("{url}\n"))
}
