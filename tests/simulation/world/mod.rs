//! Stands in for the supervisor and its workers, and picks at random what happens next.

mod actions;
mod confirm_command;
mod disturbances;
mod setup;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use mcp_ferry::bridge::{Bridge, Config, CredentialId, Event, Lane, Now, Ticket};
use serde_json::Value;

use self::workers::Worker;
use crate::accounts::{Beliefs, Fetched};
use crate::guards::Guards;
use crate::host::{CallResult, Host};
use crate::promises::{Counts, Promises};
use crate::rng::Rng;
use crate::server::Server;

/// The first call after the faults may still meet what they left behind.
const TRIES_TO_RECOVER: usize = 2;
/// A task whose answer was lost is polled until `--max-time`, which takes up to 40,000 steps.
const MAX_STEPS: usize = 200_000;

pub struct World {
    rng: Rng,
    now: Instant,
    tracing: bool,
    /// The chance of a fault at each opportunity, in percent.
    fault_percent: usize,
    /// Whether the faults have stopped.
    faults_stopped: bool,
    config: Config,
    bridge: Bridge,
    host: Host,
    server: Server,
    /// Whether the server has been of one kind all along.
    same_server_kind: bool,
    promises: Promises,
    guards: Guards,
    /// The runs of `--confirm-command`, each with the mark of its call.
    confirming: BTreeMap<Ticket, u64>,
    workers: BTreeMap<Ticket, Worker>,
    unwritten: VecDeque<(Value, Option<Lane>)>,
    stalled: bool,
    fetching: Vec<CredentialId>,
    /// The generation of the default route's token, if it has one.
    token: Option<u32>,
    /// Who the default route's credential stands for, as its file, its command or its store has it.
    person: u32,
    /// What the supervisor holds for the default route.
    fetched: Option<Fetched>,
    /// Whether the latest fetch brought another person's token than the one before it.
    has_just_changed: bool,
    beliefs: Beliefs,
    /// How often the machine has slept. Only the wall clock counts that time.
    sleeps: u32,
    began: Instant,
    /// Whether the bridge has last found the server to be modern.
    has_met_modern_server: bool,
}

impl World {
    pub fn run(mut self) -> Counts {
        self.load_approvals();
        self.trace(|world| {
            format!(
                "{:?}, modern host: {}, {:?}",
                world.server.kind, world.host.modern, world.config
            )
        });
        for _ in 0..20 + self.rng.below(150) {
            self.step();
        }
        // Some sessions end while calls are in flight. The others must answer everything without the end's help.
        if self.fault_percent == 0 || self.rng.percent(50) {
            self.drain(Self::all_answered);
            if self.fault_percent > 0 {
                self.check_recovery();
            }
        }
        let end = if self.rng.percent(80) {
            Event::InputEnded
        } else {
            Event::Stop
        };
        self.host = Host::new(self.host.modern, true);
        self.tell(end);
        self.drain(|world| world.bridge.is_finished() && world.unwritten.is_empty());
        assert_eq!(
            self.promises.unanswered().next(),
            None,
            "a request without a reply"
        );
        assert!(self.workers.is_empty(), "a worker outlives the session");
        assert_eq!(self.bridge.held_bytes(), 0, "memory is still held");
        assert!(self.confirming.is_empty(), "a command outlives the session");
        if self.guards.has_barred_a_call() {
            self.promises.count("barred by a guard");
        }
        self.promises.counts
    }

    fn all_answered(&self) -> bool {
        !self.host.has_answers() && self.promises.unanswered().next().is_none()
    }

    /// Whatever has happened, the host needs no restart: once the faults stop, its calls work again.
    fn check_recovery(&mut self) {
        self.stop_faults();
        let tool = self.rng.pick(&["plain", "own"]);
        for _ in 0..TRIES_TO_RECOVER {
            let lines = self.host.try_again(tool);
            lines.into_iter().for_each(|line| self.send(line));
            self.drain(|world| world.all_answered() && world.unwritten.is_empty());
            match self.host.latest_call {
                CallResult::Result => return self.promises.count("recovered"),
                // Calls that this host has abandoned hold the slots, which is no fault of the bridge's.
                CallResult::NoSlot | CallResult::StillRunning => return,
                CallResult::Error => {}
            }
        }
        panic!("it never recovers");
    }

