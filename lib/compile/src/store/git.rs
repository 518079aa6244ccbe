//! Asks git what it tracks and ignores, and keeps files out of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use config::files::{self, STAGED_SUFFIX};
use config::text::shell_word;

const UNIGNORED: &str = "a `!` rule in .gitignore tells git to track it. Remove that rule";

const JUJUTSU: &str = "Jujutsu commits a workspace's files by itself. Keep them out of it";

/// What it takes to keep a file out of git.
#[derive(Clone, PartialEq)]
pub enum Exposure {
    /// It is ignored, or in no work tree.
    None,
    /// The same, but the copy that a killed run leaves beside it would not be.
    StagedCopy,
    /// It needs a line in the exclude list.
    File,
    /// Why nothing that we may do helps, and what the user can do.
    Unavoidable(String),
}

/// Those of these real paths that git tracks. Where git cannot say, a file that exists may be one.
pub fn tracked<'a>(files: impl Iterator<Item = &'a Path>) -> HashSet<PathBuf> {
    let mut found = HashSet::new();
    for (tree, files) in by_work_tree(files) {
        match tree.tracked(&files) {
            Ok(tracked) => found.extend(tracked.into_iter().map(Path::to_owned)),
            Err(_) => found.extend(files.into_iter().filter(|it| it.exists()).map(Path::to_owned)),
        }
    }
    found
}

pub fn exposures<'a>(files: impl Iterator<Item = &'a Path>) -> HashMap<PathBuf, Exposure> {
    let mut found = HashMap::new();
    for (tree, files) in by_work_tree(files) {
        let unknown = |error| vec![Exposure::Unavoidable(cannot_say(&error)); files.len()];
        let exposures = tree.exposures(&files).unwrap_or_else(unknown);
        found.extend(files.iter().map(|file| file.to_path_buf()).zip(exposures));
    }
    found
}

/// Adds the lines that these files need. Gives the list that each file's own line went to.
pub fn exclude<'a>(
    files: impl Iterator<Item = (&'a Path, &'a Exposure)>,
) -> HashMap<&'a Path, Result<PathBuf, String>> {
    let needs = |(_, it): &(_, &Exposure)| matches!(it, Exposure::File | Exposure::StagedCopy);
    let files: HashMap<_, _> = files.filter(needs).collect();
    let mut outcomes = HashMap::new();
    for (tree, mut paths) in by_git_work_tree(files.keys().copied()) {
        paths.sort();
        let exposed = paths.iter().filter(|path| *files[*path] == Exposure::File);
        let lines = exposed.map(|path| tree.pattern(path)).chain([staged_pattern()]);
        let list = tree.add_lines(lines.collect()).map_err(|error| error.to_string());
        outcomes.extend(paths.into_iter().map(|path| (path, list.clone())));
    }
    outcomes
}

/// Takes back the lines that [`exclude`] added for `files`. Linked worktrees share a list, so a
/// line stays while it serves one of the `others`.
pub fn include<'a>(
    files: impl Iterator<Item = &'a Path>,
    others: impl Iterator<Item = &'a Path>,
) -> io::Result<()> {
    let mut needed = HashSet::new();
    for (tree, others) in by_work_tree(others) {
        let lines = others.iter().map(|file| tree.pattern(file)).chain([staged_pattern()]);
        needed.extend(lines.map(|line| (config::repository(tree.0), line)));
    }
    for (tree, files) in by_git_work_tree(files) {
        let lines = files.iter().map(|file| tree.pattern(file)).chain([staged_pattern()]);
        let gone = Vec::from_iter(
            lines.filter(|it| !needed.contains(&(config::repository(tree.0), it.clone()))),
        );
        let list = tree.exclude_list()?;
        let present = fs::read(&list).unwrap_or_default();
        let is_gone = |line: &&[u8]| gone.iter().any(|it| it.as_bytes() == line.trim_ascii_end());
        let kept = present.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_gone(line));
        let kept = Vec::from_iter(kept.flatten().copied());
        if kept != present {
            files::Staged::new(&list, &kept, files::Access::Unchanged)?.replace()?;
        }
    }
    Ok(())
}

fn by_work_tree<'a>(
    files: impl Iterator<Item = &'a Path>,
) -> BTreeMap<WorkTree<'a>, Vec<&'a Path>> {
    let mut trees = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        let top = |folder| config::jujutsu_root(folder).or_else(|| config::git_root(folder));
        if let Some(root) = file.parent().and_then(top) {
            trees.entry(WorkTree(root)).or_default().push(file);
        }
    }
    trees
}

/// Only these have an exclude list.
fn by_git_work_tree<'a>(
    files: impl Iterator<Item = &'a Path>,
) -> impl Iterator<Item = (WorkTree<'a>, Vec<&'a Path>)> {
    by_work_tree(files).into_iter().filter(|(tree, _)| !tree.is_jujutsu())
}

fn cannot_say(error: &io::Error) -> String {
    format!("git cannot say whether it is tracked ({error}). Fix that")
}

fn staged_pattern() -> String {
    format!("*{STAGED_SUFFIX}")
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WorkTree<'a>(&'a Path);

