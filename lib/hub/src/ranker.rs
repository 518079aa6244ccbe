//! Ranks tools for a query by their words, with BM25F. `scripts/score-search` measures it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

/// What is known of a tool.
#[derive(Default)]
pub struct Document<'a> {
    pub server: &'a str,
    pub name: &'a str,
    pub description: Cow<'a, str>,
    /// The names, descriptions and choices of its arguments.
    pub arguments: Vec<Cow<'a, str>>,
}

/// What a word counts for in the name, the server's name, the first sentence of the description,
/// the rest of it, and the arguments.
const FIELD_WEIGHTS: [f32; 5] = [4.0, 1.5, 1.5, 0.3, 0.7];
/// BM25's `k1`: how long the repeats of a word keep adding to a score.
const SATURATION: f32 = 3.0;
/// BM25's `b`: how much less a word counts in a long field.
const LENGTH_PENALTY: f32 = 0.3;
/// Applies to a tool for each better one of its server, so that one server does not fill the list.
const CROWDING_PENALTY: f32 = 0.95;
/// What a near match counts for, beside the word itself.
const SYNONYM_WEIGHT: f32 = 0.5;
const PREFIX_WEIGHT: f32 = 0.5;
const MIN_PREFIX_BYTES: usize = 4;
/// The rest of a query is ignored, which bounds the time of a search.
const MAX_QUERY_WORDS: usize = 64;

const STOP_WORDS: &str = "a about also am an and any are as at be been being but by can could did do \
    does for from had has have he her here his how i if in into is it its just like m me might must my \
    need of on or our please s shall she should so some such t than that the their them then there \
    these they this those to us ve want was we were what when where which while who whom why will with \
    would you your";

/// Words that people and tools use for one another.
const SYNONYMS: &[&str] = &[
    "get fetch retrieve read obtain show view",
    "search find lookup query discover locate",
    "list enumerate browse",
    "create add make new generate build insert",
    "write save store create export",
    "update edit modify change set patch replace",
    "delete remove drop erase clear",
    "run execute invoke launch start evaluate",
    "stop cancel kill terminate close",
    "send post publish submit notify",
    "move rename",
    "copy duplicate clone",
    "convert transform",
    "calculate compute",
    "check validate verify",
    "analyze analysis inspect examine",
    "navigate visit open go",
    "recommend recommendation suggest suggestion",
    "summarize summary overview",
    "download fetch",
    "extract parse scrape crawl",
    "buy purchase shop",
    "directory folder dir",
    "file document",
    "documentation docs manual",
    "repository repo",
    "issue ticket bug",
    "image picture photo screenshot",
    "chart graph plot diagram visualization visualize",
    "web website webpage url site internet online",
    "database db sql",
    "email mail",
    "message chat comment",
    "user person people member account",
    "information info detail metadata",
    "location place address coordinate",
    "route direction",
    "price cost quote",
    "news headline article",
    "paper research academic",
    "event meeting calendar appointment",
    "task todo",
    "time date clock",
    "latest recent current",
    "config configuration setting",
    "spreadsheet excel sheet workbook xlsx",
    "presentation slide powerpoint ppt pptx",
    "command shell terminal",
    "music song audio",
    "movie film video",
    "trip travel",
    "job career",
];

/// For each word, the tools that have it and what it scores there.
type Postings = Vec<(u32, f32)>;

pub struct Ranker {
    /// In order, so that words with one beginning are neighbours.
    words: Vec<(String, Postings)>,
    /// The server of each tool.
    servers: Vec<String>,
}

impl Ranker {
    pub fn new(documents: &[Document]) -> Ranker {
        let mut corpus = Corpus::default();
        let tools = Vec::from_iter(documents.iter().map(|it| it.fields(&mut corpus)));
        let Corpus { words, numbers, .. } = corpus;
        let tool_count = tools.len() as f32;
        let mean_lengths: [f32; 5] = std::array::from_fn(|field| {
            tools.iter().map(|fields| fields[field].len()).sum::<usize>() as f32 / tool_count
        });

        let mut postings = vec![Postings::new(); numbers.len()];
        for (tool, fields) in (0..).zip(&tools) {
            for ((field, weight), mean_length) in fields.iter().zip(FIELD_WEIGHTS).zip(mean_lengths)
            {
                let length = field.len() as f32 / mean_length;
                let weight = weight / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
                for &word in &words[field.clone()] {
                    let word = word as usize;
                    match postings[word].last_mut() {
                        Some((last, frequency)) if *last == tool => *frequency += weight,
                        _ => postings[word].push((tool, weight)),
                    }
                }
            }
        }
        for postings in &mut postings {
            let rarity = rarity(postings, tools.len());
            for (_, frequency) in postings {
                *frequency = rarity * *frequency / (SATURATION + *frequency);
            }
        }
        let mut words: Vec<_> = numbers
            .into_iter()
            .map(|(word, number)| (word, std::mem::take(&mut postings[number as usize])))
            .collect();
        words.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ranker { words, servers: documents.iter().map(|it| it.server.into()).collect() }
    }

