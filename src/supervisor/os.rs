//! The real [`System`]: stdio, signals, child processes and files. It decides nothing.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::time::{Instant, SystemTime};

use serde_json::Value;

use super::account_files::AccountFiles;
use super::approvals_sync::ApprovalsSync;
use super::audit::AuditFile;
use super::children::{Children, Role};
use super::clock::WaitTimes;
use super::config_cache::ConfigCache;
use super::helpers::{HelperEvent, Helpers};
use super::host_input::HostInput;
use super::host_output::HostOutput;
use super::log::Log;
use super::secret_files::SecretFiles;
use super::sent_secrets::{SentSecrets, may_hold_echo};
use super::settings::Settings;
use super::spawn::{Spawned, Spawner};
use super::stored_lists::StoredListsFile;
use super::system::{Assignment, ChildId, Input, System, Watch, WorkerInput};
use super::template::Template;
use super::trace::Trace;
use super::user_headers::UserHeaders;
use super::worker_state::{ExchangeUpdate, worker_died};
use crate::approvals::{Approvals, Unusable, Update};
use crate::bridge::{CredentialId, Event, Lane, Launch, SecretUpdate, StoredResults, Ticket};
use crate::channel::{Frame, Instruction, OutgoingFrame, Report, SecretRequest};
use crate::net::DialHints;
use crate::rpc::{Failure, JsonBuf, LogEntry};
use crate::store::selector::{Purpose, Selector};
use crate::sys::{self, Interest, Poll, Signals, Stream};
use crate::worker::{Start, WorkerConfig};

/// More than a channel's socket buffers, so that one read takes all that has arrived.
const READ_BYTES: usize = 256 * 1024;
const LARGE_FRAME_BYTES: usize = 1 << 20;
/// Holding more payloads than this leaves gaps in the heap that are worth giving back afterwards.
const HEAVY_LOAD_BYTES: usize = 256 * 1024;
const LIGHT_LOAD_BYTES: usize = HEAVY_LOAD_BYTES / 16;

pub struct Os {
    settings: Settings,
    signals: Signals,
    input: HostInput,
    output: HostOutput,
    children: Children,
    spawner: Spawner,
    template: Template,
    helpers: Helpers,
    worker_config: ConfigCache,
    user_headers: UserHeaders,
    secret_files: SecretFiles,
    account_files: AccountFiles,
    stored_lists: Option<StoredListsFile>,
    approvals: Option<ApprovalsSync>,
    selector: Selector,
    log: Log,
    trace: Trace,
    sent_secrets: SentSecrets,
    audit: Option<AuditFile>,
    /// The buffer into which every channel is read.
    scratch: Vec<u8>,
    had_heavy_load: bool,
}

/// What a polled descriptor stands for.
enum Token {
    Signals,
    Stdout,
    Stdin,
    Template,
    Worker(ChildId),
    Helper(ChildId),
}

impl Os {
    pub fn new(settings: &Settings) -> io::Result<Self> {
        let signals = Signals::catch()?;
        let stdin = Stream::new(sys::clone_stdin()?)?;
        let max_line_bytes = settings.bridge.limits.request_bytes;
        let output = HostOutput::new(sys::take_stdout()?);
        let mut log = Log::new(settings);
        Ok(Self {
            settings: settings.clone(),
            signals,
            input: HostInput::new(stdin, max_line_bytes, settings.read_chunk_bytes),
            output,
            children: Children::default(),
            spawner: Spawner::new(),
            template: Template::new(settings),
            helpers: Helpers::new(settings),
            worker_config: ConfigCache::new(settings),
            user_headers: UserHeaders::new(settings),
            secret_files: SecretFiles::new(settings),
            account_files: AccountFiles::new(settings),
            stored_lists: StoredListsFile::locate(settings),
            approvals: ApprovalsSync::new(settings),
            selector: settings.oauth.selector.clone(),
            trace: Trace::open(settings, &mut log),
            sent_secrets: SentSecrets::default(),
            audit: AuditFile::new(settings),
            log,
            scratch: vec![0; READ_BYTES],
            had_heavy_load: false,
        })
    }

    /// Gathers what the bridge needs to know at its start.
    pub fn launch(&self) -> Launch {
        Launch {
            seed: RandomState::new().hash_one(()),
            token_key: ring::rand::generate(&ring::rand::SystemRandom::new())
                .expect("the system gives random bytes")
                .expose(),
            login: self.account_files.stored_login(),
            stored_lists: self.stored_lists.as_ref().map(StoredListsFile::load),
        }
    }