    fn step(&mut self) {
        match self.rng.below(100) {
            0..12 if self.bridge.wants_input() && !self.stalled => {
                self.host
                    .next_lines(&mut self.rng)
                    .into_iter()
                    .for_each(|line| self.send(line));
            }
            12..16 if self.fault(4) => {
                self.stalled ^= true;
                self.tell(Event::Stalled(self.stalled));
            }
            16..20 if self.fault(4) => self.disturb_server(),
            20..24 => {
                let milliseconds = if self.fault(3) {
                    self.rng.pick(&[1500, 7000, 70_000])
                } else {
                    self.rng.below(50)
                };
                self.now += Duration::from_millis(milliseconds as u64);
                self.carry_out();
            }
            24 if self.fault(8) => self.change_person(),
            25 if self.fault(4) => {
                self.sleeps += 1;
                self.carry_out();
            }
            _ => drop(self.make_progress()),
        }
    }

    /// Lets everybody do their part, and the clock jump whenever nobody can, until `done`.
    fn drain(&mut self, done: impl Fn(&Self) -> bool) {
        self.stalled = false;
        self.tell(Event::Stalled(false));
        let began = self.now;
        for _ in 0..MAX_STEPS {
            if done(self) {
                return;
            }
            if !self.make_progress() {
                let deadline = self.bridge.next_deadline();
                self.now = deadline
                    .unwrap_or_else(|| {
                        panic!("it hangs, owing {:?}", self.promises.unanswered().next())
                    })
                    .max(self.now);
                self.carry_out();
                assert!(
                    self.now < began + Duration::from_secs(100_000),
                    "it never drains"
                );
            }
        }
        panic!("it spins, owing {:?}", self.promises.unanswered().next());
    }

    /// One step by the host, a helper or a worker. Returns whether any of them had one to take.
    fn make_progress(&mut self) -> bool {
        let mut actors: Vec<Actor> = self
            .workers
            .iter()
            .filter(|(_, worker)| worker.can_move(&self.server))
            .map(|(ticket, _)| Actor::Worker(*ticket))
            .collect();
        actors.extend((!self.unwritten.is_empty()).then_some(Actor::Reader));
        actors.extend(
            (self.host.has_answers()
                && self.bridge.wants_input()
                && self.bridge.last_demand().is_some())
            .then_some(Actor::Answerer),
        );
        actors.retain(|_| !self.stalled);
        actors.extend(self.fetching.first().map(|id| Actor::Helper(*id)));
        actors.extend(self.confirming.keys().map(|ticket| Actor::Command(*ticket)));
        if actors.is_empty() {
            return false;
        }
        match self.rng.pick(&actors) {
            Actor::Worker(ticket) => self.move_worker(ticket),
            Actor::Reader => self.write_line(),
            Actor::Answerer => {
                let line = self.host.next_answer(&mut self.rng);
                self.send(line);
            }
            Actor::Helper(id) => self.finish_fetch(id),
            Actor::Command(ticket) => self.finish_command(ticket),
        }
        true
    }

    fn clocks(&self) -> Now {
        let slept = Duration::from_secs(3600) * self.sleeps;
        Now {
            instant: self.now,
            wall: SystemTime::UNIX_EPOCH + (self.now - self.began) + slept,
        }
    }

    fn fault(&mut self, weight: usize) -> bool {
        !self.faults_stopped && self.rng.percent(self.fault_percent * weight)
    }

    fn trace(&self, line: impl FnOnce(&Self) -> String) {
        if self.tracing {
            println!("{}", line(self));
        }
    }
}

#[derive(Clone, Copy)]
enum Actor {
    Worker(Ticket),
    Helper(CredentialId),
    Command(Ticket),
    Reader,
    Answerer,
}
