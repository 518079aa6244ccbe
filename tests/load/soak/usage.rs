//! What a process holds, as `/proc` tells it.

use std::{fmt, fs};

#[derive(Clone, Copy)]
pub struct Usage {
    threads: u64,
    descriptors: u64,
    children: u64,
    /// Without the program's own pages, which are read in as they are first run.
    memory_kb: u64,
}

impl Usage {
    pub fn of(process: u32) -> Usage {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse().unwrap()
        };
        Usage {
            threads: field("Threads:"),
            descriptors: descriptors(process),
            children: children(process).len() as u64,
            memory_kb: field("RssAnon:"),
        }
    }

    pub fn max(self, other: Usage) -> Usage {
        Usage {
            threads: self.threads.max(other.threads),
            descriptors: self.descriptors.max(other.descriptors),
            children: self.children.max(other.children),
            memory_kb: self.memory_kb.max(other.memory_kb),
        }
    }

    pub fn with_memory_of(self, other: Usage) -> Usage {
        Usage { memory_kb: other.memory_kb, ..self }
    }

    pub fn is_back_at(self, start: Usage, spare_kb: u64) -> bool {
        self.threads <= start.threads
            && self.descriptors <= start.descriptors
            && self.children <= start.children
            && self.memory_kb <= start.memory_kb + spare_kb
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Usage { threads, descriptors, children, memory_kb } = self;
        write!(
            formatter,
            "{threads} threads, {descriptors} descriptors, {children} children, {memory_kb} kB"
        )
    }
}

/// Without the history's two files, which stay open from their first line on.
fn descriptors(process: u32) -> u64 {
    let open = fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten();
    let targets = Vec::from_iter(open.filter_map(|entry| fs::read_link(entry.path()).ok()));
    let history =
        targets.iter().filter(|it| it.parent().is_some_and(|it| it.ends_with("activity")));
    (targets.len() - history.take(2).count()) as u64
}

pub fn thread_names(process: u32) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.map(|name| name.trim().to_owned()).collect()
}

/// Zombies too.
pub fn children(parent: u32) -> Vec<u32> {
    let parent_of = |process: u32| {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|process| parent_of(*process) == Some(parent)).collect()
}