    /// The positions of the documents that match at all, the best first.
    pub fn rank(&self, query: &str) -> Vec<usize> {
        let mut words = Vec::new();
        each_word(query, |word| words.push(word.to_owned()));
        words.truncate(MAX_QUERY_WORDS);
        // Tools say `webpage` where people say "web page".
        let joined: Vec<_> = words.windows(2).map(|pair| pair.concat()).collect();
        words.extend(joined);

        let mut scores = vec![0.0; self.servers.len()];
        let mut best = vec![0.0_f32; self.servers.len()];
        for word in &words {
            // A word counts once for a tool, in the form that does best there.
            for (postings, weight) in self.matches(word) {
                for &(tool, score) in postings {
                    best[tool as usize] = best[tool as usize].max(weight * score);
                }
            }
            for (score, best) in scores.iter_mut().zip(&mut best) {
                *score += std::mem::take(best);
            }
        }
        let mut ranked: Vec<_> =
            (0..self.servers.len()).filter(|&tool| scores[tool] > 0.0).collect();
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut penalties: HashMap<&str, f32> = HashMap::default();
        for &tool in &ranked {
            let penalty = penalties.entry(&self.servers[tool]).or_insert(1.0);
            scores[tool] *= *penalty;
            *penalty *= CROWDING_PENALTY;
        }
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        ranked
    }

    /// The word itself, its synonyms, and the words that it begins or that begin it.
    fn matches(&self, word: &str) -> Vec<(&Postings, f32)> {
        static GROUPS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| {
            SYNONYMS.iter().map(|group| group.split(' ').map(stem).collect()).collect()
        });
        let from = |word: &str| &self.words[self.words.partition_point(|(it, _)| **it < *word)..];
        let postings = |word: &str| from(word).first().filter(|it| it.0 == word).map(|it| &it.1);

        let mut matches = Vec::from_iter(postings(word).map(|it| (it, 1.0)));
        let synonyms = GROUPS.iter().filter(|group| group.contains(&word)).flatten();
        matches.extend(synonyms.filter_map(|it| postings(it)).map(|it| (it, SYNONYM_WEIGHT)));
        if word.len() >= MIN_PREFIX_BYTES {
            let longer = from(word).iter().take_while(|it| it.0.starts_with(word)).map(|it| &it.1);
            let ends = MIN_PREFIX_BYTES..word.len();
            let shorter = ends.filter_map(|end| postings(word.get(..end)?));
            matches.extend(longer.chain(shorter).map(|it| (it, PREFIX_WEIGHT)));
        }
        // However rare a near match is, it counts no more than the word itself would.
        if let Some(own) = postings(word).map(|it| rarity(it, self.servers.len())) {
            for (postings, weight) in &mut matches {
                *weight = weight.min(own / rarity(postings, self.servers.len()));
            }
        }
        matches
    }
}

/// BM25's inverse document frequency.
fn rarity(postings: &Postings, tool_count: usize) -> f32 {
    let having = postings.len() as f32;
    ((tool_count as f32 - having + 0.5) / (having + 0.5)).ln_1p()
}

/// The words of all texts, as numbers.
#[derive(Default)]
struct Corpus<'a> {
    words: Vec<u32>,
    numbers: HashMap<String, u32>,
    /// Where the words of each run of letters first stand. Nearly every run is a repeat.
    runs: HashMap<&'a str, Range<usize>>,
}

impl<'a> Corpus<'a> {
    /// Returns where their words stand.
    fn add(&mut self, texts: impl IntoIterator<Item = &'a str>) -> Range<usize> {
        let start = self.words.len();
        for text in texts {
            runs(text).for_each(|run| self.add_run(run));
        }
        start..self.words.len()
    }

    fn add_run(&mut self, run: &'a str) {
        let Corpus { words, numbers, runs } = self;
        if let Some(earlier) = runs.get(run) {
            return earlier.clone().for_each(|at| words.push(words[at]));
        }
        let start = words.len();
        each_word(run, |word| {
            let (known, next) = (numbers.get(word).copied(), numbers.len() as u32);
            words.push(known.unwrap_or_else(|| *numbers.entry(word.into()).or_insert(next)));
        });
        runs.insert(run, start..words.len());
    }
}

