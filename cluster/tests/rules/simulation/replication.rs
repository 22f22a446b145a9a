//! Records on their way from a producer to the followers.

use cluster::{Member, NodeId, Position};

use super::log::Record;
use super::oracle::Event;
use super::world::{FETCH_TIMEOUT, Message, World};

#[derive(Debug, Clone, Copy)]
pub(super) struct Fetch {
    pub(super) from: Member,
    serial: u64,
    epoch: i32,
    position: Position,
}

#[derive(Debug)]
pub(super) enum Answer {
    Records { records: Vec<Record>, high_watermark: i64 },
    Diverged(Position),
    Refused,
}

impl World {
    pub(super) fn produce(&mut self, id: NodeId) {
        let wanted = self.is_stormy() && self.random.u8(..100) < self.scenario.load_percent;
        let count = if wanted { self.random.u64(1..=3) } else { 0 };
        let (first, min_in_sync) = (self.serials(count), self.scenario.min_in_sync);
        let Some((run, log)) = self.replica(id) else { return };
        // Half of the records are sent with `acks=1`, which is taken however few are in sync.
        let is_taken =
            |serial: &u64| serial.is_multiple_of(2) || !run.view.state.is_below(min_in_sync);
        if run.leader.is_some() {
            let epoch = run.view.state.epoch;
            (first..first + count).filter(is_taken).for_each(|serial| log.write(epoch, serial));
        }
    }

    /// Under `disk` a sync is soon done. Under `os` the kernel gets round to it.
    pub(super) fn sync(&mut self, id: NodeId) {
        let is_due = self.random.u8(..10) < if self.scenario.syncs { 8 } else { 1 };
        if let Some((_, log)) = self.replica(id).filter(|_| is_due) {
            log.synced = log.end();
        }
    }

    /// Moves a leader's high watermark, which acknowledges the records below it.
    pub(super) fn commit(&mut self, id: NodeId) {
        let (syncs, min_in_sync) = (self.scenario.syncs, self.scenario.min_in_sync);
        let Some((run, log)) = self.replica(id) else { return };
        let Some(leader) = &run.leader else { return };
        let own_end = if syncs { log.synced } else { log.end() };
        let committed = leader.committed(own_end, min_in_sync);
        if let Some(committed) = committed.filter(|&offset| offset > log.high_watermark) {
            let state = leader.state();
            let needed = min_in_sync.min(state.replication_factor());
            assert!(state.isr.len() >= needed, "{id} commits with too few in sync");
            log.high_watermark = committed;
        }
        self.judge_high_watermark(id);
    }

    pub(super) fn fetch(&mut self, id: NodeId) {
        let (now, serial, syncs) = (self.now, self.serials(1), self.scenario.syncs);
        let Some((run, log)) = self.replica(id) else { return };
        let Some(leader) = run.view.state.leader.filter(|&leader| leader != id) else { return };
        if run.leaves_by.is_some() || run.fetch.is_some_and(|(_, deadline)| now < deadline) {
            return;
        }
        if syncs {
            log.synced = log.end();
        }
        run.fetch = Some((serial, now + FETCH_TIMEOUT));
        let (epoch, position) = (run.view.state.epoch, log.position());
        let fetch = Fetch { from: run.member, serial, epoch, position };
        if self.are_connected(id, leader) {
            self.send(Message::Fetch(leader, fetch));
        }
    }

    pub(super) fn answer(&mut self, id: NodeId, fetch: Fetch) {
        if self.random.u8(..4) == 0 {
            self.produce(id);
            self.sync(id);
        }
        let answer = self.read(id, fetch).unwrap_or(Answer::Refused);
        if self.are_connected(id, fetch.from.node) {
            self.send(Message::Answer(fetch, answer));
        }
    }

    fn read(&mut self, id: NodeId, Fetch { from, epoch, position, .. }: Fetch) -> Option<Answer> {
        let (now, most) = (self.instant(), self.random.usize(1..20));
        let (run, log) = self.replica(id)?;
        let leader = run.leader.as_mut().filter(|leader| leader.state().epoch == epoch)?;
        let ours = log.end_of_epoch(position.epoch);
        if ours.epoch < position.epoch || ours.end < position.end {
            return Some(Answer::Diverged(ours));
        }
        let was_overtaken = leader.end_of(from.node).is_some_and(|end| end > position.end);
        leader.fetched(from, 0, position.end, now).then_some(())?;
        let records = log.records()[position.end as usize..].iter().take(most).copied().collect();
        if was_overtaken {
            self.note(Event::FetchOvertaken);
        }
        self.commit(id);
        Some(Answer::Records { records, high_watermark: self.replica(id)?.1.high_watermark })
    }

    pub(super) fn take_answer(&mut self, fetch: Fetch, answer: Answer) {
        let id = fetch.from.node;
        let Some((run, log)) = self.replica(id) else { return };
        if run.fetch.take_if(|(serial, _)| *serial == fetch.serial).is_none() {
            return;
        }
        match answer {
            Answer::Refused => return,
            Answer::Diverged(theirs) => {
                log.cut(theirs.end.min(log.end_of_epoch(theirs.epoch).end));
                let position = log.position();
                assert!(position < fetch.position, "a log diverged, and nothing was cut");
                trace!(self, "{id} truncates from {:?} to {position:?}", fetch.position);
                self.note(Event::Truncation);
            }
            Answer::Records { records, high_watermark } => {
                records.iter().for_each(|&record| log.copy(record));
                log.high_watermark = log.high_watermark.max(high_watermark.min(log.end()));
                if records.is_empty() {
                    return;
                }
            }
        }
        // The rest wait for their tick, and so are caught with records that they have not synced.
        if self.random.u8(..4) > 0 {
            self.fetch(id);
        }
    }
}
