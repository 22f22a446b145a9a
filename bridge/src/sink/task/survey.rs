//! Keeps the ledger, the topics and the consumer group in step.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Run;
use crate::config::Topics;
use crate::partitions::{Cursor, PartitionId};
use crate::sink::SinkError;
use crate::sink::catalog::Catalog;
use crate::sink::group::{self, Group};

/// The task that has a partition. It depends on no other topic, so tasks agree without talking.
fn owner(partition: &PartitionId, tasks: u32) -> u32 {
    (crc32c::crc32c(partition.topic.as_bytes()) % tasks + partition.index % tasks) % tasks
}

/// A list can come from a broker that lags. To believe that a topic has gone or was made again would
/// send its records twice, so each such topic is asked after by name.
async fn catalog(run: &Run<'_>) -> Result<Catalog, SinkError> {
    let mut catalog = Catalog::read(run.consumer).await?;
    let doubted: BTreeSet<_> = {
        let ledger = run.book.ledger();
        let missing = ledger.missing(run.lane, |at, id| catalog.topic_id(at) == Some(id));
        let listed = catalog.partitions(|topic| run.config.reads(topic));
        let remade = listed.filter(|(at, id)| ledger.topic_id(at).is_some_and(|old| old != *id));
        remade.map(|(at, _)| at).chain(missing).map(|at| at.topic).collect()
    };
    for name in doubted {
        let topic = run.connector.context.partitions().describe(&name).await?;
        catalog.correct(name, topic);
    }
    Ok(catalog)
}

/// Gives the task's partitions, each of which then has a stored position.
pub(super) async fn survey(run: &Run<'_>) -> Result<Vec<PartitionId>, SinkError> {
    let Run { config, report, book, .. } = run;
    let partitions = run.connector.context.partitions();
    let (catalog, group) = (catalog(run).await?, Group::read(run.consumer).await?);
    let exists = |partition: &PartitionId, id| catalog.topic_id(partition) == Some(id);
    let missing = book.ledger().recall_missing(run.lane, exists);
    for partition in missing {
        report.possible_gap(format_args!("{partition} was deleted with records on their way"));
    }
    if let (Topics::Named(names), 0) = (&config.topics, run.id)
        && let Some(name) = names.iter().find(|name| !catalog.has_topic(name))
    {
        report.trouble(format_args!("the topic {name} does not exist (waiting for it)"));
    }

    let (mut share, mut has_obeyed) = (Vec::new(), false);
    for (partition, topic_id) in catalog.partitions(|topic| config.reads(topic)) {
        if owner(&partition, config.tasks) != run.id {
            continue;
        }
        share.push(partition.clone());
        let known = book.ledger().topic_id(&partition);
        let offset = match (group.order(&partition), known) {
            (Some(offset), _) => {
                let group = &config.group;
                report.note(format_args!("{partition} goes on from {offset}, as set in {group}"));
                has_obeyed = true;
                offset
            }
            (None, Some(id)) if id == topic_id => continue,
            (None, Some(_)) => {
                report.possible_gap(format_args!(
                    "the topic of {partition} was deleted and made again, and is read from its start"
                ));
                partitions.offsets(&partition).await?.start
            }
            (None, None) => match group.copy(&partition, topic_id) {
                Some(offset) => offset,
                None if config.starts_at_end => {
                    let end = partitions.offsets(&partition).await?.end;
                    // Or a power cut could leave the position beyond the end.
                    partitions.durable(&partition, end).await?;
                    end
                }
                None => partitions.offsets(&partition).await?.start,
            },
        };
        book.ledger().seek(Cursor { partition, topic_id, offset });
    }

    let mut positions = book.ledger().positions();
    let own = share.iter().filter_map(|partition| positions.remove(partition));
    let news = own.filter(|position| !group.shows(position)).collect();
    book.save().await?;
    match group::commit(run.consumer, news).await {
        // Until our mark is on it, the offset would be obeyed again, and its records sent again.
        Err(error) if has_obeyed => return Err(error.into()),
        Err(error) => report.trouble(format_args!("cannot show the offsets: {error}")),
        Ok(()) => {}
    }
    Ok(share)
}

impl Run<'_> {
    pub(super) fn report_removal(&self, partition: &PartitionId, offsets: Range<i64>) {
        self.report.possible_gap(format_args!(
            "offsets {} to {} of {partition} were removed before AMPS was known to have them; \
             raise the topic's retention",
            offsets.start,
            offsets.end - 1,
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_partitions_of_a_topic_are_dealt_out_evenly() {
        let mut counts = [0; 3];
        (0..12).for_each(|at| counts[owner(&PartitionId::new("orders", at), 3) as usize] += 1);
        assert_eq!(counts, [4; 3]);
    }
}