impl Document<'_> {
    /// Where the words of each stand, in the order of `FIELD_WEIGHTS`.
    fn fields<'a>(&'a self, corpus: &mut Corpus<'a>) -> [Range<usize>; 5] {
        let description = self.description.trim_start();
        let (first, rest) = description.split_at(first_sentence(description).len());
        let [name, server, first, rest] =
            [self.name, self.server, first, rest].map(|text| corpus.add([text]));
        [name, server, first, rest, corpus.add(self.arguments.iter().map(|it| &**it))]
    }
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

pub fn first_sentence(text: &str) -> &str {
    let mut marks = text.match_indices(['.', '\n', '。']);
    let end = marks.find(|&(at, mark)| mark != "." || text[at..].starts_with(". "));
    end.map_or(text, |(at, _)| &text[..at])
}

/// Visits the stem of each word that has a meaning of its own, in lower case.
fn each_word(text: &str, mut visit: impl FnMut(&str)) {
    static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    let mut word = |word: &str| {
        let is_lower = word.bytes().all(|it| it.is_ascii_lowercase());
        let lower = if is_lower { Cow::from(word) } else { word.to_lowercase().into() };
        if !STOP.contains(&*lower) {
            visit(stem(&lower));
        }
    };
    for run in runs(text) {
        let mut start = 0;
        let mut chars = run.char_indices().peekable();
        let mut previous = ' ';
        while let Some((at, c)) = chars.next() {
            let next = chars.peek().map_or(' ', |(_, next)| *next);
            if start < at && begins_word(previous, c, next) {
                word(&run[start..at]);
                start = at;
            }
            // These scripts have no spaces, so every pair of characters stands for a word.
            if is_unspaced(c) && is_unspaced(next) {
                word(&run[at..at + c.len_utf8() + next.len_utf8()]);
            }
            previous = c;
        }
        word(&run[start..]);
    }
}

/// Parts `getHTTPStatus` before the `H` and the second `S`.
fn begins_word(previous: char, c: char, next: char) -> bool {
    let is_plural_acronym = previous.is_uppercase() && next == 's';
    is_unspaced(previous)
        || is_unspaced(c)
        || c.is_uppercase()
            && (previous.is_lowercase() || next.is_lowercase() && !is_plural_acronym)
}

/// Chinese and Japanese.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// What the forms of an English word have in common: `creat` for create, creates and creating.
fn stem(word: &str) -> &str {
    let mut stem = word;
    let keeps_its_s = word == "news" || ["ss", "us", "is"].iter().any(|end| word.ends_with(end));
    let plural: &[&str] = if keeps_its_s { &[] } else { &["s"] };
    for endings in [plural, &["ing", "ed"], &["e"], &["y", "i"]] {
        let shorter = endings.iter().find_map(|ending| stem.strip_suffix(ending));
        stem = shorter.filter(|shorter| shorter.len() >= 3).unwrap_or(stem);
    }
    match stem.as_bytes() {
        // As in `running`.
        [_, _, .., a, b] if a == b && a.is_ascii_alphabetic() => &stem[..stem.len() - 1],
        _ => stem,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        let mut words = Vec::new();
        each_word(text, |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn forms_of_a_word_are_one() {
        for (a, b) in [
            ("getHTTPStatus", "get the http status"),
            ("list_URLs", "listing url"),
            ("created queries", "create a query"),
            ("running searches", "run search"),
            ("added addresses", "add address"),
        ] {
            assert_eq!(words(a), words(b));
        }
        assert_eq!(words("搜索网页x"), ["搜索", "搜", "索网", "索", "网页", "网", "页", "x"]);
    }

    #[test]
    fn a_name_outranks_a_mention_and_a_word_its_synonym() {
        let tool = |name: &'static str, description: &'static str| Document {
            name,
            description: description.into(),
            ..Document::default()
        };
        let ranker = Ranker::new(&[
            tool("ping", "Answers at once"),
            tool("stat", "Has the size. Use it before you delete a file"),
            tool("remove_file", "Unlinks a path"),
            tool("delete_file", "Unlinks a path"),
        ]);
        assert_eq!(ranker.rank("delete files"), [3, 2, 1]);
        assert!(ranker.rank("the weather").is_empty());
        assert!(Ranker::new(&[]).rank("anything").is_empty());
    }
}
