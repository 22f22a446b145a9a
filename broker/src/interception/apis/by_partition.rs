//! The APIs in which each partition has an error of its own.

use kafka_proto::frame::RequestHeader;
use kafka_proto::messages::common::PartitionOutcome;
use kafka_proto::messages::*;
use kafka_proto::{ErrorCode, Records};

use super::rows::{self, Row, find_or_add};
use super::{Errors, Failing, Reach, Subject};
use crate::Broker;
use crate::connection::{Hangup, Outbox};

/// For a request that is one list of rows, as its response is.
macro_rules! by_partition {
    ($($request:ty: $asked:ident => $answers:ident, $cell:expr $(, { $($more:item)* })?;)*) => {$(
        impl Failing for $request {
            const REACH: Reach = Reach::Partitions;

            fn describe(&self, broker: &Broker, subject: &mut Subject) {
                rows::describe(&self.$asked, broker, subject);
            }

            fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
                let mut rest = self.clone();
                rows::spare(&mut rest.$asked, errors).then_some(rest)
            }

            fn fail(&self, errors: &Errors<'_>, response: &mut Self::Response) {
                rows::fail(&self.$asked, errors, &mut response.$answers, $cell);
            }

            $($($more)*)?
        }
    )*};
}

by_partition! {
    AlterPartitionReassignmentsRequest: topics => responses, |index, code| {
        let cell = alter_partition_reassignments::ResponsePartition::default();
        cell.partition_index(index).error_code(code)
    };
    DeleteRecordsRequest: topics => topics, |index, code| {
        let cell = delete_records::ResponsePartition::default().low_watermark(-1_i64);
        cell.partition_index(index).error_code(code)
    };
    DescribeProducersRequest: topics => topics, |index, code| {
        describe_producers::ResponsePartition::default().partition_index(index).error_code(code)
    };
    ListOffsetsRequest: topics => topics, |index, code| {
        list_offsets::ResponsePartition::default().partition_index(index).error_code(code)
    };
    OffsetCommitRequest: topics => topics, outcome;
    OffsetForLeaderEpochRequest: topics => topics, |index, code| {
        offset_for_leader_epoch::ResponsePartition::default().partition(index).error_code(code)
    };
    TxnOffsetCommitRequest: topics => topics, outcome;
    ProduceRequest: topic_data => responses, |index, code| {
        produce::ResponsePartition::default().index(index).error_code(code).base_offset(-1_i64)
    }, {
        /// With `acks=0` there is no reply, and Kafka reports an error by hanging up.
        fn send(
            &self,
            response: &ProduceResponse,
            to: &RequestHeader,
            outbox: &mut Outbox,
        ) -> Result<(), Hangup> {
            match self.acks {
                produce::ACKS_NONE => Err(Hangup::Injected),
                _ => Ok(outbox.put(to, response)?),
            }
        }

        fn drop_records(&mut self) -> usize {
            let mut total = 0;
            for sent in self.topic_data.iter_mut().flat_map(|topic| &mut topic.partition_data) {
                sent.records = Records::External(sent.records.len());
                total += sent.records.len();
            }
            total
        }
    };
}

fn outcome(index: i32, code: ErrorCode) -> PartitionOutcome {
    PartitionOutcome::default().partition_index(index).error_code(code)
}

impl Failing for FetchRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        rows::describe(&self.topics, broker, subject);
        subject.session_epoch = Some(self.session_epoch).filter(|&epoch| epoch >= 0);
    }

    /// A fetch that has an error to report does not wait for records.
    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone().max_wait_ms(0);
        rows::spare(&mut rest.topics, errors).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut FetchResponse) {
        match errors.whole() {
            Some(
                code @ (ErrorCode::FETCH_SESSION_ID_NOT_FOUND
                | ErrorCode::INVALID_FETCH_SESSION_EPOCH
                | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
            ) if errors.version >= 7 => response.error_code = code,
            _ => rows::fail(&self.topics, errors, &mut response.responses, |index, code| {
                let cell = fetch::ResponsePartition::default().high_watermark(-1_i64);
                cell.partition_index(index).error_code(code)
            }),
        }
    }
}

