//! Runs a script again and again, with a fault at each of its I/O steps in turn.
//!
//! `CRASH_TEST_SEEDS=100..200` runs more scripts than the usual few.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use platform::{Op, SimFileSystem, Verdict};

use super::model::Violation;
use super::world::{Action, Step, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    PowerCut,
    /// Then the power goes too, at some step of the recovery or after it.
    Kill,
    /// The one operation fails.
    Error,
    /// The one operation fails, and the process is then killed instead of recovering.
    ErrorThenKill,
    /// The disk is full from then on, until an operation fails.
    DiskFull,
}

/// Picks syncs that silently do nothing.
type Sabotage = fn(Op, &Path) -> bool;

const HONEST: Sabotage = |_, _| false;
/// How many steps of the script follow a fault, to show that the log is still sound.
const STEPS_AFTER: usize = 3;

/// Each script has every kind of step, late enough that there is something for it to work on.
fn script(seed: u64) -> Vec<Step> {
    use Action::*;
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut late =
        [Checkpoint, Clean, Clean, Clean, Clean, Truncate, DeleteBefore, NewEpoch, Roll, Restart];
    rng.shuffle(&mut late);
    let mut steps = Vec::new();
    for action in late {
        for action in [Append, [EndTransaction, Sync, Append][rng.usize(0..3)], action] {
            steps.push(Step { action, seed: rng.u64(..) });
        }
        if rng.bool() {
            steps.push(Step::random(rng.u64(..)));
        }
    }
    steps
}

/// Returns false if the script ended before it reached I/O step `point`.
fn run(seed: u64, fault: Fault, point: i64, sabotage: Sabotage) -> Result<bool, Violation> {
    let countdown = Arc::new(AtomicI64::new(point));
    let remaining = Arc::clone(&countdown);
    let mut world = World::new(seed, seed << 32 | point as u64, move |fs| {
        let (disk, countdown) = (fs.clone(), Arc::clone(&countdown));
        fs.intercept(move |op, path| match fault {
            _ if sabotage(op, path) => Verdict::SkipSync,
            _ if op == Op::Read || countdown.fetch_sub(1, Ordering::Relaxed) != 0 => {
                Verdict::Proceed
            }
            Fault::PowerCut | Fault::Kill => Verdict::Crash,
            Fault::Error | Fault::ErrorThenKill => Verdict::Fail(ErrorKind::Other),
            Fault::DiskFull => {
                disk.set_capacity(disk.used_bytes() + point as u64 % 50);
                Verdict::Proceed
            }
        });
    });
    let has_struck = || remaining.load(Ordering::Relaxed) < 0;
    let mut steps = script(seed).into_iter();

    let mut outcome = world.start();
    while outcome.is_ok() && (!has_struck() || fault == Fault::DiskFull) {
        let Some(step) = steps.next() else { break };
        outcome = world.take(step);
    }
    let struck = has_struck();
    if !struck {
        outcome.map_err(|error| format!("failed with no fault: {error}"))?;
    }
    remaining.store(-1, Ordering::Relaxed);

    match fault {
        Fault::PowerCut => lose_power(&mut world),
        Fault::Kill => {
            world.crash(SimFileSystem::kill);
            remaining.store(point % 23, Ordering::Relaxed);
            let started = world.start().is_ok() && !has_struck();
            remaining.store(-1, Ordering::Relaxed);
            if started {
                world.settle()?;
            }
            lose_power(&mut world);
        }
        Fault::ErrorThenKill => {
            world.crash(SimFileSystem::kill);
            world.forgive_unsynced();
        }
        Fault::Error | Fault::DiskFull => world.fs.set_capacity(u64::MAX),
    }
    restart(&mut world)?;
    for step in steps.take(STEPS_AFTER) {
        world.take(step).map_err(|error| format!("{step:?} failed after the fault: {error}"))?;
    }
    lose_power(&mut world);
    restart(&mut world)?;
    // The interceptor holds the disk, and the disk the interceptor.
    world.fs.stop_intercepting();
    Ok(struck)
}

fn lose_power(world: &mut World) {
    world.crash(SimFileSystem::power_cut);
    world.forgive_unsynced();
}

fn restart(world: &mut World) -> Result<(), Violation> {
    world.start().map_err(|error| error.to_string())?;
    world.settle()
}

/// Returns how many points it tried.
fn sweep(
    seeds: Range<u64>,
    fault: Fault,
    stride: usize,
    sabotage: Sabotage,
) -> Result<usize, Violation> {
    let mut points = 0;
    for seed in seeds {
        for point in (0..).step_by(stride) {
            let context =
                |violation| format!("seed {seed}, {fault:?} at I/O step {point}: {violation}");
            if !run(seed, fault, point, sabotage).map_err(context)? {
                break;
            }
            points += 1;
        }
    }
    Ok(points)
}

fn survives(fault: Fault, usual_seeds: Range<u64>, least_points: usize) {
    let seeds = std::env::var("CRASH_TEST_SEEDS").ok().map_or(usual_seeds, |range| {
        let (from, to) = range.split_once("..").expect("CRASH_TEST_SEEDS should look like 0..10");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let points = sweep(seeds, fault, 1, HONEST).unwrap_or_else(|violation| panic!("{violation}"));
    println!("{fault:?}: {points} points");
    assert!(points >= least_points, "the scripts have shrunk to {points} points");
}

#[test]
fn a_power_cut_at_any_step_loses_nothing_synced_and_invents_nothing() {
    survives(Fault::PowerCut, 0..3, 1_000);
}

#[test]
fn a_kill_at_any_step_loses_nothing_written_even_if_recovery_is_cut_short() {
    survives(Fault::Kill, 3..4, 300);
}

#[test]
fn any_one_operation_may_fail() {
    survives(Fault::Error, 5..6, 300);
    survives(Fault::ErrorThenKill, 6..7, 300);
}

#[test]
fn the_disk_may_fill_at_any_step() {
    survives(Fault::DiskFull, 7..8, 300);
}

#[test]
fn the_sweep_fails_when_a_needed_sync_is_dropped() {
    fn ends(path: &Path, suffix: &str) -> bool {
        path.to_string_lossy().ends_with(suffix)
    }
    let needed: [(&str, Sabotage); 7] = [
        ("segments", |op, path| op == Op::Sync && ends(path, ".log")),
        ("a log's directory", |op, path| op == Op::SyncDir && ends(path, "-0")),
        ("the data directory", |op, path| op == Op::SyncDir && ends(path, "data")),
        ("compaction's output", |op, path| op == Op::Sync && ends(path, ".cleaned")),
        ("transaction indexes", |op, path| op == Op::Sync && ends(path, ".txnindex")),
        ("offset checkpoints", |op, path| op == Op::Sync && ends(path, "offset-checkpoint.tmp")),
        ("partition.metadata", |op, path| op == Op::Sync && ends(path, ".metadata")),
    ];
    for (what, sabotage) in needed {
        let found = sweep(0..40, Fault::PowerCut, 29, sabotage);
        println!("without syncing {what}: {found:?}");
        assert!(found.is_err(), "nothing noticed that {what} went unsynced");
    }
}
