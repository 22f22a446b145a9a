//! Experiments with bookmark subscriptions, on which exactly-once delivery rests.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use amps_proto::{Bookmark, Command, Field, Message, Subscription};

use super::commands::judge_refusal;
use super::link::{Link, PATIENCE};
use super::{Finding, Point, Probe, ProbeError};

/// How many of the log's oldest messages are looked at.
const SAMPLE_SIZE: usize = 100;
/// How many `persisted` acks must be followed by a delivery before the watch may end early.
const ENOUGH_ACKS: usize = 3;
/// No client's name is likely to hash to this publisher id.
const UNKNOWN_BOOKMARK: &str = "1234567890987654321|7|";

/// What the first deliveries of a replay looked like.
#[derive(Default)]
struct Sample {
    /// As written, whether or not they are two numbers.
    bookmarks: Vec<String>,
    deliveries: usize,
    /// Whether the replay reached the end of the log.
    completed: bool,
    names: BTreeSet<String>,
    /// The first thing that a delivery lacked.
    lacked: Option<&'static str>,
    highest: HashMap<u64, u64>,
    odd_bookmark: Option<String>,
    /// The first time that could not be read, or else the latest, and whether it could.
    time: Option<(bool, String)>,
}

impl Sample {
    async fn take(link: &mut Link<'_>, size: usize) -> Result<Self, ProbeError> {
        let (deadline, mut sample) = (Instant::now() + PATIENCE, Self::default());
        while sample.deliveries < size
            && !sample.completed
            && let Some(frame) = link.next(deadline).await?
        {
            sample.completed = frame.is_ack("completed");
            let message = frame.message();
            if !matches!(message.command(), Command::Ack | Command::Heartbeat) {
                sample.names.extend(frame.field_names());
                sample.add(&message);
            }
        }
        Ok(sample)
    }

    fn add(&mut self, delivery: &Message<'_>) {
        self.deliveries += 1;
        let needs = [
            (delivery.command() == Command::Publish, "known command"),
            (delivery.has(Field::Topic), "topic"),
            (delivery.is_for("probe"), "subscription id"),
            (delivery.has(Field::Bookmark), "bookmark"),
        ];
        self.lacked = self.lacked.or(needs.iter().find(|(has, _)| !has).map(|(_, what)| *what));
        if let Some(text) = delivery.text(Field::Bookmark) {
            let rises = delivery.bookmark().is_some_and(|Bookmark { publisher, sequence }| {
                self.highest.insert(publisher, sequence).is_none_or(|previous| previous < sequence)
            });
            if !rises {
                self.odd_bookmark.get_or_insert_with(|| text.to_string());
            }
            self.bookmarks.push(text.into_owned());
        }
        if self.time.as_ref().is_none_or(|(readable, _)| *readable) {
            let text = delivery
                .text(Field::Timestamp)
                .map_or("no time".to_owned(), |text| format!("{text:?}"));
            self.time = Some((delivery.timestamp().is_some(), text));
        }
    }

    fn findings(&self) -> [Finding; 3] {
        let Some((readable, time)) = &self.time else {
            return [(); 3].map(|()| Finding::not_seen("a replay of the topic brought no message"));
        };
        let names = self.names.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        let lacked =
            self.lacked.map(|what| format!("a delivery had no {what}; ")).unwrap_or_default();
        let bookmarks = match (&self.odd_bookmark, self.bookmarks.last()) {
            (Some(odd), _) => {
                Finding::judged(false, format!("{odd:?} is not two numbers, or went backwards"))
            }
            (None, Some(last)) => Finding::judged(
                true,
                format!("read {}, the last being {last}", self.bookmarks.len()),
            ),
            (None, None) => Finding::not_seen("no delivery had one"),
        };
        [
            Finding::judged(self.lacked.is_none(), format!("{lacked}fields: {names}")),
            bookmarks,
            Finding::judged(*readable, format!("a delivery had {time}")),
        ]
    }
}

