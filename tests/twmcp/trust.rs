//! What trust in a team's file covers: which worktrees, versions and variables.

use testkit::Run;

use crate::world::*;

const TEAM: &str = "project/.twmcp.toml";
const DB: &str = "[servers.db]\ncommand = 'db'\nenv.URL = '${DB_URL}'\n";
const COMMIT: &str = "-c user.name=t -c user.email=t@example.com commit -qm start";

fn is_trusted(world: &World, folder: &str) -> bool {
    !world.ok_in(folder, "servers").contains("not trusted")
}

/// The value that the team's server would get, or why it gets none.
fn url(world: &World) -> Result<String, String> {
    let run = Run::of(&mut world.twmcp("compile cursor --dry-run"));
    match run.stderr.contains("DB_URL is not set") {
        true => Err(run.stderr),
        false => Ok(servers_of(&run.stdout)["db"]["env"]["URL"].as_str().unwrap().into()),
    }
}

fn committed() -> World {
    let world = World::new("");
    world.git("init -q");
    world.write(TEAM, DB);
    world.git("add .");
    world.git(COMMIT);
    world
}

#[test]
fn trust_and_its_end_hold_in_every_worktree() {
    let world = committed();
    world.git("worktree add -q ../linked");
    world.git("clone -q --bare . ../bare.git");
    world.git("-C ../bare.git worktree add -q -b one ../one");
    world.git("-C ../bare.git worktree add -q -b two ../two");
    for (here, there, stranger) in
        [("project", "linked", "one"), ("linked", "project", "one"), ("one", "two", "project")]
    {
        world.ok_in(here, "trust --yes");
        assert!(is_trusted(&world, there), "{there}");
        assert!(!is_trusted(&world, stranger), "{stranger}");
        world.ok_in(there, "trust --revoke");
        assert!(!is_trusted(&world, here), "{here}");
    }
    world.ok_in("one", "add --scope local mine -- mine");
    assert_has(&world.run_in("two", "servers").stdout, &["mine"]);
}

#[test]
fn a_folder_cannot_claim_to_be_a_worktree() {
    let world = committed();
    world.ok("trust --yes");
    world.write("project/worktrees/copy/.git", "gitdir: .");
    world.write("project/worktrees/copy/gitdir", ".git");
    world.write("copy/.git", "gitdir: ../project/.git/worktrees/copy");
    for folder in ["project/worktrees/copy", "copy"] {
        world.write(&format!("{folder}/.twmcp.toml"), DB);
        assert!(!is_trusted(&world, folder), "{folder}");
    }
}

#[test]
fn every_accepted_version_stays_until_it_is_revoked() {
    let (world, other) = (committed(), DB.replace("'db'", "'db2'"));
    world.ok("trust --yes");
    world.write(TEAM, &other);
    assert!(!is_trusted(&world, "project"));
    world.ok("trust --yes");
    world.write(TEAM, DB);
    assert!(is_trusted(&world, "project"));
    world.ok("trust --revoke");
    world.ok("trust --yes");
    world.write(TEAM, &other);
    assert!(!is_trusted(&world, "project"));
}

#[test]
fn a_general_variable_reaches_a_teams_server_only_once_trust_has_shown_it() {
    let world = World::with_secrets("", "");
    world.write(TEAM, DB);
    assert_has(&world.ok("trust --yes").stdout, &["DB_URL: not set"]);
    world.write(DOTENV, "DB_URL=general");
    assert_has(&url(&world).unwrap_err(), &["`twmcp secret set DB_URL`", "`twmcp trust`"]);
    let review = world.ok("trust --yes").stdout;
    assert_has(&review, &["DB_URL: YOUR OWN, from ~/.config/twmcp/secrets.env"]);
    assert_eq!(url(&world).unwrap(), "general");
    world.ok("add --scope project cache -- cache");
    assert_eq!(url(&world).unwrap(), "general");

    world.write(CONFIG, "[variables.DB_URL]\ncommand = ['echo', 'general']");
    world.ok("trust --revoke");
    assert_has(&world.ok("trust --yes").stdout, &["DB_URL: YOUR OWN, from its command"]);
}

#[test]
fn a_trust_of_0_2_0_holds_and_gives_no_general_variable() {
    let hash = |text: &str| {
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        config::text::hex(digest.as_ref())
    };
    let world = committed();
    world.write(CONFIG, "env_file = 'secrets.env'");
    world.write(DOTENV, "DB_URL=general");
    world.git("worktree add -q ../linked");
    for root in ["linked", "project"].map(|folder| world.real(folder)) {
        let file = format!(".local/state/twmcp/trusted/{}", hash(&root));
        world.write(&file, format!("{}\n{root}", hash(DB)));
        assert!(is_trusted(&world, "linked"));
    }
    assert_has(&url(&world).unwrap_err(), &["twmcp trust"]);
    world.ok("trust --revoke");
    assert!(!is_trusted(&world, "linked"));
}

#[test]
fn the_review_shows_every_key_of_a_definition_and_a_refinement() {
    let world = World::new("[servers.mine]\ncommand = 'mine'");
    let keys = "install_scripts = true\nsandbox.write = ['~']\n[servers.mine]\ndeny_tools = ['x']";
    world.write(TEAM, format!("{DB}{keys}"));
    assert_has(
        &world.ok("trust --yes").stdout,
        &[
            "    install_scripts = true\n    sandbox = {\"write\":[\"~\"]}\n",
            "mine: refines your own server\n    deny_tools = [\"x\"]",
        ],
    );
}
