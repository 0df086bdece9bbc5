//! Calls that outlast the host's time limit: `--detach-after`, and the warning without it.

use serde_json::{Value, json};

use crate::fixture::{Era, Fixture};
use crate::host::{Home, Host, Message, call, cancel, initialize};

const DETACH: &str = "--detach-after=300ms";

fn handle_of(interim: &Message) -> Value {
    let handle = &interim.result()["_meta"]["mcp-ferry/handle"];
    assert!(interim.text().contains(handle.as_str().unwrap()));
    assert!(interim.text().contains("Do not repeat"));
    json!({"handle": handle})
}

/// Calls `ask` until it brings something other than an interim result.
fn final_reply(mut ask: impl FnMut() -> Message) -> Message {
    let mut replies = (0..60).map(|_| ask());
    let is_final = |reply: &Message| reply["result"]["_meta"]["mcp-ferry/handle"].is_null();
    replies.find(is_final).expect("the call ends")
}

fn collect(host: &mut Host, handle: &Value) -> Message {
    final_reply(|| host.call("wait_for_result", handle.clone()))
}

#[test]
fn call_is_sent_once_and_its_result_is_collected_once_in_each_pair_of_eras() {
    for server_era in [Era::Legacy, Era::Modern, Era::HttpSse] {
        for is_modern_host in [false, true] {
            let server = Fixture::of(server_era);
            let mut host = Host::start(&server, &[DETACH]);
            if !is_modern_host {
                host.initialize();
            }
            let mut call = |tool: &str, arguments: &Value| {
                let params = json!({"name": tool, "arguments": arguments});
                if is_modern_host {
                    host.modern_request("tools/call", params)
                } else {
                    host.request("tools/call", params)
                }
            };

            let interim = call("hold", &json!({}));
            let handle = handle_of(&interim);
            assert_eq!(interim.result()["resultType"] == "complete", is_modern_host);
            assert_eq!(handle_of(&call("wait_for_result", &handle)), handle);

            server.release();
            assert_eq!(
                final_reply(|| call("wait_for_result", &handle)).text(),
                "released"
            );
            assert_eq!(call("wait_for_result", &handle).result()["isError"], true);

            // A modern request to a legacy server is first refused, for want of a session.
            let refusals = usize::from(is_modern_host && server_era != Era::Modern);
            assert_eq!(server.count("hold"), 1 + refusals);
            assert_eq!(server.count("wait_for_result"), 0);
            host.finish();
        }
    }
}

#[test]
fn our_tool_passes_the_policy_and_needs_no_free_worker() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &[DETACH, "--allow-tool=hold", "--workers=2"]);
    assert_eq!(
        host.request("tools/list", json!({})).tool_names(),
        ["hold", "wait_for_result"]
    );

    let first = handle_of(&host.call("hold", json!({})));
    let second = handle_of(&host.call("hold", json!({})));
    assert_ne!(first, second);
    assert_eq!(
        handle_of(&host.call("wait_for_result", first.clone())),
        first
    );

    server.release();
    assert_eq!(collect(&mut host, &second).text(), "released");
    assert_eq!(collect(&mut host, &first).text(), "released");
}

#[test]
fn servers_tool_keeps_its_name_and_output_schemas_are_left_out() {
    let server = Fixture::https();
    let theirs =
        json!({"name": "wait_for_result", "inputSchema": {}, "outputSchema": {"type": "object"}});
    server.on("tools/list", move |x| x.result(json!({"tools": [theirs]})));
    server.on("wait_for_result", |x| x.text("theirs"));

    let mut host = Host::ready(&server, &["--detach-after=1m"]);
    let list = host.request("tools/list", json!({}));
    assert_eq!(
        list.tool_names(),
        ["wait_for_result", "ferry_wait_for_result"]
    );
    assert!(!list.raw.contains("outputSchema"));
    assert_eq!(host.call("wait_for_result", json!({})).text(), "theirs");

    let list = Host::ready(&server, &["--no-output-schemas"]).request("tools/list", json!({}));
    assert_eq!(
        list.result()["tools"],
        json!([{"name": "wait_for_result", "inputSchema": {"type": "object"}}])
    );
}

