//! An [`Overview`] in the text format of Prometheus.

use std::fmt::{self, Display, Formatter};

use activity::{Counter, LATENCY_BOUNDS, Outcome, ToolUsage};

use super::overview::Overview;
use super::row::{Row, State};

pub struct Metrics(pub Overview);

impl Metrics {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
}

struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    samples: fn(&Row) -> Vec<Sample>,
}

struct Sample {
    suffix: &'static str,
    label: Option<(&'static str, String)>,
    value: f64,
}

const FAMILIES: &[Family] = &[
    Family {
        name: "wmcp_server_state",
        kind: "gauge",
        help: "1 for the state that a server is in.",
        samples: |row| {
            State::ALL
                .map(|state| labelled("state", state.into(), (state == row.state).into()))
                .into()
        },
    },
    Family {
        name: "wmcp_clients",
        kind: "gauge",
        help: "Clients with an open stream or a running call.",
        samples: |row| vec![plain(row.clients as f64)],
    },
    Family {
        name: "wmcp_connections",
        kind: "gauge",
        help: "Running processes, or connections to a remote server.",
        samples: |row| vec![plain(row.processes.len() as f64)],
    },
    Family {
        name: "wmcp_running_calls",
        kind: "gauge",
        help: "Requests that wait for their answer.",
        samples: |row| vec![plain(row.running_calls as f64)],
    },
    Family {
        name: "wmcp_calls_total",
        kind: "counter",
        help: "Calls that have ended, by outcome.",
        samples: |row| {
            let counts = Outcome::ALL.iter().zip(row.usage.outcomes);
            counts.map(|(outcome, count)| labelled("outcome", outcome.name(), count)).collect()
        },
    },
    Family {
        name: "wmcp_call_duration_seconds",
        kind: "histogram",
        help: "How long calls took.",
        samples: histogram,
    },
    Family {
        name: "wmcp_tool_calls_total",
        kind: "counter",
        help: "Calls to a tool.",
        samples: |row| by_tool(row, |tool| &tool.calls),
    },
    Family {
        name: "wmcp_tool_errors_total",
        kind: "counter",
        help: "Failed calls to a tool.",
        samples: |row| by_tool(row, |tool| &tool.failures),
    },
];

fn plain(value: f64) -> Sample {
    Sample { suffix: "", label: None, value }
}

fn labelled(label: &'static str, text: &str, count: u64) -> Sample {
    Sample { label: Some((label, text.to_owned())), ..plain(count as f64) }
}

fn by_tool(row: &Row, count: fn(&ToolUsage) -> &Counter) -> Vec<Sample> {
    let called = row.tools.iter().filter(|tool| tool.usage.calls.total > 0);
    called.map(|tool| labelled("tool", &tool.name, count(&tool.usage).total)).collect()
}

fn histogram(row: &Row) -> Vec<Sample> {
    let bounds = LATENCY_BOUNDS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
    let (mut samples, mut count) = (Vec::new(), 0);
    for (bound, calls) in bounds.zip(row.usage.latencies) {
        count += calls;
        samples.push(Sample { suffix: "_bucket", ..labelled("le", &bound, count) });
    }
    samples.push(Sample { suffix: "_sum", ..plain(row.usage.total_ms / 1e3) });
    samples.push(Sample { suffix: "_count", ..plain(count as f64) });
    samples
}

fn labels(row: &Row, own: Option<(&str, String)>) -> String {
    let all = [
        Some(("server", row.name.clone())),
        row.agent.clone().map(|agent| ("agent", agent)),
        row.project.clone().map(|root| ("project", root)),
        own,
    ];
    let quoted = all.into_iter().flatten().map(|(label, text)| {
        let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("{label}=\"{}\"", text.replace(char::is_control, "\u{fffd}"))
    });
    quoted.collect::<Vec<_>>().join(",")
}

impl Display for Metrics {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if self.0.locked {
            writeln!(
                out,
                "# Configured servers are left out: they need the token of `wmcp-http token`."
            )?;
        }
        writeln!(out, "# HELP wmcp_config_faults Config files that cannot be used as they are.")?;
        writeln!(out, "# TYPE wmcp_config_faults gauge")?;
        writeln!(out, "wmcp_config_faults {}", self.0.config_faults.len())?;
        for Family { name, kind, help, samples } in FAMILIES {
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for row in &self.0.servers {
                for Sample { suffix, label, value } in samples(row) {
                    writeln!(out, "{name}{suffix}{{{}}} {value}", labels(row, label))?;
                }
            }
        }
        Ok(())
    }
}
