//! The sandbox's file system, as a table and as bubblewrap's options. Nothing here touches a file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::grants::Access;
use crate::path::Followed;

#[derive(Debug, Clone, PartialEq)]
enum Mount {
    /// The real file or folder, at its own path.
    Bind(Access),
    Symlink(PathBuf),
    /// An empty folder that cannot be written.
    Empty,
    /// A file that cannot be opened.
    Masked,
    Tmp,
    Proc,
    Dev,
}

/// Sorted by path, so a folder is mounted before what is inside it. Build it in the order of the
/// methods below.
pub struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn new() -> Mounts {
        let own = [("/", Mount::Empty), ("/tmp", Mount::Tmp)];
        Mounts(own.into_iter().map(|(path, mount)| (path.into(), mount)).collect())
    }

    /// The grant that is nearest to a file decides. Of two for one path, `write` wins.
    pub fn grant(&mut self, path: &Followed, access: Access) {
        self.add_links(path);
        if self.0.get(&path.real) != Some(&Mount::Bind(Access::Write)) {
            self.0.insert(path.real.clone(), Mount::Bind(access));
        }
    }

    /// Makes a path readable, unless a grant already gives it.
    pub fn need(&mut self, path: &Followed) {
        self.add_links(path);
        if self.access(&path.real).is_none() {
            self.0.insert(path.real.clone(), Mount::Bind(Access::Read));
        }
    }

    /// Takes a real path away, with whatever was granted inside it.
    pub fn hide(&mut self, path: &Path, is_folder: bool) {
        self.0.retain(|at, _| !at.starts_with(path));
        if self.access(path).is_some() {
            self.0.insert(path.into(), if is_folder { Mount::Empty } else { Mount::Masked });
        }
    }

    /// Lets a process stand in a folder that it cannot see. A write there must fail, not vanish.
    pub fn enter(&mut self, folder: &Path) {
        if self.access(folder).is_none() {
            self.0.entry(folder.into()).or_insert(Mount::Empty);
        }
    }

    /// What the server can do with a real path.
    pub fn access(&self, path: &Path) -> Option<Access> {
        match path.ancestors().find_map(|folder| self.0.get(folder)) {
            Some(Mount::Bind(access)) => Some(*access),
            _ => None,
        }
    }

    fn add_links(&mut self, path: &Followed) {
        for link in &path.links {
            self.0.insert(link.at.clone(), Mount::Symlink(link.real.clone()));
        }
    }

    /// Drops what the folder around it already gives. Where that folder is writable, each folder
    /// on the way to a stricter mount becomes a mount too: otherwise the server could rename it,
    /// and find the path unprotected at its next start.
    fn settled(&self) -> BTreeMap<PathBuf, Mount> {
        let mut settled = BTreeMap::new();
        for (path, mount) in &self.0 {
            let around = path.parent().and_then(|folder| self.access(folder));
            match (mount, around) {
                (Mount::Symlink(_), Some(_)) => continue,
                (Mount::Bind(access), Some(around)) if *access == around => continue,
                (_, Some(Access::Write)) => {
                    let between = path.ancestors().skip(1);
                    for folder in between.take_while(|it| self.access(it) == around) {
                        settled.insert(folder.into(), Mount::Bind(Access::Write));
                    }
                }
                _ => {}
            }
            settled.insert(path.clone(), mount.clone());
        }
        settled.extend([("/proc".into(), Mount::Proc), ("/dev".into(), Mount::Dev)]);
        settled
    }

    pub fn options(&self) -> Vec<OsString> {
        let (mut options, mut last) = (Vec::new(), Vec::new());
        for (path, mount) in &self.settled() {
            let (option, source): (&str, Option<&Path>) = match mount {
                Mount::Bind(Access::Read) => ("--ro-bind", Some(path)),
                Mount::Bind(Access::Write) => ("--bind", Some(path)),
                Mount::Symlink(target) => ("--symlink", Some(target)),
                Mount::Masked => ("--ro-bind", Some("/dev/null".as_ref())),
                Mount::Empty | Mount::Tmp => ("--tmpfs", None),
                Mount::Proc => ("--proc", None),
                Mount::Dev => ("--dev", None),
            };
            if *mount == Mount::Empty {
                last.extend(["--remount-ro".into(), path.into()]);
                // Bubblewrap starts from an empty root.
                if path.parent().is_none() {
                    continue;
                }
            }
            options.push(option.into());
            options.extend(source.into_iter().chain([path.as_path()]).map(OsString::from));
        }
        options.extend(last);
        options
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::Link;

    /// Each step is a verb and a path, with `LINK>REAL` for a path that is a symlink.
    #[track_caller]
    fn check(steps: &[(&str, &str)], expected: &str) {
        let mut mounts = Mounts::new();
        for (verb, path) in steps {
            let link = path.split_once('>');
            let real = PathBuf::from(link.map_or(*path, |(_, real)| real));
            let links = link.map(|(at, _)| Link { at: at.into(), real: real.clone() });
            let path = Followed { real, links: links.into_iter().collect() };
            match *verb {
                "read" => mounts.grant(&path, Access::Read),
                "write" => mounts.grant(&path, Access::Write),
                "need" => mounts.need(&path),
                "hide" => mounts.hide(&path.real, true),
                _ => mounts.enter(&path.real),
            }
        }
        let options = mounts.options().join(" ".as_ref()).into_string().unwrap();
        let fixed = ["--dev /dev ", "--proc /proc ", "--tmpfs /tmp ", "--remount-ro / "];
        let rest = fixed.iter().fold(options + " ", |text, fixed| text.replacen(fixed, "", 1));
        assert_eq!(rest.trim(), expected);
    }

    #[test]
    fn the_nearest_grant_decides() {
        check(&[("write", "/a/b"), ("read", "/a")], "--ro-bind /a /a --bind /a/b /a/b");
        check(&[("write", "/a"), ("read", "/a"), ("write", "/a/b")], "--bind /a /a");
        check(&[("write", "/a"), ("need", "/a/node_modules"), ("enter", "/a/b")], "--bind /a /a");
    }

    #[test]
    fn the_way_to_a_stricter_mount_cannot_be_renamed() {
        check(
            &[("write", "/a"), ("read", "/a/.git/hooks")],
            "--bind /a /a --bind /a/.git /a/.git --ro-bind /a/.git/hooks /a/.git/hooks",
        );
    }

    #[test]
    fn a_hidden_folder_shows_only_what_is_added_afterwards() {
        check(&[("read", "/s/tokens"), ("hide", "/s")], "");
        check(
            &[("read", "/a"), ("read", "/a/s/tokens"), ("hide", "/a/s"), ("write", "/a/s/home")],
            "--ro-bind /a /a --tmpfs /a/s --bind /a/s/home /a/s/home --remount-ro /a/s",
        );
    }

    #[test]
    fn a_symlink_is_made_only_where_no_folder_brings_it() {
        check(&[("need", "/bin>/u/bin"), ("need", "/u")], "--symlink /u/bin /bin --ro-bind /u /u");
        check(&[("need", "/u/lib64>/u/lib"), ("need", "/u")], "--ro-bind /u /u");
    }
}
