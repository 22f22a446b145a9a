//! Producers at work, and a broker that dies before a file operation chosen by a seed.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering};

use broker::Durability;
use fastrand::Rng;
use platform::{SimFileSystem, Verdict};
use tokio_util::sync::CancellationToken;

use super::offsets::stable_offset;
use super::*;

const SEEDS: u64 = 5;
const CRASHES_PER_SEED: usize = 6;
const PARTITIONS: [i32; 2] = [0, 1];

/// A transaction as its producer knows it. It writes its name twice to each partition, and its
/// number as its group's offset.
#[derive(Debug)]
struct Attempt {
    name: String,
    asked: Option<Outcome>,
    is_acknowledged: bool,
}

/// Runs transactions until something fails.
async fn work(client: &mut Client, rng: &mut Rng, attempts: &mut Vec<Attempt>) -> ErrorCode {
    let run = async {
        client.producer = Producer::NONE;
        while client.init().await == Err(ErrorCode::CONCURRENT_TRANSACTIONS) {
            client.settled().await;
        }
        loop {
            let number = attempts.len() as i64;
            let name = format!("{}-{number}", client.id);
            let attempt = attempts.push_mut(Attempt { name, asked: None, is_acknowledged: false });
            for partition in [PARTITIONS, PARTITIONS].concat() {
                client.write(partition, &attempt.name).await?;
            }
            client.write_offset(number).await?;
            let outcome = if rng.u8(..3) == 0 { Outcome::Abort } else { Outcome::Commit };
            attempt.asked = Some(outcome);
            let next = client.try_end(outcome).await?;
            attempt.is_acknowledged = true;
            if next.is_some() {
                client.adopt(next);
            }
            client.settled().await;
        }
    };
    let Err::<Infallible, _>(code) = run.await;
    code
}

/// Gives every attempt, and how often each partition shows its name in the end.
async fn survive(
    seed: u64,
    durability: Durability,
    how: fn(&SimFileSystem) -> SimFileSystem,
    may_tear: bool,
) -> Vec<(Attempt, [usize; 2])> {
    let (mut rng, mut setup) = (Rng::with_seed(seed), Setup { durability, ..setup() });
    setup.fs = SimFileSystem::with_clock(seed, setup.clock.clone());
    let mut node = start(setup).await;
    let (mut of_old, mut of_new) = (Vec::new(), Vec::new());
    for _ in 0..CRASHES_PER_SEED {
        let (left, dead) = (AtomicU32::new(rng.u32(..120)), CancellationToken::new());
        let dying = dead.clone();
        node.setup.fs.intercept(move |op, _| {
            if op == Op::Read || left.fetch_sub(1, Ordering::SeqCst) != 0 {
                return Verdict::Proceed;
            }
            dying.cancel();
            Verdict::Crash
        });
        let mut old = Client::new(&node, "old", OLD).await;
        let mut new = Client::new(&node, "new", NEW).await;
        let (mut old_rng, mut new_rng) = (rng.fork(), rng.fork());
        let failure = tokio::select! {
            () = dead.cancelled() => None,
            code = work(&mut old, &mut old_rng, &mut of_old) => Some(code),
            code = work(&mut new, &mut new_rng, &mut of_new) => Some(code),
        };
        assert!(dead.is_cancelled(), "seed {seed}: {failure:?} from a broker in good health");
        eventually(async || node.setup.fs.has_crashed()).await;
        // This touches no file now. It frees the requests that wait for markers.
        let _ = node.broker.close().await;
        node = node.crash(how).await.start().await;
    }

    node.setup.clock.advance(TIMEOUT);
    let shown = [read_committed(&node, 0).await, read_committed(&node, 1).await];
    for (group, attempts) in [("old", &of_old), ("new", &of_new)] {
        let last_shown = attempts.iter().rposition(|attempt| shown[0].contains(&attempt.name));
        let offset = usize::try_from(stable_offset(&node, group).await).ok();
        assert!(offset == last_shown || may_tear, "seed {seed}: {group} is at {offset:?}");
    }
    node.stop().await;
    let with_counts = |attempt: Attempt| {
        let count = |values: &Vec<_>| values.iter().filter(|&v| *v == attempt.name).count();
        let counts = shown.each_ref().map(count);
        (attempt, counts)
    };
    of_old.into_iter().chain(of_new).map(with_counts).collect()
}

async fn all_or_nothing(durability: Durability, how: fn(&SimFileSystem) -> SimFileSystem) {
    let mut in_doubt = 0;
    for seed in 0..SEEDS {
        for (attempt, shown) in survive(seed, durability, how, false).await {
            let allowed: &[_] = match (attempt.asked, attempt.is_acknowledged) {
                (Some(Outcome::Commit), true) => &[[2, 2]],
                (Some(Outcome::Commit), false) => &[[2, 2], [0, 0]],
                _ => &[[0, 0]],
            };
            assert!(allowed.contains(&shown), "seed {seed}: {attempt:?} shows as {shown:?}");
            in_doubt += allowed.len() - 1;
        }
    }
    assert!(in_doubt > 0, "no crash fell inside a commit");
}

#[tokio::test]
async fn under_disk_transactions_are_all_or_nothing_across_kills() {
    all_or_nothing(Durability::Disk, SimFileSystem::kill).await;
}

#[tokio::test]
async fn under_disk_transactions_are_all_or_nothing_across_power_cuts() {
    all_or_nothing(Durability::Disk, SimFileSystem::power_cut).await;
}

#[tokio::test]
async fn under_os_transactions_are_all_or_nothing_across_kills() {
    all_or_nothing(Durability::Os, SimFileSystem::kill).await;
}

#[tokio::test]
async fn under_os_power_cuts_leave_nothing_hanging_and_undo_no_abort() {
    for seed in 0..SEEDS {
        for (attempt, shown) in survive(seed, Durability::Os, SimFileSystem::power_cut, true).await
        {
            if attempt.asked == Some(Outcome::Abort) && attempt.is_acknowledged {
                assert_eq!(shown, [0, 0], "seed {seed}: {attempt:?}");
            }
        }
    }
}
