//! `--aws-sigv4`: where the keys come from, and that botocore agrees with each signature.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};

use crate::fixture::{Fixture, Request, cert};
use crate::host::{Home, Launch, eventually, files};
use crate::peers::Peers;

const SIGNING: [&str; 3] = [
    "--aws-sigv4",
    "--aws-region=eu-west-1",
    "--aws-service=bedrock-agentcore",
];

fn keys(name: &str) -> Value {
    json!({"Version": 1, "AccessKeyId": name, "SecretAccessKey": format!("{name}/hunter2"), "SessionToken": format!("{name}+hunter2-session=")})
}

fn key_id(request: &Request) -> &str {
    let (_, rest) = request
        .header("authorization")
        .unwrap()
        .split_once("Credential=")
        .unwrap();
    rest.split('/').next().unwrap()
}

fn signing(server: &Fixture) -> Launch {
    Launch::to(&server.url()).args(&SIGNING)
}

#[test]
fn botocore_makes_the_same_signatures() {
    let Some(peers) = Peers::find() else { return };
    let (server, home) = (
        Fixture::with(|options| options.listening = true),
        Home::new(),
    );
    let arn = "arn%3Aaws%3Abedrock-agentcore%3Aeu-west-1%3A123456789012%3Aruntime%2Fa_b-1";
    let url = format!(
        "{}/runtimes/{arn}/invocations?qualifier=DEFAULT&a=b%20c",
        server.origin()
    );
    let file = home.write("keys", keys("AKIDONE").to_string());
    let mut host = Launch::to(&url)
        .args(&SIGNING)
        .args(&["--cap-file", &file])
        .ready();
    assert_eq!(host.call("echo", json!({"text": "grüß"})).text(), "grüß");
    server.wait_for("GET");
    host.finish();

    for request in ["initialize", "echo", "GET", "DELETE"].map(|kind| server.wait_for(kind)) {
        let authorization = request.header("authorization").unwrap();
        let (names, ours) = authorization
            .split_once("SignedHeaders=")
            .unwrap()
            .1
            .split_once(", Signature=")
            .unwrap();
        let headers: Map<_, _> = names
            .split(';')
            .map(|name| (name.into(), json!(request.header(name).unwrap())))
            .collect();
        assert!(headers.contains_key("host") && headers.contains_key("x-amz-security-token"));
        let seen = json!({
            "verb": request.verb, "url": server.origin() + &request.target, "headers": headers, "body": request.text(),
            "secret": "AKIDONE/hunter2", "service": "bedrock-agentcore", "region": "eu-west-1",
        });
        let theirs = peers
            .python("aws_signature.py")
            .arg(seen.to_string())
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&theirs.stdout).trim(),
            ours,
            "{request:?} {theirs:?}"
        );
    }
}

#[test]
fn each_tool_can_have_a_role_of_its_own_and_the_rest_uses_the_variables() {
    let (server, home) = (Fixture::https(), Home::new());
    let own = format!(
        "--tool-cap-command=big=cat {}",
        home.write("keys", keys("AKIDOWN").to_string())
    );
    let launch = signing(&server)
        .args(&[&own])
        .env("AWS_ACCESS_KEY_ID", "AKIDENV");
    let mut host = launch.env("AWS_SECRET_ACCESS_KEY", "hunter2").ready();
    host.assert_works();
    host.call("big", json!({})).result();
    assert_eq!(key_id(&server.wait_for("echo")), "AKIDENV");
    assert_eq!(server.wait_for("echo").header("x-amz-security-token"), None);
    assert_eq!(key_id(&server.wait_for("big")), "AKIDOWN");
}

#[test]
fn profile_goes_to_the_aws_command_and_wins_over_the_variables() {
    let (server, home) = (Fixture::https(), Home::new());
    let script = format!(
        "#!/bin/sh\necho \"$@\" >\"$HOME/asked\"\necho '{}'\n",
        keys("AKIDCLI")
    );
    let start = || {
        let launch = signing(&server)
            .home(&home)
            .args(&["--aws-profile=my team"])
            .env("PATH", home.join("bin"));
        launch
            .env("AWS_ACCESS_KEY_ID", "AKIDENV")
            .env("AWS_SECRET_ACCESS_KEY", "hunter2")
            .start()
    };
    let missing = start().call("echo", json!({}));
    missing
        .assert_failure("credential", "not-sent")
        .assert_says("AWS CLI");

    files::set_mode(home.write("bin/aws", script), 0o700).unwrap();
    start().initialize();
    assert_eq!(key_id(&server.wait_for("initialize")), "AKIDCLI");
    let asked = fs::read_to_string(home.join("asked")).unwrap();
    assert_eq!(
        asked,
        "configure export-credentials --format process --profile my team\n"
    );
}

#[test]
fn keys_are_renewed_before_they_expire() {
    let (server, home) = (Fixture::https(), Home::new());
    let mut first = keys("AKIDONE");
    let end = SystemTime::now() + Duration::from_secs(3);
    first["Expiration"] = humantime::format_rfc3339_seconds(end).to_string().into();
    let command = format!("cat {}", home.write("keys", first.to_string()));
    let mut host = signing(&server).args(&["--cap-command", &command]).ready();
    home.write("keys", keys("AKIDTWO").to_string());
    eventually("new keys", || {
        host.assert_works();
        (key_id(server.received("echo").last().unwrap()) == "AKIDTWO").then_some(())
    });
}

