//! The simulated operating system, as the event loop sees it.

use std::io;
use std::time::SystemTime;

use mcp_ferry::approvals::{Approvals, Unusable, Update};
use mcp_ferry::bridge::{CredentialId, Event, Lane, SecretUpdate, StoredResults, Ticket};
use mcp_ferry::for_tests::channel::{Expects, SecretRequest};
use mcp_ferry::for_tests::net::{DialHints, Lookup};
use mcp_ferry::for_tests::rpc::{Failure, JsonBuf, Line, LogEntry};
use mcp_ferry::for_tests::store::Purpose;
use mcp_ferry::for_tests::supervisor::{
    Assignment, ChildId, ExchangeUpdate, Input, System, WaitTimes, Watch, worker_died,
};
use serde_json::{Value, json};

use super::process::{Process, Request, Step};
use super::scenario::{HostLine, milliseconds};
use super::world::World;
use mcp_ferry::for_tests::credential::{Fingerprint, Reading};

impl System for World {
    fn wait(&mut self, watch: &Watch) -> io::Result<(Vec<Input>, WaitTimes)> {
        self.processes.retain(|_, process| !process.is_gone());
        self.checks.loop_is_idle(&self.processes);
        let began = self.now;
        while !self.is_ready(watch) && watch.until.is_none_or(|until| self.now < until) {
            let host_reads = Some(self.host_reads_from).filter(|time| self.now < *time);
            let times = [self.next_time(), watch.until, host_reads];
            self.run_until(times.into_iter().flatten().min().expect("the loop hangs"));
        }
        // The supervisor is not scheduled at once, and does not read the clock at once either.
        self.let_a_moment_pass();
        let timed_out = !self.is_ready(watch);
        let inputs = self.read_inputs(watch);
        self.checks
            .polled(self.now, watch.until, &inputs, &self.stdin_buffer);
        self.let_a_moment_pass();
        let times = WaitTimes {
            began,
            ended: self.now,
            wall: SystemTime::UNIX_EPOCH + (self.now - self.start),
            timed_out,
            was_continued: std::mem::take(&mut self.has_sigcont),
        };
        self.print(|| format!("the loop wakes with {} inputs", inputs.len()));
        Ok((inputs, times))
    }

    fn next_host_event(&mut self) -> Option<Event> {
        let line = self.stdin_buffer.pop_front()?;
        self.checks.line_taken(line);
        let mut message = match line {
            HostLine::Initialize => {
                let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
                json!({"id": "init", "method": "initialize", "params": params})
            }
            HostLine::Initialized => json!({"method": "notifications/initialized"}),
            HostLine::Call { id, tool } => {
                let params = json!({"name": tool, "arguments": {"call": id}});
                json!({"id": id, "method": "tools/call", "params": params})
            }
            HostLine::Cancel(id) => {
                json!({"method": "notifications/cancelled", "params": {"requestId": id}})
            }
            HostLine::End => return Some(Event::InputEnded),
        };
        message["jsonrpc"] = json!("2.0");
        Some(Event::Line(Line::Whole(message.to_string().into_bytes())))
    }

    fn publish(&mut self, line: JsonBuf, slot: Option<Lane>) {
        self.print(|| format!("the host gets {line}"));
        self.checks.published(&parse(&line));
        if let Some(unwritten) = &mut self.unwritten {
            unwritten.push(slot);
        }
    }