    /// No worker outlives the supervisor.
    pub fn shut_down(self) {
        self.log.close();
        self.children.shut_down();
    }

    fn poll(&self, watch: &Watch, until: Option<Instant>) -> io::Result<Vec<(Token, bool)>> {
        let mut poll = Poll::default();
        poll.watch(Token::Signals, &self.signals, Interest::READ);
        if let Some((stdout, interest)) = self.output.stream_to_poll() {
            poll.watch(Token::Stdout, stdout, interest);
        }
        if watch.stdin
            && let Some(stdin) = self.input.stream_to_poll()
        {
            poll.watch(Token::Stdin, stdin, Interest::READ);
        }
        let workers = watch.workers.iter().map(|&id| (Token::Worker(id), id));
        let helpers = self.helpers.running().map(|id| (Token::Helper(id), id));
        let template = self.template.id().map(|id| (Token::Template, id));
        for (token, id) in workers.chain(helpers).chain(template) {
            if let Some(channel) = self.children.channel(id) {
                poll.watch(token, channel, channel.interest());
            }
        }
        poll.wait(until)
    }

    fn read_signals(&mut self, inputs: &mut Vec<Input>) {
        let caught = self.signals.take();
        inputs.extend(caught.stop.map(Input::Terminate));
        if caught.child_changed {
            while let Some((child, change)) = self.children.next_change() {
                inputs.push(Input::Child(child, change));
            }
        }
    }

    fn execute_worker(&mut self, hints: DialHints) -> Result<Spawned, Failure> {
        let mut config = WorkerConfig::clone(&*self.worker_config.get(&mut self.log)?);
        config.hints = hints;
        self.spawner
            .worker(&Start::Worker(config))
            .map_err(|error| Failure {
                next: "check the limits on processes, open files and memory, or lower --workers"
                    .into(),
                ..worker_died(&format!("could not be started: {error}"))
            })
    }

    /// Starts the workers that the template has failed to fork. The pool takes them for running, so
    /// it hears of one that cannot be started as of one that has reported a failure.
    fn execute_unforked(&mut self, inputs: &mut Vec<Input>) {
        for (id, hints) in self.template.take_unforked(&mut self.children) {
            match self.execute_worker(hints) {
                Ok(worker) => self.children.add_as(id, worker, Role::Worker),
                Err(failure) => {
                    let frame = Frame {
                        head: Report::Failed(failure),
                        body: Vec::new(),
                    };
                    inputs.push(Input::Worker(id, WorkerInput::Frame(frame)));
                }
            }
        }
    }

    /// Sends more of the worker's job if some is left, and reads its channel once.
    fn read_worker(&mut self, id: ChildId, inputs: &mut Vec<Input>) {
        let Some(channel) = self.children.channel_mut(id) else {
            return;
        };
        let mut frames = Vec::new();
        let sent = channel.flush();
        let is_open = channel.receive(&mut self.scratch, &mut frames);
        let is_in_large_frame = channel.held_bytes() > LARGE_FRAME_BYTES;
        for frame in frames {
            if self.sent_secrets.take(id, &frame.head) {
                self.trace.learn(&self.sent_secrets);
            } else {
                self.sent_secrets.stop_awaiting(id);
                inputs.push(Input::Worker(id, WorkerInput::Frame(frame)));
            }
        }
        if is_in_large_frame {
            inputs.push(Input::Worker(id, WorkerInput::LargeFrame));
        }
        let trouble = match (is_open, sent) {
            (Err(error), _) => WorkerInput::ReadFailed(error),
            (_, Err(error)) => WorkerInput::WriteFailed(error),
            (Ok(false), _) => WorkerInput::HungUp,
            (Ok(true), Ok(())) => return,
        };
        self.sent_secrets.stop_awaiting(id);
        inputs.push(Input::Worker(id, trouble));
    }

