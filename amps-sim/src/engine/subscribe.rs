//! The commands that subscribe and query, and the options that they take.

use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Command, Field, Message, Options, Place, Replay, ServerVersion, parse_interval};

use super::aggregate::Aggregation;
use super::conflation::Conflation;
use super::cursor::Cursor;
use super::queue::Scan;
use super::selector::Selector;
use super::snapshot::Query;
use super::subscription::{Consumer, Subscription};
use super::topic::Topic;
use super::view::{Extras, View};
use super::{Call, ClientId, Instance, Refusal};
use crate::content::{Format, Path, Projected, Select};

const INVALID_OPTIONS: Refusal = "invalid options";
const MAX_PROJECTION_BYTES: usize = 64 << 10;
const MAX_SUBSCRIPTIONS: usize = 10_000;

const KNOWN_OPTIONS: [&str; 24] = [
    "bookmark",
    "bookmark_not_found",
    "conflation",
    "conflation_key",
    "fully_durable",
    "grouping",
    "live",
    "max_backlog",
    "no_empties",
    "no_sowkey",
    "non_regex_topic",
    "none",
    "oof",
    "pause",
    "projection",
    "rate",
    "rate_max_gap",
    "replace",
    "resume",
    "select",
    "send_keys",
    "skip_n",
    "timestamp",
    "top_n",
];

impl Instance {
    /// Handles `subscribe`, `sow` and their delta and combined forms.
    pub(super) fn subscribe(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        use Command::{Sow, SowAndDeltaSubscribe, SowAndSubscribe};
        let Call { command, reply, now, .. } = call;
        let queries = matches!(command.command(), Sow | SowAndSubscribe | SowAndDeltaSubscribe);
        let subscribes = command.command() != Sow;
        let options = self.options_of(command)?;
        let id = command
            .text(Field::SubscriptionId)
            .map(String::from)
            .or_else(|| reply.command_id.clone());
        let id = id.unwrap_or_default();

        let existing = &mut self.client(call.client).subscriptions;
        let crowded = existing.len() >= MAX_SUBSCRIPTIONS;
        match existing.iter_mut().find(|known| subscribes && known.view.id == id) {
            Some(known) if options.has("pause") || options.has("resume") => {
                known.cursor.as_mut().ok_or(INVALID_OPTIONS)?.paused = options.has("pause");
                reply.succeed(&mut self.client(call.client).outbox, "processed");
                return Ok(());
            }
            Some(_) if !options.has("replace") => return Err("subid in use"),
            None if options.has("resume") => return Err("invalid subid"),
            None if crowded => return Err("too many subscriptions"),
            _ => {}
        }

        let mut subscription = self.plan(call, id, &options, queries)?;
        let query = queries.then(|| Query::new(command, &options)).transpose()?;
        if subscribes {
            subscription.consumers = self.consumers_for(&mut subscription, &options)?;
        } else if !self.sows.values().any(|(topic, _)| subscription.selector.covers(topic)) {
            return Err("invalid topic");
        }

        // Nothing can fail from here on, so a refused `replace` leaves the old subscription alone.
        if subscribes {
            self.end_subscriptions(call.client, |known| known == subscription.view.id);
        }
        let snapshot = self.snapshot(&mut subscription, query.as_ref(), now.time);
        let client = self.client(call.client);
        if let Some(ack) = reply.start(&mut client.outbox, "processed", "success") {
            let granted = subscription.consumers.iter().map(|consumer| consumer.max_backlog).min();
            ack.optional(Field::Options, granted.map(|limit| format!("max_backlog={limit}")))
                .finish(&[]);
        }
        if let Some(query) = query {
            query.send(&snapshot, &subscription.view, reply, &mut client.outbox);
        }
        if subscription.cursor.is_none() {
            reply.succeed(&mut client.outbox, "completed");
        }
        if subscribes {
            client.subscriptions.push(subscription);
        }
        Ok(())
    }

    pub(super) fn unsubscribe(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        let ids = call.command.text(Field::SubscriptionId).ok_or("invalid subid")?;
        self.end_subscriptions(call.client, |known| {
            ids == "all" || ids.split(',').any(|id| id == known)
        });
        call.reply.succeed(&mut self.client(call.client).outbox, "processed");
        Ok(())
    }

    pub(super) fn end_subscriptions(&mut self, client: ClientId, named: impl Fn(&str) -> bool) {
        let Some(client) = self.clients.get_mut(&client) else { return };
        for ended in
            client.subscriptions.extract_if(.., |subscription| named(&subscription.view.id))
        {
            ended
                .consumers
                .iter()
                .for_each(|consumer| self.queues[consumer.queue].release(ended.holder));
        }
        self.wake_all();
    }

    fn options_of(&self, command: &Message<'_>) -> Result<Options, Refusal> {
        let mut options = Options::parse(&command.text(Field::Options).unwrap_or_default())
            .map_err(|_| INVALID_OPTIONS)?;
        let modern = ServerVersion::new(&self.config.version).has_bookmark_not_found();
        let is_known =
            |name| KNOWN_OPTIONS.contains(&name) && (modern || name != "bookmark_not_found");
        if self.config.refuse_unknown_options && !options.iter().all(|(name, _)| is_known(name)) {
            return Err(INVALID_OPTIONS);
        }
        if !modern {
            options.remove("bookmark_not_found");
        }
        Ok(options)
    }

