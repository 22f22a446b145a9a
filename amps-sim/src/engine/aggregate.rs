//! An aggregated subscription: rows are grouped, and each group is projected into one record.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use amps_proto::Timestamp;

use super::topic::{Record, Topic, stable_hash};
use crate::content::{Path, Projected, Value};

type Key = Arc<str>;

#[derive(Debug)]
pub(super) struct Aggregation {
    topic: Arc<Topic>,
    projection: Vec<Projected>,
    grouping: Vec<Path>,
    /// Each group's rows, by when they arrived, so that the last is the latest.
    groups: BTreeMap<Key, BTreeMap<u64, Arc<Value>>>,
    /// Where each row is, by its SOW key.
    rows: HashMap<Key, (Key, u64)>,
    arrivals: u64,
}

impl Aggregation {
    pub(super) fn new(topic: Arc<Topic>, projection: Vec<Projected>, grouping: Vec<Path>) -> Self {
        Self {
            topic,
            projection,
            grouping,
            groups: BTreeMap::new(),
            rows: HashMap::new(),
            arrivals: 0,
        }
    }

    /// Sets or removes a row, and returns the keys of the groups that it left and joined.
    pub(super) fn update(
        &mut self,
        row_key: &Key,
        row: Option<Arc<Value>>,
    ) -> impl Iterator<Item = Key> + use<> {
        let left = self.rows.remove(row_key).map(|(group, arrival)| {
            if self
                .groups
                .get_mut(&group)
                .is_some_and(|rows| rows.remove(&arrival).is_some() && rows.is_empty())
            {
                self.groups.remove(&group);
            }
            group
        });
        let joined = row.map(|row| {
            let group = Key::from(stable_hash(&row.key(&self.grouping)).to_string());
            self.arrivals += 1;
            self.groups.entry(group.clone()).or_default().insert(self.arrivals, row);
            self.rows.insert(row_key.clone(), (group.clone(), self.arrivals));
            group
        });
        left.filter(|left| Some(left) != joined.as_ref()).into_iter().chain(joined)
    }

    /// A group's record, or `None` if it has no rows. It is computed afresh from all of them, which
    /// is slower than a running total but cannot drift.
    pub(super) fn record(&self, group: &Key, time: Timestamp) -> Option<Arc<Record>> {
        let rows: Vec<&Value> = self.groups.get(group)?.values().map(|row| &**row).collect();
        let latest = rows.last()?;
        let mut content = Value::Object(Vec::new());
        for Projected { expr, name } in &self.projection {
            content.set(name, expr.evaluate(latest, &rows).into_owned());
        }
        Some(Arc::new(Record {
            topic: self.topic.clone(),
            bookmark: None,
            time,
            key: Some(group.clone()),
            correlation_id: None,
            expires: None,
            body: self.topic.format.write(&content).into(),
        }))
    }

    pub(super) fn records(&self, time: Timestamp) -> Vec<Arc<Record>> {
        self.groups.keys().filter_map(|group| self.record(group, time)).collect()
    }

    pub(super) fn topic(&self) -> &Topic {
        &self.topic
    }

    pub(super) fn grouping(&self) -> &[Path] {
        &self.grouping
    }
}
