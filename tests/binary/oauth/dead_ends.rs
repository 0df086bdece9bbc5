//! Refusals for which the usual advice would be no help.

use serde_json::json;

use super::setting::{Setting, ended};
use crate::fixture::{Fixture, cert};
use crate::host::{Host, Launch, eventually, initialize};

#[test]
fn challenge_in_a_result_starts_a_login_and_the_call_is_not_sent_again() {
    let challenge = r#"Bearer error="insufficient_scope", scope="mail""#;
    for given in [json!(challenge), json!([format!("'{challenge}'")])] {
        let setting = Setting::new();
        setting.server.on("/mcp", |x| x.behave());
        let refusal =
            json!({"content": [], "isError": true, "_meta": {"mcp/www_authenticate": given}});
        let answer = refusal.clone();
        setting
            .server
            .on("send", move |x| match x.request.bearer() {
                Some(_) => x.text("sent"),
                None => x.result(answer.clone()),
            });
        let mut host = setting.launch(&[], &[]).ready();

        assert_eq!(*host.call("send", json!({})).result(), refusal);
        // A tool that needs no login does not wait for the person.
        host.assert_works();
        assert!(setting.approve(1).as_str().contains("scope=mail"));
        eventually("the login", || {
            setting.provider.state().live.keys().next().cloned()
        });
        assert_eq!(setting.server.count("send"), 1);
        assert_eq!(host.call("send", json!({})).text(), "sent");
    }
}

#[test]
fn metadata_without_an_issuer_is_refused_and_no_path_is_guessed() {
    let broken =
        json!({"authorization_endpoint": "/oauth/authorize", "token_endpoint": "/oauth/token"});
    for is_on_server in [false, true] {
        let setting = Setting::new();
        setting.provider.state().metadata = broken.clone();
        if is_on_server {
            setting.publish(json!({"authorization_servers": []}));
            let broken = broken.clone();
            setting
                .server
                .on(super::provider::METADATA, move |x| x.json(200, &broken));
        }
        setting
            .first_reply(&[r#"--static-oauth-client-info={"client_id":"mine"}"#])
            .assert_says(
                "lacks an issuer and an absolute URL for authorization_endpoint, token_endpoint",
            )
            .assert_says("--cap-file");
        assert_eq!(setting.tabs.count(), 0);
    }
}

#[test]
fn relative_endpoint_is_named_by_the_login_that_needs_it() {
    for (name, flags) in [
        ("authorization_endpoint", &[][..]),
        ("registration_endpoint", &[]),
        ("device_authorization_endpoint", &["--device-code"]),
    ] {
        let setting = Setting::new();
        setting.provider.state().metadata[name] = "/oauth/endpoint".into();
        setting
            .first_reply(flags)
            .assert_says(&format!("lacks an absolute URL for {name}"))
            .assert_says("--cap-file");
        assert_eq!(setting.tabs.count(), 0);
    }
}

#[test]
fn token_that_was_just_issued_gets_no_advice_to_log_in() {
    let setting = Setting::new();
    setting.server.on("/mcp", |x| x.status(401));
    let mut host = setting.connecting(&[]);
    setting.approve(1);
    let error = host.reply(1);
    error
        .assert_says("only just issued")
        .assert_says("--resource");
    assert!(!error.raw.contains("mcp-ferry login"), "{error:?}");
}

fn server_without_oauth() -> Fixture {
    let server = Fixture::https();
    server.on("*", |x| x.status(404));
    server.on("/mcp", |x| x.status(401));
    server
}

#[test]
fn stale_api_key_is_named() {
    for mode in ["--login=auto", "--login=manual", "--login=off"] {
        let server = server_without_oauth();
        let mut host = Host::start(&server, &["--header=X-API-Key:hunter2", mode]);
        host.send(initialize(1));
        let error = host.reply(1);
        error
            .assert_says("the header X-API-Key")
            .assert_says("is current");
        assert!(!error.raw.contains("hunter2"));
    }
}

#[test]
fn check_advises_a_token_where_there_is_no_oauth() {
    let server = server_without_oauth();
    let check = Launch::bare().args(&[
        "check",
        "--json",
        &server.url(),
        "--ca-file",
        &cert("ca.pem"),
    ]);
    let report = ended(super::setting::running(check)).json(1);
    let failure = report["steps"].as_array().unwrap().last().unwrap();
    assert!(
        failure["next"]
            .as_str()
            .unwrap()
            .starts_with("give it a token"),
        "{failure}"
    );
}

#[test]
fn challenge_for_browsers_is_not_blamed_on_the_credential() {
    let setting = Setting::new();
    let mut host = setting.logged_in(&[]);
    setting.server.on("tools/list", |x| {
        x.header("cf-mitigated", "challenge")
            .respond(403, "text/html", "Just a moment...")
    });
    host.request("tools/list", json!({}))
        .assert_says("bot protection");
    assert_eq!(setting.provider.refreshes(), 0);
}

#[test]
fn tip_holds_no_masked_value() {
    const TOKEN: &str = "Zk3Qp9Xw7Lm2Vb8Nc4Rt6Yh1Js5Df0Ga";
    let setting = Setting::new();
    let resource = format!("https://other.example/{TOKEN}/message");
    setting.publish(json!({"resource": resource}));
    let error = setting.first_reply(&[&format!("--header=X-Key:{TOKEN}")]);
    let next = error.data()["next"].as_str().unwrap();
    assert!(next.ends_with("--disable-resource-parameter"), "{error:?}");

    let server = Fixture::https();
    server.on(
        |request: &crate::fixture::Request| !request.path().ends_with("/mcp"),
        |x| x.status(404),
    );
    let url = format!("{}/{TOKEN}/sse", server.origin());
    let check = Launch::bare().args(&["check", "--json", &url, "--ca-file", &cert("ca.pem")]);
    let report = ended(super::setting::running(check)).json(1);
    let next = report["steps"].as_array().unwrap().last().unwrap()["next"].to_string();
    assert!(
        next.contains("the URL's path") && !next.contains("redacted") && !next.contains(TOKEN),
        "{next}"
    );
}
