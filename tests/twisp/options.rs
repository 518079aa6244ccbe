//! Flags, variables, and the rules for URLs, proxies and certificates.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use testkit::Run;
use testkit::stand_in::{Answer, CA_FILE};

use crate::world::{BRIDGE, KEYS, TOKEN, World, open, refusal, says};

#[test]
fn version_and_help_come_before_validation() {
    let world = World::new();
    let run = |flag| Run::of(world.command(&[("TWISP_MCP_MODE", "wrong")]).arg(flag)).exits(0);
    assert_eq!(run("-version").stdout, concat!(env!("CARGO_PKG_VERSION"), "\n"));
    let help = run("--help");
    assert_eq!(help.stdout, "");
    says(&help.stderr, "--account");
}

#[test]
fn bad_command_lines_exit_1_before_any_request() {
    let world = World::new();
    for (line, cause) in [
        ("--mode remote", "local or cloud"),
        ("launch", "unknown command"),
        ("serve extra", "unexpected argument"),
        ("--url http://api.stand-in.test/mcp", "must be https"),
        ("--url https://me:SECRET@api.stand-in.test/mcp?key=SECRET", "no user name"),
        ("--url https://api.stand-in.test/mcp#SECRET", "or fragment"),
        ("--url /mcp", "not a URL with a host"),
        ("--mode cloud", "set --account"),
        ("--mode cloud --account a --env Dev", "not a Twisp environment"),
        ("--mode cloud --account a --region us-gov-west-1", "not a commercial AWS region"),
        (
            "--mode cloud --account a --url https://api.stand-in.test/mcp",
            "a custom cloud URL needs",
        ),
        (
            "--mode cloud --account a --url https://api.us-east-1.dev.twisp.com/mcp/",
            "a custom cloud URL",
        ),
    ] {
        says(&refusal(world.command(&KEYS).args(line.split(' '))), cause);
    }
    assert!(world.web.seen(|_| true).is_empty());
}

#[test]
fn flags_beat_variables_and_empty_ones_are_unset() {
    let (west, east) = ("api.eu-west-1.cloud.twisp.com", "api.us-east-1.dev.twisp.com");
    for (variables, flags, host) in [
        (
            &[("ZONE", "cloud"), ("AWS_DEFAULT_REGION", "eu-west-1"), ("AWS_REGION", "")][..],
            "",
            west,
        ),
        (
            &[
                ("ZONE", "x"),
                ("TWISP_MCP_ENV", "dev"),
                ("AWS_REGION", "x"),
                ("TWISP_MCP_REGION", "us-east-1"),
            ],
            "",
            east,
        ),
        (
            &[("TWISP_MCP_ENV", "x"), ("TWISP_MCP_REGION", "x")],
            "-env=cloud -region eu-west-1 serve",
            west,
        ),
        (&[("TWISP_MCP_ENV", "cloud\r"), ("AWS_REGION", "eu-west-1\r")], "", west),
    ] {
        let world = World::new();
        world.sandbox.write(".aws/config", "[default]\nregion = ap-south-1");
        let mut command =
            world.command(&[("TWISP_MCP_MODE", "cloud"), ("TWISP_MCP_ACCOUNT_ID", "7")]);
        Run::of(command.envs(KEYS).envs(variables.iter().copied()).args(flags.split_whitespace()))
            .exits(0);
        let request = &world.requests("/mcp")[0];
        assert_eq!((request.header("host"), request.header("x-twisp-account-id")), (host, "7"));
    }
}

#[test]
fn loopback_is_never_proxied() {
    let world = World::new();
    let url = world.fill("{url}/mcp").replace("127.0.0.1", "localhost");
    assert_eq!(world.identity(&[TOKEN, ("TWISP_MCP_URL", &url)]).unwrap(), "static");
    // A proxy would have been sent the whole URL.
    assert!(world.web.seen(|request| request.target != "/mcp").is_empty());
}

