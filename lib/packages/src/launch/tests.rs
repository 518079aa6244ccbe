use testkit::Rng;

use super::*;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(|word| word.replace('␣', " ")).collect()
}

/// `SPECS | PROGRAM | ARGS | SETTINGS`, or the reason.
fn read(line: &str) -> Option<String> {
    let words = words(line);
    Some(parse(&words[0], &words[1..])?.map_or_else(
        |why| why,
        |launch| {
            let specs = Vec::from_iter(launch.specs.iter().map(Spec::to_string)).join(" ");
            let variables = launch.settings.iter().chain(&launch.env);
            let mut more = Vec::from_iter(variables.map(|(name, value)| format!("{name}={value}")));
            more.extend(launch.python);
            let parts =
                [specs, launch.program.unwrap_or_default(), launch.args.join(" "), more.join(" ")];
            parts.join("|")
        },
    ))
}

#[test]
fn reads_what_people_write() {
    let cases = [
        ("npx -y @scope/pkg /tmp --port 1", "@scope/pkg||/tmp --port 1|"),
        ("/opt/node/bin/npx --yes --quiet pkg@latest -y", "pkg||-y|"),
        ("npx pkg@>=1␣<2 -- x", "pkg@>=1 <2||-- x|"),
        ("npx -y -- @scope/pkg@next", "@scope/pkg@next|||"),
        ("npx -p a@1 --package=b tool x", "a@1 b|tool|x|"),
        ("npx --registry https://r --loglevel error pkg", "pkg|||npm_config_registry=https://r"),
        ("npx --@s:registry=https://r @s/pkg", "@s/pkg|||npm_config_@s:registry=https://r"),
        ("npx --node-options=--a pkg", "pkg|||NODE_OPTIONS=--a"),
        ("npm exec pkg a --yes -- --port 1", "pkg||a --port 1|"),
        ("npm -y x --package=a -- tool", "a|tool||"),
        ("pnpm --package=a dlx tool -x", "a|tool|-x|"),
        ("pnpm dlx --silent pkg@1.2.3 x", "pkg@1.2.3||x|"),
        ("uvx Mcp_Time --zone UTC", "mcp-time|Mcp_Time|--zone UTC|"),
        ("uvx a.b-c@latest", "a-b-c|a.b-c||"),
        ("uvx pkg@1", "pkg==1|pkg||"),
        ("uvx pkg[a,b]@1.2", "pkg[a,b]==1.2|pkg||"),
        ("uvx -q --from pkg␣>=␣1,<2 --python=3.12 tool x", "pkg>=1,<2|tool|x|3.12"),
        ("uvx --with a[x,y],b>1,<2 -w c pkg", "pkg a[x,y] b>1,<2 c|pkg||"),
        ("uvx --index a --index b --refresh pkg", "pkg|pkg||UV_INDEX=a b"),
        ("uv -q tool run --from pkg python -m pkg", "pkg|python|-m pkg|"),
        ("pipx run --spec pkg==1 tool x", "pkg==1|tool|x|"),
    ];
    for (line, meaning) in cases {
        assert_eq!(read(line).as_deref(), Some(meaning), "{line}");
    }
}

#[test]
fn names_why_a_form_cannot_be_locked() {
    let elsewhere = [
        "npx github:me/pkg",
        "npx me/pkg#main",
        "npx git+ssh://git@host/pkg.git",
        "npx ./pkg",
        "npx .",
        "npx pkg.tgz",
        "npx pkg.TGZ",
        "npx pkg.tar.gz@latest",
        "npx alias@npm:pkg",
        "npx -p a -p ../b tool",
        "uvx --from git+https://host/pkg tool",
        "uvx --from pkg␣@␣https://host/pkg.whl tool",
        "uvx --from . tool",
        "uvx --with src/lib pkg",
        "pipx run --spec pkg-1-py3-none-any.whl tool",
    ];
    let cases = [
        ("npx -c script", "flag -c"),
        ("npx --no pkg", "flag --no"),
        ("npx --yes=false pkg", "flag --yes"),
        ("npx --token=hunter2 pkg", "flag --token does"),
        ("npm exec pkg --port 1", "flag --port"),
        ("npm exec -p pkg tool", "flag -p"),
        ("npx -y", "no package"),
        ("npx --package", "no value"),
        ("bunx --bun pkg", "Bun"),
        ("yarn dlx pkg", "Yarn"),
        ("sh -c cd␣x&&npx␣pkg", "npx through sh"),
        ("env A=1 /usr/bin/uvx pkg", "uvx through env"),
        ("uvx --env-file .env pkg", "flag --env-file"),
        ("uv --directory x tool run pkg", "flag --directory"),
        ("uvx python@3.12 -m x", "Python or a script"),
        ("pipx run server.py", "Python or a script"),
    ];
    for (line, reason) in cases.into_iter().chain(elsewhere.map(|it| (it, "not from a registry"))) {
        assert!(read(line).is_some_and(|why| why.contains(reason)), "{line}: {:?}", read(line));
    }
    for line in [
        "node npx",
        "sh npx.sh",
        "npm run exec",
        "uv run tool run",
        "pnpm exec x",
        "bun run x",
        "docker run",
    ] {
        assert_eq!(read(line), None, "{line}");
    }
}

/// Whatever is typed: no panic, the server's arguments pass in order, and what goes to npm or uv is
/// a registry's package that reads back the same and can be taken for no flag or path.
#[test]
fn any_command_line_is_read_safely() {
    let commands = ["npx", "npm exec", "pnpm dlx", "uvx", "uv tool run", "pipx run"];
    let flags = ["-y", "-p", "--package", "--from", "--with", "--python", "--registry", "--", "-q"];
    let pieces = [
        "a", "B", "1", "@", "/", ".", "-", "=", "_", "[", "]", ",", ">", " ", ":", "é", "\n",
        "latest", "#", ";", "~", "pkg", "pkg", "@s/p",
    ];
    let (mut rng, mut lockable) = (Rng(23), 0);
    for _ in 0..20_000 {
        let mut line = words(commands[rng.below(commands.len())]);
        for _ in 0..rng.below(6) {
            line.push(if rng.below(4) == 0 {
                rng.pick(&flags).to_string()
            } else {
                rng.text(&pieces, 3)
            });
        }
        let Ok(launch) = parse(&line[0], &line[1..]).expect("it is a launcher") else { continue };
        lockable += 1;
        let mut typed = line.iter();
        assert!(launch.args.iter().all(|arg| typed.any(|it| it == arg)), "{line:?}");
        assert!(line[0] == "npm" || line.ends_with(&launch.args), "{line:?}");
        assert!(!launch.specs.is_empty(), "{line:?}");
        for spec in &launch.specs {
            let text = spec.to_string();
            assert_eq!(Spec::parse(launch.ecosystem(), &text).as_ref(), Ok(spec), "{line:?}");
            assert!(!text.starts_with(['-', '.', '/', '~']), "{line:?}");
            assert!(!text.contains([':', '\n', '#', ';']), "{line:?}");
        }
    }
    assert!(lockable > 1000, "{lockable}");
}