    fn write_output(&mut self) -> io::Result<Vec<Lane>> {
        match &mut self.unwritten {
            Some(unwritten) if self.host_reads_from <= self.now => {
                Ok(unwritten.drain(..).flatten().collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn unwritten_bytes(&self) -> usize {
        let line_bytes = if self.scenario.has_huge_lines {
            3 << 20
        } else {
            100
        };
        self.unwritten.as_ref().map_or(0, Vec::len) * line_bytes
    }

    fn abandon_output(&mut self) {
        self.unwritten = None;
    }

    fn complete_job(
        &mut self,
        assignment: &mut Assignment,
        _: &[CredentialId],
    ) -> Result<(), Failure> {
        let body = assignment.body.as_ref().map(parse).unwrap_or_default();
        let call = body["params"]["arguments"]["call"].as_u64();
        self.checks.job_queued(assignment.ticket, call);
        Ok(())
    }

    fn check_accounts(&mut self) -> Vec<Event> {
        Vec::new()
    }

    fn drop_lists(&mut self) {}

    fn trust_files_changed(&mut self) -> bool {
        let have_changed = std::mem::take(&mut self.have_trust_files_changed);
        if have_changed {
            self.checks.trust_changed();
        }
        have_changed
    }

    fn give_up_sandbox(&mut self) {
        panic!("the sandbox is not optional here");
    }

    fn start_worker(&mut self, hints: &DialHints) -> Result<ChildId, Failure> {
        if self.has_fault() && self.rng.percent(20) {
            return Err(worker_died("could not be started"));
        }
        let worker = self.dialling_worker(hints.lookup);
        let hangs = worker.is_faulty;
        let id = self.add_process(worker);
        self.print(|| format!("{id:?} starts"));
        let takes_jobs = hints.lookup != Lookup::Only;
        self.checks.worker_started(id, takes_jobs, hangs);
        Ok(id)
    }

    fn send_job(&mut self, id: ChildId, assignment: Assignment) -> io::Result<()> {
        self.print(|| format!("{id:?} gets {:?} {:?}", assignment.ticket, assignment.body));
        let is_worker_faulty = self.process(id).is_faulty;
        self.checks.job_left(id, &assignment, is_worker_faulty);
        if self.has_fault() && self.rng.percent(20) {
            self.checks.worker_harmed(id);
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let request = Request {
            is_stream: assignment.job.expects == Expects::Stream,
            body: assignment.body.as_ref().map(parse).unwrap_or_default(),
            keep: assignment.job.keep,
        };
        let time = self.soon();
        let worker = self.process(id);
        // A worker whose connection has just closed never takes the job.
        if worker.is_idle && !worker.has_plans() {
            worker.plan(time, Step::Send(request));
        }
        worker.is_idle = false;
        Ok(())
    }

    fn kill(&mut self, id: ChildId) {
        self.print(|| format!("{id:?} is killed"));
        let process = &self.processes[&id];
        self.checks.child_killed(process);
        if process.is_helper {
            self.pending.push(Input::RootsLoaded);
        }
        self.kill_process(id);
    }

    fn dismiss(&mut self, id: ChildId) {
        self.print(|| format!("{id:?} is dismissed"));
        self.process(id).is_dismissed = true;
        self.kill_process(id);
    }

    fn fetch_secret(&mut self, id: CredentialId, _: SecretRequest) -> Result<(), Failure> {
        let token = Fingerprint::of("token");
        let reading = Reading {
            secret: token,
            account: token,
        };
        let held = SecretUpdate::Held {
            reading,
            fresh_for: None,
        };
        self.start_helper(Some(Input::Secret(id, held)));
        Ok(())
    }

    fn load_roots(&mut self) -> Option<ChildId> {
        let hangs = self.rng.percent(20);
        Some(self.start_helper((!hangs).then_some(Input::RootsLoaded)))
    }

    fn log(&mut self, entry: LogEntry) {
        self.print(|| format!("log: {}", entry.message));
        self.checks.logged(&entry);
    }

    fn confirm(&mut self, _: Ticket, _: JsonBuf) -> Result<(), String> {
        panic!("no tool needs confirmation here");
    }

    fn cancel_confirm(&mut self, _: Ticket) {}

    fn record_launch(&mut self, _: Purpose) {}

    fn record_approvals(&mut self, _: Update) {}

    fn sync_approvals(&mut self) -> Option<Result<Approvals, Unusable>> {
        None
    }

    fn audit(&mut self, _: Value) -> Result<(), Failure> {
        Ok(())
    }

    fn trace(&mut self, update: &ExchangeUpdate) {
        self.checks.bridge_told(update.ticket, &update.event);
    }

    fn store_lists(&mut self, _: StoredResults) {}

    /// Work takes time too, and a stop may come in the middle of it.
    fn tidy(&mut self, _: usize) {
        self.let_a_moment_pass();
    }
}

impl World {
    fn let_a_moment_pass(&mut self) {
        let moment = milliseconds(self.rng.pick(&[0, 0, 0, 1, 3]));
        self.run_until(self.now + moment);
    }

    /// Whether a poll would find something.
    fn is_ready(&self, watch: &Watch) -> bool {
        let has_unwritten = self.unwritten_bytes() > 0;
        let has_frames = |id| !self.processes[id].unread.is_empty();
        self.has_sigcont
            || !self.pending.is_empty()
            || self.can_read_stdin(watch)
            || has_unwritten && self.host_reads_from <= self.now
            || watch.workers.iter().any(has_frames)
            || self.processes.values().any(|it| it.change.is_some())
    }

    fn can_read_stdin(&self, watch: &Watch) -> bool {
        watch.stdin && self.stdin_buffer.is_empty() && !self.stdin_pipe.is_empty()
    }

    /// Reads in the order of the real system: signals first, then stdin, then the workers.
    fn read_inputs(&mut self, watch: &Watch) -> Vec<Input> {
        let mut inputs = std::mem::take(&mut self.pending);
        for (id, process) in &mut self.processes {
            inputs.extend(process.change.take().map(|it| Input::Child(*id, it)));
        }
        if self.can_read_stdin(watch) {
            self.stdin_buffer.extend(self.stdin_pipe.drain(..));
        }
        for &id in &watch.workers {
            let unread = self.process(id).unread.drain(..);
            inputs.extend(unread.map(|input| Input::Worker(id, input)));
        }
        if self.scenario.has_huge_lines && self.unwritten_bytes() > 4 << 20 {
            self.checks.count("output stalled");
        }
        inputs
    }

    /// Without a result, the helper hangs.
    fn start_helper(&mut self, result: Option<Input>) -> ChildId {
        let mut helper = Process::default();
        helper.is_helper = true;
        helper.is_faulty = result.is_none();
        if let Some(result) = result {
            let time = self.soon();
            helper.plan(time, Step::Finish(result));
        }
        self.add_process(helper)
    }
}

fn parse(json: &JsonBuf) -> Value {
    serde_json::from_slice(json.as_bytes()).unwrap()
}