    fn plan(
        &mut self,
        call: &Call<'_>,
        id: String,
        options: &Options,
        queries: bool,
    ) -> Result<Subscription, Refusal> {
        let Call { command, identity, .. } = call;
        let mut selector =
            Selector::new(command, &identity.message_type, options.has("non_regex_topic"))?;
        let topic = selector
            .literal()
            .and_then(|name| self.topics.find(name, &identity.message_type))
            .cloned();
        let deltas =
            matches!(command.command(), Command::DeltaSubscribe | Command::SowAndDeltaSubscribe);

        let mut cursor = None;
        if let Some(bookmark) = command.text(Field::Bookmark) {
            let replay: Replay = bookmark.parse().map_err(|_| "invalid bookmark")?;
            let has_ranges = ServerVersion::new(&self.config.version).at_least(5, 3, 2);
            // A query as of any other point would need a SOW with history.
            if deltas
                || queries && replay.start.places != [Place::Now]
                || replay.end.is_some() && !has_ranges
            {
                return Err("invalid bookmark");
            }
            let journaled =
                topic.as_ref().map_or(self.config.journal_undeclared, |topic| topic.journaled);
            if selector.literal().is_some() && !journaled {
                return Err("invalid topic");
            }
            if let Some(underlying) = topic.as_ref().and_then(|topic| topic.underlying.as_ref()) {
                selector.redirect(underlying);
            }
            if command.command() != Command::Sow {
                cursor = Some(Cursor::new(
                    &replay,
                    options,
                    &self.journal,
                    call.reply.clone(),
                    call.now,
                )?);
            }
        }

        let sow_topic = topic.filter(|topic| topic.key.is_some());
        let keyless = selector.literal().is_some() && sow_topic.is_none();
        let view = View {
            id,
            extras: Extras {
                oof: options.has("oof") && cursor.is_none(),
                timestamp: options.has("timestamp"),
                bookmark: options.has("bookmark") || cursor.is_some(),
                sow_key: !options.has("no_sowkey"),
                deltas,
                empty_deltas: !options.has("no_empties"),
            },
            select: options
                .list("select")
                .map(Select::parse)
                .transpose()
                .map_err(|_| INVALID_OPTIONS)?,
            aggregation: aggregation(options, sow_topic.filter(|_| queries && cursor.is_none()))?,
            conflation: conflation(options, keyless)?,
            ..View::default()
        };
        self.subscriptions_made += 1;
        Ok(Subscription {
            holder: self.subscriptions_made,
            selector,
            view,
            cursor,
            consumers: Vec::new(),
        })
    }

    fn consumers_for(
        &self,
        subscription: &mut Subscription,
        options: &Options,
    ) -> Result<Vec<Consumer>, Refusal> {
        let asked = options.get("max_backlog").map_or(Some(1), |limit| limit.parse().ok());
        let asked: usize = asked.filter(|&limit| limit > 0).ok_or(INVALID_OPTIONS)?;
        let queues = self.queues.iter().enumerate();
        let covered = queues.filter(|(_, queue)| {
            subscription.cursor.is_none() && subscription.selector.covers(&queue.topic)
        });
        Ok(covered
            .map(|(at, queue)| Consumer {
                queue: at,
                max_backlog: asked.min(queue.config.max_backlog),
                scan: Scan::default(),
            })
            .collect())
    }
}

/// `topic` is the one SOW topic that the command queries, if it is a command that may aggregate.
fn aggregation(
    options: &Options,
    topic: Option<Arc<Topic>>,
) -> Result<Option<Aggregation>, Refusal> {
    match (options.list("projection"), options.list("grouping"), topic) {
        (None, None, _) => Ok(None),
        (Some(projection), Some(grouping), Some(topic))
            if projection.len() <= MAX_PROJECTION_BYTES
                && !options.has("select")
                && topic.format != Format::Opaque =>
        {
            let parsed = Projected::parse_list(projection)
                .and_then(|projection| Ok((projection, Path::parse_list(grouping)?)));
            let (projection, grouping) = parsed.map_err(|error| {
                tracing::warn!("refused a projection or grouping: {error}");
                INVALID_OPTIONS
            })?;
            Ok(Some(Aggregation::new(topic, projection, grouping)))
        }
        _ => {
            tracing::warn!(
                "refused an aggregation: projection and grouping come together, on a SOW command for one \
                 topic that is declared with a key, without select or a bookmark"
            );
            Err(INVALID_OPTIONS)
        }
    }
}

fn conflation(options: &Options, keyless: bool) -> Result<Option<Conflation>, Refusal> {
    let interval = match options.get("conflation") {
        None | Some("none") => return Ok(None),
        // Updates are then held only until the next tick.
        Some("auto") => Duration::ZERO,
        Some(interval) => parse_interval(interval).ok_or(INVALID_OPTIONS)?,
    };
    let fields = options
        .list("conflation_key")
        .map(Path::parse_list)
        .transpose()
        .map_err(|_| INVALID_OPTIONS)?;
    if keyless && fields.is_none() {
        Err(INVALID_OPTIONS)
    } else {
        Ok(Some(Conflation::new(interval, fields)))
    }
}
