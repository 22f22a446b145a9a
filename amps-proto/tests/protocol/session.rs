//! The client session: what it writes, what it makes of the server's frames, and its timers.

use std::time::{Duration, Instant};

use amps_proto::{
    Command, Event, FrameBuffer, Request, Session, SessionConfig, SessionError, Subscription,
};

use crate::framed;

const LOGON_ACK: &str = r#"{"c":"ack","cid":"amphour.logon","s":700,"bm":"9400|700|","client_name":"desk_0","a":"processed","status":"success","reason":"authentication disabled","version":"5.3.4.12.98765.0a1b2c"}"#;
const BEAT: &str = r#"{"c":"heartbeat","opts":"beat"}"#;

struct Peer {
    session: Session,
    start: Instant,
}

impl Peer {
    fn connect(uri: &str) -> Self {
        let start = Instant::now();
        Self {
            session: Session::new(SessionConfig::new("desk_0", &uri.parse().unwrap()), start),
            start,
        }
    }

    fn logged_on() -> Self {
        let mut peer = Self::connect("tcp://amps:9007/amps/json");
        peer.receive(LOGON_ACK);
        peer.sent();
        peer
    }

    fn subscribed(id: &str) -> Self {
        let mut peer = Self::logged_on();
        peer.session.subscribe(&Subscription::new(id, "fills")).unwrap();
        peer.sent();
        peer
    }

    fn at(&self, seconds: u64) -> Instant {
        self.start + Duration::from_secs(seconds)
    }

    fn receive<'a>(&mut self, frame: &'a str) -> Event<'a> {
        self.session.handle_frame(frame.as_bytes(), self.start).unwrap()
    }

    /// The event's `Debug` text, which makes for short comparisons.
    fn event(&mut self, frame: &str) -> String {
        format!("{:?}", self.receive(frame))
    }

    fn sent(&mut self) -> Vec<String> {
        let mut frames = FrameBuffer::default();
        // A socket may take any part of what it is offered.
        while let Some(&byte) = self.session.output().first() {
            frames.extend(&[byte]);
            self.session.consume_output(1);
        }
        std::iter::from_fn(|| {
            Some(String::from_utf8(frames.next_frame().unwrap()?.to_vec()).unwrap())
        })
        .collect()
    }
}

#[test]
fn logon_carries_the_uri_credentials_and_is_followed_by_a_request_for_heartbeats() {
    let mut peer = Peer::connect("tcp://ops:p%22w@amps:9007/amps/nvfix");
    assert!(!format!("{:?}", peer.session).contains("p\\\"w"));
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        peer.sent(),
        [format!(
            r#"{{"c":"logon","cid":"amphour.logon","client_name":"desk_0","user_id":"ops","pw":"p\"w","mt":"nvfix","a":"processed","version":"{version}:amphour"}}"#
        )]
    );
    let Event::LoggedOn(logon) = peer.receive(LOGON_ACK) else { panic!("not logged on") };
    assert_eq!((logon.last_sequence, logon.publisher), (700, Some(9400)));
    assert!(logon.version.at_least(5, 3, 4) && !logon.version.has_bookmark_not_found());
    assert_eq!(
        peer.sent(),
        [r#"{"c":"heartbeat","cid":"amphour.heartbeat","opts":"start,5","a":"processed"}"#]
    );
}