#[test]
fn failure_reaches_the_model_and_the_audit_has_the_real_outcome() {
    let (server, folder) = (Fixture::https(), Home::new());
    server.on("order", |x| {
        x.hold();
        x.reset();
    });
    let audit = folder.join("audit");
    let mut host = Host::ready(&server, &[DETACH, "--audit", &audit]);

    host.send(call(1, "order", json!({})));
    let handle = handle_of(&host.reply(1));
    server.wait_for("order");
    server.release();
    collect(&mut host, &handle).assert_failure("transport", "unknown");
    host.finish();

    let audit = std::fs::read_to_string(audit).unwrap();
    let lines = audit.lines().map(|line| line.parse::<Value>().unwrap());
    let ended: Vec<Value> = lines
        .filter(|line| line["id"] == 1 && line["event"] == "ended")
        .collect();
    assert_eq!(ended.len(), 1);
    assert_eq!(ended[0]["outcome"], "unknown");
}

#[test]
fn result_that_is_never_collected_is_logged() {
    let server = Fixture::https();
    let mut host = Host::ready(&server, &[DETACH]);
    handle_of(&host.call("hold", json!({})));

    server.release();
    host.finish();

    assert_eq!(
        host.log(|line| line["event"] == "result-uncollected")["tool"],
        "hold"
    );
}

#[test]
fn cancellation_names_the_time_and_the_hosts_setting() {
    let server = Fixture::https();
    let mut host = Host::start(&server, &[]);
    let mut greeting = initialize(1);
    greeting["params"]["clientInfo"]["name"] = json!("codex-mcp-client");
    host.send(greeting);
    host.send(call(2, "hold", json!({})));
    server.wait_for("hold");

    host.send(cancel(2));

    let warning = host.log(|line| line["event"] == "cancelled");
    assert!(warning["elapsed_ms"].is_u64());
    assert!(
        warning["message"]
            .as_str()
            .unwrap()
            .contains("tool_timeout_sec")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn results_that_are_waited_for_are_delivered_however_many_come_at_once() {
    use crate::host::eventually;
    use crate::host::process::{self, Signal};

    let server = Fixture::http();
    let (answered, answers) = std::sync::mpsc::channel();
    server.on("hold", move |x| {
        x.hold();
        x.text("x".repeat(3000));
        answered.send(()).unwrap();
    });
    let mut host = Host::ready(&server, &["--detach-after=2s", "--response-bytes=4096"]);
    for id in 1..=12 {
        host.send(call(id, "hold", json!({})));
    }
    let handles: Vec<Value> = (1..=12).map(|id| handle_of(&host.reply(id))).collect();
    for (id, handle) in (21..).zip(&handles) {
        host.send(call(id, "wait_for_result", handle.clone()));
    }
    host.request("ping", json!({})).result();

    // The bridge is stopped meanwhile, so that it reads all the results in one round.
    host.signal(Signal::SIGSTOP);
    server.release();
    assert_eq!(answers.iter().take(12).count(), 12);
    let is_done = |worker| !process::is_alive(worker) || process::is_sleeping(worker);
    eventually("the workers' reports", || {
        host.workers().into_iter().all(is_done).then_some(())
    });
    host.signal(Signal::SIGCONT);
    for (id, handle) in (21..).zip(&handles) {
        let mut first = Some(host.reply(id));
        let result = final_reply(|| {
            first
                .take()
                .unwrap_or_else(|| host.call("wait_for_result", handle.clone()))
        });
        assert_eq!(result.text().len(), 3000, "{}", result.text());
    }
}

#[test]
fn interim_result_says_what_a_call_waits_for_and_lists_still_pass() {
    let server = Fixture::http();
    let mut host = Host::ready(&server, &[DETACH, "--workers=1", "--confirm-tool=echo"]);
    // On a slow machine the call would still wait for the handshake when it is detached.
    host.request("tools/list", json!({})).result();
    let unconfirmed = host.call("echo", json!({"text": "later"}));
    assert!(
        unconfirmed
            .text()
            .contains("waits for the user's confirmation")
    );

    let running = host.call("hold", json!({}));
    server.wait_for("hold");
    let running = host.call("wait_for_result", handle_of(&running));
    assert!(running.text().contains("is still running"));

    let queued = host.call("whoami", json!({}));
    let again = host.call("wait_for_result", handle_of(&queued));
    for interim in [queued, again] {
        assert!(
            interim.text().contains("has not been sent yet"),
            "{}",
            interim.text()
        );
    }
    assert!(
        host.request("tools/list", json!({}))
            .tool_names()
            .contains(&"hold")
    );
}