    /// Masks other workers' secrets in what the workers have reported.
    ///
    /// An echo may have been read before the digests of the request that caused it. Those were
    /// written before that request left, so reading the awaited workers once more finds them.
    fn mask_echoes(&mut self, inputs: &mut Vec<Input>) {
        let quotes_the_server = |input: &Input| matches!(input, Input::Worker(_, WorkerInput::Frame(frame)) if may_hold_echo(&frame.head));
        let mut checked = 0;
        while inputs.iter().skip(checked).any(quotes_the_server) {
            checked = inputs.len();
            for worker in self.sent_secrets.awaited() {
                self.read_worker(worker, inputs);
            }
        }
        for input in inputs {
            if let Input::Worker(worker, WorkerInput::Frame(frame)) = input {
                self.sent_secrets.mask(*worker, frame);
            }
        }
    }

    fn read_helper(&mut self, id: ChildId, inputs: &mut Vec<Input>) {
        for event in self.helpers.read(id, &mut self.children, &mut self.scratch) {
            match event {
                HelperEvent::Log(entry) => self.log.write(entry),
                HelperEvent::Verdict(ticket, verdict) => {
                    inputs.push(Input::Verdict(ticket, verdict))
                }
                HelperEvent::Roots(roots) => {
                    self.worker_config.set_system_roots(roots);
                    inputs.push(Input::RootsLoaded);
                }
                HelperEvent::Secret(credential, update, file) => {
                    self.keep_secret(credential, &update, file);
                    inputs.push(Input::Secret(credential, update));
                }
            }
        }
    }

    fn keep_secret(&mut self, id: CredentialId, update: &SecretUpdate, file: Option<File>) {
        let account = match update {
            SecretUpdate::Held { reading, .. } => Some(reading.account),
            SecretUpdate::Absent(account) => *account,
            _ => return,
        };
        self.secret_files.set_fetched(id, file);
        self.account_files.fetched(id, account);
    }

    /// The bytes of the payloads that are on their way in or out.
    fn held_bytes(&self) -> usize {
        self.input.held_bytes() + self.output.held_bytes() + self.children.held_bytes()
    }
}

impl System for Os {
    fn wait(&mut self, watch: &Watch) -> io::Result<(Vec<Input>, WaitTimes)> {
        let began = Instant::now();
        let deadlines = [watch.until, self.template.next_deadline()];
        let until = deadlines.into_iter().flatten().min();
        let ready = self.poll(watch, until)?;
        let timed_out = ready.is_empty() && until == watch.until;
        let mut inputs = Vec::new();
        for (token, hung_up) in ready {
            match token {
                Token::Signals => self.read_signals(&mut inputs),
                Token::Stdout if hung_up && self.output.confirm_hang_up() => {
                    inputs.push(Input::StdoutClosed)
                }
                Token::Stdout => {}
                Token::Stdin => self.input.read(),
                Token::Template => {
                    self.template
                        .read(&mut self.children, &mut self.scratch, &mut inputs)
                }
                Token::Worker(id) => self.read_worker(id, &mut inputs),
                Token::Helper(id) => self.read_helper(id, &mut inputs),
            }
        }
        self.mask_echoes(&mut inputs);
        self.execute_unforked(&mut inputs);
        // A signal that came after the poll still belongs to this round, before any job leaves.
        if self.signals.are_pending() {
            self.read_signals(&mut inputs);
        }
        let times = WaitTimes {
            began,
            ended: Instant::now(),
            wall: SystemTime::now(),
            timed_out,
            // Asked last, so that a stop just before the clocks were read is not missed.
            was_continued: self.signals.take_continued(),
        };
        Ok((inputs, times))
    }

    fn next_host_event(&mut self) -> Option<Event> {
        let event = self.input.next_event()?;
        self.trace.host_sent(&event);
        Some(event)
    }

    fn publish(&mut self, line: JsonBuf, slot: Option<Lane>) {
        self.trace.sent_to_host(&line);
        self.output.push(line, slot);
    }

    fn write_output(&mut self) -> io::Result<Vec<Lane>> {
        self.output.write()
    }

    fn unwritten_bytes(&self) -> usize {
        self.output.unwritten_bytes()
    }

    fn abandon_output(&mut self) {
        self.output.abandon();
    }

    fn complete_job(
        &mut self,
        assignment: &mut Assignment,
        credentials: &[CredentialId],
    ) -> Result<(), Failure> {
        let job = &mut assignment.job;
        self.user_headers.add_to(job, assignment.route)?;
        assignment.files = self.secret_files.files_for(credentials, &mut self.log)?;
        self.trace.sent_to_server(job, assignment.body.as_ref());
        Ok(())
    }