impl Probe<'_> {
    pub(super) async fn try_replays(&mut self, watch: Duration) {
        use Point::*;
        let mut from_epoch = self.replay_from(Bookmark::EPOCH);
        from_epoch.options.set_flag("timestamp");
        let sample = match self.sample(&from_epoch, SAMPLE_SIZE).await {
            Ok(Ok(sample)) => sample,
            failed => {
                let points = [
                    Spellings,
                    Bookmarks,
                    Timestamps,
                    UnknownEntries,
                    MixedLists,
                    BookmarkNotFound,
                    IdInUse,
                    PersistedFields,
                    PersistedOrder,
                ];
                let why = |reason| {
                    format!("a bookmark subscription to the topic was refused: \"{reason}\"")
                };
                let unseen = |why: String| points.map(|_| Finding::not_seen(&why));
                return self.record(
                    points,
                    failed.map(|refused| unseen(why(refused.err().unwrap_or_default()))),
                );
            }
        };
        self.record([Spellings, Bookmarks, Timestamps], Ok(sample.findings()));
        let found = self.lists(&sample.bookmarks).await;
        self.record([UnknownEntries, MixedLists], found);
        let found = self.bookmark_not_found().await;
        self.record([BookmarkNotFound], found);
        let found = self.id_in_use().await;
        self.record([IdInUse], found);
        let found = self.persisted_acks(watch).await;
        self.record([PersistedFields, PersistedOrder], found);
    }

    /// The start of a replay, or the reason for refusing it.
    async fn sample(
        &mut self,
        request: &Subscription,
        size: usize,
    ) -> Result<Result<Sample, String>, ProbeError> {
        let mut link = self.connect().await?;
        match link.request(request).await?.refusal() {
            Some(reason) => Ok(Err(reason)),
            None => Sample::take(&mut link, size).await.map(Ok),
        }
    }

    /// One instance replays in the same order every time, so the oldest messages say where each
    /// list should start.
    async fn lists(&mut self, oldest: &[String]) -> Result<[Finding; 2], ProbeError> {
        let [first, second, ..] = oldest else {
            return Ok(
                [(); 2].map(|()| Finding::not_seen("it takes two messages in the transaction log"))
            );
        };
        let skipped = self.starts_at(format!("{UNKNOWN_BOOKMARK},{first}"), second).await?;
        let mut mixed = self.starts_at(format!("{second},20000101T000000Z"), first).await?;
        if mixed.outcome == super::Outcome::Held {
            mixed = self.starts_at(format!("21000101T000000Z,{first}"), second).await?;
        }
        Ok([skipped, mixed])
    }

    async fn starts_at(&mut self, list: String, expected: &String) -> Result<Finding, ProbeError> {
        let mut request = self.replay_from(&list);
        // As a connector would.
        if self.version.has_bookmark_not_found() {
            request.options.set("bookmark_not_found", "fail");
        }
        let sample = self.sample(&request, 1).await?;
        // A rare topic in a long log can take a while, which says nothing about the list.
        if sample.as_ref().is_ok_and(|sample| sample.deliveries == 0 && !sample.completed) {
            return Ok(Finding::not_seen(format!("{list} brought nothing in {PATIENCE:?}")));
        }
        Ok(match sample.as_ref().map(|sample| sample.bookmarks.first()) {
            Ok(Some(start)) if start == expected => {
                Finding::judged(true, format!("{list} started where it should"))
            }
            Ok(start) => {
                let start = start.map_or("the end of the log", String::as_str);
                Finding::judged(false, format!("{list} started at {start}, not at {expected}"))
            }
            Err(reason) => Finding::judged(false, format!("{list} was refused: \"{reason}\"")),
        })
    }

    async fn bookmark_not_found(&mut self) -> Result<[Finding; 1], ProbeError> {
        if !self.version.has_bookmark_not_found() {
            return Ok([Finding::not_seen(
                "the option needs AMPS 5.3.5; this server skips to the end of its log",
            )]);
        }
        let mut request = self.replay_from(UNKNOWN_BOOKMARK);
        request.options.set("bookmark_not_found", "fail");
        let says_so = |reason: &str| {
            ["bookmark", "not found"].iter().any(|word| reason.to_ascii_lowercase().contains(word))
        };
        Ok([judge_refusal(self.refusal_of(&request).await?, says_so)])
    }

    async fn id_in_use(&mut self) -> Result<[Finding; 1], ProbeError> {
        let request = self.replay_from(Bookmark::NOW);
        let mut link = self.connect().await?;
        link.request(&request).await?;
        let refusal = link.request(&request).await?.refusal();
        Ok([judge_refusal(refusal, |reason| {
            matches!(reason, "subid in use" | "subscription already exists")
        })])
    }

    /// Watches live traffic. An ack has run ahead if a message that it covers arrives after it.
    async fn persisted_acks(&mut self, watch: Duration) -> Result<[Finding; 2], ProbeError> {
        let request = self.replay_from(Bookmark::NOW);
        let mut link = self.connect().await?;
        link.request(&request).await?;
        let deadline = Instant::now() + watch;
        let mut fields = Finding::not_seen(format!("none came in {watch:?}"));
        let (mut covered, mut is_untested, mut tested) = (HashMap::new(), false, 0);
        while tested < ENOUGH_ACKS
            && let Some(frame) = link.next(deadline).await?
        {
            let message = frame.message();
            if frame.is_ack("persisted") {
                let usable = message.is_for(&request.id) && message.has(Field::Bookmark);
                fields =
                    Finding::judged(usable, format!("fields: {}", frame.field_names().join(" ")));
                if !usable {
                    break;
                }
                covered.extend(message.bookmark().map(|bookmark| (bookmark.publisher, bookmark)));
                is_untested = true;
            } else if let (Command::Publish, Some(bookmark)) =
                (message.command(), message.bookmark())
                && let Some(&ack) = covered.get(&bookmark.publisher)
            {
                if bookmark <= ack {
                    return Ok([
                        fields,
                        Finding::judged(false, format!("{bookmark} arrived after an ack of {ack}")),
                    ]);
                }
                tested += usize::from(std::mem::take(&mut is_untested));
            }
        }
        let order = match tested {
            0 => Finding::not_seen(format!(
                "no message followed an ack in {watch:?}; try while the topic is busy"
            )),
            _ => Finding::judged(
                true,
                format!(
                    "no message came late after {tested} of them, which is evidence but no proof"
                ),
            ),
        };
        Ok([fields, order])
    }
}
