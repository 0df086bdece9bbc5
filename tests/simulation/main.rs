//! The real bridge on a virtual clock, between a host, workers and a server that do everything they can to it.
//!
//! `SIMULATION_SEEDS=first..end` picks the seeds, and `SIMULATION_TRACE=1` prints every step.

mod accounts;
mod errors;
mod guards;
mod host;
mod promises;
mod redirects;
mod rng;
mod server;
mod supervisor;
mod tasks;
mod world;

use std::panic::catch_unwind;

use promises::Counts;

/// A route's listening stream outlives a change to the old transport, and names no endpoint.
#[test]
fn stream_of_another_transport_is_replaced() {
    world::World::new(142_610).run();
}

/// A message that cannot be translated waits for a session, and the server has become modern.
#[test]
fn session_is_not_asked_of_a_modern_server_without_end() {
    world::World::new(706_000).run();
}

/// Each try for a lost session is redirected first.
#[test]
fn search_for_a_session_ends_behind_a_redirect() {
    world::World::new(112_089).run();
}

/// The cancellation of a task needs an era, or the old transport's stream, after the signal.
#[test]
fn cancelled_task_does_not_hold_up_the_end() {
    world::World::new(103_367).run();
    world::World::new(158_483).run();
}

#[test]
fn task_does_not_wait_for_an_answer_from_a_host_that_has_left() {
    world::World::new(132_579).run();
}

#[test]
fn promises_hold_for_every_seed() {
    let chosen = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..3000".into());
    let (first, end) = chosen
        .split_once("..")
        .expect("SIMULATION_SEEDS is first..end");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let (mut counts, mut broken) = (Counts::new(), Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(|| world::World::new(seed).run()) {
            Ok(seen) => seen
                .into_iter()
                .for_each(|(what, count)| *counts.entry(what).or_default() += count),
            Err(_) if broken.len() < 10 => {
                println!("that was seed {seed}");
                broken.push(seed);
            }
            Err(_) => break,
        }
    }
    assert!(
        broken.is_empty(),
        "seeds {broken:?} broke a promise; replay N with SIMULATION_SEEDS=N..N+1 SIMULATION_TRACE=1"
    );
    println!("{counts:#?}");

    // A simulation that never gets far keeps every promise, so it has to show where it has been.
    let expected = [
        "result",
        "result across eras",
        "batch",
        "cancelled",
        "question answered",
        "input given",
        "tasks/result",
        "tasks/update",
        "tasks/cancel",
        "resumed",
        "recovered",
        "left with a yes",
        "left as approved",
        "left with its fixed argument",
        "barred by a guard",
        "detached result collected",
        "detached before it left",
        "error before work",
        "error after work",
        "any status after work",
        "ran as a later account",
        "withheld from another account",
        "ran after a sleep",
        "redirected to a page",
        "served at the standby path",
        "session-restored",
        "session-opened",
        "started-from-cache",
        "deadline",
        "worker-died",
        "request-line",
        "queue-full",
        "queue-timeout",
        "duplicate-id",
        "auth",
        "session",
    ];
    for what in expected
        .into_iter()
        .filter(|_| seeds.end - seeds.start >= 1000)
    {
        assert!(counts.contains_key(what), "no seed reached: {what}");
    }
}
