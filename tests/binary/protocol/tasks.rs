//! A server's tasks, which the bridge runs for a host that has none.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::modern::{VERSION, meta};
use crate::fixture::{Era, Exchange, Fixture, Request, cert, question};
use crate::host::process::{self, Signal};
use crate::host::{Home, Host, Launch, Message, cancel, initialize, modern, request};

/// What the fixture does with a request.
type Reaction = fn(&mut Exchange);

const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];
const INTERVAL_MS: u64 = 100;

/// A server whose tool `report` runs only as a task. That works until the test sets another status.
struct Reporter {
    server: Fixture,
    state: Arc<Mutex<State>>,
}

struct State {
    status: &'static str,
    started: usize,
    answers: Value,
}

impl Reporter {
    fn of(era: Era) -> Self {
        let server = Fixture::of(era);
        let state = Arc::new(Mutex::new(State {
            status: "working",
            started: 0,
            answers: Value::Null,
        }));
        let reporter = Self { server, state };
        match era {
            Era::Modern => reporter.serve_extension(),
            _ => reporter.serve_legacy_design(),
        }
        reporter.server.on("tasks/cancel", |x| x.result(json!({})));
        reporter
    }

    fn on(&self, pattern: &'static str, handler: fn(&mut Exchange, &Mutex<State>)) {
        let state = self.state.clone();
        self.server.on(pattern, move |x| handler(x, &state));
    }

