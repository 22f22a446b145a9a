use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use amps_sim::{Command, Config, Field, Message, QueueConfig, Simulator, TopicConfig, Verdict};

use super::Outcome::{DidNotHold, Held, NotSeen};
use super::Point::*;
use super::*;
use crate::config::{Environment, Settings};

const GLANCE: Duration = Duration::from_millis(50);
/// For a watch that ends as soon as it has seen enough.
const LONG_WATCH: Duration = Duration::from_secs(60);

fn orders(config: Config) -> Simulator {
    let config = config
        .topic(TopicConfig::sow("orders", &["/id"]))
        .persisted_interval(Duration::from_millis(10));
    let amps = Simulator::start(config).unwrap();
    for id in 0..30 {
        amps.publish("orders", format!(r#"{{"id":{id},"note":"confidential"}}"#)).unwrap();
    }
    amps
}

fn connector(uri: &str, settings: &[(&str, &str)]) -> SourceConfig {
    let required = [
        ("name", "n"),
        ("connector.class", "AMPSKafkaSource"),
        ("clientName", "desk"),
        ("uri", uri),
        ("ampsTopic", "orders"),
    ];
    let settings = Settings::from_pairs(required.iter().chain(settings).copied());
    settings.check(&Environment::new("bookmarks")).unwrap().config.source().unwrap().clone()
}

async fn run(config: &SourceConfig, watch: Duration) -> (Result<Report, ProbeError>, String) {
    let mut trace = Trace::default();
    (probe(config, &config.uris[0], watch, &mut trace).await, trace.to_string())
}

fn with_outcome(report: &Report, outcome: Outcome) -> Vec<Point> {
    report
        .findings
        .iter()
        .filter(|(_, finding)| finding.outcome == outcome)
        .map(|(point, _)| *point)
        .collect()
}

/// Has the server send what `script` gives for a command, in place of its own answer.
fn misbehave(
    amps: &Simulator,
    script: impl Fn(&Message<'_>) -> Option<Vec<&'static str>> + Send + 'static,
) -> Arc<Simulator> {
    // The hook's handle is weak, or it would keep the server alive.
    let owner = Arc::new(amps.clone());
    let handle = Arc::downgrade(&owner);
    amps.on_command(move |command| match (script(command), handle.upgrade()) {
        (Some(frames), Some(amps)) => {
            frames.iter().for_each(|frame| amps.send_frame(frame));
            Verdict::Ignore
        }
        _ => Verdict::Handle,
    });
    owner
}

const ACCEPTED: &str = r#"{"c":"ack","cid":"probe","a":"processed","status":"success"}"#;
const COMPLETED: &str = r#"{"c":"ack","cid":"probe","a":"completed","status":"success"}"#;

fn field(command: &Message<'_>, field: Field) -> String {
    command.text(field).unwrap_or_default().into_owned()
}

#[tokio::test]
async fn on_a_busy_faithful_server_all_holds_that_can_be_seen() {
    let amps = orders(Config::default());
    let (_running, stopped) = channel::<()>();
    let publisher = amps.clone();
    std::thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            publisher.publish("orders", r#"{"id":1}"#).unwrap();
        }
    });
    let report =
        run(&connector(&amps.uri(), &[("filter", "/id > 3")]), LONG_WATCH).await.0.unwrap();
    assert_eq!(with_outcome(&report, DidNotHold), [], "{report}");
    assert_eq!(
        with_outcome(&report, NotSeen),
        [DuplicatePublish, LeaseTimes, JavaConstants],
        "{report}"
    );
    assert!(report.to_string().ends_with("19 held, 0 did not hold, 3 not seen\n"), "{report}");
}

#[tokio::test]
async fn queue_is_left_alone_whether_or_not_the_file_says_that_it_is_one() {
    for settings in
        [&[("isQueue", "y")][..], &[("ampsTopic", "ord.*"), ("command", "sow_and_subscribe")]]
    {
        let amps = Simulator::start(
            Config::default().topic(TopicConfig::queue("orders", QueueConfig::at_most_once(10))),
        )
        .unwrap();
        (0..3).for_each(|job| drop(amps.publish("orders", job.to_string())));
        let before = (amps.queue("orders"), amps.journal());
        let report = run(&connector(&amps.uri(), settings), GLANCE).await.0.unwrap();

        assert_eq!(report.findings[&Spellings].outcome, Held, "{report}");
        assert_eq!((amps.queue("orders"), amps.journal()), before);
        assert_eq!(amps.stats().evictions, 0);
        for sent in amps.commands() {
            match sent.command {
                Command::Logon => {
                    assert!(sent.get(Field::ClientName).unwrap().starts_with("amphour-probe-"))
                }
                Command::Subscribe => assert!(sent.get(Field::Bookmark).is_some()),
                other => assert!(matches!(other, Command::Sow | Command::Heartbeat), "{other}"),
            }
        }
    }
}

#[tokio::test]
async fn trace_has_the_headers_but_no_password_and_no_body() {
    let amps = orders(Config::default().user("ops", "hun\"ter2"));
    amps.on_command(|command| match field(command, Field::Options).contains("no_such") {
        true => Verdict::Refuse("not for the owner of hun\"ter2".to_owned()),
        false => Verdict::Handle,
    });
    let (report, trace) =
        run(&connector(&amps.uri().replace("//", "//ops:hun%22ter2@"), &[]), GLANCE).await;
    let report = report.unwrap();
    for expected in [
        r#""user_id":"ops","pw":"****""#,
        r#"< {"c":"p","t":"orders""#,
        "+ 30 bytes",
        "in records of 3",
    ] {
        assert!(trace.contains(expected), "no {expected} in {trace}");
    }
    let everything = format!("{trace}{report}{report:?}");
    assert!(!everything.contains("ter2") && !everything.contains("confidential"), "{everything}");
}

#[tokio::test]
async fn server_that_differs_is_caught_on_each_point() {
    let amps = orders(Config::default());
    let _script = misbehave(&amps, |command| {
        let [bookmark, filter, id] =
            [Field::Bookmark, Field::Filter, Field::CommandId].map(|name| field(command, name));
        Some(match (command.command(), bookmark.as_str()) {
            (Command::Heartbeat, _) => {
                vec![r#"{"c":"ack","cid":"amphour.heartbeat","a":"processed","status":"failure"}"#]
            }
            (Command::Sow, _) => {
                vec![ACCEPTED, r#"{"c":"sow","query_id":"probe"}{"note":"confidential"}"#]
            }
            (Command::Logon, _) => return None,
            _ if id.contains('"') => vec![r#"{"c":"ack","cid":"probe"\}","a":"processed"}"#],
            _ if !filter.is_empty() || field(command, Field::Options).contains("no_such") => {
                vec![
                    r#"{"c":"ack","cid":"probe","a":"processed","status":"failure","reason":"no"}"#,
                ]
            }
            (_, "0") => vec![
                ACCEPTED,
                r#"{"c":"p","sids":"probe","bm":"5|1|9|","ts":"1700000000","data":"confidential"}"#,
                r#"{"c":"p","t":"orders","sids":"probe","bm":"6|1|9|","ts":"20250102T030405Z"}"#,
                COMPLETED,
            ],
            (_, "0|1|") => vec![
                ACCEPTED,
                r#"{"c":"ack","sub_id":"probe","a":"persisted","status":"success","bm":"7|9|"}"#,
                r#"{"c":"p","t":"orders","sids":"probe","bm":"7|9|"}"#,
            ],
            _ => vec![ACCEPTED, COMPLETED],
        })
    });
    let (report, trace) = run(&connector(&amps.uri(), &[("filter", "/id > 3")]), LONG_WATCH).await;
    let report = report.unwrap();
    assert_eq!(with_outcome(&report, Held), [Framing, PersistedFields], "{report}");
    assert_eq!(
        with_outcome(&report, NotSeen),
        [DuplicatePublish, LeaseTimes, JavaConstants],
        "{report}"
    );
    assert_eq!(report.failures(), 11, "{report}");
    assert!(!trace.contains("confidential"), "{trace}");
}

#[tokio::test]
async fn unreadable_frame_and_anonymous_ack_are_caught_and_spoil_nothing_else() {
    let amps = orders(Config::default());
    let _script = misbehave(&amps, |command| {
        match (command.command(), field(command, Field::Topic).as_str()) {
            (Command::Sow, "orders") => Some(vec!["<xml/>"]),
            _ => None,
        }
    });
    let report = run(&connector(&amps.uri(), &[]), GLANCE).await.0.unwrap();
    assert_eq!(with_outcome(&report, DidNotHold), [Framing], "{report}");
    assert_eq!(
        [SowBatches, MixedLists].map(|point| report.findings[&point].outcome),
        [NotSeen, Held]
    );

    let anonymous = r#"{"c":"ack","a":"persisted","status":"success","bm":"7|9|"}"#;
    let _script = misbehave(&amps, move |command| {
        (field(command, Field::Bookmark) == "0|1|").then(|| vec![ACCEPTED, anonymous])
    });
    let report = run(&connector(&amps.uri(), &[]), LONG_WATCH).await.0.unwrap();
    assert_eq!(report.findings[&PersistedFields].outcome, DidNotHold, "{report}");
}

#[tokio::test]
async fn what_an_old_empty_or_unjournaled_server_cannot_show_is_not_seen() {
    let old = Simulator::start(Config::default().version("5.3.4")).unwrap();
    let report = run(&connector(&old.uri(), &[]), GLANCE).await.0.unwrap();
    let held = [
        Framing,
        ReadsEscapes,
        WritesEscapes,
        BadFilter,
        BadRegex,
        InvalidTopic,
        IdInUse,
        UnknownOption,
        Heartbeats,
    ];
    assert_eq!((with_outcome(&report, Held), report.failures()), (held.to_vec(), 0), "{report}");

    let plain =
        Simulator::start(Config::default().topic(TopicConfig::new("orders").without_journal()))
            .unwrap();
    let report = run(&connector(&plain.uri(), &[]), GLANCE).await.0.unwrap();
    assert_eq!(
        (with_outcome(&report, Held), report.failures()),
        (vec![Framing, InvalidTopic, Heartbeats], 0),
        "{report}"
    );
}

#[tokio::test]
async fn wrong_password_is_tried_once_and_a_stopped_server_is_named_as_such() {
    let amps = orders(Config::default().user("ops", "right"));
    let config = connector(&amps.uri().replace("//", "//ops:wrong@"), &[]);
    let error = run(&config, GLANCE).await.0.unwrap_err().to_string();
    assert!(error.contains("auth failure") && error.contains("password"), "{error}");
    assert_eq!(amps.stats().failed_logons, 1);
    amps.stop();
    assert!(matches!(run(&config, GLANCE).await.0, Err(ProbeError::Connect(_))));
}