impl WorkTree<'_> {
    fn tracked<'a>(&self, files: &[&'a Path]) -> io::Result<Vec<&'a Path>> {
        if self.is_jujutsu() {
            let ignored = self.ignored_by_jujutsu(files);
            return Ok(files.iter().copied().filter(|file| !ignored.contains(file)).collect());
        }
        let names = Vec::from_iter(files.iter().map(|it| format!(":(literal){}", self.name(it))));
        let mut args = vec!["ls-files", "-z", "--"];
        args.extend(names.iter().map(String::as_str));
        let listing = self.git(&args, "")?;
        let is_tracked = |file: &&Path| listing.split('\0').any(|name| name == self.name(file));
        Ok(files.iter().copied().filter(is_tracked).collect())
    }

    fn exposures(&self, files: &[&Path]) -> io::Result<Vec<Exposure>> {
        if self.is_jujutsu() {
            // A file that was committed before it was ignored still is, and only jj could tell.
            // The home folder has to hold secrets all the same.
            let is_home = config::holds_everything(self.0);
            let safe = if is_home { self.ignored_by_jujutsu(files) } else { Vec::new() };
            let exposure = |file| match safe.contains(file) {
                true => Exposure::None,
                false => Exposure::Unavoidable(JUJUTSU.into()),
            };
            return Ok(files.iter().map(exposure).collect());
        }
        let names = Vec::from_iter(files.iter().map(|file| format!("./{}", self.name(file))));
        let input: String = names.iter().map(|it| format!("{it}\0{it}{STAGED_SUFFIX}\0")).collect();
        let output = self.git(&["check-ignore", "-z", "--verbose", "--stdin"], &input)?;
        // Each match is four fields: the rule's file, its line, the rule, and the path.
        let fields = Vec::from_iter(output.split('\0'));
        let rules: HashMap<_, _> =
            fields.chunks_exact(4).map(|it| (it[3], (it[0], it[2]))).collect();
        let is_ignored =
            |name: &str| rules.get(name).is_some_and(|(_, rule)| !rule.starts_with('!'));
        // To git, a tracked file is never ignored.
        let are_ignored = names.iter().all(|name| is_ignored(name));
        let tracked = if are_ignored { Vec::new() } else { self.tracked(files)? };
        let exposure = |(file, name): (&&Path, &String)| match rules.get(name.as_str()) {
            _ if tracked.contains(file) => Exposure::Unavoidable(self.how_to_untrack(file)),
            _ if is_ignored(name) && is_ignored(&format!("{name}{STAGED_SUFFIX}")) => {
                Exposure::None
            }
            _ if is_ignored(name) => Exposure::StagedCopy,
            Some((source, _))
                if source.ends_with(".gitignore") && Path::new(source).is_relative() =>
            {
                Exposure::Unavoidable(UNIGNORED.into())
            }
            _ => Exposure::File,
        };
        Ok(files.iter().zip(&names).map(exposure).collect())
    }

    fn is_jujutsu(&self) -> bool {
        config::jujutsu_root(self.0) == Some(self.0)
    }

    /// Jujutsu follows git's rules, and has a repository inside in which git can apply them.
    fn ignored_by_jujutsu<'a>(&self, files: &[&'a Path]) -> Vec<&'a Path> {
        let input: String = files.iter().map(|file| format!("./{}\0", self.name(file))).collect();
        let args =
            ["--git-dir=.jj/repo/store/git", "--work-tree=.", "check-ignore", "-z", "--stdin"];
        let output = self.git(&args, &input).unwrap_or_default();
        let is_ignored = |file: &&Path| {
            output.split('\0').any(|it| it.strip_prefix("./") == Some(&self.name(file)))
        };
        files.iter().copied().filter(is_ignored).collect()
    }

    /// The command names the real file in its own work tree, which a symlink may have led to.
    fn how_to_untrack(&self, file: &Path) -> String {
        if self.is_jujutsu() {
            return JUJUTSU.into();
        }
        let git = match std::env::current_dir().is_ok_and(|here| here == self.0) {
            true => "git".into(),
            false => format!("git -C {}", shell_word(&self.0.to_string_lossy())),
        };
        let name = shell_word(&self.name(file));
        format!("git tracks it. Untrack it with `{git} rm --cached {name}`")
    }

    fn add_lines(&self, lines: Vec<String>) -> io::Result<PathBuf> {
        let list = self.exclude_list()?;
        let present = String::from_utf8_lossy(&fs::read(&list).unwrap_or_default()).into_owned();
        // A file's line is added even if it is there, since a later `!` rule must have undone it.
        let is_there =
            |line: &String| *line == staged_pattern() && present.lines().any(|it| it == line);
        let gap = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
        let missing = lines.into_iter().filter(|line| !is_there(line));
        let addition = missing.fold(gap.to_owned(), |text, line| text + &line + "\n");
        let append = || {
            fs::create_dir_all(list.parent().unwrap_or(self.0))?;
            File::options().create(true).append(true).open(&list)?.write_all(addition.as_bytes())
        };
        append().map_err(files::failed("write", &list))?;
        Ok(list)
    }

    fn exclude_list(&self) -> io::Result<PathBuf> {
        Ok(self.0.join(self.git(&["rev-parse", "--git-path", "info/exclude"], "")?.trim_end()))
    }

    fn pattern(&self, file: &Path) -> String {
        let literal = |c: char| if r"\*?[ ".contains(c) { format!("\\{c}") } else { c.into() };
        format!("/{}", self.name(file).chars().map(literal).collect::<String>())
    }

    fn name(&self, file: &Path) -> String {
        let parts =
            file.strip_prefix(self.0).unwrap_or(file).iter().map(|part| part.to_string_lossy());
        parts.collect::<Vec<_>>().join("/")
    }

    fn git(&self, args: &[&str], input: &str) -> io::Result<String> {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false", "-C"]).arg(self.0).args(args);
        // Inside a hook, these name the repository that runs it.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = git.spawn().map_err(files::failed("run", Path::new("git")))?;
        // If git stops reading, its status says why.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        match output.status.code() {
            // Status 1 is "no match".
            Some(0 | 1) => Ok(String::from_utf8_lossy(&output.stdout).into()),
            _ => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}
