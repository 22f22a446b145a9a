//! The series of the consumer groups that this node coordinates.

use std::cmp::Reverse;
use std::fmt;

use super::page::{Page, label};
use crate::http::inquiry::{Group, Offset};

pub(super) fn write(page: &mut Page<'_>, groups: &[Group]) -> fmt::Result {
    let names: Vec<_> = groups.iter().map(|group| label(&group.name)).collect();
    let each = || names.iter().map(|name| ("group", (&**name).into())).zip(groups);
    page.gauge(
        "amphour_group_members",
        "Members of a group.",
        each().map(|(name, group)| ([name], group.members.len())),
    )?;

    let mut lags = Vec::new();
    for (name, group) in each() {
        for offsets in group.offsets.chunk_by(|a, b| a.topic == b.topic) {
            let parts = offsets.iter().filter_map(Offset::lag);
            // A sum that lacks a partition would look like a consumer that has caught up.
            if let Some(worst) = parts.clone().max()
                && !offsets.iter().any(Offset::lacks_lag)
            {
                let labels = [name.clone(), ("topic", (&*offsets[0].topic).into())];
                lags.push((labels, parts.fold(0, i64::saturating_add), worst));
            }
        }
    }
    // If there are too many to list, those that are left out are those that matter least.
    lags.sort_by_key(|&(_, lag, _)| Reverse(lag));
    page.gauge(
        "amphour_group_lag",
        "Offsets between a group's commits and the high watermarks of a topic.",
        lags.iter().map(|(labels, lag, _)| (labels.clone(), *lag)),
    )?;
    page.gauge(
        "amphour_group_max_partition_lag",
        "The same in the partition where the group is furthest behind.",
        lags.iter().map(|(labels, _, worst)| (labels.clone(), *worst)),
    )
}