#[test]
fn refused_logon_gives_the_servers_reason_and_a_fix() {
    for (reason, fix) in [
        ("auth failure", "password"),
        ("name in use", "another client name"),
        ("not entitled", "administrator"),
    ] {
        let mut peer = Peer::connect("tcp://ops:hunter2@amps:9007/amps/json");
        let ack =
            format!(r#"{{"c":"ack","a":"processed","status":"failure","reason":"{reason}"}}"#);
        let error = peer.session.handle_frame(ack.as_bytes(), peer.start).unwrap_err().to_string();
        assert!(
            error.contains(reason) && error.contains(fix) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn logon_is_sent_again_on_retry_until_the_third() {
    let retry = r#"{"c":"ack","cid":"amphour.logon","a":"processed","status":"retry"}"#;
    let mut peer = Peer::connect("tcp://ops:pw@amps:9007/amps/json");
    let first = peer.sent();
    for _ in 0..2 {
        peer.receive(retry);
        assert_eq!(peer.sent(), first);
    }
    assert_eq!(
        peer.session.handle_frame(retry.as_bytes(), peer.start).unwrap_err(),
        SessionError::LogonRetries
    );
}

#[test]
fn unanswered_logon_times_out_and_takes_no_commands_meanwhile() {
    let mut peer = Peer::connect("tcp://amps:9007/amps/json");
    assert_eq!(
        peer.session.subscribe(&Subscription::new("s", "t")),
        Err(SessionError::NotLoggedOn)
    );
    assert_eq!(peer.session.poll_timeout(), Some(peer.at(10)));
    assert_eq!(peer.session.handle_timeout(peer.at(9)), Ok(()));
    assert_eq!(
        peer.session.handle_timeout(peer.at(10)),
        Err(SessionError::LogonTimeout(Duration::from_secs(10)))
    );
}

#[test]
fn beats_come_from_the_timer_and_never_in_answer() {
    let mut peer = Peer::logged_on();
    assert_eq!(peer.event(r#"{"c":"heartbeat","extra":1}"#), "Nothing");
    peer.session.handle_timeout(peer.at(4)).unwrap();
    assert!(peer.sent().is_empty());
    assert_eq!(peer.session.poll_timeout(), Some(peer.at(5)));
    peer.session.handle_timeout(peer.at(5)).unwrap();
    assert_eq!(peer.sent(), [BEAT]);
}

#[test]
fn server_is_dropped_two_intervals_after_its_last_byte() {
    let mut peer = Peer::logged_on();
    peer.session.bytes_arrived(peer.at(3));
    assert_eq!(peer.session.handle_timeout(peer.at(12)), Ok(()));
    assert_eq!(peer.session.poll_timeout(), Some(peer.at(13)));
    assert_eq!(
        peer.session.handle_timeout(peer.at(13)),
        Err(SessionError::Silent(Duration::from_secs(10)))
    );
}

#[test]
fn paused_reader_keeps_beating_and_does_not_blame_the_server() {
    let mut peer = Peer::logged_on();
    peer.session.pause_reading();
    for seconds in (5..=100).step_by(5) {
        assert_eq!(peer.session.poll_timeout(), Some(peer.at(seconds)));
        peer.session.handle_timeout(peer.at(seconds)).unwrap();
        assert_eq!(peer.sent(), [BEAT]);
    }
    peer.session.resume_reading(peer.at(100));
    // Only the end of a pause restarts the wait.
    peer.session.resume_reading(peer.at(105));
    assert!(peer.session.handle_timeout(peer.at(109)).is_ok());
    assert!(peer.session.handle_timeout(peer.at(110)).is_err());
}

#[test]
fn beats_do_not_pile_up_behind_a_blocked_socket() {
    let mut peer = Peer::logged_on();
    peer.session.pause_reading();
    (1..100).for_each(|turn| peer.session.handle_timeout(peer.at(5 * turn)).unwrap());
    assert_eq!(peer.sent(), [BEAT]);
}

#[test]
fn server_that_refuses_heartbeats_is_not_expected_to_send_them() {
    let mut peer = Peer::logged_on();
    let refusal =
        peer.receive(r#"{"c":"ack","cid":"amphour.heartbeat","a":"processed","status":"failure"}"#);
    assert!(matches!(refusal, Event::Refused { request: Request::Heartbeat, .. }));
    assert_eq!(peer.session.poll_timeout(), None);
}

#[test]
fn each_kind_of_subscription_asks_for_the_acks_that_it_needs() {
    let mut peer = Peer::logged_on();
    let mut plain = Subscription::new("a", "fills");
    plain.filter = Some("/qty > 9".to_owned());
    plain.options = "timestamp".parse().unwrap();
    let mut replay = Subscription::new("b", "fills");
    replay.bookmark = Some("4|10|,6|2|".to_owned());
    let (mut both, mut query) = (Subscription::new("c", "book"), Subscription::new("d", "book"));
    (both.command, query.command) = (Command::SowAndSubscribe, Command::Sow);
    [plain, replay, both, query]
        .iter()
        .for_each(|subscription| peer.session.subscribe(subscription).unwrap());
    peer.session.unsubscribe("a").unwrap();
    assert_eq!(
        peer.sent(),
        [
            r#"{"c":"subscribe","cid":"a","sub_id":"a","t":"fills","filter":"/qty > 9","opts":"timestamp","a":"processed"}"#,
            r#"{"c":"subscribe","cid":"b","sub_id":"b","t":"fills","bm":"4|10|,6|2|","a":"processed,completed,persisted"}"#,
            r#"{"c":"sow_and_subscribe","cid":"c","sub_id":"c","query_id":"c","t":"book","bs":10,"a":"processed,completed"}"#,
            r#"{"c":"sow","cid":"d","query_id":"d","t":"book","bs":10,"a":"processed,completed"}"#,
            r#"{"c":"unsubscribe","cid":"amphour.unsubscribe","sub_id":"a","a":"processed"}"#,
        ]
    );
}

#[test]
fn ids_that_would_confuse_routing_are_refused() {
    for id in ["", "all", "a,b", "amphour.ack.1"] {
        let refused = Peer::logged_on().session.subscribe(&Subscription::new(id, "t"));
        assert_eq!(refused, Err(SessionError::SubscriptionId(id.to_owned())));
    }
}

#[test]
fn replay_gives_the_same_events_however_its_bytes_are_cut() {
    let wire: Vec<u8> = [
        r#"{"c":"ack","cid":"s","a":"processed","status":"success"}"#,
        r#"{"c":"p","t":"fills","sids":"s","bm":"4|11|"}{"qty":1}"#,
        r#"{"c":"invented_later"}"#,
        r#"{"cmd":"ack","cmd_id":"s","sub_id":"s","ack_type":"completed","status":"success","bookmark":"6|3|"}"#,
        r#"{"c":"ack","sub_id":"s","a":"persisted","status":"success","bm":"8|40|","s":40}"#,
    ]
    .iter()
    .flat_map(framed)
    .collect();
    for piece in [1, 3, wire.len()] {
        let (mut peer, mut frames, mut events) =
            (Peer::subscribed("s"), FrameBuffer::default(), Vec::new());
        for bytes in wire.chunks(piece) {
            frames.extend(bytes);
            while let Some(frame) = frames.next_frame().unwrap() {
                events.push(peer.event(std::str::from_utf8(frame).unwrap()));
            }
        }
        let expected = [
            r#"Subscribed { id: "s", max_backlog: None }"#,
            r#"Message(Message { cmd: "p", topic: "fills", sids: "s", bookmark: "4|11|", body_bytes: 9 })"#,
            "Nothing",
            r#"Completed { id: "s", bookmark: Some("6|3|") }"#,
            r#"Persisted { id: "s", bookmark: "8|40|" }"#,
        ];
        assert_eq!(events, expected, "in pieces of {piece}");
    }
}

#[test]
fn snapshot_frames_and_oof_reach_the_caller() {
    let mut peer = Peer::subscribed("s");
    for (frame, command) in [
        (r#"{"c":"group_begin","query_id":"s"}"#, Command::GroupBegin),
        (r#"{"c":"group_end","query_id":"s"}"#, Command::GroupEnd),
        (r#"{"c":"oof","t":"book","sids":"s","k":"2","reason":"expired"}{}"#, Command::Oof),
    ] {
        assert!(
            matches!(peer.receive(frame), Event::Message(message) if message.command() == command)
        );
    }
    let batch = peer.receive(
        r#"{"c":"sow","t":"book","query_id":"s","bs":2}{"k":"1","l":1}a{"k":"2","l":2}bc"#,
    );
    let Event::Sow(records) = batch else { panic!("not a batch") };
    assert_eq!(
        records.map(|record| record.unwrap().body()).collect::<Vec<_>>(),
        [&b"a"[..], b"bc"]
    );
}

#[test]
fn refusal_is_reported_once_and_not_held_against_a_second_attempt() {
    let refusal = |kind| {
        format!(r#"{{"c":"ack","cid":"s","a":"{kind}","status":"failure","reason":"bad filter"}}"#)
    };
    let mut peer = Peer::subscribed("s");
    assert_eq!(
        peer.event(&refusal("processed")),
        r#"Refused { request: Subscription("s"), reason: "bad filter" }"#
    );
    assert_eq!(peer.event(&refusal("completed")), "Nothing");
    peer.session.subscribe(&Subscription::new("s", "fills")).unwrap();
    assert_eq!(peer.event(&refusal("persisted")), "Nothing");
    peer.receive(r#"{"c":"ack","cid":"s","a":"processed","status":"success"}"#);
    assert!(matches!(peer.receive(&refusal("completed")), Event::Refused { .. }));
}

#[test]
fn queue_acks_are_confirmed_by_command_id_or_by_sequence() {
    let mut peer = Peer::subscribed("s");
    let granted =
        r#"{"c":"ack","cid":"s","a":"processed","status":"success","opts":"max_backlog=25,"}"#;
    assert_eq!(peer.event(granted), r#"Subscribed { id: "s", max_backlog: Some(25) }"#);
    assert_eq!(peer.session.acknowledge("jobs", "4|1|,4|2|"), Ok(701));
    assert_eq!(peer.session.acknowledge("jobs", "4|3|"), Ok(702));
    assert_eq!(
        peer.sent()[0],
        r#"{"c":"sow_delete","cid":"amphour.ack.701","t":"jobs","bm":"4|1|,4|2|","s":701,"a":"persisted"}"#
    );
    for (ack, event) in [
        (
            r#"{"c":"ack","cid":"amphour.ack.701","a":"persisted","status":"success"}"#,
            "Stored { sequence: 701 }",
        ),
        (
            r#"{"c":"ack","a":"persisted","status":"success","s":702,"bm":"9400|702|"}"#,
            "Stored { sequence: 702 }",
        ),
        (
            r#"{"c":"ack","cid":"amphour.ack.702","a":"persisted","status":"failure","reason":"not entitled"}"#,
            r#"Refused { request: QueueAck(702), reason: "not entitled" }"#,
        ),
    ] {
        assert_eq!(peer.event(ack), event);
    }
}

#[test]
fn publishes_are_confirmed_together_and_refused_singly() {
    let mut peer = Peer::logged_on();
    peer.session.publish("out", 701, b"{}").unwrap();
    peer.session.flush().unwrap();
    assert_eq!(
        peer.sent(),
        [
            r#"{"c":"p","t":"out","s":701,"a":"persisted"}{}"#,
            r#"{"c":"flush","cid":"amphour.flush","a":"completed"}"#
        ]
    );
    for (ack, event) in [
        (
            r#"{"c":"ack","a":"persisted","status":"failure","reason":"duplicate","s":701}"#,
            r#"Refused { request: Publish(701), reason: "duplicate" }"#,
        ),
        (r#"{"c":"ack","a":"persisted","status":"success","s":"705"}"#, "Stored { sequence: 705 }"),
        (r#"{"c":"ack","cid":"amphour.flush","a":"completed","status":"success"}"#, "Flushed"),
    ] {
        assert_eq!(peer.event(ack), event);
    }
}

#[test]
fn only_a_persisted_ack_confirms_what_is_stored() {
    let mut peer = Peer::logged_on();
    peer.session.confirm_stored().unwrap();
    assert_eq!(peer.sent(), [r#"{"c":"flush","cid":"amphour.confirm","a":"persisted"}"#]);
    for (fields, event) in [
        (r#""a":"processed","status":"success""#, "Nothing"),
        (r#""a":"persisted","status":"success""#, "AllStored"),
        (
            r#""a":"persisted","status":"failure","reason":"no""#,
            r#"Refused { request: Confirmation, reason: "no" }"#,
        ),
    ] {
        assert_eq!(
            peer.event(&format!(r#"{{"c":"ack","cid":"amphour.confirm",{fields}}}"#)),
            event
        );
    }
}
