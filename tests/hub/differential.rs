//! Generated servers, called directly and through each of our ways. What a call does is the same,
//! or it is refused once with the cause.

use std::collections::HashSet;

use serde_json::{Value, json};
use testkit::{Client, Rng, test_server, text_of};

use crate::{REVISION, World, echoed};

const SEEDS: u64 = 12;
/// The first is cold. The server may change before each of the others.
const SESSIONS: usize = 4;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Direct,
    Serve,
    FlatHub,
    SearchingHub,
}

#[derive(Debug, PartialEq)]
enum Effect {
    /// With the parameters that the server got.
    Ran(Value),
    NoSuchTool,
    Hung,
    Died,
    Refused(String),
}

struct Session {
    script: Value,
    /// Each a tool and its arguments.
    calls: Vec<(&'static str, Value)>,
}

fn tools(rng: &mut Rng) -> Value {
    let tool = |name: &&str| {
        let description = format!("{name} in version {}", rng.below(2));
        let tool = json!({ "name": name, "description": description, "inputSchema": { "type": "object" } });
        (rng.below(4) > 0).then_some(tool)
    };
    NAMES.iter().filter_map(tool).collect()
}

fn change(script: &mut Value, rng: &mut Rng) {
    match rng.below(9) {
        0 | 1 => script["tools"] = tools(rng),
        2 => script["tools"] = json!([]),
        3 => script["instructions"] = format!("You are on stage {}", rng.below(3)).into(),
        4 => script["page_size"] = (1 + rng.below(3)).into(),
        5 => script["ttl_ms"] = (*rng.pick(&[0, 600_000])).into(),
        6 => script["start_ms"] = rng.below(60).into(),
        7 => script["hang_on"] = "prompts/list".into(),
        _ => {}
    }
}

fn sessions(seed: u64) -> Vec<Session> {
    let rng = &mut Rng(seed);
    let mut script = json!({ "tools": tools(rng), "prompts": [], "is_strict": true });
    let session = |session| {
        (0..rng.below(3)).for_each(|_| change(&mut script, rng));
        let count = rng.below(6);
        let call = |call| {
            let mut arguments = json!({ "tag": format!("{session}.{call}") });
            match rng.below(10) {
                0 => arguments["die"] = true.into(),
                1 => arguments["hang"] = true.into(),
                2 | 3 => {
                    arguments["new_tools"] = tools(rng);
                    arguments["announce"] = (rng.below(2) == 0).into();
                }
                _ => {}
            }
            (*rng.pick(&NAMES), arguments)
        };
        Session { calls: (0..count).map(call).collect(), script: script.clone() }
    };
    (0..SESSIONS).map(session).collect()
}

struct Agent<'a> {
    world: &'a World,
    way: Way,
    client: Client,
    /// The greeting and the listing, as text.
    told: String,
}