#[test]
fn refusal_of_expired_keys_brings_new_ones_or_names_the_cause() {
    let (server, home) = (Fixture::https(), Home::new());
    let command = format!("cat {}", home.write("keys", keys("AKIDONE").to_string()));
    let mut host = signing(&server)
        .args(&["--cap-command", &command, "--no-stream"])
        .ready();
    host.assert_works();
    server.on(|request: &Request| key_id(request) == "AKIDONE", |x| {
        let token = x.request.header("x-amz-security-token").unwrap().to_owned();
        x.json(403, json!({"message": format!("The security token included in the request is expired: {token}")}));
    });
    let expired = host.call("echo", json!({}));
    expired
        .assert_failure("http-status", "rejected")
        .assert_says("the keys have expired");
    assert!(!expired.raw.contains("hunter2"), "{expired:?}");

    home.write("keys", keys("AKIDTWO").to_string());
    host.assert_works();

    server.on("echo", |x| x.json(403, json!({"message": "Signature expired: 20300101T000000Z is now earlier than 20300101T001000Z"})));
    host.call("echo", json!({})).assert_says("clock");
}

#[test]
fn meta_names_the_user_s_region_unless_the_host_does() {
    let (server, home) = (Fixture::https(), Home::new());
    let file = home.write("keys", keys("AKIDONE").to_string());
    let mut host = signing(&server)
        .args(&["--cap-file", &file, "--aws-metadata=TEAM=a=b"])
        .ready();
    host.assert_works();
    assert_eq!(
        server.wait_for("echo").params()["_meta"],
        json!({"TEAM": "a=b", "AWS_REGION": "eu-west-1"})
    );
    host.request(
        "tools/call",
        json!({"name": "big", "_meta": {"AWS_REGION": "us-east-2"}}),
    );
    assert_eq!(
        server.wait_for("big").params()["_meta"]["AWS_REGION"],
        "us-east-2"
    );
}

#[test]
fn meta_prefers_the_profile_s_region_and_the_signature_does_not() {
    let home = Home::new();
    let file = home.write("keys", keys("AKIDONE").to_string());
    let config = "\u{FEFF}[default]\nregion = ap-south-1\n[profile work]\nregion = ca-central-1\n";
    home.write(".aws/config", config);
    for (variables, expected) in [
        (&[("AWS_REGION", "us-west-2")][..], "ap-south-1"),
        (&[("AWS_PROFILE", "work")], "ca-central-1"),
        (&[("AWS_DEFAULT_REGION", "sa-east-1")], "sa-east-1"),
        (
            &[("AWS_PROFILE", "other"), ("AWS_REGION", "us-west-2")],
            "us-west-2",
        ),
    ] {
        let server = Fixture::https();
        let mut launch = signing(&server).home(&home).args(&["--cap-file", &file]);
        launch.command.envs(variables.iter().copied());
        launch.ready().assert_works();
        let echo = server.wait_for("echo");
        assert_eq!(echo.params()["_meta"]["AWS_REGION"], expected);
        assert!(
            echo.header("authorization")
                .unwrap()
                .contains("/eu-west-1/")
        );
    }
}

#[test]
fn region_in_the_file_of_credentials_comes_before_that_in_the_config() {
    let home = Home::new();
    let file = home.write("keys", keys("AKIDONE").to_string());
    home.write(
        ".aws/config",
        "[default]\nregion = ap-south-1\n[profile work]\nregion = ca-central-1\n",
    );
    home.write(
        ".aws/credentials",
        "[default]\naws_secret_access_key = hunter2\nregion = eu-north-1\n\
         [profile work]\nregion = no-such-1\n[two words]\nregion = us-west-1\n",
    );
    let other = home.write("other", "[default]\r\nregion=af-south-1\r\n");
    for (variable, value, expected) in [
        ("AWS_REGION", "us-west-2", "eu-north-1"),
        ("AWS_PROFILE", "work", "ca-central-1"),
        ("AWS_PROFILE", "two words", "us-west-1"),
        ("AWS_SHARED_CREDENTIALS_FILE", other.as_str(), "af-south-1"),
        ("AWS_DEFAULT_REGION", "sa-east-1", "sa-east-1"),
    ] {
        let server = Fixture::https();
        let launch = signing(&server).home(&home).args(&["--cap-file", &file]);
        launch.env(variable, value).ready().assert_works();
        let echo = server.wait_for("echo");
        assert_eq!(echo.params()["_meta"]["AWS_REGION"], expected);
    }
}

#[test]
fn unknown_scope_and_unusable_keys_are_named() {
    let (server, home) = (Fixture::https(), Home::new());
    let check = |flags: &[&str]| {
        let launch = Launch::bare().args(&[
            "check",
            &server.url(),
            "--ca-file",
            &cert("ca.pem"),
            "--json",
        ]);
        let output = launch.args(flags).output();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(check(&["--aws-sigv4"]).contains("add --aws-region"));
    let flag = format!("--cap-file={}", home.write("keys", "a-bearer-token"));
    let flags = [&SIGNING[..], &[&flag]].concat();
    assert!(check(&flags).contains("holds no AWS keys"));
    home.write("keys", keys("AKIDONE").to_string());
    assert!(check(&flags).contains("signing for bedrock-agentcore in eu-west-1"));
}