    fn check_accounts(&mut self) -> Vec<Event> {
        self.account_files.check()
    }

    fn trust_files_changed(&mut self) -> bool {
        self.worker_config.check_files()
    }

    fn give_up_sandbox(&mut self) {
        self.worker_config.give_up_sandbox();
    }

    fn start_worker(&mut self, hints: &DialHints) -> Result<ChildId, Failure> {
        let config = self.worker_config.get(&mut self.log)?;
        let ordered = self.template.order(
            &config,
            hints,
            &mut self.spawner,
            &mut self.children,
            &mut self.log,
        );
        if let Some(id) = ordered {
            return Ok(id);
        }
        let worker = self.execute_worker(hints.clone())?;
        Ok(self.children.add(worker, Role::Worker))
    }

    fn send_job(&mut self, worker: ChildId, assignment: Assignment) -> io::Result<()> {
        let channel = self.children.channel_mut(worker);
        let channel = channel.ok_or(ErrorKind::NotConnected)?;
        self.sent_secrets.job_given(worker, &assignment.job.expects);
        let mut files = assignment.files;
        let last_file = files.pop();
        for file in files {
            channel.send(OutgoingFrame::new(&Instruction::File, None, Some(file))?)?;
        }
        let job = Instruction::Job(Box::new(assignment.job));
        channel.send(OutgoingFrame::new(&job, assignment.body, last_file)?)
    }

    fn kill(&mut self, child: ChildId) {
        self.children.kill(child);
    }

    fn dismiss(&mut self, worker: ChildId) {
        self.template.cancel(worker);
        self.children.kill(worker);
        // Its request may have left, with digests that are still unread.
        if self.sent_secrets.awaited().contains(&worker) {
            self.read_worker(worker, &mut Vec::new());
        }
        self.sent_secrets.worker_gone(worker);
        self.children.close_channel(worker);
    }

    fn fetch_secret(&mut self, id: CredentialId, request: SecretRequest) -> Result<(), Failure> {
        self.helpers
            .fetch_secret(id, request, &mut self.spawner, &mut self.children)
    }

    fn load_roots(&mut self) -> Option<ChildId> {
        self.helpers
            .load_roots(&mut self.spawner, &mut self.children)
            .ok()
    }

    fn confirm(&mut self, ticket: Ticket, call: JsonBuf) -> Result<(), String> {
        let started = self
            .helpers
            .confirm(ticket, call, &mut self.spawner, &mut self.children);
        started.map_err(|error| format!("it could not be started: {error}"))
    }

    fn cancel_confirm(&mut self, ticket: Ticket) {
        self.helpers.cancel_confirm(ticket, &mut self.children);
    }

    fn record_launch(&mut self, purpose: Purpose) {
        self.selector
            .keep_promise(purpose, self.settings.environment());
    }

    fn record_approvals(&mut self, update: Update) {
        if let Some(approvals) = &mut self.approvals {
            approvals.record(update);
        }
    }

    fn sync_approvals(&mut self) -> Option<Result<Approvals, Unusable>> {
        self.approvals.as_mut()?.sync()
    }

    fn log(&mut self, entry: LogEntry) {
        self.log.write(entry);
    }

    fn audit(&mut self, record: Value) -> Result<(), Failure> {
        match &mut self.audit {
            Some(file) => file.write(record, &mut self.log),
            None => Ok(()),
        }
    }

    fn trace(&mut self, update: &ExchangeUpdate) {
        self.trace.server_sent(update);
    }

    fn store_lists(&mut self, lists: StoredResults) {
        if let Some(file) = &mut self.stored_lists {
            file.set(lists);
        }
    }

    fn drop_lists(&mut self) {
        if let Some(file) = self.stored_lists.take() {
            file.remove();
        }
        self.stored_lists = StoredListsFile::locate(&self.settings);
    }

    fn tidy(&mut self, bridge_bytes: usize) {
        self.log.flush();
        if let Some(file) = &mut self.stored_lists {
            file.flush();
        }
        let held_bytes = bridge_bytes + self.held_bytes();
        if held_bytes > HEAVY_LOAD_BYTES {
            self.had_heavy_load = true;
        } else if held_bytes < LIGHT_LOAD_BYTES && self.had_heavy_load {
            self.had_heavy_load = false;
            sys::release_free_memory();
        }
    }
}
