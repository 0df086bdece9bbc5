//! Decides how many spares to have, and until when.
//!
//! `--spares N` means N for as long as `--warm` says. Otherwise the number follows [`Demand`],
//! within what the server can afford.

use std::time::{Duration, Instant};

use super::config::PoolConfig;
use super::demand::Demand;
use super::scarcity::Scarcity;
use super::worker::Worker;
use crate::net::Step;
use crate::rpc::Failure;
use crate::supervisor::worker_state::Phase;

/// Jobs that come within this time of each other, and overlap, are one burst.
const BURST_WINDOW: Duration = Duration::from_millis(250);
/// A handshake has stalled when it takes this long, besides a few times the usual.
const STALL: Duration = Duration::from_secs(1);
const USUAL_DIALS_IN_A_STALL: u32 = 4;
/// A server that cuts idle connections logs each one as a bad request. So a quiet session keeps its
/// spare for only this many of the server's idle limits.
const IDLE_LIMITS_TO_STAY: u32 = 2;

pub struct Target {
    fixed: Option<usize>,
    warm: Duration,
    demand: Demand,
    scarcity: Scarcity,
    /// `None` while no request is expected.
    last_request: Option<Instant>,
    /// The server's limit on idle connections, if it has shown one.
    idle_limit: Option<Duration>,
}

impl Target {
    pub fn new(config: &PoolConfig) -> Self {
        Self {
            fixed: config.spares,
            warm: config.warm,
            demand: Demand::default(),
            scarcity: Scarcity::default(),
            last_request: None,
            idle_limit: None,
        }
    }

    pub fn update(&mut self, last_request: Option<Instant>, idle_limit: Option<Duration>) {
        self.last_request = last_request;
        self.idle_limit = idle_limit;
    }

    /// `waiting_jobs` includes the new one.
    pub fn job_came(&mut self, workers: &[Worker], waiting_jobs: usize, now: Instant) {
        let is_in_burst =
            |worker: &&Worker| worker.has_job() && now < worker.job_taken_at + BURST_WINDOW;
        let under_way = workers.iter().filter(is_in_burst).count();
        self.demand.job_came(waiting_jobs + under_way, now);
    }

    pub fn connected(&mut self, dial_time: Duration, now: Instant) {
        self.demand.dialled(dial_time, now);
        self.scarcity.connected(now);
    }

    /// Takes the failure of a dial, and returns whether a limit on new connections would explain it.
    pub fn is_rate_limit(&mut self, failure: &Failure, now: Instant) -> bool {
        self.scarcity.is_rate_limit(failure, now)
    }

    /// Lowers the target if a handshake has stalled while spares are idle.
    pub fn check_for_stall(&mut self, workers: &[Worker], now: Instant) {
        if self.stall_time(workers).is_some_and(|time| time <= now) {
            self.scarcity.handshake_stalled(idle_spares(workers), now);
        }
    }

    /// How many spares to have, until `spares_until`.
    pub fn spares(&self, workers: &[Worker], now: Instant) -> usize {
        if let Some(fixed) = self.fixed {
            return fixed;
        }
        let last_request = self.last_request.unwrap_or(now);
        let mut wanted = self.demand.spares(last_request, now);
        if self
            .idle_limit
            .is_some_and(|limit| now >= last_request + limit / 2)
        {
            // These would replace spares that no call has come for. One is enough.
            wanted = 1;
        }
        let reusable = workers.iter().filter(|worker| worker.is_reusable());
        let missing = wanted.saturating_sub(reusable.count());
        missing.min(self.scarcity.max_spares(last_request))
    }

    pub fn is_before_first_list(&self) -> bool {
        self.demand.is_before_first_list()
    }

    /// Until when spares are started and kept. With `None` no more start, but the idle ones stay for
    /// the session's last exchanges.
    pub fn spares_until(&self) -> Option<Instant> {
        let mut keep_time = self.warm;
        if self.fixed.is_none() {
            keep_time = keep_time.min(self.demand.keep_time());
            if let Some(limit) = self.idle_limit {
                keep_time = keep_time.min(limit * IDLE_LIMITS_TO_STAY);
            }
        }
        Some(self.last_request? + keep_time)
    }

    /// Until when a worker that may be used again is kept.
    pub fn warm_until(&self) -> Option<Instant> {
        Some(self.last_request? + self.warm)
    }

    /// When the target may next fall below the spares that there are.
    pub fn next_deadline(&self, workers: &[Worker], now: Instant) -> Option<Instant> {
        if self.fixed.is_some() || !workers.iter().any(Worker::is_unused) {
            return None;
        }
        let drop_time = self.demand.next_drop(self.last_request?, now);
        let stall_time = self.stall_time(workers).filter(|time| now < *time);
        drop_time.into_iter().chain(stall_time).min()
    }

    /// When the oldest handshake counts as stalled, if there are idle spares that may be the cause.
    fn stall_time(&self, workers: &[Worker]) -> Option<Instant> {
        if self.fixed.is_some() || idle_spares(workers) == 0 {
            return None;
        }
        let patience = STALL + self.demand.dial_time()? * USUAL_DIALS_IN_A_STALL;
        let shaking_hands = workers
            .iter()
            .filter(|worker| matches!(worker.state.phase, Phase::Dialling(Step::Tls)));
        let oldest = shaking_hands.map(|worker| worker.state.since).min()?;
        Some(oldest + patience)
    }
}

fn idle_spares(workers: &[Worker]) -> usize {
    let is_idle_spare = |worker: &&Worker| worker.is_unused() && worker.is_available();
    workers.iter().filter(is_idle_spare).count()
}
