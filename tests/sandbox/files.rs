//! What a sandboxed server can see and change.

use std::fs;

use crate::{CONFIG, assert_has, for_each_user};

#[test]
fn without_grants_it_has_the_system_and_nothing_of_the_users() {
    for_each_user(|world| {
        for file in [".ssh/id", "project/code", "other/code"] {
            world.home.write(file, "private");
        }
        let neighbour = world.programs.write("neighbour", "private");
        let in_tmp = format!("cat {}", neighbour.display());
        let reaches = [
            "cat USERS/.ssh/id",
            "cat ~/.ssh/id",
            "cat code",
            "cat ../other/code",
            "cat USERS/.config/twmcp/config.toml",
            "echo > new",
            "echo > USERS/new",
            &in_tmp,
        ];
        world.serve("").can(&reaches);
        let mut server = world.serve("sandbox = true");
        server.cannot(&reaches);
        server.cannot(&["test -w /usr/bin", "test -w /etc", "test -e /etc/shadow", "ls /run"]);
        server.cannot(&["test -w /proc/sys/kernel/core_pattern"]);
        server.can(&["ls /usr/bin/env /etc/ssl/certs", "echo > /tmp/scratch", "echo > ~/kept"]);
        assert_eq!(server.sh("pwd"), world.fill("USERS/project"));
        assert_has(
            &server.sh("cat /proc/self/status"),
            &["CapEff:\t0000000000000000", "NoNewPrivs:\t1"],
        );
    });
}

#[test]
fn read_and_write_grant_what_they_name() {
    for_each_user(|world| {
        for file in ["notes/a", "notes/out/b", "project/sub/code", "project/.git/hooks/h", "else"] {
            world.home.write(file, "text");
        }
        world.home.write("dotfiles/gitconfig", "mine");
        world.link(".gitconfig", "dotfiles/gitconfig");
        world.configure(
            "sandbox.read = ['~/notes', '~/.gitconfig', '~/absent', '.git/hooks']\n\
             sandbox.write = ['${workspaceFolder}', '~/notes/out']",
        );
        let mut command = world.command(&["wmcp", "serve", "s"]);
        let mut server = world.open(command.current_dir(world.home.path("project/sub")));
        server.can(&[
            "cat code USERS/notes/a ~/notes/a",
            "echo 1 > ../new",
            "echo 2 > ~/notes/out/b",
        ]);
        assert_eq!(server.sh("cat ~/.gitconfig"), "mine");
        server.cannot(&["echo > USERS/notes/a", "echo > ~/.gitconfig", "cat USERS/else"]);
        server.cannot(&["echo > ../.git/hooks/h", "mv ../.git ../moved"]);
        assert_eq!(world.home.read("project/new") + &world.home.read("notes/out/b"), "1\n2\n");

        assert_has(&world.refusal("sandbox.write = ['absent']"), &["project/absent", "create it"]);
    });
}