    fn serve_legacy_design(&self) {
        let mut opening = json!({"protocolVersion": "2025-11-25", "serverInfo": {"name": "reporter", "version": "1"}});
        opening["capabilities"] =
            json!({"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}});
        self.server
            .on("initialize", move |x| x.result(opening.clone()));
        self.server.on("tools/list", |x| {
            if x.request.header("mcp-method").is_some() {
                return x.behave();
            }
            let tool = |name, support| json!({"name": name, "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}});
            x.result(json!({"tools": [tool("report", "required"), tool("echo", "forbidden")]}));
        });
        self.on("report", |x, state| {
            if x.request.header("mcp-method").is_some() {
                return x.behave();
            }
            if x.request.params().get("task").is_none() {
                return x.error(200, -32601, "This tool needs a task");
            }
            state.lock().unwrap().started += 1;
            x.result(json!({"task": task("working", "pollInterval")}));
        });
        self.on("tasks/get", |x, state| {
            let status = state.lock().unwrap().status;
            x.result(task(status, "pollInterval"));
        });
        self.on("tasks/result", |x, state| {
            let related = json!({meta("related-task"): {"taskId": "t-1"}});
            let status = state.lock().unwrap().status;
            let mut answers = Value::Null;
            if status == "failed" {
                return x.error(200, 7, "out of paper");
            }
            if status == "input_required" {
                for key in ["first", "second"] {
                    let mut params = question();
                    params["_meta"] = related.clone();
                    let Some(answer) = x.ask(json!(key), "elicitation/create", params) else {
                        return;
                    };
                    assert_eq!(answer["result"]["_meta"], related);
                    answers[key] = answer["result"].clone();
                }
            }
            let mut result = finished(&answers);
            result["_meta"] = related;
            x.result(result);
        });
    }

    fn serve_extension(&self) {
        let extension = json!({"extensions": {meta("tasks"): {}}});
        let discovery = json!({"supportedVersions": [VERSION], "capabilities": extension});
        self.server
            .on("server/discover", move |x| x.result(discovery.clone()));
        self.server.on("tools/list", |x| {
            x.result(json!({"tools": [{"name": "report", "inputSchema": {"type": "object"}}]}))
        });
        self.on("report", |x, state| {
            state.lock().unwrap().started += 1;
            let mut result = task("working", "pollIntervalMs");
            result["resultType"] = "task".into();
            x.result(result);
        });
        self.on("tasks/get", |x, state| {
            assert_eq!(x.request.header("mcp-name"), Some("t-1"));
            let state = state.lock().unwrap();
            let mut result = task(state.status, "pollIntervalMs");
            let input = json!({"method": "elicitation/create", "params": question()});
            match state.status {
                "completed" => result["result"] = finished(&state.answers),
                "failed" => result["error"] = json!({"code": 7, "message": "out of paper"}),
                "input_required" => {
                    result["inputRequests"] = json!({"first": input, "second": input})
                }
                _ => {}
            }
            x.result(result);
        });
        self.on("tasks/update", |x, state| {
            let mut state = state.lock().unwrap();
            for (key, answer) in x.request.params()["inputResponses"].as_object().unwrap() {
                state.answers[key] = answer.clone();
            }
            if state.answers.as_object().unwrap().len() == 2 {
                state.status = "completed";
            }
            x.result(json!({}));
        });
        let lacks_extension = |request: &Request| {
            let declared = &request.params()["_meta"][meta("clientCapabilities")]["extensions"];
            let needs_it =
                request.tool() == Some("report") || request.method().starts_with("tasks/");
            needs_it && declared.get(meta("tasks")).is_none()
        };
        self.server.on(lacks_extension, move |x| {
            let error = json!({"code": -32021, "message": "Missing capability", "data": {"requiredCapabilities": extension}});
            x.json(400, json!({"jsonrpc": "2.0", "id": x.request.id(), "error": error}));
        });
    }

    fn set(&self, status: &'static str) {
        self.state.lock().unwrap().status = status;
    }

    #[track_caller]
    fn assert_started_once(&self) {
        assert_eq!(self.state.lock().unwrap().started, 1);
    }
}

fn task(status: &str, interval_key: &str) -> Value {
    json!({"taskId": "t-1", "status": status, "statusMessage": "Reading the books", interval_key: INTERVAL_MS})
}

fn finished(answers: &Value) -> Value {
    let name = |key: &str| answers[key]["content"]["name"].as_str().unwrap_or("nobody");
    let text = format!("a report for {} and {}", name("first"), name("second"));
    json!({"content": [{"type": "text", "text": text}]})
}

const PLAIN_REPORT: &str = "a report for nobody and nobody";
const ANSWERED_REPORT: &str = "a report for Ada and Ada";

fn yes() -> Value {
    json!({"action": "accept", "content": {"name": "Ada", "allow": true}})
}

fn report_params() -> Value {
    json!({"name": "report", "arguments": {}, "_meta": {"progressToken": "p"}})
}

/// A host of that era, which has called `report` under the id 1.
fn calling(reporter: &Reporter, era: Era, flags: &[&str]) -> Host {
    let mut host = Host::start(&reporter.server, flags);
    if era == Era::Modern {
        host.send(modern(1, "tools/call", report_params()));
    } else {
        host.initialize();
        host.send(request(1, "tools/call", report_params()));
    }
    host
}

fn each_pairing(test: impl Fn(Reporter, Era)) {
    for server_era in ERAS {
        for host_era in ERAS {
            println!(
                "modern server: {}, modern host: {}",
                server_era == Era::Modern,
                host_era == Era::Modern
            );
            test(Reporter::of(server_era), host_era);
        }
    }
}

/// Says yes to a modern host's questions, until the reply is something else.
fn answer_all(host: &mut Host, params: &Value, mut reply: Message) -> Message {
    while let Some(inputs) = reply["result"]["inputRequests"].as_object() {
        let mut retry = params.clone();
        retry["inputResponses"] = inputs.keys().map(|key| (key.clone(), yes())).collect();
        retry["requestState"] = reply["result"]["requestState"].clone();
        reply = host.modern_request("tools/call", retry);
    }
    reply
}

#[test]
fn task_becomes_an_ordinary_call_with_progress() {
    each_pairing(|reporter, era| {
        let mut host = calling(&reporter, era, &[]);
        for step in 1..=3 {
            let progress = host.incoming("notifications/progress");
            assert_eq!(
                progress["params"],
                json!({"progress": step, "message": "Reading the books", "progressToken": "p"})
            );
        }
        reporter.set("completed");
        let reply = host.reply(1);
        assert_eq!(reply.text(), PLAIN_REPORT);
        assert!(!reply.raw.contains("t-1"), "{reply:?}");
        assert!(era != Era::Modern || reply.result()["resultType"] == "complete");
        host.finish();

        reporter.assert_started_once();
        assert_eq!(reporter.server.count("tasks/cancel"), 0);
        for polls in reporter.server.received("tasks/get").windows(2) {
            assert!(polls[1].at - polls[0].at >= Duration::from_millis(INTERVAL_MS));
        }
    });
}

#[test]
fn each_question_of_a_task_reaches_the_host_once() {
    each_pairing(|reporter, era| {
        reporter.set("input_required");
        let mut host = calling(&reporter, era, &[]);
        let reply = if era == Era::Modern {
            let first = host.reply(1);
            let polls = reporter.server.count("tasks/get");
            reporter.server.wait_for_nth(polls + 2, "tasks/get");
            answer_all(&mut host, &report_params(), first)
        } else {
            for _ in 0..2 {
                let asked = host.incoming("elicitation/create");
                assert_eq!(asked["params"], question());
                let polls = reporter.server.count("tasks/get");
                reporter.server.wait_for_nth(polls + 2, "tasks/get");
                host.answer(&asked, yes());
            }
            host.reply(1)
        };
        assert_eq!(reply.text(), ANSWERED_REPORT);
        host.finish();
        assert!(
            host.unread()
                .iter()
                .all(|message| message.get("id").is_none())
        );
        reporter.assert_started_once();
    });
}

#[test]
fn question_that_the_host_cannot_answer_ends_the_task() {
    let reporter = Reporter::of(Era::Modern);
    reporter.set("input_required");
    let mut host = calling(&reporter, Era::Legacy, &[]);
    let asked = host.incoming("elicitation/create");
    host.send(json!({"jsonrpc": "2.0", "id": asked["id"], "error": {"code": -32601, "message": "no forms"}}));
    host.reply(1)
        .assert_failure("response-body", "unknown")
        .assert_says("no forms");
    host.incoming("notifications/cancelled");
    reporter.server.wait_for("tasks/cancel");
}

#[test]
fn hosts_cancellation_cancels_the_task() {
    each_pairing(|reporter, era| {
        let mut host = calling(&reporter, era, &[]);
        host.incoming("notifications/progress");
        host.send(cancel(1));
        host.finish();
        assert_eq!(
            reporter.server.wait_for("tasks/cancel").params()["taskId"],
            "t-1"
        );
        assert_eq!(reporter.server.count("notifications/cancelled"), 0);
    });
}

#[test]
fn task_outlasts_the_timeout_and_is_cancelled_at_the_longest_time() {
    for era in ERAS {
        let reporter = Reporter::of(era);
        let mut host = calling(&reporter, Era::Legacy, &["--timeout=2", "--max-time=3"]);
        host.reply(1)
            .assert_failure("deadline", "unknown")
            .assert_says("--max-time");
        reporter.server.wait_for("tasks/cancel");
    }
}

#[test]
fn task_survives_a_dead_worker_a_broken_connection_and_a_servers_hiccup() {
    for era in ERAS {
        let reporter = Reporter::of(era);
        let server = &reporter.server;
        server.once("tasks/get", |x| x.error(200, -32603, "the store is busy"));
        server.once("tasks/get", |x| x.status(503));
        server.once("tasks/get", |x| x.reset());
        server.once("tasks/get", |x| x.stall());
        server.once("tasks/result", |x| x.reset());
        let flags = ["--spares=0", "--no-stream", "--retry-window=0"];
        let mut host = calling(&reporter, Era::Legacy, &flags);
        server.wait_for("tasks/get");
        process::signal(host.only_worker(), Signal::SIGKILL);
        reporter.set("completed");
        assert_eq!(host.reply(1).text(), PLAIN_REPORT);
        reporter.assert_started_once();
    }
}

#[test]
fn waiting_task_takes_no_slot() {
    let reporter = Reporter::of(Era::Legacy);
    let mut host = calling(&reporter, Era::Legacy, &["--workers=1"]);
    host.incoming("notifications/progress");
    host.assert_works();
    assert_eq!(reporter.server.wait_for("echo").params().get("task"), None);
    reporter.set("completed");
    host.reply(1).result();

    // Nor does its end free a second one.
    host.send(request(2, "tools/call", json!({"name": "hold"})));
    host.send(request(3, "tools/call", json!({"name": "hold"})));
    reporter.server.wait_for("hold");
    host.request("ping", json!({})).result();
    assert_eq!(reporter.server.count("hold"), 1);
}

#[test]
fn failed_task_gives_its_own_error() {
    each_pairing(|reporter, era| {
        reporter.set("failed");
        let reply = calling(&reporter, era, &[]).reply(1);
        assert_eq!(
            reply["error"],
            json!({"code": 7, "message": "out of paper"})
        );
    });
}

#[test]
fn failed_task_without_a_stored_result_gives_its_status_message() {
    let reporter = Reporter::of(Era::Legacy);
    reporter.set("failed");
    reporter.server.on("tasks/result", |x| {
        x.error(200, -32603, "Task t-1 has no result stored")
    });
    let reply = calling(&reporter, Era::Legacy, &[]).reply(1);
    reply
        .assert_failure("response-body", "unknown")
        .assert_says("Reading the books");
}

#[test]
fn task_that_is_lost_may_have_run_and_is_not_started_again() {
    let losses: [(&str, Reaction); 5] = [
        ("response-body", |x| x.error(200, -32602, "Task not found")),
        ("response-body", |x| x.error(200, -32603, "It is broken")),
        ("response-body", |x| {
            x.result(task("cancelled", "pollInterval"))
        }),
        ("response-body", |x| x.result(json!({}))),
        ("http-status", |x| x.status(403)),
    ];
    for era in ERAS {
        for (stage, loss) in losses {
            let reporter = Reporter::of(era);
            reporter.server.on("tasks/get", loss);
            let reply = calling(&reporter, Era::Legacy, &[]).reply(1);
            reply
                .assert_failure(stage, "unknown")
                .assert_says("may have run");
            reporter.assert_started_once();
        }
    }
}

#[test]
fn task_is_detached_confirmed_once_and_followed_with_its_own_credential() {
    each_pairing(|reporter, era| {
        let home = Home::new();
        let own = format!("--tool-cap=report={}", home.write("own", "reporter-token"));
        let mut host = calling(
            &reporter,
            era,
            &[&own, "--confirm-tool=report", "--detach-after=1s"],
        );
        let mut reply = if era == Era::Modern {
            let asked = host.reply(1);
            answer_all(&mut host, &report_params(), asked)
        } else {
            let asked = host.incoming("elicitation/create");
            host.answer(&asked, yes());
            host.reply(1)
        };
        let handle = reply.result()["_meta"]["mcp-ferry/handle"].clone();
        let wait = json!({"name": "wait_for_result", "arguments": {"handle": handle}});
        reporter.set("completed");
        while reply.result()["_meta"]["mcp-ferry/handle"] == handle {
            reply = match era {
                Era::Modern => host.modern_request("tools/call", wait.clone()),
                _ => host.request("tools/call", wait.clone()),
            };
        }
        assert_eq!(reply.text(), PLAIN_REPORT);
        reporter.assert_started_once();
        for request in reporter
            .server
            .received(|request: &Request| request.method().starts_with("tasks/"))
        {
            assert_eq!(request.bearer(), Some("reporter-token"));
        }
    });
}

#[test]
fn detached_task_asks_a_modern_host_while_that_waits_for_the_result() {
    let reporter = Reporter::of(Era::Modern);
    let mut host = calling(&reporter, Era::Modern, &["--detach-after=1s"]);
    let mut reply = host.reply(1);
    let handle = reply.result()["_meta"]["mcp-ferry/handle"].clone();
    let wait = json!({"name": "wait_for_result", "arguments": {"handle": handle}});
    reporter.set("input_required");
    while reply.result()["_meta"]["mcp-ferry/handle"] == handle {
        let asked = host.modern_request("tools/call", wait.clone());
        reply = answer_all(&mut host, &wait, asked);
    }
    assert_eq!(reply.text(), ANSWERED_REPORT);
    assert_eq!(reporter.server.count("wait_for_result"), 0);
}

#[test]
fn list_says_nothing_of_tasks_to_a_host_without_them() {
    let reporter = Reporter::of(Era::Legacy);
    let legacy = Host::ready(&reporter.server, &[]).request("tools/list", json!({}));
    let modern = Host::start(&reporter.server, &[]).modern_request("tools/list", json!({}));
    for list in [legacy, modern] {
        assert_eq!(list.tool_names(), ["report", "echo"]);
        assert!(!list.raw.contains("execution"), "{list:?}");
    }
}

#[test]
fn host_with_tasks_gets_them_unchanged() {
    let reporter = Reporter::of(Era::Legacy);
    let mut host = Host::start(&reporter.server, &[]);
    let mut opening = initialize(1);
    opening["params"]["capabilities"]["tasks"] = json!({"list": {}});
    host.send(opening);
    let list = host.request("tools/list", json!({}));
    assert_eq!(
        list.result()["tools"][0]["execution"]["taskSupport"],
        "required"
    );
    let reply = host.request("tools/call", json!({"name": "report", "task": {"ttl": 9}}));
    assert_eq!(reply.result()["task"], task("working", "pollInterval"));

    let reporter = Reporter::of(Era::Modern);
    let mut host = Host::start(&reporter.server, &[]);
    let mut call = modern(1, "tools/call", report_params());
    call["params"]["_meta"][meta("clientCapabilities")] =
        json!({"extensions": {meta("tasks"): {}}});
    host.send(&call);
    assert_eq!(host.reply(1).result()["resultType"], "task");
    host.finish();
    assert_eq!(reporter.server.wait_for("report").json, call);
    assert_eq!(reporter.server.count("*"), 1);
}

#[test]
fn ordinary_result_may_have_a_member_called_task() {
    let reporter = Reporter::of(Era::Legacy);
    let mut result = finished(&Value::Null);
    result["task"] = task("working", "pollInterval");
    let sent = result.clone();
    reporter.server.on("echo", move |x| x.result(sent.clone()));
    let mut host = Host::ready(&reporter.server, &[]);
    assert_eq!(*host.call("echo", json!({})).result(), result);
    assert_eq!(reporter.server.count("tasks/get"), 0);
}

#[test]
fn legacy_server_that_serves_modern_requests_as_they_are_is_still_asked_for_a_task() {
    for lists_first in [true, false] {
        let reporter = Reporter::of(Era::Legacy);
        reporter.set("completed");
        let is_modern = |request: &Request| request.header("mcp-method").is_some();
        reporter.server.on(is_modern, |x| match x.request.tool() {
            None => x.result(json!({"tools": [{"name": "report", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}]})),
            Some(_) => {
                let text = "Tool report requires task augmentation (taskSupport: 'required')";
                x.result(json!({"isError": true, "content": [{"type": "text", "text": text}]}))
            }
        });
        let mut host = Host::start(&reporter.server, &[]);
        if lists_first {
            host.modern_request("tools/list", json!({}));
        } else {
            // The tool may have run, for all we know, so only the next call can do better.
            let first = host.modern_request("tools/call", report_params());
            assert_eq!(first.result()["isError"], true);
        }
        let reply = host.modern_request("tools/call", report_params());
        assert_eq!(reply.text(), PLAIN_REPORT);
        reporter.assert_started_once();
    }
}

#[test]
fn call_command_prints_the_result_of_a_task() {
    each_pairing(|reporter, era| {
        reporter.set("completed");
        let host_era = if era == Era::Modern {
            "--host-era=modern"
        } else {
            "--host-era=legacy"
        };
        let url = reporter.server.url();
        let arguments = [
            "call",
            &url,
            "report",
            "--ca-file",
            &cert("ca.pem"),
            host_era,
        ];
        let output = Launch::bare().args(&arguments).output();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout).trim(),
            PLAIN_REPORT,
            "{output:?}"
        );
        assert_eq!(reporter.server.count("report"), 1);
    });
}

#[test]
fn tasks_own_progress_takes_over_and_never_goes_back() {
    let reporter = Reporter::of(Era::Legacy);
    reporter.server.once("tasks/get", |x| {
        x.notify(
            "notifications/tasks/status",
            task("working", "pollInterval"),
        );
        for progress in [0, 40] {
            let params = json!({"progressToken": "p", "progress": progress, "total": 100});
            x.notify("notifications/progress", params);
        }
        x.result(task("working", "pollInterval"));
    });
    let mut host = calling(&reporter, Era::Legacy, &[]);
    reporter.server.wait_for_nth(3, "tasks/get");
    reporter.set("completed");
    host.reply(1).result();
    let heard = host
        .unread()
        .iter()
        .map(|message| message["params"]["progress"].clone());
    assert_eq!(heard.collect::<Value>(), json!([1, 2, 40]));
}

#[test]
fn task_is_cancelled_when_the_host_leaves_its_question_open() {
    each_pairing(|reporter, era| {
        reporter.set("input_required");
        let mut host = calling(&reporter, era, &[]);
        if era == Era::Modern {
            host.reply(1).result();
        } else {
            host.incoming("elicitation/create");
        }
        host.close_stdin();
        assert!(host.wait().success());
        assert_eq!(reporter.server.count("tasks/cancel"), 1);
    });
}

#[test]
fn legacy_task_is_followed_in_a_new_session() {
    let reporter = Reporter::of(Era::Legacy);
    let mut host = calling(&reporter, Era::Legacy, &[]);
    host.incoming("notifications/progress");
    reporter.server.once("tasks/get", |x| {
        x.error(400, -32000, "Server not initialized");
    });
    reporter.server.wait_for_nth(2, "initialize");
    reporter.set("completed");
    assert_eq!(host.reply(1).text(), PLAIN_REPORT);
    reporter.assert_started_once();
}

#[test]
fn call_does_not_get_the_result_of_another_task_that_has_taken_its_id() {
    let reporter = Reporter::of(Era::Legacy);
    let mut host = calling(&reporter, Era::Legacy, &[]);
    host.incoming("notifications/progress");
    reporter
        .server
        .once("report", |x| x.error(400, -32000, "Server not initialized"));
    host.send(request(2, "tools/call", json!({"name": "report"})));
    host.reply(1).assert_failure("response-body", "unknown");
    reporter.set("completed");
    assert_eq!(host.reply(2).text(), PLAIN_REPORT);
    assert_eq!(reporter.server.count("tasks/cancel"), 0);
}
