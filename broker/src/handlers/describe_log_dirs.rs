//! DescribeLogDirs (key 35). From v4 it also gives the size of the disk (KIP-827).

use std::collections::HashSet;

use kafka_proto::messages::describe_log_dirs::{ResponseLogDir, ResponsePartition, ResponseTopic};
use kafka_proto::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::Context;
use crate::Broker;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(code) = cx.access().cluster(Operation::Describe) {
        return DescribeLogDirsResponse::default().error_code(code);
    }
    cx.broker
        .blocking(move |broker| {
            DescribeLogDirsResponse::default().results([describe(broker, &request)])
        })
        .await
}

fn describe(broker: &Broker, request: &DescribeLogDirsRequest) -> ResponseLogDir {
    let wanted = request.topics.as_ref().map(|topics| {
        let each =
            topics.iter().flat_map(|t| t.partitions.iter().map(|&index| (t.topic.as_str(), index)));
        each.collect::<HashSet<_>>()
    });
    let topics = broker.topics().into_iter().map(|topic| {
        let partitions = topic.partitions().iter().zip(0..).filter_map(|(partition, index)| {
            wanted
                .as_ref()
                .is_none_or(|wanted| wanted.contains(&(topic.name(), index)))
                .then_some(())?;
            // As in Kafka, a partition that is offline is left out.
            let size = partition.held().ok()?.size().ok()?;
            Some(ResponsePartition::default().partition_index(index).partition_size(size as i64))
        });
        ResponseTopic::default().name(topic.name()).partitions(partitions)
    });

    let dir = &broker.config.data_dir;
    let path = std::path::absolute(dir).unwrap_or_else(|_| dir.clone());
    let entry = ResponseLogDir::default().log_dir(path.display().to_string());
    let entry = entry.topics(topics.filter(|topic| !topic.partitions.is_empty()));
    let bytes = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
    match broker.config.fs.space(dir) {
        Ok(space) => entry.total_bytes(bytes(space.total)).usable_bytes(bytes(space.usable)),
        Err(_) => entry,
    }
}
