//! The process from which Linux forks workers: what it knows, and what its loss costs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::fixture::{Fixture, cert};
use crate::host::process::Signal;
use crate::host::{Host, Launch, call, eventually, process};
use crate::network::mock_proxy::MockProxy;

/// All the memory that a process can write. It takes `--sandbox=off` to read it without root.
fn memory_of(pid: u32) -> Vec<u8> {
    let file = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut memory = Vec::new();
    for line in maps.lines().filter(|line| line.contains(" rw")) {
        let mut bounds = line
            .split([' ', '-'])
            .map(|hex| u64::from_str_radix(hex, 16));
        let start = bounds.next().unwrap().unwrap();
        let end = bounds.next().unwrap().unwrap();
        let mut bytes = vec![0; (end - start) as usize];
        if file.read_exact_at(&mut bytes, start).is_ok() {
            memory.extend(bytes);
        }
    }
    memory
}

fn holds(memory: &[u8], secret: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(memory, secret.as_ref()).is_some()
}

/// Waits until the workers that still bear its name have taken their own.
fn template_of(host: &Host) -> u32 {
    eventually("a template", || {
        let is_alone = process::children(host.pid()).len() == 1;
        host.template().filter(|_| is_alone)
    })
}

#[test]
fn worker_knows_nothing_of_other_requests_or_of_the_environment() {
    let server = Fixture::https();
    let mut host = Launch::to(&server.url())
        .args(&["--spares=0", "--sandbox=off"])
        .args(&["--header=Authorization: Bearer default-route-secret"])
        .args(&["--tool-cap-command=hold=echo own-route-secret"])
        .env("UNRELATED", "variable-secret")
        .ready();
    host.call("echo", json!({"text": "earlier-payload"}))
        .result();
    host.send(call(1, "hold", json!({})));
    server.wait_for("hold");
    let memory = memory_of(host.only_worker());
    assert!(holds(&memory, "own-route-secret"));
    for secret in ["default-route-secret", "earlier-payload", "variable-secret"] {
        assert!(!holds(&memory, secret), "{secret}");
    }
}

#[test]
fn client_key_and_proxy_password_reach_the_worker_but_not_the_template() {
    let server = Fixture::with(|options| options.mutual_tls = true);
    let proxy = MockProxy::to(&server);
    let mut host = Launch::to(&format!("{}?key=query-secret", server.url()))
        .args(&[
            "--spares=0",
            "--sandbox=off",
            "--header=X-Key: header-secret",
        ])
        .args(&[
            "--client-cert",
            &cert("client.pem"),
            "--client-key",
            &cert("client.key"),
        ])
        .args(&[
            "--proxy",
            &format!("http://ada:proxy-secret@{}", proxy.address),
        ])
        .ready();
    host.assert_works();
    let template = template_of(&host);
    host.send(call(1, "hold", json!({})));
    server.wait_for("hold");
    let of_worker = memory_of(host.only_worker());
    let of_template = memory_of(template);

    let key = PrivateKeyDer::from_pem_file(cert("client.key")).unwrap();
    let key_as_sent = BASE64_STANDARD.encode(key.secret_der());
    assert!(!holds(&of_template, &key.secret_der()[40..72]));
    assert!(!holds(&of_template, &key_as_sent[56..96]));
    let password = BASE64_STANDARD.encode("ada:proxy-secret");
    for secret in [password.as_str(), "header-secret", "query-secret"] {
        assert!(holds(&of_worker, secret), "{secret}");
        assert!(!holds(&of_template, secret), "{secret}");
    }
}

#[test]
fn one_template_forks_every_worker_however_much_the_supervisor_holds() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--spares=0"]);
    host.assert_works();
    let template = template_of(&host);
    host.send(call(1, "hold", json!({"text": "x".repeat(2 << 20)})));
    server.wait_for("hold");
    let worker = host.only_worker();
    // The worker has inherited the first filter, and added the second.
    let filters = |pid| process::figure(pid, "Seccomp_filters");
    assert_eq!(filters(template), filters(host.pid()) + 1);
    assert_eq!(filters(worker), filters(template) + 1);
    assert_eq!(host.template(), Some(template));
}

#[test]
fn template_that_is_killed_again_and_again_costs_no_request() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--spares=0", "--retry-window=0"]);
    host.assert_works();
    for _ in 0..5 {
        let template = template_of(&host);
        // It is stopped first, so that it dies with orders unanswered.
        process::signal(template, Signal::SIGSTOP);
        (0..4).for_each(|id| host.send(call(id, "echo", json!({"text": "once"}))));
        process::signal(template, Signal::SIGKILL);
        (0..4).for_each(|id| assert_eq!(host.reply(id).text(), "once"));
        host.assert_works();
    }
    assert_eq!(server.count("echo"), 1 + 5 * 5);
    host.finish();
}

#[test]
fn busy_worker_outlives_its_template() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &["--spares=0"]);
    host.assert_works();
    let template = template_of(&host);
    host.send(call(1, "hold", json!({})));
    server.wait_for("hold");
    process::signal(template, Signal::SIGKILL);
    host.assert_works();
    server.release();
    assert_eq!(host.reply(1).text(), "released");
}

#[test]
fn template_that_hangs_is_replaced_and_costs_no_request() {
    // A tracer's stop is one that the supervisor is not told of.
    let hangs: [fn(u32); 2] = [
        |pid| process::signal(pid, Signal::SIGSTOP),
        |pid| {
            let pid = nix::unistd::Pid::from_raw(pid.cast_signed());
            nix::sys::ptrace::attach(pid).unwrap();
            nix::sys::wait::waitpid(pid, None).unwrap();
        },
    ];
    for hang in hangs {
        let server = Fixture::https();
        // The usual wait for a template would take all of this time.
        let flags = [
            "--spares=0",
            "--retry-window=0",
            "--sandbox=off",
            "--timeout=2",
        ];
        let mut host = Host::ready(&server, &flags);
        host.assert_works();
        let template = template_of(&host);
        hang(template);
        host.assert_works();
        host.assert_works();
        assert!(host.template().is_some_and(|new| new != template));
        assert!(!process::is_alive(template));
    }
}

#[test]
fn template_ends_with_the_supervisor() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let server = Fixture::https();
        let mut host = Host::ready(&server, &["--spares=0"]);
        host.assert_works();
        let template = template_of(&host);
        host.signal(signal);
        eventually("the template's end", || {
            (!process::is_alive(template)).then_some(())
        });
    }
}
