//! The figures of one server. `wmcp status`, the status page and `/metrics` all show these.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Event, Kind, Outcome, Time};

/// The upper bounds of the histogram's buckets, in seconds.
pub const LATENCY_BOUNDS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0];
const RECENT_CALLS: usize = 100;
const RECENT_AGENTS: usize = 8;
/// Calls to further tools count for their server alone.
const MAX_TOOLS: usize = 2000;
/// Of these, so many may be names that a client has perhaps made up.
const MAX_TOOLS_WITHOUT_SUCCESS: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counter {
    /// Never goes back, as Prometheus needs.
    pub total: u64,
    by_day: BTreeMap<u64, u64>,
}

impl Counter {
    /// In the days that are kept.
    pub fn recent(&self) -> u64 {
        self.by_day.range(Time::oldest_kept().day()..).map(|(_, count)| count).sum()
    }

    fn count(&mut self, time: Time) {
        self.total += 1;
        *self.by_day.entry(time.day()).or_default() += 1;
    }

    fn merge(&mut self, other: &Counter) {
        self.total += other.total;
        for (day, count) in &other.by_day {
            *self.by_day.entry(*day).or_default() += count;
        }
    }

    fn forget_before(&mut self, time: Time) {
        self.by_day = self.by_day.split_off(&time.day());
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ToolUsage {
    pub calls: Counter,
    pub failures: Counter,
    /// If not, there may be no such tool.
    pub has_succeeded: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    pub calls: Counter,
    pub failures: Counter,
    /// All calls, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; Outcome::ALL.len()],
    /// All calls, each in one bucket of [`LATENCY_BOUNDS`]. The last is for those beyond them.
    pub latencies: [u64; LATENCY_BOUNDS.len() + 1],
    pub total_ms: f64,
    pub tools: BTreeMap<String, ToolUsage>,
    /// The latest first.
    pub agents: VecDeque<String>,
    /// A failed call, a death or a refusal.
    pub last_failure: Option<Event<'static>>,
    /// When it last started or answered a call.
    pub last_alive: Time,
    pub last_event: Time,
    recent_ms: VecDeque<f64>,
}

impl Usage {
    /// Of the last hundred calls, in milliseconds.
    pub fn percentile(&self, percent: usize) -> Option<f64> {
        let mut sorted = Vec::from(self.recent_ms.clone());
        sorted.sort_by(f64::total_cmp);
        Some(sorted[(sorted.len() * percent).div_ceil(100).checked_sub(1)?])
    }

    /// The last failure, if it was a death or a call without an answer, and nothing has worked since.
    pub fn outage(&self) -> Option<&Event<'static>> {
        self.last_failure.as_ref().filter(|it| it.is_outage() && it.time > self.last_alive)
    }

    pub(crate) fn count(&mut self, event: &Event) {
        self.last_event = self.last_event.max(event.time);
        let has_answered =
            matches!(event.outcome, Some(Outcome::Ok | Outcome::ToolError | Outcome::Error));
        if has_answered || event.kind == Kind::Start && !event.is_outage() {
            self.last_alive = self.last_alive.max(event.time);
        }
        if let Some(agent) = event.agent.as_deref() {
            self.note_agent(agent);
        }
        if let Some(outcome) = event.outcome {
            self.count_call(event, outcome);
        }
    }

    fn count_call(&mut self, call: &Event, outcome: Outcome) {
        let ms = call.ms.unwrap_or_default();
        self.outcomes[outcome as usize] += 1;
        self.latencies[LATENCY_BOUNDS.partition_point(|bound| *bound < ms / 1e3)] += 1;
        self.total_ms += ms;
        self.note_duration(ms);
        let count = |calls: &mut Counter, failures: &mut Counter| {
            calls.count(call.time);
            if outcome.is_failure() {
                failures.count(call.time);
            }
        };
        count(&mut self.calls, &mut self.failures);
        let succeeded = outcome == Outcome::Ok;
        if let Some(tool) = call.tool.as_deref().and_then(|name| self.tool(name, succeeded)) {
            count(&mut tool.calls, &mut tool.failures);
            tool.has_succeeded |= succeeded;
        }
    }

    fn tool(&mut self, name: &str, has_succeeded: bool) -> Option<&mut ToolUsage> {
        if !self.tools.contains_key(name) {
            let doubtful = self.tools.values().filter(|tool| !tool.has_succeeded);
            if self.tools.len() < MAX_TOOLS
                && (has_succeeded || doubtful.count() < MAX_TOOLS_WITHOUT_SUCCESS)
            {
                self.tools.insert(name.to_owned(), ToolUsage::default());
            }
        }
        self.tools.get_mut(name)
    }

    fn note_duration(&mut self, ms: f64) {
        if self.recent_ms.len() >= RECENT_CALLS {
            self.recent_ms.pop_front();
        }
        self.recent_ms.push_back(ms);
    }

    fn note_agent(&mut self, agent: &str) {
        if self.agents.front().is_none_or(|latest| latest != agent) {
            self.agents.retain(|other| other != agent);
            self.agents.push_front(agent.to_owned());
            self.agents.truncate(RECENT_AGENTS);
        }
    }

    /// A failure takes over what explains it: the last lines of a death during it, or the host that
    /// the sandbox refused.
    pub(crate) fn note_failure(&mut self, mut failure: Event<'static>) {
        let during = self.last_failure.take().filter(|earlier| earlier.time >= failure.began());
        match during {
            Some(Event { host: Some(_), cause: Some(refusal), .. }) if failure.host.is_none() => {
                failure.cause = failure.cause.map(|cause| format!("{cause}; {refusal}").into());
            }
            Some(death) if failure.is_outage() && failure.stderr.is_empty() => {
                failure.stderr = death.stderr;
            }
            _ => {}
        }
        self.last_failure = Some(failure);
    }

    pub(crate) fn merge(&mut self, other: &Usage) {
        self.calls.merge(&other.calls);
        self.failures.merge(&other.failures);
        self.outcomes.iter_mut().zip(other.outcomes).for_each(|(sum, more)| *sum += more);
        self.latencies.iter_mut().zip(other.latencies).for_each(|(sum, more)| *sum += more);
        self.total_ms += other.total_ms;
        for (name, more) in &other.tools {
            let tool = self.tools.entry(name.clone()).or_default();
            tool.calls.merge(&more.calls);
            tool.failures.merge(&more.failures);
            tool.has_succeeded |= more.has_succeeded;
        }
        other.agents.iter().rev().for_each(|agent| self.note_agent(agent));
        other.recent_ms.iter().for_each(|ms| self.note_duration(*ms));
        let failures = self.last_failure.take().into_iter().chain(other.last_failure.clone());
        self.last_failure = failures.max_by_key(|failure| failure.time);
        self.last_alive = self.last_alive.max(other.last_alive);
        self.last_event = self.last_event.max(other.last_event);
    }

    pub(crate) fn forget_before(&mut self, time: Time) {
        self.calls.forget_before(time);
        self.failures.forget_before(time);
        self.last_failure.take_if(|failure| failure.time < time);
        self.tools.retain(|_, tool| {
            tool.calls.forget_before(time);
            tool.failures.forget_before(time);
            !tool.calls.by_day.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(age: &str, ms: f64) -> Event<'static> {
        let time = Time::ago(age).unwrap();
        Event { time, ms: Some(ms), outcome: Some(Outcome::Ok), ..Event::default() }
    }

    #[test]
    fn percentiles_follow_the_latest_calls_and_buckets_hold_them_all() {
        let mut usage = Usage::default();
        assert_eq!(usage.percentile(50), None);
        (0..500).for_each(|_| usage.count(&call("1s", 200_000.0)));
        (1..=100).for_each(|ms| usage.count(&call("1s", ms.into())));
        assert_eq!((usage.percentile(50), usage.percentile(95)), (Some(50.0), Some(95.0)));
        assert_eq!(usage.latencies, [1, 1, 3, 5, 15, 25, 50, 0, 0, 0, 0, 0, 0, 0, 0, 500]);
        assert_eq!(usage.total_ms, 100_005_050.0);
    }

    #[test]
    fn old_calls_leave_the_recent_count_but_not_the_total() {
        let mut usage = Usage::default();
        ["32d", "29d", "1h"].iter().for_each(|age| usage.count(&call(age, 1.0)));
        usage.forget_before(Time::oldest_kept());
        assert_eq!((usage.calls.recent(), usage.calls.total), (2, 3));
    }
}
