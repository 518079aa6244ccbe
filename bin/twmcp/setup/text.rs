//! What `setup` prints: a word on the left, and beside it a line or a wrapped list.

use compile::shown;
use config::Config;
use config::text::count;
use dialoguer::console::{measure_text_width, style};
use manage::doctor::for_config;
use manage::setup::{CompileReport, Preview, Summary, Task, TrackedEntries};

const WIDTH: usize = 100;
const MOST_NAMES: usize = 20;

/// A word, and the text beside it.
type Row = (&'static str, String);

/// All that needs the user's consent.
pub fn steps(preview: &Preview, locks: bool, asks: bool) -> Vec<Row> {
    let Preview { gains, missing_variables, to_install, .. } = preview;
    let (mut rows, config) = (Vec::new(), shown(preview.config.path()));
    let mut add = |is_needed: bool, word, line| rows.extend(is_needed.then_some((word, line)));
    for (place, names) in &gains.servers {
        add(true, "import", format!("{}{place}: {}", count(names.len(), "server"), list(names)));
    }
    let secrets = count(gains.variables.len(), "secret");
    add(
        !gains.variables.is_empty(),
        "store",
        format!("{secrets} for you alone to read: {}", list(&gains.variables)),
    );
    add(
        preview.sets_route,
        "set",
        "via = \"auto\", so that a server runs only when it is called".into(),
    );
    if let Some(path) = &preview.untrusted {
        add(asks, "ask", format!("whether you trust {}", shown(path)));
    }
    add(asks && !missing_variables.is_empty(), "ask", format!("for {}", list(missing_variables)));
    let files = preview.changes_config.then_some(config).into_iter();
    let files = Vec::from_iter(files.chain(preview.files.iter().map(|it| shown(it))));
    add(!files.is_empty(), "write", list(&files));
    let versions = if to_install.len() == 1 { "a locked version" } else { "locked versions" };
    let packages = count(to_install.len(), "server");
    add(
        locks && !to_install.is_empty(),
        "install",
        format!("{packages} at {versions}: {}", list(to_install)),
    );
    rows
}

pub fn preview(preview: &Preview, steps: &[Row]) -> String {
    let found = match &preview.agents[..] {
        [] => "Found no agent. Start each of yours once and run setup again, \
               or run `twmcp compile AGENT`.\n"
            .into(),
        [only] => format!("Found {only}. "),
        [others @ .., last] => format!("Found {} and {last}. ", others.join(", ")),
    };
    let notes = String::from_iter(preview.notes.iter().map(|it| format!("Note: {it}\n")));
    if steps.is_empty() {
        return format!("{found}Nothing needs to change.\n{notes}");
    }
    let mut rows = steps.to_vec();
    if preview.config.server_names().len() > 0 {
        rows.push(("check", "that each server starts".into()));
    }
    rows.extend(preview.tracked.iter().map(|it| ("leave", tracked(it))));
    let gap = if notes.is_empty() { "" } else { "\n" };
    format!("{found}Setup will:\n\n{}\n{notes}{gap}", table(&rows))
}

pub fn summary(summary: &Summary, compiled: &CompileReport, config: &Config) -> String {
    let Summary { checked, working, on_demand, locked, sign_ins, .. } = summary;
    let tools = count(summary.tools, "tool");
    let headline = match (checked, working) {
        (0, _) if !sign_ins.is_empty() => "Your agents have your servers.".into(),
        (0, _) => "You have no server here yet; `twmcp add` gives one to every agent.".into(),
        (1, 1) => format!("Your server works, with {tools}."),
        (2, 2) => format!("Both servers work, with {tools}."),
        _ if checked == working => format!("All {checked} servers work, with {tools}."),
        (_, 1) => format!("1 of {checked} servers works, with {tools}."),
        _ => format!("{working} of {} work, with {tools}.", count(*checked, "server")),
    };
    let (removed, mut rows) = (&compiled.secrets_removed, Vec::new());
    let mut add = |number: usize, word, line| rows.extend((number > 0).then_some((word, line)));
    add(
        on_demand.len(),
        "on demand",
        format!("{}: {}", count(on_demand.len(), "server"), list(on_demand)),
    );
    let versions = list(locked.iter().map(|(name, version)| format!("{name}@{version}")));
    add(locked.len(), "locked", format!("{}: {versions}", count(locked.len(), "version")));
    add(
        removed.len(),
        "secrets",
        format!("{} taken out of agents' files: {}", removed.len(), list(removed)),
    );
    add(
        sign_ins.len(),
        "unchecked",
        format!("{}, where each agent signs in by itself", list(sign_ins)),
    );
    summary.tracked.iter().for_each(|it| add(1, "direct", tracked(it)));

    let mut blocks = vec![format!("{}\n", style(headline).bold())];
    blocks.extend((!rows.is_empty()).then(|| table(&rows)));
    if !summary.tasks.is_empty() {
        let tasks = String::from_iter(summary.tasks.iter().map(task));
        blocks.push(format!("{}\n{tasks}", style("Left for you:").bold()));
    }
    if compiled.has_written {
        let undo = for_config(config, "twmcp uninstall");
        blocks.push(format!("Restart your agents. To undo all this: {}\n", style(undo).cyan()));
    }
    blocks.join("\n")
}

fn task(Task { what, command }: &Task) -> String {
    format!("  - {}\n    {}\n", wrapped(what, 4), style(format!("$ {command}")).cyan())
}

fn tracked(TrackedEntries { file, names }: &TrackedEntries) -> String {
    format!("{} in {}, since git tracks that file", list(names), shown(file))
}

fn table(rows: &[Row]) -> String {
    let width = rows.iter().map(|(word, _)| word.len()).max().unwrap_or(0);
    let row = |(word, text): &Row| {
        format!("  {}  {}\n", style(format!("{word:width$}")).green(), wrapped(text, width + 4))
    };
    rows.iter().map(row).collect()
}

/// For a text that starts in column `indent`.
fn wrapped(text: &str, indent: usize) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut().expect("there is a first") {
            line if line.is_empty() => *line += word,
            line if indent + measure_text_width(line) + measure_text_width(word) < WIDTH => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.into()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}

fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names =
        Vec::from_iter(names.into_iter().map(|it| it.as_ref().replace(char::is_control, "?")));
    if names.len() > MOST_NAMES {
        let rest = names.drain(MOST_NAMES - 1..).count();
        names.push(format!("and {rest} more"));
    }
    names.join(", ")
}
