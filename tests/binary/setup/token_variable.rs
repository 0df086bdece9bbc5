//! `--token-variable`, for a host whose form has a field for a token that may stay empty.

use serde_json::json;

use super::{CURSOR, assert_has, ends_with, entry, ferry, whoami};
use crate::fixture::{Fixture, cert};
use crate::host::{Home, Launch};
use crate::oauth::setting::{Setting, connected, connecting};

const FLAG: [&str; 2] = ["--token-variable", "TOKEN"];

#[test]
fn token_is_sent_however_it_was_pasted() {
    let server = Fixture::https();
    for token in ["enoemos", " enoemos\r\n", "Bearer enoemos", "\u{A0}enoemos"] {
        let mut host = Launch::to(&server.url())
            .args(&FLAG)
            .env("TOKEN", token)
            .ready();
        assert_eq!(
            host.call("whoami", json!({})).text(),
            "someone",
            "{token:?}"
        );
    }
}

#[test]
fn without_a_token_there_is_a_login() {
    for token in [None, Some(""), Some(" "), Some("${user_config.token}")] {
        let setting = Setting::new();
        let mut bridge = setting.launch(&[], &FLAG);
        bridge.command.envs(token.map(|token| ("TOKEN", token)));
        let mut host = connecting(bridge);
        setting.approve(1);
        connected(&mut host);
    }
}

#[test]
fn token_in_place_of_the_name_is_refused_and_not_shown() {
    let said = ends_with(
        2,
        Launch::to(super::URL).args(&["--token-variable", "sk-hunter2"]),
    );
    assert_has(&said, "the name of a variable");
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn install_records_the_variable() {
    let (server, home) = (Fixture::https(), Home::new());
    let install = [
        "install",
        "cursor",
        "work",
        &server.url(),
        "--ca-file",
        &cert("ca.pem"),
    ];
    ends_with(
        0,
        ferry(&home, &install).args(&FLAG).env("TOKEN", "enoemos"),
    );
    assert_eq!(whoami(&home, &entry(&home, CURSOR, "work")), "someone");
}

#[test]
fn command_by_name_sends_the_token_that_the_host_would() {
    let (server, home) = (Fixture::https(), Home::new());
    let (url, ca) = (server.url(), cert("ca.pem"));
    let add = ferry(
        &home,
        &["add", "work", &url, "--ca-file", &ca, "--to=cursor"],
    );
    ends_with(0, add.args(&FLAG).env("TOKEN", "enoemos"));
    let call = ferry(&home, &["call", "work", "whoami"]);
    assert_has(&ends_with(0, call), "someone");
}
