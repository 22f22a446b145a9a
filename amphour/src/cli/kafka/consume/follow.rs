//! Deciding what to read and from where, and passing what comes to the printer.

use std::collections::BTreeMap;

use anyhow::anyhow;
use kafka_client::{Client, Fetched, Isolation, Member, Place, Reader, Rebalance, TopicPartition};
use kafka_proto::ErrorCode;
use tokio::sync::watch;

use super::Start;
use super::printer::{Job, Printer};
use super::source::{Found, Partitions, Source};
use crate::cli::Failure;
use crate::cli::output::remark;

pub(super) struct Plan {
    pub(super) source: Source,
    pub(super) start: Start,
    pub(super) isolation: Isolation,
    pub(super) until_end: bool,
    /// Someone at a terminal has named no start, and would otherwise look at an empty screen.
    pub(super) is_unexplained_wait: bool,
}

pub(super) struct Follower<'a> {
    client: &'a Client,
    plan: Plan,
    member: Option<&'a mut Member>,
    printer: &'a Printer,
    reader: Reader,
    /// The partitions that have been there since the start. All of any other is new to us.
    original: Partitions,
    known: Found,
    /// Those that cannot say where to start until they are online. They hold up no others.
    postponed: Partitions,
    /// With `--until-end`, where each unfinished partition ends.
    ends: BTreeMap<TopicPartition, i64>,
}

impl<'a> Follower<'a> {
    /// Ends only with an error, or with `--until-end`.
    pub(super) async fn run(
        client: &'a Client,
        plan: Plan,
        member: Option<&'a mut Member>,
        printer: &'a Printer,
    ) -> Result<(), Failure> {
        let at_first = plan.source.find(client).await?;
        let original = at_first.all.clone();
        if original.is_empty() {
            let absence = plan.source.absence();
            if plan.until_end || matches!(plan.source, Source::Topic(_, Some(_))) {
                return Err(
                    anyhow!("{absence}; `amphour topics --describe` shows what there is").into()
                );
            }
            remark(format_args!("warning: {absence}; waiting for it"));
        }
        let (finder, mut found) = watch::channel(at_first.clone());
        let mut ends = BTreeMap::new();
        if plan.until_end {
            ends = client.offsets(&original, Place::End, plan.isolation).await?;
        } else {
            tokio::spawn(plan.source.clone().watch(client.clone(), finder));
        }
        let reader = Reader::new(client, plan.isolation);
        let (known, postponed) = Default::default();
        let mut this =
            Self { client, plan, member, printer, reader, original, known, postponed, ends };
        this.take_up(at_first).await?;
        if this.plan.is_unexplained_wait && !this.original.is_empty() {
            remark("Waiting for new records. --from-beginning shows those that are there already.");
        }

        while !(this.plan.until_end && this.ends.is_empty()) {
            let next = async {
                printer.room().await;
                this.reader.next().await
            };
            tokio::select! {
                (partition, fetched) = next => match fetched {
                    Ok(fetched) => this.print(partition, fetched),
                    Err(error) if error.code() == Some(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                        this.recover(partition, &error).await?;
                    }
                    Err(error @ kafka_client::Error::Replaced(_)) if !this.plan.until_end => {
                        remark(format_args!("warning: {error}; reading it from its start"));
                        this.original.remove(&partition);
                        printer.push(partition.clone(), Job::Forget);
                        this.seek(partition, 0);
                    }
                    Err(error) => {
                        printer.drained().await;
                        return Err(error.into());
                    }
                },
                Some(rebalance) = next_rebalance(&mut this.member) => this.rebalance(rebalance?).await?,
                Ok(()) = found.changed() => {
                    let now = found.borrow_and_update().clone();
                    this.take_up(now).await?;
                }
            }
        }
        printer.drained().await;
        Ok(())
    }

    /// These are now the partitions that exist.
    async fn take_up(&mut self, mut now: Found) -> Result<(), Failure> {
        if self.plan.until_end {
            // Each has told its end since, and there will be no later news of it.
            now.offline.clear();
        }
        let before = std::mem::replace(&mut self.known, now).all;
        let Found { all, offline } = &self.known;
        for gone in before.difference(all) {
            remark(format_args!("warning: {gone} has been deleted"));
            self.reader.remove(gone);
            self.original.remove(gone);
            self.postponed.remove(gone);
            self.printer.push(gone.clone(), Job::Forget);
        }
        let mut due = &self.postponed - offline;
        self.postponed.retain(|partition| offline.contains(partition));
        match &self.member {
            Some(member) => member.subscribe(all.iter().map(|p| p.topic.clone()).collect()),
            None => due.extend(all.difference(&before).cloned()),
        }
        self.begin(due.into_iter().map(|partition| (partition, None)).collect()).await
    }

