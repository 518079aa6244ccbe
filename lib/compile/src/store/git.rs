//! Keeps files that hold secrets out of git.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use config::files::{self, STAGED_SUFFIX};
use config::text::shell_word;

const UNIGNORED: &str = "a `!` rule in .gitignore tells git to track it. Remove that rule";

/// Sees to it that git ignores each of these real paths. For each one that was not safe already,
/// gives the exclude list that it was added to, or why it cannot be kept out and what to do.
pub fn protect<'a>(
    files: impl Iterator<Item = &'a Path>,
) -> HashMap<&'a Path, Result<PathBuf, String>> {
    let mut trees: HashMap<&Path, Vec<&Path>> = HashMap::new();
    for file in files {
        let is_root =
            |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
        if let Some(root) = file.ancestors().skip(1).find(is_root) {
            trees.entry(root).or_default().push(file);
        }
    }
    let mut outcomes = HashMap::new();
    for (root, files) in trees {
        match WorkTree(root).protect(&files) {
            Ok(found) => outcomes.extend(found),
            Err(error) => {
                let problem = format!("git cannot say whether it is tracked ({error}). Fix that");
                outcomes.extend(files.into_iter().map(|file| (file, Err(problem.clone()))));
            }
        }
    }
    outcomes
}

struct WorkTree<'a>(&'a Path);

impl WorkTree<'_> {
    fn protect<'a>(
        &self,
        files: &[&'a Path],
    ) -> io::Result<Vec<(&'a Path, Result<PathBuf, String>)>> {
        let exposed = self.not_ignored(files)?;
        if exposed.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<_> =
            exposed.iter().map(|file| format!(":(literal){}", self.name(file))).collect();
        let mut args = vec!["ls-files", "-z", "--"];
        args.extend(names.iter().map(String::as_str));
        let listing = self.git(&args, "")?;
        let is_tracked = |file: &&Path| listing.split('\0').any(|name| name == self.name(file));
        let (tracked, untracked): (Vec<_>, Vec<_>) = exposed.into_iter().partition(is_tracked);
        let mut outcomes =
            Vec::from_iter(tracked.into_iter().map(|it| (it, Err(self.tracked(it)))));
        if !untracked.is_empty() {
            let list = self.exclude(&untracked)?;
            let still_exposed = self.not_ignored(&untracked)?;
            outcomes.extend(untracked.into_iter().map(
                |file| match still_exposed.contains(&file) {
                    true => (file, Err(UNIGNORED.into())),
                    false => (file, Ok(list.clone())),
                },
            ));
        }
        Ok(outcomes)
    }

    /// The command names the real file in its own work tree, which a symlink may have led to.
    fn tracked(&self, file: &Path) -> String {
        let git = match std::env::current_dir().is_ok_and(|here| here == self.0) {
            true => "git".into(),
            false => format!("git -C {}", shell_word(&self.0.to_string_lossy())),
        };
        let name = shell_word(&self.name(file));
        format!("git tracks it. Untrack it with `{git} rm --cached {name}`")
    }

    /// To git, a tracked file is never ignored.
    fn not_ignored<'a>(&self, files: &[&'a Path]) -> io::Result<Vec<&'a Path>> {
        let name = |file| format!("./{}", self.name(file));
        let input: String = files.iter().map(|file| name(file) + "\0").collect();
        let ignored = self.git(&["check-ignore", "-z", "--stdin"], &input)?;
        Ok(files
            .iter()
            .copied()
            .filter(|file| !ignored.split('\0').any(|it| it == name(file)))
            .collect())
    }

    fn exclude(&self, files: &[&Path]) -> io::Result<PathBuf> {
        let list =
            self.0.join(self.git(&["rev-parse", "--git-path", "info/exclude"], "")?.trim_end());
        let present = String::from_utf8_lossy(&fs::read(&list).unwrap_or_default()).into_owned();
        let literal = |c: char| if r"\*?[ ".contains(c) { format!("\\{c}") } else { c.into() };
        let pattern =
            |file: &&Path| format!("/{}", self.name(file).chars().map(literal).collect::<String>());
        // A killed run may leave the new content beside the file.
        let patterns = files.iter().map(pattern).chain([format!("*{STAGED_SUFFIX}")]);
        let missing = patterns.filter(|pattern| !present.lines().any(|line| line == pattern));
        let gap = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
        let addition = missing.fold(gap.to_owned(), |text, pattern| text + &pattern + "\n");
        let append = || {
            fs::create_dir_all(list.parent().unwrap_or(self.0))?;
            File::options().create(true).append(true).open(&list)?.write_all(addition.as_bytes())
        };
        append().map_err(files::failed("write", &list))?;
        Ok(list)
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