#[test]
fn a_relative_grant_never_means_the_home_folder() {
    for_each_user(|world| {
        world.home.write("plain/file", "text");
        world.configure("sandbox.read = ['.']");
        let cat = ["wmcp", "call", "s", "sh", r#"{"text": "cat file"}"#];
        let run = |folder| crate::Run::of(world.command(&cat).current_dir(world.home.path(folder)));
        assert_eq!(run("plain").exits(0).stdout, "text\n");
        for folder in ["", "/"] {
            assert_has(&run(folder).exits(1).stderr, &["which is no project"]);
        }
    });
}

#[test]
fn the_home_lasts_for_one_server_in_one_project() {
    for_each_user(|world| {
        world.home.write("second/.git/HEAD", "");
        world.serve("sandbox = true").can(&["echo > ~/kept", "echo > /tmp/scratch"]);
        let mut again =
            world.serve("sandbox = true\n[servers.t]\ncommand = 'REACHER'\nsandbox = true");
        again.can(&["cat ~/kept"]);
        again.cannot(&["cat /tmp/scratch"]);
        world.open(&mut world.command(&["wmcp", "serve", "t"])).cannot(&["cat ~/kept"]);
        let mut elsewhere = world.command(&["wmcp", "serve", "s"]);
        world.open(elsewhere.current_dir(world.home.path("second"))).cannot(&["cat ~/kept"]);
    });
}

#[test]
fn a_grant_takes_its_place_in_the_home_whatever_the_server_left_there() {
    for_each_user(|world| {
        world.home.write(".config/git/config", "mine");
        world.home.write(".gitconfig", "mine");
        world.home.write("elsewhere/file", "");
        world
            .serve("sandbox = true")
            .can(&["ln -s USERS/elsewhere ~/.config", "echo own > ~/.gitconfig"]);
        let mut server = world.serve("sandbox.read = ['~/.config/git', '~/.gitconfig']");
        assert_eq!(
            server.sh("cat ~/.config/git/config ~/.gitconfig ~/.gitconfig.replaced"),
            "minemineown"
        );
        assert_eq!(fs::read_dir(world.home.path("elsewhere")).unwrap().count(), 1);
    });
}

#[test]
fn the_toolkits_folders_are_hidden_under_any_grant() {
    for_each_user(|world| {
        let own = [".config/twmcp/secrets.env", ".local/state/twmcp/kept", ".cache/twmcp/kept"];
        for file in own.into_iter().chain([".config/other", "project/.env"]) {
            world.home.write(file, "A=b");
        }
        let reads = own.map(|file| format!("cat USERS/{file}"));
        let reads = reads.each_ref().map(String::as_str);
        world.serve("").can(&reads);
        for grant in
            ["write = ['~']", "read = ['/', '~']", "read = ['~', '~/.config/twmcp/secrets.env']"]
        {
            let mut server = world.serve(&format!("sandbox.{grant}"));
            server.can(&["cat USERS/.config/other .env", "echo > ~/kept"]);
            server.cannot(&reads);
            server.cannot(&[
                "echo > USERS/.config/twmcp/config.toml",
                "mv USERS/.config USERS/moved",
            ]);
        }
    });
}

#[test]
fn a_config_that_is_kept_in_the_project_is_hidden_too() {
    for_each_user(|world| {
        world.configure("sandbox.write = ['.']");
        fs::rename(world.home.path(CONFIG), world.home.path("project/mcp.toml")).unwrap();
        world.link(CONFIG, "USERS/project/mcp.toml");
        let mut server = world.open(&mut world.command(&["wmcp", "serve", "s"]));
        server.can(&["echo > new"]);
        server.cannot(&["cat mcp.toml", "echo > mcp.toml", "mv new mcp.toml"]);
    });
}

#[test]
fn the_secrets_and_locks_beside_a_named_config_are_hidden() {
    for_each_user(|world| {
        world.configure(
            "sandbox.write = ['.']\n[projects.'~/other']\nenv_file = 'projects/other.env'",
        );
        fs::rename(world.home.path(CONFIG), world.home.path("project/mcp.toml")).unwrap();
        world.home.write("project/projects/other.env", "A=b");
        world.home.write("project/projects/notes", "text");
        let serve = ["wmcp", "serve", "s", "--config", "USERS/project/mcp.toml"];
        let mut server = world.open(&mut world.command(&serve));
        server.can(&["cat projects/notes", "echo > new"]);
        server.cannot(&["cat projects/other.env", "mkdir -p locks/s", "mv locks moved"]);
    });
}

#[test]
fn a_symlink_in_a_project_widens_no_grant() {
    for_each_user(|world| {
        world.home.write("private/key.sh", "private");
        world.home.write("project/real/file", "text");
        world.link("project/data", "../private");
        world.link("project/inner", "real");
        world.serve("sandbox.write = ['.']").cannot(&["cat data/key.sh"]);
        world.serve("sandbox.read = ['inner']").can(&["cat inner/file"]);
        for grant in ["data", "data/key.sh", "~/project/data"] {
            let refusal = world.refusal(&format!("sandbox.read = ['{grant}']"));
            assert_has(&refusal, &["the symlink", "project/data"]);
        }

        world.write_config(
            "[servers.s]\ncommand = 'sh'\nargs = ['data/key.sh']\nsandbox.write = ['.']",
        );
        let failure = world.run(&["wmcp", "call", "s", "sh"]).exits(1).stderr;
        assert_has(&failure, &["key.sh", "No such file"]);
    });
}

#[test]
fn a_linked_worktree_comes_with_its_repository_only_if_that_agrees() {
    for_each_user(|world| {
        fs::remove_dir_all(world.home.path("project/.git")).unwrap();
        world.home.write("project/.git", world.fill("gitdir: USERS/main/.git/worktrees/w\n"));
        world.home.write("main/.git/HEAD", "");
        world.home.write("main/code", "");
        let back = "main/.git/worktrees/w/gitdir";
        world.home.write(back, world.fill("USERS/another/.git\n"));
        world.serve("sandbox.write = ['.']").cannot(&["cat USERS/main/.git/HEAD"]);

        world.home.write(back, world.fill("USERS/project/.git\n"));
        let mut server = world.serve("sandbox.write = ['.']");
        server.can(&["echo > USERS/main/.git/HEAD"]);
        server.cannot(&["cat USERS/main/code"]);
        world.serve("sandbox.read = ['.']").cannot(&["echo > USERS/main/.git/HEAD"]);
    });
}

/// A copy of `sh` stands in for each runtime.
#[test]
fn its_program_and_runtime_are_found_wherever_they_are_installed() {
    for_each_user(|world| {
        let runtime = |path: &str| {
            let mut install = std::process::Command::new("install");
            crate::Run::of(install.args(["-D", "/bin/sh"]).arg(world.home.path(path))).exits(0);
        };
        runtime(".nvm/v22/bin/node");
        world.script(
            ".nvm/v22/lib/node_modules/s/main.js",
            "#!/usr/bin/env node\nexec \"$STAND_IN\"",
        );
        world.link(".nvm/v22/bin/by-nvm", "../lib/node_modules/s/main.js");

        runtime(".local/share/uv/python/3.13.1/bin/python3");
        world.link(".local/share/uv/python/3.13", "3.13.1");
        world.link(
            ".local/share/uv/tools/s/bin/python",
            "USERS/.local/share/uv/python/3.13/bin/python3",
        );
        world.script(
            ".local/share/uv/tools/s/bin/by-uv",
            "#!USERS/.local/share/uv/tools/s/bin/python\nexec \"$STAND_IN\"",
        );
        world.link(".local/bin/by-uv", "../share/uv/tools/s/bin/by-uv");

        runtime("brew/Cellar/ruby/3/bin/ruby");
        world.link("brew/bin/ruby", "../Cellar/ruby/3/bin/ruby");
        world.script("project/server.rb", "exec \"$STAND_IN\"");

        let private = [
            ".nvm/v22/etc/npmrc",
            ".local/share/keyrings/k",
            ".local/bin/x",
            "brew/var/db",
            "project/x",
        ];
        let needed = [
            ".nvm/v22/lib/node_modules/dependency/index.js",
            ".local/share/uv/python/3.13.1/lib/os.py",
            "brew/Cellar/libyaml/1/lib/libyaml.so",
        ];
        for file in private.into_iter().chain(needed).chain([".local/share/uv/tools/s/lib/s.py"]) {
            world.home.write(file, "");
        }
        let commands = ["'by-nvm'", "'by-uv'", "'ruby'\nargs = ['server.rb']"];
        for (command, needed) in commands.into_iter().zip(needed) {
            world.write_config(&format!(
                "[servers.s]\ncommand = {command}\nsandbox.read = ['REACHER']\nenv.STAND_IN = 'REACHER'\n\
                 env.PATH = 'USERS/.nvm/v22/bin:USERS/.local/bin:USERS/brew/bin:/usr/bin:/bin'"
            ));
            let mut server = world.open(&mut world.command(&["wmcp", "serve", "s"]));
            server.can(&[&format!("cat USERS/{needed}")]);
            for file in private {
                server.cannot(&[&format!("cat USERS/{file}")]);
            }
        }
    });
}

#[test]
fn a_program_in_a_symlinked_home_brings_no_data_along() {
    for_each_user(|world| {
        world.home.write(".local/lib/library", "");
        world.home.write(".local/share/keyrings/key", "");
        world.link("linked-home", ".");
        world.script(".local/bin/s", "#!/bin/sh\nexec REACHER");
        world.write_config("[servers.s]\ncommand = '~/.local/bin/s'\nsandbox.read = ['REACHER']");
        let mut command = world.command(&["wmcp", "serve", "s"]);
        let mut server = world.open(command.env("HOME", world.fill("USERS/linked-home")));
        server.can(&["cat USERS/.local/lib/library"]);
        server.cannot(&["cat USERS/.local/share/keyrings/key"]);
    });
}
