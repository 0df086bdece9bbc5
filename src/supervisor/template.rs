//! Has workers forked by the template (`worker/template.rs`), and replaces one that fails.
//!
//! The supervisor never waits for the template. It sends an order, and reads the worker's process
//! id later. Only then is the worker's channel read, so until then the worker has had no job and
//! another can take its place. The orders of a template that dies or hangs are therefore not lost:
//! their workers are executed, and the next order starts a new template.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::children::{Children, Role};
use super::log::Log;
use super::settings::{Settings, SpawnChoice};
use super::spawn::{Spawner, worker_channel};
use super::system::{ChildId, Input};
use crate::channel::{OutgoingFrame, ParentEnd};
use crate::net::DialHints;
use crate::rpc::{Level, LogEntry};
use crate::sys;
use crate::worker::{ConnectionSecrets, Start, WorkerConfig};

/// A template that has an order and is silent for this long hangs.
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// After so many templates in a row have forked nothing, this system seems not to let them.
const MAX_USELESS_TEMPLATES: u32 = 3;

pub struct Template {
    is_used: bool,
    max_silence: Duration,
    running: Option<Running>,
    useless_in_a_row: u32,
    /// The workers that were ordered from a template that is gone.
    to_execute: Vec<(ChildId, DialHints)>,
}

struct Running {
    id: ChildId,
    config: Rc<WorkerConfig>,
    secrets: Option<ConnectionSecrets>,
    /// Oldest first, which is the order of the answers.
    orders: VecDeque<Order>,
    silent_since: Instant,
}

struct Order {
    worker: ChildId,
    hints: DialHints,
    /// `None` once the worker is no longer wanted.
    channel: Option<ParentEnd>,
}

impl Template {
    pub fn new(settings: &Settings) -> Self {
        let request_limit = settings.bridge.limits.time_without_progress();
        // This leaves an executed worker half of the time.
        let time_to_connect = settings.network.connect_timeout.min(request_limit);
        Self {
            is_used: sys::FORK_IS_SAFE && settings.spawn != SpawnChoice::Exec,
            max_silence: MAX_SILENCE.min(time_to_connect / 2),
            running: None,
            useless_in_a_row: 0,
            to_execute: Vec::new(),
        }
    }

    /// The running template's id.
    pub fn id(&self) -> Option<ChildId> {
        self.running.as_ref().map(|running| running.id)
    }

    /// Orders a worker, and returns the id that it will have. With `None`, it has to be executed.
    pub fn order(
        &mut self,
        config: &Rc<WorkerConfig>,
        hints: &DialHints,
        spawner: &mut Spawner,
        children: &mut Children,
        log: &mut Log,
    ) -> Option<ChildId> {
        if self.is_used && self.useless_in_a_row >= MAX_USELESS_TEMPLATES {
            self.is_used = false;
            let message = "workers cannot be forked here, so they are executed from now on";
            log.write(LogEntry::new(Level::Info, "fork-failed", message));
        }
        // The template's sandbox allows no lookup.
        if !self.is_used || config.destination.asks_resolver(hints) {
            return None;
        }
        let is_outdated = |running: &Running| !Rc::ptr_eq(&running.config, config);
        if self.running.as_ref().is_some_and(is_outdated) {
            self.end(children);
            self.useless_in_a_row = 0;
        }
        if self.running.is_none() {
            self.running = Some(Running::start(config, spawner, children).ok()?);
        }
        let ordered = self.running.as_mut()?.order(hints, children);
        if ordered.is_err() {
            self.end(children);
        }
        ordered.ok()
    }

    /// Notes that a worker is not wanted, in case it has only been ordered so far.
    pub fn cancel(&mut self, worker: ChildId) {
        self.to_execute.retain(|(id, _)| *id != worker);
        for order in self.running.iter_mut().flat_map(|one| &mut one.orders) {
            if order.worker == worker {
                order.channel = None;
            }
        }
    }

