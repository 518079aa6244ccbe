//! `wmcp search`.

use cli::Args;
use dialoguer::console::style;
use hub::{DEFAULT_LIMIT, summary};
use serde_json::{Value, json};

use crate::{inspect, terminal};

pub fn run(args: &Args) -> cli::Result {
    let (query, server) = (args.operands()?.join(" "), args.value::<String>("server")?);
    let limit = args.value("limit")?.unwrap_or(DEFAULT_LIMIT);
    let hits = inspect::hub(args)?.search(&query, server.as_deref(), limit)?;
    if args.has("json") {
        let rows = hits.iter().map(|hit| {
            json!({
                "server": hit.server,
                "tool": hit.original,
                "name": hit.name,
                "description": hit.description(),
            })
        });
        return cli::print(terminal::json(&rows.collect::<Value>().to_string()));
    }
    if hits.is_empty() {
        return cli::print("No tool matches.\n");
    }
    let width = hits.iter().map(|hit| hit.name.len()).max().unwrap_or(0);
    let mut listing = String::new();
    for hit in &hits {
        let (name, about) = (style(&hit.name).bold(), summary(&hit.description()));
        listing += format!("{name:width$}  {}", terminal::word(&about)).trim_end();
        listing.push('\n');
    }
    cli::print(listing)
}
