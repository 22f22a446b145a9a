//! Consumer groups, wherever they are coordinated. Their lag takes the partitions' leaders too.

use std::collections::BTreeSet;
use std::sync::Arc;

use broker::{Broker, GroupView};
use serde::{Deserialize, Serialize};

use super::{Census, Disk, Inquiry, Question};

/// Asks for the groups that a node coordinates: the one of this name, or else all.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http) struct Groups(pub(in crate::http) Option<String>);

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Group {
    pub(in crate::http) name: String,
    pub(in crate::http) state: String,
    pub(in crate::http) members: Vec<Member>,
    /// In order of topic and partition.
    pub(in crate::http) offsets: Vec<Offset>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Member {
    pub(in crate::http) id: String,
    pub(in crate::http) client: String,
    pub(in crate::http) host: String,
    pub(in crate::http) partitions: usize,
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Offset {
    pub(in crate::http) topic: String,
    pub(in crate::http) partition: i32,
    pub(in crate::http) committed: Option<i64>,
    pub(in crate::http) committed_ms: Option<i64>,
    /// The leader's high watermark, if that is known.
    pub(in crate::http) end: Option<i64>,
    /// Which of the members holds the partition.
    pub(in crate::http) reader: Option<usize>,
}

impl Question for Groups {
    const NAME: &str = "groups";
    type Answer = Vec<Group>;

    async fn answer(self, broker: &Arc<Broker>, _: &Disk) -> Vec<Group> {
        let views = match self.0 {
            Some(name) => broker.group(&name).await.into_iter().collect(),
            None => broker.groups().await,
        };
        let is_alone = broker.cluster().is_none();
        views.into_iter().map(|view| Group::of(view, is_alone)).collect()
    }
}

impl Group {
    /// Every node's, in order of name. One that is just moving may have two coordinators.
    pub(in crate::http) async fn gather(inquiry: &Inquiry, which: Groups) -> Vec<Self> {
        let mut groups: Vec<_> = inquiry.ask_all(which).await.into_values().flatten().collect();
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        groups.dedup_by(|a, b| a.name == b.name);
        groups
    }

    /// Asks the leaders for the ends that these groups lack.
    pub(in crate::http) async fn ask_for_ends(inquiry: &Inquiry, groups: &mut [Self]) {
        let lacking = groups.iter().flat_map(|group| &group.offsets).filter(|it| it.end.is_none());
        let topics: BTreeSet<&str> = lacking.map(|offset| &*offset.topic).collect();
        if !topics.is_empty() {
            let topics = topics.into_iter().map(str::to_owned).collect();
            Self::take_ends(&Census::of(inquiry, Some(topics)).await, groups);
        }
    }

    pub(in crate::http) fn take_ends(census: &Census, groups: &mut [Self]) {
        for offset in groups.iter_mut().flat_map(|group| &mut group.offsets) {
            offset.end = offset.end.or_else(|| census.end(&offset.topic, offset.partition));
        }
    }

    /// Over the partitions in which it is known, if there are any.
    pub(in crate::http) fn lag(&self) -> Option<i64> {
        self.offsets.iter().filter_map(Offset::lag).reduce(i64::saturating_add)
    }

    fn of(view: GroupView, knows_ends: bool) -> Self {
        let offsets = view.offsets.iter().map(|offset| Offset {
            topic: offset.topic.to_string(),
            partition: offset.partition,
            committed: offset.committed,
            committed_ms: offset.committed_ms,
            end: knows_ends.then_some(offset.end),
            reader: None,
        });
        let mut offsets: Vec<_> = offsets.collect();
        let members = view.members.into_iter().enumerate().map(|(index, member)| {
            for (topic, partition) in &member.assigned {
                let place = |it: &Offset| (&*it.topic, it.partition).cmp(&(&**topic, *partition));
                if let Ok(at) = offsets.binary_search_by(place) {
                    offsets[at].reader.get_or_insert(index);
                }
            }
            let partitions = member.assigned.len();
            Member { id: member.id, client: member.client_id, host: member.host, partitions }
        });
        Self { name: view.name, state: view.state.to_owned(), members: members.collect(), offsets }
    }
}

impl Offset {
    pub(in crate::http) fn lag(&self) -> Option<i64> {
        Some(self.end?.saturating_sub(self.committed?).max(0))
    }

    /// Whether the group has committed here, and no leader has said where the partition ends.
    pub(in crate::http) fn lacks_lag(&self) -> bool {
        self.committed.is_some() && self.end.is_none()
    }
}