impl Agent<'_> {
    fn open(world: &World, way: Way) -> Agent<'_> {
        let mut command = match way {
            Way::Direct => world.0.command(test_server("scripted")),
            _ => world.command(&["serve"]),
        };
        match way {
            Way::Direct => command.args([world.0.path("s.json"), world.0.path("s.log")]),
            Way::Serve => command.arg("s"),
            Way::FlatHub => command.arg("--all"),
            Way::SearchingHub => command.args(["--all", "--expose", "search"]),
        };
        let mut client = Client::stdio(&mut command);
        let hello = json!({
            "protocolVersion": REVISION, "capabilities": {},
            "clientInfo": { "name": "agent", "version": "1" },
        });
        let mut told = client.request("initialize", hello).to_string();
        client.notify("notifications/initialized", json!({}));
        let mut cursor = Value::Null;
        loop {
            let mut page = client.request("tools/list", json!({ "cursor": cursor }));
            told += &page.to_string();
            cursor = page["result"]["nextCursor"].take();
            if cursor.is_null() {
                return Agent { world, way, client, told };
            }
        }
    }

    fn call(&mut self, tool: &str, arguments: &Value) -> Effect {
        let (tag, in_hub) = (&arguments["tag"], format!("s_{tool}"));
        let mut params = match self.way {
            Way::Direct | Way::Serve => json!({ "name": tool, "arguments": arguments }),
            Way::FlatHub => json!({ "name": in_hub, "arguments": arguments }),
            Way::SearchingHub => {
                json!({ "name": "call", "arguments": { "name": in_hub, "arguments": arguments } })
            }
        };
        params["_meta"] = json!({ "progressToken": tag });
        let id = self.client.begin("tools/call", params);
        let reply =
            self.client.receive(|it| it["id"] == id || it["params"]["progressToken"] == *tag);
        let text = reply.to_string();
        if reply["params"]["message"] == "hanging" {
            self.client.cancel(&id);
            Effect::Hung
        } else if reply["params"]["message"] == "dying" {
            match self.way {
                // Its user would connect it again.
                Way::Direct => *self = Agent::open(self.world, self.way),
                _ => assert_eq!(self.client.reply(&id)["error"]["code"], -31001),
            }
            Effect::Died
        } else if text.contains("was not run") {
            Effect::Refused(text)
        } else if text.contains("unknown tool") {
            Effect::NoSuchTool
        } else {
            let params = &echoed(&text_of(&reply))["params"];
            Effect::Ran(json!([params["name"], params["arguments"]]))
        }
    }
}

/// What the calls did, and how many were refused at first.
fn run(seed: u64, way: Way) -> (Vec<Effect>, usize) {
    let (world, mut effects, mut refusals) = (World::new(&[("s", json!({}))]), Vec::new(), 0);
    for Session { script, calls } in sessions(seed) {
        world.script("s", script.clone());
        let mut agent = Agent::open(&world, way);
        for (index, (name, arguments)) in calls.iter().enumerate() {
            let place = format!("seed {seed}, {way:?}, call {}", arguments["tag"]);
            let tool = script["tools"].as_array().unwrap().iter().find(|it| it["name"] == *name);
            let description = tool.and_then(|it| it["description"].as_str());
            let instructions = script["instructions"].as_str();
            let mut effect = agent.call(name, arguments);
            if let Effect::Refused(cause) = &effect {
                let mut truths = instructions.iter().chain(&description);
                assert!(truths.any(|truth| cause.contains(truth)), "{place}: {cause}");
                agent.told += cause;
                effect = agent.call(name, arguments);
                refusals += 1;
            }
            // No first call runs on what is no longer true.
            if index == 0 && effect != Effect::NoSuchTool {
                let was_described = agent.told.contains(&format!("{name} in version"));
                for truth in instructions.iter().chain(&description.filter(|_| was_described)) {
                    assert!(agent.told.contains(truth), "{place}: never told '{truth}'");
                }
            }
            effects.push(effect);
        }
        agent.client.close();
    }
    let mut tags = HashSet::new();
    for call in world.received("s", "tools/call") {
        let tag = call["params"]["arguments"]["tag"].to_string();
        assert!(tags.insert(tag), "seed {seed}, {way:?}: {call} came twice");
    }
    (effects, refusals)
}

#[test]
fn a_call_does_what_it_does_directly_or_is_refused_once_with_the_cause() {
    let direct = Vec::from_iter((0..SEEDS).map(|seed| run(seed, Way::Direct).0));
    for effect in [Effect::NoSuchTool, Effect::Hung, Effect::Died] {
        assert!(direct.iter().flatten().any(|it| *it == effect), "no seed has {effect:?}");
    }
    std::thread::scope(|scope| {
        for way in [Way::Serve, Way::FlatHub, Way::SearchingHub] {
            let compare = move |(direct, seed): (&Vec<Effect>, u64)| {
                let (effects, refusals) = run(seed, way);
                assert_eq!(effects, *direct, "seed {seed}, {way:?}");
                refusals
            };
            let all = direct.iter().zip(0..);
            scope.spawn(move || assert!(all.map(compare).sum::<usize>() > 0, "{way:?}"));
        }
    });
}
