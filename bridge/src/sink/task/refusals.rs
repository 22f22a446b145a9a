//! What becomes of the records that AMPS has refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::record::{BatchBuilder, Header, Record};

use super::Run;
use crate::config::{OnError, TopicCreation};
use crate::partitions::{Cursor, PartitionError, PartitionId, Stretch, Writer};
use crate::sink::SinkError;

const READ_BYTES: usize = 1 << 20;
const LOGGED_BODY_BYTES: usize = 1024;
/// A whole window of refusals may wait, each with the server's words.
const REASON_BYTES: usize = 200;

pub(super) struct Refusal {
    record: Cursor,
    reason: Box<str>,
}

impl Refusal {
    pub(super) fn new(record: Cursor, reason: &str) -> Self {
        Self { record, reason: reason[..reason.floor_char_boundary(REASON_BYTES)].into() }
    }

    fn describe(&self, run: &Run<'_>) -> String {
        let Cursor { partition, offset, .. } = &self.record;
        format!(
            "AMPS refused the record at offset {offset} of {partition} for its topic {:?}: {}",
            run.config.route(&partition.topic),
            platform::escaped(&*self.reason),
        )
    }

    /// Only the log gets the body. A status is shown to more people.
    fn log(&self, run: &Run<'_>, record: Option<&Record<'_>>) {
        let body = record.and_then(|it| it.value).filter(|_| run.config.logs_refused_bodies);
        let body = body.map_or_else(String::new, |body| {
            let shown = &body[..body.len().min(LOGGED_BODY_BYTES)];
            format!("; its {} bytes begin {}", body.len(), platform::escaped(shown))
        });
        tracing::warn!(
            "connector {}, task {}: {}{body}",
            run.config.name,
            run.id,
            self.describe(run)
        );
    }
}

/// Shows `visit` each refusal, with its record if the stretch has it.
fn with_records(
    stretch: &Stretch,
    refusals: &[Refusal],
    mut visit: impl FnMut(&Refusal, Option<&Record<'_>>),
) {
    let mut left: BTreeMap<_, _> = refusals.iter().map(|it| (it.record.offset, it)).collect();
    let mut scratch = Vec::new();
    for batch in &stretch.batches {
        if left.keys().next().is_some_and(|&first| first <= batch.header().last_offset()) {
            for record in batch.records(&mut scratch).into_iter().flatten().map_while(Result::ok) {
                if let Some(refusal) = left.remove(&record.offset) {
                    visit(refusal, Some(&record));
                }
            }
        }
    }
    left.into_values().for_each(|refusal| visit(refusal, None));
}

/// Under `errors.tolerance=none`: an error if there has been any refusal.
pub(super) async fn fail(run: &Run<'_>) -> Result<(), SinkError> {
    let refusals = std::mem::take(&mut *run.refusals.lock());
    let Some(first) = refusals.front() else { return Ok(()) };
    if let Ok(stretch) = run.consumer.read(&first.record, 1).await {
        with_records(&stretch, std::slice::from_ref(first), |it, record| it.log(run, record));
    }
    Err(SinkError::Refused(match refusals.len() - 1 {
        0 => first.describe(run),
        more => format!("{} (and {more} more records)", first.describe(run)),
    }))
}

/// Under `errors.tolerance=all`: logs and counts each refusal, and stores its dead letter, before
/// the position may pass it.
pub(super) async fn pass_over(
    run: &Run<'_>,
    dead_letters: &mut Option<DeadLetters>,
) -> Result<(), SinkError> {
    loop {
        let Some(first) = run.refusals.lock().front().map(|it| it.record.clone()) else {
            return Ok(());
        };
        let stretch = run.consumer.read(&first, READ_BYTES).await?;
        let is_covered = |Refusal { record, .. }: &mut Refusal| {
            let offsets = first.offset..stretch.offsets.end.max(first.offset + 1);
            record.partition == first.partition && offsets.contains(&record.offset)
        };
        let refusals: Vec<_> =
            std::iter::from_fn(|| run.refusals.lock().pop_front_if(is_covered)).collect();

        let mut letters = Vec::new();
        with_records(&stretch, &refusals, |refusal, record| {
            refusal.log(run, record);
            if let (OnError::DeadLetter(_), Some(record)) = (&run.config.on_error, record) {
                letters.push(letter(run, refusal, record));
            }
        });
        let stored = letters.len() as u64;
        if let OnError::DeadLetter(topic) = &run.config.on_error {
            store(run, topic, dead_letters, letters).await.map_err(|error| match error {
                PartitionError::Refused(why) => SinkError::DeadLetter(why),
                other => other.into(),
            })?;
        }
        refusals.iter().for_each(|it| run.book.ledger().forgive(run.lane, &it.record));
        run.report.update(|status| {
            status.counters.skipped += refusals.len() as u64;
            status.counters.dead_letters += stored;
            status.last_error = refusals.last().map(|last| last.describe(run));
        });
    }
}

/// The record as it was, with the headers that Kafka Connect adds.
fn letter(run: &Run<'_>, refusal: &Refusal, record: &Record<'_>) -> BatchBuilder {
    let Cursor { partition, offset, .. } = &refusal.record;
    let context = [
        ("__connect.errors.topic", partition.topic.to_string()),
        ("__connect.errors.partition", partition.index.to_string()),
        ("__connect.errors.offset", offset.to_string()),
        ("__connect.errors.connector.name", run.config.name.clone()),
        ("__connect.errors.task.id", run.id.to_string()),
        ("__connect.errors.stage", "TASK_PUT".to_owned()),
        ("__connect.errors.exception.message", refusal.reason.to_string()),
    ];
    let context = context.iter().map(|(name, value)| Header::new(name, value.as_bytes()));
    let headers: Vec<_> = record.headers.iter().chain(context).collect();
    let mut batch = BatchBuilder::new();
    // With the record's own time, retention could remove the letter at once.
    batch.push(run.connector.context.clock().wall_ms(), record.key, record.value, &headers);
    batch
}

/// A writer that has fenced the first partition of the dead-letter topic.
pub(super) struct DeadLetters(Arc<dyn Writer>);

async fn store(
    run: &Run<'_>,
    topic: &str,
    open: &mut Option<DeadLetters>,
    letters: Vec<BatchBuilder>,
) -> Result<(), PartitionError> {
    let (partitions, partition) = (run.connector.context.partitions(), PartitionId::new(topic, 0));
    let DeadLetters(writer) = match open.take() {
        Some(open) => open,
        None => {
            let replication_factor = run.config.dead_letter_replicas;
            let creation =
                TopicCreation { partitions: Some(1), replication_factor, ..Default::default() };
            partitions.create(topic, &creation).await?;
            let name = format!("amphour-task-{}-{}", run.config.name, run.id);
            let writer = partitions.writer(&name).await?;
            writer.fence(&partition).await?;
            DeadLetters(writer)
        }
    };
    let appends: Vec<_> = letters.into_iter().map(|it| writer.append(&partition, it)).collect();
    let mut end = 0;
    for append in appends {
        end = append.await?;
    }
    partitions.durable(&partition, end).await?;
    *open = Some(DeadLetters(writer));
    Ok(())
}
