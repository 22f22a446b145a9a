//! Where each API names its topics, and where its response has room for an error.

mod by_partition;
mod by_topic;
mod rows;
mod whole;

use std::fmt::Debug;

use bytes::Bytes;
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::*;
use kafka_proto::outline::Outlined;
use kafka_proto::{ApiKey, DecodeError, EncodeError, Message, Request};

use super::subject::{Errors, Reach, Subject};
use crate::Broker;
use crate::connection::{Hangup, Outbox};

/// A request that can be made to fail.
trait Failing: Request + Outlined {
    const REACH: Reach;

    /// Adds what the request names.
    fn describe(&self, _: &Broker, _: &mut Subject) {}

    /// What the handler is still to do, if anything.
    fn spared(&self, _: &Errors<'_>) -> Option<Self> {
        None
    }

    /// Adds the errors to the handler's response, or to an empty one if nothing was spared.
    fn fail(&self, errors: &Errors<'_>, response: &mut Self::Response);

    fn send(
        &self,
        response: &Self::Response,
        to: &RequestHeader,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup> {
        Ok(outbox.put(to, response)?)
    }

    /// Lets go of any record batches, which share the connection's buffer, and gives their size.
    fn drop_records(&mut self) -> usize {
        0
    }
}

/// A [`Failing`] request of any API.
pub(super) trait Decoded: Outlined + Debug + Send + Sync {
    fn subject(&self, broker: &Broker) -> Subject;

    fn forget_records(&mut self) -> usize;

    fn spared_bytes(&self, errors: &Errors<'_>) -> Result<Option<Bytes>, EncodeError>;

    /// `answer` is the handler's reply to what was spared.
    fn reply(
        &self,
        errors: &Errors<'_>,
        answer: Option<Bytes>,
        to: &RequestHeader,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup>;
}

impl<R: Failing> Decoded for R {
    fn subject(&self, broker: &Broker) -> Subject {
        let mut subject = Subject::default();
        self.describe(broker, &mut subject);
        subject
    }

    fn forget_records(&mut self) -> usize {
        self.drop_records()
    }

    fn spared_bytes(&self, errors: &Errors<'_>) -> Result<Option<Bytes>, EncodeError> {
        self.spared(errors).map(|rest| rest.to_bytes(errors.version)).transpose()
    }

    fn reply(
        &self,
        errors: &Errors<'_>,
        answer: Option<Bytes>,
        to: &RequestHeader,
        outbox: &mut Outbox,
    ) -> Result<(), Hangup> {
        let answer = answer.map(|answer| frame::decode_response(answer, errors.version));
        let mut response = answer.transpose()?.unwrap_or_default();
        self.fail(errors, &mut response);
        self.send(&response, to, outbox)
    }
}

macro_rules! requests {
    ($($request:ident),* $(,)?) => {
        pub(super) fn decode(
            header: &RequestHeader,
            body: &Bytes,
        ) -> Result<Box<dyn Decoded>, DecodeError> {
            match header.api_key {
                $($request::KEY => Ok(Box::new($request::decode(body, header.api_version)?)),)*
                other => Err(DecodeError::UnknownApi(other.code())),
            }
        }

        pub(super) fn reach(api: ApiKey) -> Reach {
            match api {
                $($request::KEY => $request::REACH,)*
                _ => Reach::Whole,
            }
        }
    };
}

requests! {
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, AlterConfigsRequest,
    AlterPartitionReassignmentsRequest, AlterUserScramCredentialsRequest, ApiVersionsRequest,
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, CreateAclsRequest,
    CreatePartitionsRequest, CreateTopicsRequest, DeleteAclsRequest, DeleteGroupsRequest,
    DeleteRecordsRequest, DeleteTopicsRequest, DescribeAclsRequest, DescribeClientQuotasRequest,
    DescribeClusterRequest, DescribeConfigsRequest, DescribeGroupsRequest, DescribeLogDirsRequest,
    DescribeProducersRequest, DescribeTopicPartitionsRequest, DescribeTransactionsRequest,
    DescribeUserScramCredentialsRequest, ElectLeadersRequest, EndTxnRequest, FetchRequest,
    FindCoordinatorRequest, HeartbeatRequest, IncrementalAlterConfigsRequest, InitProducerIdRequest,
    JoinGroupRequest, LeaveGroupRequest, ListGroupsRequest, ListOffsetsRequest,
    ListPartitionReassignmentsRequest, ListTransactionsRequest, MetadataRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, OffsetForLeaderEpochRequest,
    ProduceRequest, SaslAuthenticateRequest, SaslHandshakeRequest, SyncGroupRequest,
    TxnOffsetCommitRequest, WriteTxnMarkersRequest,
}
