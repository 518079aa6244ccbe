//! `compile` and `sync`.

use std::io::{IsTerminal, stdout};

use agents::{Roster, Side};
use cli::{Args, Failure};
use compile::selection::{self, Selector};
use compile::{Compile, Plan, Repeat, Request, Store, shown};
use config::Config;

use crate::loading::{load, load_quietly, lock, mention_move, side};
use crate::{picker, report};

pub fn compile(args: &Args) -> cli::Result {
    let agent = args.operands()?.pop();
    match (&agent, args.has("all")) {
        (None, false) => Err("name an agent or use --all; `twmcp agents` lists them")?,
        (Some(_), true) => Err("name an agent or use --all, not both")?,
        _ => {}
    }
    if let Some(other) =
        ["profile", "interactive"].iter().find(|it| args.has("select") && args.has(it))
    {
        Err(format!("--select and --{other} are mutually exclusive"))?;
    }
    // The menu comes before the lock, which would keep every other twmcp waiting for the answer.
    let picked = args.has("interactive").then(|| pick(args, &load_quietly(args)?)).transpose()?;
    if picked == Some(None) {
        return Ok(());
    }
    let compares = args.has("diff") || args.has("check");
    let store = (!compares && !args.has("dry-run")).then(lock).transpose()?;
    // A check runs and writes nothing, so a project's CI needs no trust for it.
    let config = if args.has("check") { load_quietly(args)?.as_if_trusted()? } else { load(args)? };
    let config = config.preferring_environment();
    mention_move(&config);
    let roster = Roster::new(Some(&config), side(args)?)?;
    let agent = agent.map(|name| roster.find(&name)).transpose()?;
    let agents = Vec::from_iter(
        agent.map_or_else(|| roster.all(), |it| vec![it]).iter().map(|it| it.name()),
    );
    let selector = picked.flatten().map_or_else(|| select(args, &config), Ok)?;
    if args.has("verbose") {
        let servers = selection::names(&config, &selector)?;
        let servers = servers
            .map_or_else(|| Vec::from_iter(config.server_names()).join(", "), |it| it.join(", "));
        cli::note(format_args!("Agents: {}\nServers: {servers}", agents.join(", ")));
    }
    let request = Request::Compile(Compile {
        agent,
        selector,
        via: args.value("via")?,
        secrets: args.value("secrets")?,
        scope: args.value("scope")?,
        replace: args.has("replace"),
    });
    let plan = Plan::make(&config, &roster, &request, store.as_ref())?;
    if !plan.has_jobs && plan.failures.is_empty() {
        if config.untrusted().is_some() {
            Err("nothing was compiled, since this project is not trusted")?;
        }
        cli::note("Note: no agent was found; name one, as in `twmcp compile claude-code`");
    }
    match store {
        Some(store) => report::apply(plan, &store, args.has("all")),
        None if compares => report::compare(args, &plan, &config, args.has("all")),
        None => {
            let failures = report::predict(&plan);
            let shown = preview(args, &plan, &agents, &config);
            report::fail_on(&failures).and(shown)
        }
    }
}

pub fn sync(args: &Args) -> cli::Result {
    let store = (!args.has("diff") && !args.has("check")).then(lock).transpose()?;
    let config = load(args)?;
    let text = config::files::read_if_present(config.path())?;
    if compile::store::is_being_saved(config.path(), text.as_deref()) {
        Err(format!(
            "{} has 0 bytes, as it does while an editor saves it; run this again",
            shown(config.path())
        ))?;
    }
    let rewrite =
        args.value::<String>("rewrite")?.map(|it| entry_named(&it, &config)).transpose()?;
    let here = args.has("here") || rewrite.is_some();
    let how = Repeat { here, rewrite, renews_path: args.has("renew-path"), ..Repeat::default() };
    repeat(args, &config, store.as_ref(), how)
}

/// The agent and the entry of `AGENT/NAME`.
fn entry_named(text: &str, config: &Config) -> cli::Result<(String, String)> {
    let (agent, name) =
        text.split_once('/').ok_or(Failure::Usage("--rewrite takes AGENT/NAME".into()))?;
    Roster::new(Some(config), Side::local()?)?.find(agent)?;
    Ok((agent.into(), name.into()))
}

/// What follows a change of the config, unless `--no-sync` is given.
pub fn sync_after_change(args: &Args, store: &Store) -> cli::Result {
    sync_after_change_with(args, store, Repeat::default())
}

pub fn sync_after_change_with(args: &Args, store: &Store, how: Repeat) -> cli::Result {
    let config = load(args)?;
    let how = Repeat { here: true, ..how };
    if args.has("no-sync") { Ok(()) } else { repeat(args, &config, Some(store), how) }
}

fn repeat(args: &Args, config: &Config, store: Option<&Store>, how: Repeat) -> cli::Result {
    let roster = Roster::new(Some(config), Side::local()?)?;
    let plan = Plan::make(config, &roster, &Request::Sync(how), store)?;
    let is_current = !plan.files.iter().any(|file| file.change().alters_text());
    if !plan.has_compiles {
        cli::note(
            "Note: nothing has been compiled yet; `twmcp compile --all` gives every agent the servers",
        );
    } else if is_current && store.is_some() && plan.failures.is_empty() {
        cli::note("No agent's file needs a change");
    }
    match store {
        Some(store) => report::apply(plan, store, true),
        None => report::compare(args, &plan, config, true),
    }
}

fn select(args: &Args, config: &Config) -> cli::Result<Selector> {
    if args.has("select") {
        return Ok(selection::named(config, &args.values::<String>("select")?.join(","))?);
    }
    let all = selection::all(config)?;
    Ok(args
        .value::<String>("profile")?
        .map_or(Ok(all), |name| selection::profile(config, &name))?)
}

/// `None` if the user cancels the menu.
fn pick(args: &Args, config: &Config) -> cli::Result<Option<Selector>> {
    let profile = select(args, config)?;
    let ticked = selection::names(config, &profile)?.unwrap_or_default();
    Ok(picker::pick(config, ticked)?.map(Selector::Names))
}

/// One document for each agent: that of its own file.
fn preview(args: &Args, plan: &Plan, agents: &[&str], config: &Config) -> cli::Result {
    let masks = stdout().is_terminal() && !args.has("show-secrets");
    for agent in agents {
        let files = plan.files.iter().filter(|it| it.agents.iter().any(|name| name == agent));
        let mut files = files.filter(|it| it.change().after.is_some());
        let Some(own) = files.next().filter(|file| !file.is_companion) else { continue };
        if args.has("all") {
            cli::print(format_args!("--- {agent} ---\n"))?;
        }
        match masks {
            true => cli::print(own.masked(config)?)?,
            false => cli::print(own.change().after.as_deref().unwrap_or_default())?,
        }
        for other in files.filter(|it| it.is_companion || it.change().alters_text()) {
            let path = shown(&other.change().path);
            cli::note(format_args!("Note: {agent} also gets {path}, which --diff shows"));
        }
    }
    if masks {
        cli::note(
            "Note: on a terminal only the servers are shown, with secrets hidden; see --show-secrets",
        );
    }
    Ok(())
}
