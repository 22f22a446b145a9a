//! Queues, in both delivery modes.

use super::{NOTHING, P, Rig};
use crate::QueueStats;

/// A queue named `work` that holds `1`, `2` and `3`.
fn with_queue(settings: &str) -> Rig {
    let mut rig = Rig::new(&format!("[[topic]]\nname = 'work'\nqueue = {{ {settings} }}"));
    ["1", "2", "3"].into_iter().for_each(|body| rig.publish("work", body));
    rig
}

fn consume(rig: &mut Rig, name: &str) -> u64 {
    let client = rig.logon(name);
    rig.send(client, r#"{"c":"subscribe","cid":"1","t":"work","opts":"max_backlog=100"}"#);
    client
}

fn settle(rig: &mut Rig, client: u64, sequence: u64, options: &str) {
    rig.send(
        client,
        &format!(r#"{{"c":"sow_delete","t":"work","bm":"{P}|{sequence}|","opts":"{options}"}}"#),
    );
}

fn stats(rig: &Rig) -> QueueStats {
    rig.amps.queues().next().unwrap().1
}

#[test]
fn backlog_is_the_lower_of_two_limits_and_an_ack_makes_room() {
    let mut rig = with_queue("max_backlog = 2, lease = '1m'");
    let client = rig.logon("a");
    assert_eq!(
        rig.ask(
            client,
            r#"{"c":"subscribe","cid":"1","t":"work","opts":"max_backlog=9","a":"processed"}"#
        ),
        [
            r#"{"c":"ack","a":"processed","status":"success","cid":"1","opts":"max_backlog=2"}"#,
            r#"{"c":"p","t":"work","sids":"1","bm":"P|1|","lp":"20250102T030505.000000Z"}1"#,
            r#"{"c":"p","t":"work","sids":"1","bm":"P|2|","lp":"20250102T030505.000000Z"}2"#,
        ]
    );
    rig.send(
        client,
        &format!(r#"{{"c":"sow_delete","t":"work","bm":"{P}|1|,{P}|2|","s":8,"a":"persisted"}}"#),
    );
    assert_eq!(rig.bodies(client), ["3"]);
    assert_eq!(
        stats(&rig),
        QueueStats { depth: 1, unacknowledged: 1, acknowledged: 2, ..QueueStats::default() }
    );
    rig.wait(1000);
    assert_eq!(rig.frames(client), [r#"{"c":"ack","a":"persisted","status":"success","s":8}"#]);
}

#[test]
fn both_backlog_limits_default_to_one() {
    let mut rig = with_queue("");
    let asks_for_more = consume(&mut rig, "a");
    assert_eq!(rig.bodies(asks_for_more), ["1"]);
    let mut rig = with_queue("max_backlog = 9");
    let client = rig.logon("a");
    rig.send(client, r#"{"c":"subscribe","cid":"1","t":"work"}"#);
    assert_eq!(rig.bodies(client), ["1"]);
}

#[test]
fn message_returns_when_its_lease_ends_or_its_holder_leaves() {
    let mut rig = with_queue("max_backlog = 3, lease = '5s'");
    let [first, second] = [consume(&mut rig, "a"), consume(&mut rig, "b")];
    assert_eq!(rig.bodies(first), ["1", "2", "3"]);
    settle(&mut rig, second, 2, "");
    rig.wait(4999);
    assert_eq!(rig.bodies(second), NOTHING);
    rig.wait(1);
    assert_eq!(rig.bodies(second), ["1", "3"]);
    rig.send(second, r#"{"c":"unsubscribe","sub_id":"1"}"#);
    assert_eq!(rig.bodies(first), ["1", "3"]);
    rig.amps.disconnect(first);
    assert_eq!(
        stats(&rig),
        QueueStats { depth: 2, acknowledged: 1, redelivered: 4, ..QueueStats::default() }
    );
}

#[test]
fn at_most_once_message_takes_backlog_but_never_returns() {
    let mut rig = with_queue("at_most_once = true");
    let first = consume(&mut rig, "a");
    assert_eq!(
        (rig.bodies(first), rig.bodies(first), stats(&rig).depth),
        (vec!["1".to_owned()], vec![], 2)
    );
    settle(&mut rig, first, 1, "");
    assert_eq!(rig.bodies(first), ["2"]);
    rig.amps.disconnect(first);
    let second = consume(&mut rig, "b");
    assert_eq!(rig.bodies(second), ["3"]);
}

#[test]
fn cancel_returns_a_message_until_a_limit_and_expire_discards_it() {
    for limit in ["max_cancels = 1", "max_deliveries = 2"] {
        let mut rig = with_queue(limit);
        let client = consume(&mut rig, "a");
        for (body, options) in [(1, "cancel"), (1, "cancel"), (2, "expire"), (3, "")] {
            assert_eq!(rig.bodies(client), [body.to_string()], "{limit}");
            settle(&mut rig, client, body, options);
        }
        assert_eq!((stats(&rig).depth, stats(&rig).discarded), (0, 2));
    }
}

#[test]
fn filtered_consumers_share_a_queue_and_see_what_returns() {
    let mut rig =
        Rig::new("[[topic]]\nname = 'work'\nqueue = { max_backlog = 9, underlying = 'jobs' }");
    let client = rig.logon("odd");
    rig.send(
        client,
        r#"{"c":"subscribe","cid":"1","t":"^wor.","filter":"/n MOD 2 = 1","opts":"max_backlog=9"}"#,
    );
    (1..=4).for_each(|n| rig.publish("jobs", &format!(r#"{{"n":{n}}}"#)));
    assert_eq!(rig.bodies(client), [r#"{"n":1}"#, r#"{"n":3}"#]);
    settle(&mut rig, client, 1, "cancel");
    assert_eq!(rig.bodies(client), [r#"{"n":1}"#]);
    assert_eq!((stats(&rig).depth, stats(&rig).unacknowledged), (4, 2));
}

#[test]
fn subscription_with_a_bookmark_replays_and_consumes_nothing() {
    let mut rig = with_queue("underlying = 'jobs'");
    let client = rig.logon("a");
    rig.send(client, r#"{"c":"subscribe","cid":"1","t":"work","bm":"0"}"#);
    assert_eq!(rig.bodies(client), ["1", "2", "3"]);
    assert_eq!(stats(&rig), QueueStats { depth: 3, ..QueueStats::default() });
}

#[test]
fn full_queue_refuses_a_publish() {
    let mut rig = Rig::new("store_limit_bytes = 1\n[[topic]]\nname = 'work'\nqueue = {}");
    let client = rig.logon("a");
    assert_eq!(rig.refusal(client, r#""c":"p","t":"work""#), None);
    assert_eq!(rig.refusal(client, r#""c":"p","t":"work""#).unwrap(), "store is full");
}
