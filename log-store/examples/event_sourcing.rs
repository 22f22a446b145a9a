//! A bank whose only state on disk is its log of events.
//!
//! ```text
//! cargo run -p log-store --example event_sourcing -- /tmp/bank
//! ```
//!
//! Each run replays the events, makes some transfers and prints the balances. Kill it whenever you
//! like: a transfer's two events are one append, so money is never made or lost.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use log_store::{Commit, Log, LogConfig, NewRecord, Store, StoreOptions, StoredRecord};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

struct Bank {
    events: Log,
    balances: BTreeMap<String, i64>,
}

impl Bank {
    fn open(dir: &str) -> Result<Self> {
        // Readers then see no event that a power cut could take back.
        let mut options = StoreOptions::default();
        options.commit = Commit::OnSync;
        let store = Store::open_with(dir, options, |_| Some(LogConfig::default().into()))?;

        let mut bank = Self { events: store.log("events")?, balances: BTreeMap::new() };
        for record in bank.events.reader(0) {
            let (account, change) = decode(&record?)?;
            bank.apply(&account, change);
        }
        Ok(bank)
    }

    /// The one place where state changes, on replay and live alike.
    fn apply(&mut self, account: &str, change: i64) {
        *self.balances.entry(account.into()).or_default() += change;
    }

    fn transfer(&mut self, from: &str, to: &str, amount: i64) -> Result<()> {
        let (debit, credit) = ((-amount).to_string(), amount.to_string());
        self.events.append([NewRecord::new(&debit).key(from), NewRecord::new(&credit).key(to)])?;
        self.events.sync()?;
        self.apply(from, -amount);
        self.apply(to, amount);
        Ok(())
    }
}

/// An event is an account as the key, and the change in its balance as the value.
fn decode(record: &StoredRecord) -> Result<(String, i64)> {
    let (Some(account), Some(change)) = (&record.key, &record.value) else {
        return Err(format!("offset {} is not an event", record.offset).into());
    };
    Ok((str::from_utf8(account)?.into(), str::from_utf8(change)?.parse()?))
}

fn main() -> Result<()> {
    let dir = std::env::args().nth(1).ok_or("usage: event_sourcing DIRECTORY")?;
    let mut bank = Bank::open(&dir)?;
    let replayed = bank.events.offsets().end;
    println!("replayed {replayed} events");

    // A second view of the same events, kept up on a thread of its own.
    let transfers = [("mint", "savings", 100), ("savings", "current", 30), ("current", "rent", 25)];
    let mut reader = bank.events.reader(replayed);
    let auditor = std::thread::spawn(move || -> Result<()> {
        for _ in 0..2 * transfers.len() {
            let record = reader.next_within(Duration::from_secs(60))?.ok_or("no event came")?;
            let (account, change) = decode(&record)?;
            println!("audit: event {} changed {account} by {change:+}", record.offset);
        }
        Ok(())
    });
    for (from, to, amount) in transfers {
        bank.transfer(from, to, amount)?;
    }
    auditor.join().map_err(|_| "the auditor panicked")??;

    for (account, balance) in &bank.balances {
        println!("{account:>8} {balance:>6}");
    }
    Ok(bank.events.store().close()?)
}

#[test]
fn a_reopened_bank_has_the_same_balances() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let dir = dir.path().to_str().ok_or("the path is not text")?;
    Bank::open(dir)?.transfer("mint", "savings", 100)?;
    Bank::open(dir)?.transfer("savings", "rent", 25)?;
    let balances: Vec<_> = Bank::open(dir)?.balances.into_values().collect();
    assert_eq!(balances, [-100, 25, 75]);
    Ok(())
}
