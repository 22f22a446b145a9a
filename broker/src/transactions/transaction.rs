//! What is known of one transactional id, and the rules by which that changes.
//!
//! Each rule gives the next state and changes nothing. Whatever is not here is not remembered, so
//! a coordinator behaves the same before and after a restart.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::record::{Outcome, Producer};
use kafka_proto::{ErrorCode, Str};

/// No producer is given this epoch, so that there is always one left to fence it with.
const RESERVED_EPOCH: i16 = i16::MAX;

/// How far the latest transaction has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// None has begun since the producer started.
    Empty,
    Ongoing,
    /// Its outcome is final, and some partitions may lack their marker.
    Prepare(Outcome),
    Complete(Outcome),
}

impl Status {
    /// Kafka's states. A state's place here is its number in a record.
    pub(super) const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepare(Outcome::Commit), "PrepareCommit"),
        (Self::Prepare(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    pub(super) fn number(self) -> usize {
        Self::ALL.iter().take_while(|(status, _)| *status != self).count()
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }

    /// Whether Kafka has a state of this name. Two of them are never stored, or seen by clients.
    pub(crate) fn is_name(name: &str) -> bool {
        Self::ALL.iter().any(|(_, known)| *known == name)
            || ["Dead", "PrepareEpochFence"].contains(&name)
    }
}

/// Which of Kafka's two transaction protocols a request follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// The producer adds each partition before it writes there, and keeps its epoch.
    V1,
    /// Writing to a partition adds it, and each transaction has an epoch of its own (KIP-890).
    V2,
}

impl Protocol {
    /// For a request at `version` of an API that changed protocol at `first_v2`.
    pub(crate) fn of(version: i16, first_v2: i16) -> Self {
        if version < first_v2 { Self::V1 } else { Self::V2 }
    }
}

/// Partitions by the name of their topic, which need not exist any more.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Partitions(BTreeMap<Str, BTreeSet<i32>>);

impl Partitions {
    pub(crate) fn contains(&self, topic: &str, index: i32) -> bool {
        self.0.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn without(&self, others: &Self) -> Self {
        self.iter().filter(|(topic, index)| !others.contains(topic, *index)).collect()
    }

    pub(crate) fn by_topic(&self) -> Vec<TopicPartitions> {
        let entry = |(topic, indexes): (&Str, &BTreeSet<i32>)| {
            TopicPartitions::default().topic(topic).partitions(indexes.iter().copied())
        };
        self.0.iter().map(entry).collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Str, i32)> {
        self.0.iter().flat_map(|(topic, indexes)| indexes.iter().map(|&i| (topic.clone(), i)))
    }
}

impl FromIterator<(Str, i32)> for Partitions {
    fn from_iter<I: IntoIterator<Item = (Str, i32)>>(partitions: I) -> Self {
        let mut by_topic = BTreeMap::<_, BTreeSet<_>>::new();
        for (topic, index) in partitions {
            by_topic.entry(topic).or_default().insert(index);
        }
        Self(by_topic)
    }
}

/// Why a rule gave no next state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Denied {
    With(ErrorCode),
    /// Ask again with a spare producer id. Getting one may wait for the disk.
    NeedsSpareId,
}

impl From<ErrorCode> for Denied {
    fn from(code: ErrorCode) -> Self {
        Self::With(code)
    }
}

/// A transactional id's producer, and its latest transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Transaction {
    /// Markers bear this id and epoch.
    pub(crate) producer: Producer,
    /// What the producer was until its epoch last rose. It may not have heard of that, and can
    /// still ask. It is `None` once it has shown that it knows, or another has taken over.
    pub(super) former: Option<Producer>,
    /// Replaces an id that is out of epochs, once the markers are written.
    pub(super) next_id: Option<i64>,
    pub(crate) status: Status,
    pub(crate) partitions: Partitions,
    /// That of the request that led here.
    pub(super) protocol: Protocol,
    pub(crate) timeout_ms: i32,
    /// -1 while the status is `Empty`.
    pub(crate) started_ms: i64,
    pub(super) updated_ms: i64,
    /// How far the coordinator epoch of its markers is above the leader epoch. It never falls, so
    /// the next leader's is higher than any before.
    pub(super) epoch_surplus: i32,
}

/// What a producer asks for when it starts, or starts afresh.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Init {
    pub(crate) timeout_ms: i32,
    /// What it has been so far, if it is recovering from an error and not taking over (KIP-360).
    pub(crate) held: Option<Producer>,
}

/// A producer's decision.
#[derive(Debug, Clone, Copy)]
pub(crate) struct End {
    pub(crate) producer: Producer,
    pub(crate) outcome: Outcome,
    pub(crate) protocol: Protocol,
}

impl Transaction {
    /// The first state of a transactional id.
    pub(super) fn new(init: Init, spare_id: Option<i64>, now_ms: i64) -> Result<Self, Denied> {
        Ok(Self::empty(fresh(spare_id)?, init, now_ms))
    }

    fn empty(producer: Producer, init: Init, now_ms: i64) -> Self {
        Self {
            producer,
            former: init.held,
            next_id: None,
            status: Status::Empty,
            partitions: Partitions::default(),
            protocol: Protocol::V1,
            timeout_ms: init.timeout_ms,
            started_ms: -1,
            updated_ms: now_ms,
            epoch_surplus: 0,
        }
    }

