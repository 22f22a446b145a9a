//! The points that the probe looks at, and what it found.

use std::collections::BTreeMap;
use std::fmt;

/// Declares each point once: whether the bridge relies on it, and what is assumed.
macro_rules! points {
    ($($variant:ident, $relied_on:literal, $claim:literal;)*) => {
        /// Something that the bridge assumes of AMPS and no document confirms.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Point {
            $(#[doc = $claim] $variant,)*
        }

        impl Point {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The assumption, as a sentence.
            pub fn claim(self) -> &'static str {
                match self {
                    $(Self::$variant => $claim,)*
                }
            }

            /// Whether a connector can go wrong if it does not hold.
            pub fn is_relied_on(self) -> bool {
                match self {
                    $(Self::$variant => $relied_on,)*
                }
            }
        }
    };
}

points! {
    Framing, true, "A frame is a 4-byte length, a JSON-like header and a body";
    SowBatches, true, "A sow frame is a run of records, each with a header that gives its length";
    ReadsEscapes, true, "The server undoes JSON escapes in a header";
    WritesEscapes, true, "The server escapes its own headers as JSON does";
    Spellings, true, "A delivery names its topic, subscription and bookmark in ways that we know";
    Bookmarks, true, "A bookmark is a publisher and a sequence number that rises";
    PersistedFields, true, "A subscription's persisted ack has its id and a bookmark";
    PersistedOrder, true, "A persisted ack never runs ahead of the deliveries";
    BadFilter, false, "A bad filter is refused with \"bad filter\"";
    BadRegex, false, "A bad topic pattern is refused with \"bad regex\"";
    InvalidTopic, false, "A query of a topic without a SOW is refused with \"invalid topic\"";
    IdInUse, false, "A subscription id in use is refused with \"subid in use\"";
    DuplicatePublish, false, "A repeated publish is refused with \"duplicate\"";
    BookmarkNotFound, true, "With bookmark_not_found=fail, an unknown bookmark is refused as such";
    UnknownEntries, true, "Unknown entries in a list of bookmarks are skipped";
    MixedLists, false, "A list may mix times with bookmarks, and starts at the earliest";
    UnknownOption, false, "An option that the server does not know is ignored";
    Heartbeats, true, "The server sends heartbeats when asked";
    Timestamps, true, "A delivery's time looks like 20240321T220952.535075Z";
    LeaseTimes, false, "A lease's end looks like a delivery's time";
    JavaConstants, true, "The Java client numbers commands for cmdTypeFilter as the C# client does";
    Filter, true, "The server accepts this connector's filter";
}

/// What became of a [`Point`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The server behaved as assumed.
    Held,
    /// It did something else.
    DidNotHold,
    /// It had no occasion to show either.
    NotSeen,
}

/// An outcome and its evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Whether the point held.
    pub outcome: Outcome,
    /// What was seen, or why nothing was.
    pub detail: String,
}

impl Finding {
    pub(super) fn judged(held: bool, detail: impl Into<String>) -> Self {
        Self {
            outcome: if held { Outcome::Held } else { Outcome::DidNotHold },
            detail: detail.into(),
        }
    }

    pub(super) fn not_seen(why: impl Into<String>) -> Self {
        Self { outcome: Outcome::NotSeen, detail: why.into() }
    }
}

/// What one server showed. `Display` writes it for people.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The server's URI, without its password.
    pub server: String,
    /// The version that it gave.
    pub version: String,
    /// A finding for every point.
    pub findings: BTreeMap<Point, Finding>,
}

impl Report {
    pub(super) fn new(server: String, version: String) -> Self {
        let unseen = |&point| (point, Finding::not_seen("the probe did not get that far"));
        Self { server, version, findings: Point::ALL.iter().map(unseen).collect() }
    }

    /// How many points that the bridge relies on did not hold.
    pub fn failures(&self) -> usize {
        let failed =
            self.findings.iter().filter(|(_, finding)| finding.outcome == Outcome::DidNotHold);
        failed.filter(|(point, _)| point.is_relied_on()).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, version {}\n", self.server, self.version)?;
        for (point, Finding { outcome, detail }) in &self.findings {
            let (label, note) = match outcome {
                Outcome::Held => ("held", ""),
                Outcome::NotSeen => ("not seen", ""),
                Outcome::DidNotHold if point.is_relied_on() => ("DID NOT HOLD", ""),
                Outcome::DidNotHold => ("did not hold", "; no connector relies on this"),
            };
            writeln!(f, "{label:>12}  {}\n{:16}{detail}{note}", point.claim(), "")?;
        }
        let count =
            |outcome| self.findings.values().filter(|finding| finding.outcome == outcome).count();
        let [held, failed, unseen] =
            [Outcome::Held, Outcome::DidNotHold, Outcome::NotSeen].map(count);
        writeln!(f, "\n{held} held, {failed} did not hold, {unseen} not seen")
    }
}