impl Failing for OffsetDeleteRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        rows::describe(&self.topics, broker, subject);
    }

    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        rows::spare(&mut rest.topics, errors).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut OffsetDeleteResponse) {
        match errors.whole() {
            Some(code) => response.error_code = code,
            None => rows::fail(&self.topics, errors, &mut response.topics, outcome),
        }
    }
}

/// A request for every partition names none, and can only fail as a whole.
impl Failing for ElectLeadersRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        rows::describe(self.topic_partitions.as_deref().unwrap_or_default(), broker, subject);
    }

    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        rows::spare(rest.topic_partitions.as_mut()?, errors).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut ElectLeadersResponse) {
        let Some(asked) = &self.topic_partitions else {
            response.error_code = errors.whole().unwrap_or_default();
            return;
        };
        rows::fail(asked, errors, &mut response.replica_election_results, |index, code| {
            elect_leaders::ResponsePartition::default().partition_id(index).error_code(code)
        });
    }
}

/// It changes nothing and may name nothing, so it is answered whole and then spoilt.
impl Failing for OffsetFetchRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        let before_v8 = self.groups.is_empty().then_some(&self.topics);
        for topics in self.groups.iter().map(|group| &group.topics).chain(before_v8) {
            subject.is_every_topic |= topics.is_none();
            rows::describe(topics.as_deref().unwrap_or_default(), broker, subject);
        }
    }

    /// Version 1 has no error for the group.
    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        (errors.whole().is_none() || errors.version < 2).then(|| self.clone())
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut OffsetFetchResponse) {
        if let Some(code) = errors.whole() {
            let group = offset_fetch::ResponseGroup::default().error_code(code);
            response.groups.extend(self.groups.iter().map(|g| group.clone().group_id(&g.group_id)));
            response.error_code = code;
        }
        let in_groups = response.groups.iter_mut().flat_map(|group| &mut group.topics);
        for row in in_groups.chain(&mut response.topics) {
            let topic = row.topic();
            for cell in &mut row.partitions {
                if let Some(code) = errors.of(topic.clone(), Some(cell.partition_index)) {
                    let failed =
                        offset_fetch::ResponsePartition::default().committed_offset(-1_i64);
                    *cell =
                        failed.partition_index(cell.partition_index).metadata("").error_code(code);
                }
            }
        }
    }
}

impl Failing for AddPartitionsToTxnRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        rows::describe(&self.v3_and_below_topics, broker, subject);
        self.transactions.iter().for_each(|asked| rows::describe(&asked.topics, broker, subject));
    }

    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        rest.transactions.retain_mut(|asked| rows::spare(&mut asked.topics, errors));
        let any_left = rows::spare(&mut rest.v3_and_below_topics, errors);
        (any_left || !rest.transactions.is_empty()).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut AddPartitionsToTxnResponse) {
        use add_partitions_to_txn::{ResponsePartition, ResponseTransaction};
        let cell = |index: i32, code: ErrorCode| {
            ResponsePartition::default().partition_index(index).partition_error_code(code)
        };
        let answers = &mut response.results_by_topic_v3_and_below;
        rows::fail(&self.v3_and_below_topics, errors, answers, cell);
        for asked in &self.transactions {
            let answer = find_or_add(
                &mut response.results_by_transaction,
                |answer| answer.transactional_id == asked.transactional_id,
                || ResponseTransaction::default().transactional_id(&asked.transactional_id),
            );
            rows::fail(&asked.topics, errors, &mut answer.topic_results, cell);
        }
    }
}

impl Failing for WriteTxnMarkersRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        self.markers.iter().for_each(|asked| rows::describe(&asked.topics, broker, subject));
    }

    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        rest.markers.retain_mut(|asked| rows::spare(&mut asked.topics, errors));
        (!rest.markers.is_empty()).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut WriteTxnMarkersResponse) {
        for asked in &self.markers {
            let answer = find_or_add(
                &mut response.markers,
                |answer| answer.producer_id == asked.producer_id,
                || write_txn_markers::ResponseMarker::default().producer_id(asked.producer_id),
            );
            rows::fail(&asked.topics, errors, &mut answer.topics, outcome);
        }
    }
}