    /// What the producer is to write its next transaction as.
    pub(super) fn current(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// The outcome, while it waits for its markers.
    pub(crate) fn decision(&self) -> Option<Outcome> {
        match self.status {
            Status::Prepare(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Gives a producer its epoch. An open transaction is aborted instead, and it must ask again.
    pub(super) fn init(
        &self,
        init: Init,
        spare_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Self, Denied> {
        let is_retry = init.held.is_some() && init.held == self.former;
        if init.held.is_some_and(|held| held != self.current()) && !is_retry {
            return Err(ErrorCode::PRODUCER_FENCED.into());
        }
        match self.status {
            Status::Prepare(_) => Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()),
            Status::Ongoing => Ok(Self { former: init.held, ..self.fenced(now_ms) }),
            Status::Empty | Status::Complete(_) => {
                let producer = if is_retry { self.producer } else { raised(self.producer) };
                let empty = Self::empty(usable(producer, spare_id)?, init, now_ms);
                Ok(Self { epoch_surplus: self.epoch_surplus, ..empty })
            }
        }
    }

    /// Whether `producer` may write now, to those partitions that have been added.
    pub(super) fn check_writer(&self, producer: Producer) -> Result<(), ErrorCode> {
        self.check(producer)?;
        match self.status {
            Status::Prepare(_) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            _ => Ok(()),
        }
    }

    /// Adds partitions, and begins a transaction if none is open. `None` if it has them all.
    pub(super) fn add(
        &self,
        producer: Producer,
        added: &Partitions,
        protocol: Protocol,
        now_ms: i64,
    ) -> Result<Option<Self>, ErrorCode> {
        self.check_writer(producer)?;
        let is_open = self.status == Status::Ongoing;
        if is_open && added.iter().all(|(topic, index)| self.partitions.contains(&topic, index)) {
            return Ok(None);
        }
        Ok(Some(Self {
            former: None,
            status: Status::Ongoing,
            partitions: self.partitions.iter().chain(added.iter()).collect(),
            protocol,
            started_ms: if is_open { self.started_ms } else { now_ms },
            updated_ms: now_ms,
            ..*self
        }))
    }

    /// Decides the transaction. `None` if this repeats the request that did.
    pub(super) fn end(
        &self,
        end: End,
        spare_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Option<Self>, Denied> {
        // Under V2 an epoch names one transaction. Under V1 a repeat can only be told by the state.
        let is_of_the_last = end.protocol == Protocol::V2 && self.former == Some(end.producer);
        let is_of_the_next = end.protocol == Protocol::V2 && !is_of_the_last;
        if !is_of_the_last {
            self.check(end.producer)?;
        }
        match self.status {
            Status::Empty | Status::Ongoing if is_of_the_last => {
                Err(ErrorCode::PRODUCER_FENCED.into())
            }
            Status::Ongoing => self.decided(end, spare_id, now_ms).map(Some),
            Status::Prepare(outcome) if is_of_the_next || outcome == end.outcome => {
                Err(ErrorCode::CONCURRENT_TRANSACTIONS.into())
            }
            // The producer cannot know whether a write that failed had begun the transaction, and
            // the new epoch shuts that write out if it is still on its way.
            Status::Empty | Status::Complete(_)
                if is_of_the_next && end.outcome == Outcome::Abort =>
            {
                Ok(Some(Self { started_ms: now_ms, ..self.decided(end, spare_id, now_ms)? }))
            }
            Status::Complete(outcome) if !is_of_the_next && outcome == end.outcome => {
                // A timeout may have taken the last epoch.
                let producer = usable(self.producer, spare_id)?;
                Ok((producer != self.producer).then(|| Self { producer, ..self.clone() }))
            }
            _ => Err(ErrorCode::INVALID_TXN_STATE.into()),
        }
    }

    fn decided(&self, end: End, spare_id: Option<i64>, now_ms: i64) -> Result<Self, Denied> {
        let mut next = self.clone();
        next.status = Status::Prepare(end.outcome);
        (next.protocol, next.updated_ms) = (end.protocol, now_ms);
        if end.protocol == Protocol::V2 {
            (next.former, next.producer) = (Some(self.producer), raised(self.producer));
            if next.producer.epoch == RESERVED_EPOCH {
                next.next_id = Some(fresh(spare_id)?.id);
            }
        }
        Ok(next)
    }

    /// Aborts under a new epoch, so that the producer cannot commit the rest of its transaction as
    /// if that were the whole. It may recover by asking for the new epoch (KIP-588).
    pub(super) fn fenced(&self, now_ms: i64) -> Self {
        Self {
            producer: raised(self.producer),
            former: Some(self.producer),
            status: Status::Prepare(Outcome::Abort),
            protocol: Protocol::V1,
            updated_ms: now_ms,
            ..self.clone()
        }
    }

    /// The state once every partition has its marker.
    pub(super) fn completed(&self, outcome: Outcome, now_ms: i64) -> Self {
        Self {
            producer: self.current(),
            next_id: None,
            status: Status::Complete(outcome),
            partitions: Partitions::default(),
            updated_ms: now_ms,
            ..*self
        }
    }

    fn check(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.current().id && producer.id != self.producer.id {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        } else if producer != self.current() || producer.epoch == RESERVED_EPOCH {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Ok(())
        }
    }
}

fn raised(producer: Producer) -> Producer {
    Producer { epoch: producer.epoch.saturating_add(1), ..producer }
}

/// `producer`, or a new one if its id is out of epochs.
fn usable(producer: Producer, spare_id: Option<i64>) -> Result<Producer, Denied> {
    if producer.epoch == RESERVED_EPOCH { fresh(spare_id) } else { Ok(producer) }
}

fn fresh(spare_id: Option<i64>) -> Result<Producer, Denied> {
    spare_id.map(|id| Producer { id, epoch: 0 }).ok_or(Denied::NeedsSpareId)
}