    async fn rebalance(&mut self, rebalance: Rebalance) -> Result<(), Failure> {
        match rebalance {
            Rebalance::Assigned(offsets) => self.begin(offsets).await?,
            Rebalance::Revoked(handover) => {
                self.reader.clear();
                self.postponed.clear();
                self.printer.abandon().await;
                drop(handover);
            }
        }
        Ok(())
    }

    /// Starts reading partitions, each at the given offset or else where the plan says.
    async fn begin(
        &mut self,
        offsets: BTreeMap<TopicPartition, Option<i64>>,
    ) -> Result<(), Failure> {
        let unplaced =
            offsets.iter().filter(|(_, offset)| offset.is_none()).map(|(p, _)| p.clone());
        let (later, now): (Partitions, _) = unplaced.partition(|p| self.known.offline.contains(p));
        for partition in later {
            remark(format_args!("warning: {partition} is offline; it is read once it is back"));
            self.postponed.insert(partition);
        }
        let (old, new) = (&now & &self.original, &now - &self.original);
        let mut starts = self.offsets(&new, Place::Start).await?;
        starts.extend(
            offsets.into_iter().filter_map(|(partition, offset)| Some((partition, offset?))),
        );
        match self.plan.start {
            Start::Place(place) => starts.extend(self.offsets(&old, place).await?),
            Start::Offset(offset) => {
                for partition in old {
                    self.check_range(&partition, offset).await?;
                    starts.insert(partition, offset);
                }
            }
        }
        starts.into_iter().for_each(|(partition, offset)| self.seek(partition, offset));
        Ok(())
    }

    async fn check_range(&self, partition: &TopicPartition, offset: i64) -> Result<(), Failure> {
        let start = self.offset(partition, Place::Start).await?;
        let only = Partitions::from([partition.clone()]);
        let end =
            self.client.offsets(&only, Place::End, Isolation::ReadUncommitted).await?[partition];
        if (start..=end).contains(&offset) {
            return Ok(());
        }
        Err(anyhow!("{partition} has no offset {offset}: it starts at {start} and ends at {end}")
            .into())
    }

    /// The records at our position are gone, to retention or with their topic.
    async fn recover(
        &mut self,
        partition: TopicPartition,
        error: &kafka_client::Error,
    ) -> Result<(), Failure> {
        // A group does as its other members would. A lone reader misses as little as it can.
        let place = match self.plan.start {
            Start::Place(place) if self.member.is_some() => place,
            _ => Place::Start,
        };
        let offset = self.offset(&partition, place).await?;
        remark(format_args!("warning: {error}; going on from offset {offset}"));
        self.printer.push(partition.clone(), Job::Forget);
        self.seek(partition, offset);
        Ok(())
    }

    fn seek(&mut self, partition: TopicPartition, offset: i64) {
        self.printer.push(partition.clone(), Job::StartAt(offset));
        self.reader.seek(partition.clone(), offset);
        self.stop_at_end(&partition, offset);
    }

    fn print(&mut self, partition: TopicPartition, fetched: Fetched) {
        let end = self.ends.get(&partition).copied().unwrap_or(i64::MAX);
        self.stop_at_end(&partition, fetched.next_offset);
        self.printer.push(partition, Job::Print { fetched, end });
    }

    fn stop_at_end(&mut self, partition: &TopicPartition, position: i64) {
        if self.ends.get(partition).is_some_and(|&end| position >= end) {
            self.ends.remove(partition);
            self.reader.remove(partition);
        }
    }

    async fn offsets(
        &self,
        partitions: &Partitions,
        place: Place,
    ) -> kafka_client::Result<BTreeMap<TopicPartition, i64>> {
        self.client.offsets(partitions, place, self.plan.isolation).await
    }

    async fn offset(&self, partition: &TopicPartition, place: Place) -> kafka_client::Result<i64> {
        Ok(self.offsets(&Partitions::from([partition.clone()]), place).await?[partition])
    }
}

async fn next_rebalance(
    member: &mut Option<&mut Member>,
) -> Option<kafka_client::Result<Rebalance>> {
    Some(member.as_mut()?.next().await)
}
