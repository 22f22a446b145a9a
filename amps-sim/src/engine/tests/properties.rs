//! What must hold after any run of commands.

use std::collections::BTreeMap;

use amps_proto::{Field, Message};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{P, Rig};

const CONFIG: &str = "
slow_client_bytes = 2000

[[topic]]
name = 'book'
key = ['/id']
expiration = '3s'

[[topic]]
name = 'work'
queue = { max_backlog = 3, lease = '2s', max_cancels = 1 }
";

const COMMANDS: &[&str] = &[
    "logon",
    "heartbeat",
    "p",
    "p",
    "delta_publish",
    "flush",
    "subscribe",
    "subscribe",
    "delta_subscribe",
    "sow",
    "sow_and_subscribe",
    "sow_and_delta_subscribe",
    "unsubscribe",
    "sow_delete",
    "sow_delete",
    "oof",
];

const FIELDS: &[&str] = &[
    r#""client_name":"p""#,
    r#""sub_id":"all""#,
    r#""cid":"1""#,
    r#""a":"received,processed,completed,persisted,stats""#,
    r#""s":18446744073709551615"#,
    r#""e":18446744073709551615"#,
    r#""bs":0"#,
    r#""bm":"0""#,
    r#""bm":"0|1|""#,
    r#""bm":"P|1|,P|2|,P|3|""#,
    r#""bm":"[P|2|:99991230T000000]""#,
    r#""filter":"/id / 0 IS NAN""#,
    r#""orderby":"/id DESC""#,
    r#""opts":"start,4294967295""#,
    r#""opts":"cancel,replace,oof,max_backlog=2""#,
    r#""opts":"pause""#,
    r#""opts":"rate=0.000000001""#,
    r#""opts":"conflation=99999999999d,conflation_key=[/id]""#,
    r#""opts":"oof,projection=[MAX(/id) AS /a/b,/id],grouping=[/v],conflation=auto""#,
];

const BODIES: &[&str] = &["", "[1]", r#"{"id":1}"#, r#"{"id":[2,{}],"v":"x"}"#];

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn queue_accounts_for_every_message_whatever_clients_send(
        steps in vec((0..2_usize, select(COMMANDS), select(&["book", "work", "work", ".*"][..]), vec(select(FIELDS), 0..3), select(BODIES), 0..1500_u64), 0..60),
    ) {
        let mut rig = Rig::new(CONFIG);
        let clients = [rig.logon("a"), rig.logon("b")];
        (0..3).for_each(|_| rig.publish("work", "{}"));
        for (client, command, topic, fields, body, millis) in steps {
            let fields = fields.join(",").replace("P|", &format!("{P}|"));
            for frame in rig.ask(clients[client], &format!(r#"{{"c":"{command}","t":"{topic}",{fields}}}{body}"#)) {
                prop_assert!(Message::parse(frame.as_bytes()).is_ok(), "{}", frame);
            }
            rig.wait(millis);
        }
        rig.amps.disconnect_all();
        let published = rig.amps.journaled().iter().filter(|stored| stored.topic == "work").count() as u64;
        let (_, queue) = rig.amps.queues().next().unwrap();
        prop_assert_eq!((queue.depth as u64 + queue.acknowledged + queue.discarded, queue.unacknowledged), (published, 0));
    }

    #[test]
    fn subscriber_that_applies_every_frame_ends_with_what_a_new_query_gives(
        options in select(&["", "conflation=1s", "projection=[/g,SUM(/v) AS /s],grouping=[/g]", "projection=[COUNT(/v) AS /n],grouping=[/g],conflation=700ms"][..]),
        updates in vec((0..6_u8, 0..3_u8, 0..4_u8, 0..900_u64), 0..40),
        joins_at in 0..10_usize,
    ) {
        let mut rig = Rig::new(&CONFIG.replace("2000", "1000000").replace("3s", "1h"));
        let [early, late] = [rig.logon("early"), rig.logon("late")];
        let query = format!(r#"{{"c":"sow_and_subscribe","cid":"1","t":"book","filter":"/v > 1","opts":"oof,{options}"}}"#);
        for (step, (id, group, value, millis)) in updates.into_iter().enumerate() {
            if step == joins_at {
                rig.send(early, &query);
            }
            match value {
                0 => rig.send(late, &format!(r#"{{"c":"sow_delete","t":"book"}}{{"id":{id}}}"#)),
                _ => rig.publish("book", &format!(r#"{{"id":{id},"g":{group},"v":{value}}}"#)),
            }
            rig.wait(millis);
        }
        rig.wait(1000);
        prop_assert_eq!(mirror(rig.ask(early, &query)), mirror(rig.ask(late, &query)));
    }
}

/// The records that a client holds, by key, after these frames.
fn mirror(frames: Vec<String>) -> BTreeMap<String, Vec<u8>> {
    let mut held = BTreeMap::new();
    let key = |message: &Message<'_>| message.text(Field::SowKey).unwrap().into_owned();
    for message in frames.iter().map(|frame| Message::parse(frame.as_bytes()).unwrap()) {
        match message.command().name() {
            "sow" => held.extend(
                message
                    .into_records()
                    .flatten()
                    .map(|record| (key(&record), record.body().to_vec())),
            ),
            "publish" => held.extend([(key(&message), message.body().to_vec())]),
            "oof" => {
                assert!(held.remove(&key(&message)).is_some(), "an oof for a record never sent")
            }
            _ => {}
        }
    }
    held
}
