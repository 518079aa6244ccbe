//! Mixed calls through the gateway while children are killed, clients vanish and the config changes.
//!
//! `soak WMCP_HTTP [CALLS]` panics unless each call gets one answer, its own, and the gateway gives
//! back what it took. Run it with `scripts/soak`. Linux only.

mod usage;
mod visit;
mod wire;

use std::collections::BTreeMap;
use std::process::{self, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use testkit::{Rng, Sandbox, Service, test_server};

use usage::Usage;
use visit::Visit;

const CLIENTS: u64 = 16;
const CONFIG: &str = ".config/twmcp/config.toml";
/// Each child's name, mode and further settings.
const CHILDREN: [(&str, &str, &str); 4] = [
    ("old", "handshake", ""),
    ("new", "stateless", ""),
    ("both", "both", ""),
    ("shared", "both", "share = true"),
];
const CALLS_BETWEEN_UPSETS: u64 = 2500;
const SETTLING_TIME: Duration = Duration::from_secs(60);
/// The allocator keeps what a busy moment needed, so a leak shows as growth after the first tenth.
const GROWTH_KB: u64 = 2 << 10;

/// What has happened, and how often.
#[derive(Default)]
pub struct Tally {
    calls: AtomicU64,
    events: Mutex<BTreeMap<String, u64>>,
}

impl Tally {
    fn note(&self, event: &str) {
        *self.events.lock().unwrap().entry(event.to_owned()).or_default() += 1;
    }

    fn count(&self, event: &str) -> u64 {
        self.events.lock().unwrap().get(event).copied().unwrap_or(0)
    }
}

fn main() {
    let mut args = env::args().skip(1);
    let program = std::fs::canonicalize(args.next().expect("the path of wmcp-http")).unwrap();
    let calls = args.next().map_or(1_000_000, |count| count.parse().expect("a number of calls"));
    let sandbox = Sandbox::default();
    let start = || Service::start(sandbox.command(&program).arg("--no-auth"));
    let remote = start();
    let mut config = Config { sandbox: &sandbox, remote: remote.port, editions: [0; 5] };
    config.write();
    testkit::eventually("the remote serves", || {
        remote.at("/health").get().text().contains("shared")
    });
    let gateway = start();
    let services = [("gateway", &gateway), ("remote", &remote)];
    let ids = services.map(|(_, service)| service.process.id());
    stop_at_first_fault(ids);

    let (before, began, tally) = (ids.map(Usage::of), Instant::now(), &Tally::default());
    let (mut peaks, mut baseline) = (before, before);
    thread::scope(|scope| {
        for seed in 0..CLIENTS {
            scope.spawn(move || {
                let mut rng = Rng(seed);
                while tally.calls.load(Relaxed) < calls {
                    Visit::make(gateway.port, seed, &mut rng, tally);
                }
            });
        }
        let mut rng = Rng(CLIENTS);
        let step = CALLS_BETWEEN_UPSETS.min(calls / 10).max(1);
        for (index, due) in (step..calls).step_by(step as usize).enumerate() {
            while tally.calls.load(Relaxed) < due {
                thread::sleep(Duration::from_millis(10));
            }
            peaks = [0, 1].map(|which| peaks[which].max(Usage::of(ids[which])));
            if due <= calls / 10 {
                baseline = [0, 1].map(|which| before[which].with_memory_of(peaks[which]));
            }
            match index % 2 {
                0 => kill_a_child(ids, &mut rng, tally),
                _ => config.edit(&mut rng, tally),
            }
            if due % 100_000 == 0 {
                println!("{due} calls: {}", Usage::of(ids[0]));
            }
        }
    });

    let made = tally.calls.load(Relaxed);
    println!("{made} calls in {:.0} s", began.elapsed().as_secs_f64());
    tally.events.lock().unwrap().iter().for_each(|(event, count)| println!("{count:>9}  {event}"));
    let after = [0, 1].map(|which| settled(ids[which], baseline[which]));
    for (which, (name, service)) in services.iter().enumerate() {
        let (before, peak, after) = (before[which], peaks[which], after[which]);
        println!("{name}\n  before {before}\n  peak   {peak}\n  after  {after}");
        assert!(
            after.is_back_at(baseline[which], GROWTH_KB),
            "the {name} has kept too much: {:?}",
            usage::thread_names(ids[which])
        );
        assert!(!service.log().contains("panicked"), "{}", service.log());
    }
    assert!(tally.count(visit::ANSWERED) > made / 2, "too few calls have succeeded");
}

/// A panic on one thread would otherwise wait for all the others.
fn stop_at_first_fault(services: [u32; 2]) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |fault| {
        report(fault);
        services.into_iter().for_each(|service| _ = kill(service));
        process::exit(1);
    }));
}

fn kill(process: u32) -> bool {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("kill -KILL {process}")]).stderr(Stdio::null());
    shell.status().is_ok_and(|status| status.success())
}

fn kill_a_child(services: [u32; 2], rng: &mut Rng, tally: &Tally) {
    let children = services.map(usage::children).concat();
    if !children.is_empty() && kill(*rng.pick(&children)) {
        tally.note("children killed");
    }
}

fn settled(process: u32, before: Usage) -> Usage {
    let deadline = Instant::now() + SETTLING_TIME;
    while !Usage::of(process).is_back_at(before, GROWTH_KB) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    Usage::of(process)
}

/// Both gateways read it. The first reaches the second's `shared` as `remote`.
struct Config<'a> {
    sandbox: &'a Sandbox,
    remote: u16,
    /// One for each child, and then the remote's.
    editions: [u32; 5],
}

impl Config<'_> {
    fn edit(&mut self, rng: &mut Rng, tally: &Tally) {
        self.editions[rng.below(self.editions.len())] += 1;
        self.write();
        tally.note("config edits");
    }

    fn write(&self) {
        let command = test_server("troublemaker");
        let child = |((name, mode, more), edition): (&(&str, &str, &str), u32)| {
            format!(
                "[servers.{name}]\ncommand = {command:?}\nargs = ['{mode}', '{edition}']\nidle_timeout = 2\n{more}\n"
            )
        };
        let children: String = CHILDREN.iter().zip(self.editions).map(child).collect();
        let url = format!("http://127.0.0.1:{}/shared?edition={}", self.remote, self.editions[4]);
        let draft =
            format!("{children}[servers.remote]\ntype = 'http'\nurl = '{url}'\nidle_timeout = 2\n");
        let path = self.sandbox.write(&format!("{CONFIG}.new"), draft);
        std::fs::rename(path, self.sandbox.path(CONFIG)).unwrap();
    }
}
