//! The series of the connectors and their tasks.

use std::fmt;

use bridge::source::{ConnectionState, Counters};
use bridge::worker::{ConnectorView, State};

use super::page::{Labels, Page, label};

/// A name, its help, and where its value is.
type Counter = (&'static str, &'static str, fn(&Counters) -> u64);

const COUNTERS: [Counter; 10] = [
    ("amphour_task_messages_total", "Messages made into records, or records sent to AMPS.", |c| {
        c.messages
    }),
    ("amphour_task_bytes_total", "Bytes of their bodies.", |c| c.bytes),
    ("amphour_task_duplicates_total", "Messages dropped as already stored.", |c| c.duplicates),
    ("amphour_task_possible_gaps_total", "Times when messages may have been missed.", |c| {
        c.possible_gaps
    }),
    ("amphour_task_filtered_total", "Messages that cmdTypeFilter dropped.", |c| c.filtered),
    ("amphour_task_skipped_total", "Messages passed over under errors.tolerance=all.", |c| {
        c.skipped
    }),
    ("amphour_task_dead_letters_total", "Those that went to the dead-letter topic.", |c| {
        c.dead_letters
    }),
    (
        "amphour_task_tombstones_total",
        "Records with a null value: written by a source, skipped by a sink.",
        |c| c.tombstones,
    ),
    ("amphour_task_in_doubt_total", "Publishes sent again because their answer was lost.", |c| {
        c.in_doubt
    }),
    (
        "amphour_task_subscriptions_total",
        "Subscriptions, or a sink's logons, that AMPS accepted.",
        |c| c.connections,
    ),
];

pub(super) fn write(page: &mut Page<'_>, connectors: &[ConnectorView], now_ms: i64) -> fmt::Result {
    let named = || connectors.iter().map(|view| (("connector", label(view.settings.name())), view));
    page.gauge(
        "amphour_connector_state",
        "Always 1. The label has the connector's state.",
        named().map(|(name, view)| ([name, ("state", state_of(view.state).into())], 1u32)),
    )?;

    let tasks = || {
        named().flat_map(|(name, view)| {
            view.tasks.iter().filter(|_| view.is_here).map(move |task| {
                let labels: Labels<'_, 2> =
                    [name.clone(), ("task", task.status.id.to_string().into())];
                (labels, task)
            })
        })
    };
    page.gauge(
        "amphour_task_state",
        "Always 1. The label has the task's state.",
        tasks().map(|([connector, id], task)| {
            // A query that has run to its end is not a feed that is down.
            let state = match (task.state, task.status.connection) {
                (State::Running, ConnectionState::Finished) => "finished",
                (state, _) => state_of(state),
            };
            ([connector, id, ("state", state.into())], 1u32)
        }),
    )?;
    page.gauge(
        "amphour_task_connected",
        "1 while the task is subscribed or publishing to AMPS, and otherwise 0.",
        tasks().map(|(labels, task)| {
            (labels, u32::from(task.status.connection == ConnectionState::Connected))
        }),
    )?;
    page.gauge(
        "amphour_task_last_message_age_seconds",
        "The time since the task's last message arrived or left.",
        tasks().filter_map(|(labels, task)| {
            Some((labels, (now_ms - task.status.last_message_ms?).max(0) as f64 / 1000.0))
        }),
    )?;
    COUNTERS.into_iter().try_for_each(|(name, help, count)| {
        page.counter(
            name,
            help,
            tasks().map(|(labels, task)| (labels, count(&task.status.counters))),
        )
    })
}

fn state_of(state: State) -> &'static str {
    match state {
        State::Running | State::Restarting => "running",
        State::Paused => "paused",
        State::Stopped => "stopped",
        State::Unassigned => "unassigned",
        _ => "failed",
    }
}
