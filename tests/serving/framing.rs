//! Seeded property tests of what we parse.

use std::io::BufReader;

use mcp::lines::{self, Line};
use mcp::{Message, Packet, encode, sse};
use serde_json::Value;
use testkit::Rng;

const WORDS: &[&str] =
    &["a", " ", ":", "data:", "é", "{}", "0123456789012345678901234567890123456789"];

#[test]
fn lines_are_the_same_wherever_the_input_is_split() {
    let mut rng = Rng(1);
    for _ in 0..300 {
        let sent: Vec<String> =
            (0..rng.below(5)).map(|_| format!("<{}>", rng.text(WORDS, 4))).collect();
        let input: String = sent
            .iter()
            .map(|line| format!("{line}{}", rng.pick(&["\n", "\r\n", "\n\r\n"])))
            .collect();
        let mut reader = BufReader::with_capacity(1 + rng.below(9), input.as_bytes());
        let read: Vec<Line> =
            std::iter::from_fn(|| lines::read(&mut reader, 200).unwrap()).collect();
        assert_eq!(read, sent.into_iter().map(|line| Line::Whole(line.into())).collect::<Vec<_>>());
    }
}

#[test]
fn events_are_the_same_wherever_the_input_is_split() {
    let mut rng = Rng(2);
    for round in 0..1000 {
        let ending = *rng.pick(&["\n", "\r\n", "\r"]);
        let (mut input, mut sent) = (rng.pick(&["", "\u{feff}"]).to_string(), Vec::new());
        for _ in 0..=rng.below(4) {
            let data: Vec<String> =
                (0..=rng.below(3)).map(|_| format!("<{}", rng.text(WORDS, 6))).collect();
            input +=
                &rng.text(&[": comment\n", "\n", "event: dropped\n\n", "data:\n\n", "other\n"], 3);
            input += &format!("id: {round}\n");
            data.iter().for_each(|line| input += &format!("data:{}{line}\n", rng.pick(&["", " "])));
            input += "\n";
            sent.push(sse::Event { name: String::new(), data: data.join("\n").into() });
        }
        let input = (input + "id: unfinished\ndata: unfinished\n").replace('\n', ending);
        let mut reader =
            sse::Reader::new(BufReader::with_capacity(1 + rng.below(150), input.as_bytes()));
        assert_eq!(
            std::iter::from_fn(|| reader.next_event().unwrap()).collect::<Vec<_>>(),
            sent,
            "{input:?}"
        );
        assert_eq!(reader.resume.last_id, Some(round.to_string()));
    }
}

#[test]
fn damaged_messages_are_refused_or_pass_on_unchanged_on_one_line() {
    let whole = "{\"jsonrpc\":\"2.0\",\"id\":12345678901234567890,\"result\":{\"a\":[\r\n1.10,\t{\"b\":\"\\n\"}],\"c\":null}}";
    let (mut rng, mut accepted) = (Rng(3), 0);
    for _ in 0..20_000 {
        let mut bytes = whole.as_bytes().to_vec();
        for _ in 0..rng.below(3) {
            let at = rng.below(bytes.len());
            bytes.splice(
                at..at + rng.below(2),
                rng.text(&["\"", "{", "}", "[", ",", "\\", "\n", "1", "é"], 1).into_bytes(),
            );
        }
        if let Packet::One(Ok(Message::Response(id, outcome @ Ok(_)))) = Packet::parse(&bytes) {
            let line = encode::response(id.as_ref(), &outcome);
            assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
            let [sent, passed] =
                [&bytes, &line].map(|json| serde_json::from_slice::<Value>(json).unwrap());
            assert_eq!(sent["result"], passed["result"]);
            accepted += 1;
        }
    }
    assert!((5_000..20_000).contains(&accepted), "{accepted}");
}

#[test]
fn any_valid_value_passes_as_it_was_written() {
    let deep = format!("{}{}", "[".repeat(300), "]".repeat(300));
    let long = "9".repeat(5000);
    let values = [r#""a\"\\\u00e9é""#, r#""cut \ud83d""#, r#""\udc00""#, "-0.10e+400", "null"];
    let values = [&values[..], &[r#"{"a" : [ 1,{} ],"a":true}"#, &deep, &long]].concat();
    let mut rng = Rng(4);
    for _ in 0..2000 {
        let sent: Vec<&str> = (0..rng.below(4)).map(|_| *rng.pick(&values)).collect();
        let mut gap = || rng.text(&[" ", "\t", "\r\n"], 2);
        let members: Vec<String> = (sent.iter().enumerate())
            .map(|(key, value)| {
                format!("{}\"\\u006b{key}\"{}:{}{value}{}", gap(), gap(), gap(), gap())
            })
            .collect();
        let members = members.join(",");
        let text = format!(r#"{{"params":{{{members}}},"method":"m","jsonrpc":"2.0"}}{}"#, gap());
        let Packet::One(Ok(Message::Notification(read))) = Packet::parse(text.as_bytes()) else {
            panic!("{text}");
        };
        assert_eq!(read.params.iter().map(|(_, value)| value.get()).collect::<Vec<_>>(), sent);
        assert_eq!(read.params.has("k0"), !sent.is_empty());
    }
}