#[test]
fn no_proxy_exempts_a_host() {
    for (exempt, proxied) in [("other.test", true), ("other.test, 127.1", false)] {
        let world = World::new();
        // To us this is a name. The resolver makes loopback of it without asking anyone.
        let url = world.fill("{url}/graphql").replace("127.0.0.1", "127.1");
        let mut client =
            open(&mut world.command(&[("TWISP_ENDPOINT", &url), ("no_proxy", exempt)]));
        client.call("graphql_execute", json!({ "query": "{a}" }));
        assert_eq!(world.web.expect(|_| true).target, if proxied { &url } else { "/graphql" });
    }
}

#[test]
fn faults_of_trust_and_proxy_settings_are_named() {
    let world = World::new();
    world.sandbox.write("empty.pem", "");
    says(
        &refusal(world.cloud(&[TOKEN]).env_remove("SSL_CERT_FILE")),
        "not from a trusted authority",
    );
    for (variable, cause) in [
        (("SSL_CERT_FILE", "{home}/absent.pem"), "cannot load SSL_CERT_FILE"),
        (("SSL_CERT_FILE", "{home}/empty.pem"), "holds no PEM certificate"),
        (
            ("HTTPS_PROXY", &*world.web.url.replace("http://", "socks5://me:SECRET@")),
            "HTTPS_PROXY is not",
        ),
    ] {
        says(&world.identity(&[TOKEN, variable]).unwrap_err(), cause);
    }
    assert!(world.web.seen(|_| true).is_empty());

    world.on("/mcp", |_| Some(Answer::hang_up()));
    let proxy = world.web.url.replace("http://", "http://me:SECRET@");
    let error = world.identity(&[TOKEN, ("HTTPS_PROXY", &proxy)]).unwrap_err();
    says(&error, &world.web.url.replace("http://", "through the proxy "));
}

#[test]
fn an_authority_may_stand_in_a_file_or_in_any_folder() {
    let world = World::new();
    let authority = fs::read_to_string(CA_FILE).unwrap();
    world.sandbox.write("company/root.crt", authority.replace('\n', "\r\n"));
    world.sandbox.write("other/server.pem", include_str!("../../fixtures/tls/server.pem"));
    for (file, folders) in [
        ("{home}/company/root.crt", ""),
        ("{home}/company/root.crt", "{home}/absent"),
        ("", "{home}/other:{home}/company"),
        ("{home}/other/server.pem", "{home}/company"),
    ] {
        let identity = world.identity(&[TOKEN, ("SSL_CERT_FILE", file), ("SSL_CERT_DIR", folders)]);
        assert_eq!(identity.unwrap(), "static");
    }
}

#[test]
fn a_mistyped_port_is_not_taken_for_the_usual_one() {
    let world = World::new();
    let url = ("TWISP_MCP_URL", "https://api.stand-in.test:84430/mcp");
    says(&world.identity(&[TOKEN, url]).unwrap_err(), "the port must be a number");
    assert!(world.web.seen(|_| true).is_empty());
}

#[test]
fn the_aws_bundle_is_trusted_for_aws_alone() {
    let world = World::new();
    let token = world.sandbox.write("token", "SECRET-web");
    let mut command = world.cloud(&[("AWS_ROLE_ARN", "role/a"), ("AWS_CA_BUNDLE", CA_FILE)]);
    let error =
        refusal(command.env("AWS_WEB_IDENTITY_TOKEN_FILE", token).env_remove("SSL_CERT_FILE"));
    says(&error, "token/iam: the server's certificate is not from a trusted authority");
    assert_eq!(world.requests("/").len(), 1);
}

#[test]
fn serves_as_wsl_starts_it() {
    let world = World::new();
    let mut command = world.sandbox.command(BRIDGE);
    command.env_remove("PATH").env("TWISP_ENDPOINT", world.fill("{url}/graphql")).current_dir("/");
    let mut bridge =
        command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = [
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}"#,
        r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"graphql_execute","arguments":{"query":"{a}"}}}"#,
    ];
    write!(bridge.stdin.take().unwrap(), "{}\r\n\r\n", lines.join("\r\n")).unwrap();
    let output = bridge.wait_with_output().unwrap();
    assert!(output.status.success());
    says(&String::from_utf8(output.stdout).unwrap(), r#"\"from\": \"local\""#);
}