    /// Reads the template's channel once, and adds the workers that it has forked to `children`.
    pub fn read(&mut self, children: &mut Children, scratch: &mut [u8], inputs: &mut Vec<Input>) {
        let Some(running) = &mut self.running else {
            return;
        };
        let Some(channel) = children.channel_mut(running.id) else {
            return;
        };
        let mut answers = Vec::new();
        let mut is_healthy = channel.flush().is_ok();
        is_healthy &= matches!(channel.receive(scratch, &mut answers), Ok(true));
        for answer in answers {
            is_healthy &= running.adopt(answer.head, children, inputs).is_some();
            self.useless_in_a_row = 0;
        }
        if !is_healthy {
            self.fail(children);
        }
    }

    /// When `take_unforked` next has something to return.
    pub fn next_deadline(&self) -> Option<Instant> {
        if !self.to_execute.is_empty() {
            return Some(Instant::now());
        }
        self.answer_due()
    }

    /// Returns the workers that were ordered and now have to be executed.
    pub fn take_unforked(&mut self, children: &mut Children) -> Vec<(ChildId, DialHints)> {
        if self.answer_due().is_some_and(|due| due <= Instant::now()) {
            self.fail(children);
        }
        std::mem::take(&mut self.to_execute)
    }

    fn answer_due(&self) -> Option<Instant> {
        let running = self.running.as_ref()?;
        (!running.orders.is_empty()).then(|| running.silent_since + self.max_silence)
    }

    fn fail(&mut self, children: &mut Children) {
        self.useless_in_a_row += 1;
        self.end(children);
    }

    /// A worker that it has forked and not yet named sees its channel close, and exits.
    fn end(&mut self, children: &mut Children) {
        let Some(running) = self.running.take() else {
            return;
        };
        children.kill(running.id);
        children.close_channel(running.id);
        for order in running.orders {
            if order.channel.is_some() {
                self.to_execute.push((order.worker, order.hints));
            }
        }
    }
}

impl Running {
    fn start(
        config: &Rc<WorkerConfig>,
        spawner: &mut Spawner,
        children: &mut Children,
    ) -> io::Result<Self> {
        let mut public = WorkerConfig::clone(config);
        let secrets = public.take_secrets();
        let template = spawner.worker(&Start::Template {
            config: public,
            has_secrets: secrets.is_some(),
        })?;
        Ok(Self {
            id: children.add(template, Role::Worker),
            config: config.clone(),
            secrets,
            orders: VecDeque::new(),
            silent_since: Instant::now(),
        })
    }

    fn order(&mut self, hints: &DialHints, children: &mut Children) -> io::Result<ChildId> {
        let (mut channel, child_end) = worker_channel(&self.config)?;
        if let Some(secrets) = &self.secrets {
            // The template passes this channel on without reading from it.
            channel.send(OutgoingFrame::new(secrets, None, None)?)?;
        }
        if self.orders.is_empty() {
            self.silent_since = Instant::now();
            children.forget_strangers();
        }
        let frame = OutgoingFrame::new(hints, None, Some(Rc::new(File::from(child_end))))?;
        let to_template = children.channel_mut(self.id);
        to_template
            .ok_or(io::ErrorKind::NotConnected)?
            .send(frame)?;
        let worker = children.new_id();
        self.orders.push_back(Order {
            worker,
            hints: hints.clone(),
            channel: Some(channel),
        });
        Ok(worker)
    }

    /// Takes the answer to the oldest order. `None` if it makes no sense.
    fn adopt(
        &mut self,
        process_id: u32,
        children: &mut Children,
        inputs: &mut Vec<Input>,
    ) -> Option<()> {
        let process = sys::adopt_child(process_id)?;
        let order = self.orders.pop_front()?;
        self.silent_since = Instant::now();
        let changes = children.adopt(order.worker, process);
        inputs.extend(
            changes
                .into_iter()
                .map(|one| Input::Child(order.worker, one)),
        );
        match order.channel {
            Some(channel) => children.set_channel(order.worker, channel),
            None => children.kill(order.worker),
        }
        Some(())
    }
}
