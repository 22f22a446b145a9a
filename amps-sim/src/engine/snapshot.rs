//! A SOW query's result: which records, in what order, in which frames.

use std::cmp::Ordering;
use std::sync::Arc;

use amps_proto::{Command, Field, Message, Options, Timestamp};

use super::outbox::{Outbox, Reply};
use super::subscription::Subscription;
use super::topic::{Opened, Record};
use super::view::View;
use super::{Instance, Refusal};
use crate::content::{SortKey, Value};

const MAX_BATCH_SIZE: u64 = 10_000;
/// A batch closes early at this size, which keeps its frame within any client's limit.
const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Query {
    id: String,
    keys: Option<Vec<String>>,
    order: Vec<SortKey>,
    skip: usize,
    limit: usize,
    batch_size: u64,
}

impl Query {
    pub(super) fn new(command: &Message<'_>, options: &Options) -> Result<Self, Refusal> {
        let count = |name| {
            options.get(name).map(str::parse::<usize>).transpose().map_err(|_| "invalid options")
        };
        let limit = count("top_n")?.or(command.number(Field::TopN).map(|limit| limit as usize));
        let skip = count("skip_n")?;
        if skip.is_some() && limit.is_none() {
            return Err("invalid options");
        }
        let order = command.text(Field::OrderBy).map(|order| SortKey::parse_list(&order));
        let batch_size = command.number(Field::BatchSize).unwrap_or(1);
        Ok(Self {
            id: command
                .text(Field::QueryId)
                .or(command.text(Field::CommandId))
                .unwrap_or_default()
                .into_owned(),
            keys: command
                .text(Field::SowKeys)
                .map(|keys| keys.split(',').map(str::to_owned).collect()),
            order: order.transpose().map_err(|_| "invalid orderby")?.unwrap_or_default(),
            skip: skip.unwrap_or(0),
            limit: limit.unwrap_or(usize::MAX),
            batch_size: Some(batch_size)
                .filter(|size| (1..=MAX_BATCH_SIZE).contains(size))
                .ok_or("invalid batch size")?,
        })
    }

    fn names(&self, record: &Record) -> bool {
        self.keys
            .as_ref()
            .is_none_or(|keys| keys.iter().any(|key| record.key.as_deref() == Some(key)))
    }

    fn page(&self, mut records: Vec<Arc<Record>>) -> Vec<Arc<Record>> {
        if !self.order.is_empty() {
            let mut rows: Vec<_> =
                records.into_iter().map(|record| (record.content(), record)).collect();
            rows.sort_by(|(left, _), (right, _)| self.compare(left, right));
            records = rows.into_iter().map(|(_, record)| record).collect();
        }
        records.into_iter().skip(self.skip).take(self.limit).collect()
    }

    fn compare(&self, left: &Value, right: &Value) -> Ordering {
        let mut orders = self.order.iter().map(|SortKey { path, descending }| {
            let order = left.at(path).sort_order(&right.at(path));
            if *descending { order.reverse() } else { order }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub(super) fn send(
        &self,
        records: &[Arc<Record>],
        view: &View,
        reply: &Reply,
        out: &mut Outbox,
    ) {
        let before = out.bytes.len();
        out.frame(Command::GroupBegin).text(Field::QueryId, &self.id).finish(&[]);
        let mut batch = Outbox { spelling: out.spelling, ..Outbox::default() };
        let mut batches = 0;
        for (at, record) in records.iter().enumerate() {
            view.write_sow_record(record, &mut batch);
            batch.deliveries += 1;
            let full = batch.deliveries == self.batch_size || batch.bytes.len() >= MAX_BATCH_BYTES;
            if full || records.get(at + 1).is_none_or(|next| next.topic.id != record.topic.id) {
                batches += 1;
                out.deliveries += batch.deliveries;
                out.frame(Command::Sow)
                    .text(Field::Topic, &record.topic.name)
                    .text(Field::QueryId, &self.id)
                    .number(Field::BatchSize, std::mem::take(&mut batch.deliveries))
                    .number(Field::GroupSequence, batches)
                    .finish(&batch.bytes);
                batch.bytes.clear();
            }
        }
        out.frame(Command::GroupEnd).text(Field::QueryId, &self.id).finish(&[]);
        reply.count(
            out,
            &[(Field::Matches, records.len()), (Field::RecordsReturned, records.len())],
        );
        out.snapshot_bytes = out.bytes.len() - before;
    }
}

impl Instance {
    /// The records that a subscription starts from, which its view now counts as known. They are
    /// sent only for a query, but deltas need them either way.
    pub(super) fn snapshot(
        &self,
        subscription: &mut Subscription,
        query: Option<&Query>,
        now: Timestamp,
    ) -> Vec<Arc<Record>> {
        let Subscription { selector, view, .. } = subscription;
        let mut records = Vec::new();
        for (topic, sow) in self.sows.values().filter(|_| query.is_some() || view.extras.deltas) {
            if selector.covers(topic) {
                let named =
                    sow.iter().filter(|record| query.is_none_or(|query| query.names(record)));
                records
                    .extend(named.filter(|record| selector.passes(&Opened::new(record))).cloned());
            }
        }
        if let Some(aggregation) = &mut view.aggregation {
            // A field that is neither grouped nor aggregated comes from the latest row.
            records.sort_by_key(|record| record.time);
            for (key, record) in
                records.iter().filter_map(|record| Some((record.key.as_ref()?, record)))
            {
                aggregation.update(key, Some(Arc::new(record.content()))).for_each(drop);
            }
            records = aggregation.records(now);
        }
        if let Some(query) = query {
            records = query.page(records);
        }
        for record in &records {
            view.bring_into_focus(record);
        }
        records
    }
}
