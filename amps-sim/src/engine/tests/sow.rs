//! SOW queries, `oof`, deltas, aggregation and conflation.

use super::{NOTHING, Rig};

const CONFIG: &str = "
[[topic]]
name = 'book'
key = ['/id']

[[topic]]
name = 'keyed'
key = []
expiration = '10s'
";

fn with_book(rows: &[&str]) -> (Rig, u64) {
    let mut rig = Rig::new(CONFIG);
    rows.iter().for_each(|row| rig.publish("book", row));
    let client = rig.logon("reader");
    (rig, client)
}

#[test]
fn query_result_comes_in_batches_between_group_frames() {
    let (mut rig, client) = with_book(&[]);
    for (key, body) in [("A", "old"), ("A", "a"), ("B", "bb"), ("C", "")] {
        rig.send(client, &format!(r#"{{"c":"p","t":"keyed","k":"{key}"}}{body}"#));
    }
    assert_eq!(
        rig.ask(
            client,
            r#"{"c":"sow","cid":"9","t":"keyed","bs":2,"a":"processed,completed,stats"}"#
        ),
        [
            r#"{"c":"ack","a":"processed","status":"success","cid":"9"}"#,
            r#"{"c":"group_begin","query_id":"9"}"#,
            r#"{"c":"sow","t":"keyed","query_id":"9","bs":2,"gseq":1}{"l":1,"k":"A"}a{"l":2,"k":"B"}bb"#,
            r#"{"c":"sow","t":"keyed","query_id":"9","bs":1,"gseq":2}{"l":0,"k":"C"}"#,
            r#"{"c":"group_end","query_id":"9"}"#,
            r#"{"c":"ack","a":"stats","status":"success","cid":"9","matches":3,"records_returned":3}"#,
            r#"{"c":"ack","a":"completed","status":"success","cid":"9"}"#,
        ]
    );
    rig.send(client, r#"{"c":"sow","t":"keyed","sow_keys":"B,Z"}"#);
    assert_eq!(rig.bodies(client), ["bb"]);
}

#[test]
fn query_is_filtered_sorted_paged_and_cut_down() {
    let (mut rig, client) = with_book(&[
        r#"{"id":1,"v":9}"#,
        r#"{"id":2,"v":10}"#,
        r#"{"id":3,"v":9}"#,
        r#"{"id":4,"v":8}"#,
        r#"{"id":5,"v":99}"#,
    ]);
    rig.send(client, r#"{"c":"sow","t":"book","filter":"/id < 5","orderby":"/v DESC,/id","opts":"top_n=2,skip_n=1,select=[-/v]"}"#);
    assert_eq!(rig.bodies(client), [r#"{"id":1}"#, r#"{"id":3}"#]);
}

#[test]
fn topic_without_a_sow_fails_a_query_but_gives_a_subscriber_an_empty_group() {
    let (mut rig, client) = with_book(&[]);
    assert_eq!(rig.refusal(client, r#""c":"sow","t":"plain""#).unwrap(), "invalid topic");
    assert_eq!(
        rig.ask(client, r#"{"c":"sow_and_subscribe","cid":"1","t":"plain"}"#),
        [r#"{"c":"group_begin","query_id":"1"}"#, r#"{"c":"group_end","query_id":"1"}"#]
    );
}

#[test]
fn combinations_that_amps_forbids_are_refused() {
    let (mut rig, client) = with_book(&[]);
    for fields in [
        r#""c":"sow","t":"book","bs":10001"#,
        r#""c":"sow","t":"book","opts":"skip_n=1""#,
        r#""c":"sow","t":"book","opts":"projection=[/id]""#,
        r#""c":"sow","t":"bo.k","opts":"projection=[/id],grouping=[/id]""#,
        r#""c":"sow","t":"book","opts":"projection=[/id],grouping=[/id],select=[-/]""#,
        r#""c":"subscribe","t":"book","opts":"projection=[/id],grouping=[/id]""#,
        r#""c":"subscribe","t":"plain","opts":"conflation=1s""#,
        r#""c":"subscribe","t":"book","bm":"0","opts":"live,rate=1""#,
        r#""c":"delta_subscribe","t":"book","bm":"0""#,
        r#""c":"sow_and_subscribe","t":"book","bm":"0""#,
        r#""c":"p","t":"book""#,
    ] {
        assert!(rig.refusal(client, fields).is_some(), "{fields}");
    }
    assert_eq!(rig.amps.clients()[0].subscriptions, NOTHING);
}

#[test]
fn oof_says_why_a_record_that_the_subscriber_has_is_gone() {
    let (mut rig, client) =
        with_book(&[r#"{"id":1,"v":1}"#, r#"{"id":2,"v":1}"#, r#"{"id":3,"v":0}"#]);
    let unasked = rig.logon("unasked");
    rig.ask(
        client,
        r#"{"c":"sow_and_subscribe","cid":"1","t":"book","filter":"/v = 1","opts":"oof"}"#,
    );
    rig.ask(unasked, r#"{"c":"sow_and_subscribe","cid":"1","t":"book","filter":"/v = 1"}"#);
    rig.publish("book", r#"{"id":1,"v":2}"#);
    rig.publish("book", r#"{"id":1,"v":3}"#);
    rig.send(client, r#"{"c":"sow_delete","t":"book","filter":"/id > 1"}"#);
    assert_eq!(rig.bodies(client), [r#"match {"id":1,"v":2}"#, r#"deleted {"id":2,"v":1}"#]);
    assert_eq!(rig.frames(unasked), NOTHING);
    rig.send(client, r#"{"c":"sow_delete","t":"book"}{"id":1}"#);
    assert_eq!(rig.amps.sow_records("book"), []);
}

#[test]
fn record_expires_after_its_own_lifetime_or_the_topics() {
    let (mut rig, client) = with_book(&[]);
    rig.send(client, r#"{"c":"subscribe","cid":"1","t":"keyed","opts":"oof"}"#);
    rig.send(client, r#"{"c":"p","t":"keyed","k":"A","e":1}a"#);
    rig.ask(client, r#"{"c":"p","t":"keyed","k":"B"}b"#);
    rig.wait(1000);
    assert_eq!(
        rig.frames(client),
        [r#"{"c":"oof","t":"keyed","sids":"1","k":"A","reason":"expired"}a"#]
    );
    rig.wait(9000);
    assert_eq!(rig.bodies(client), ["expired b"]);
}

#[test]
fn delta_subscriber_gets_key_fields_and_what_changed() {
    let (mut rig, client) = with_book(&[r#"{"a":{"x":1,"y":1},"id":1,"b":1}"#]);
    let terse = rig.logon("terse");
    rig.ask(client, r#"{"c":"sow_and_delta_subscribe","cid":"1","t":"book"}"#);
    rig.ask(terse, r#"{"c":"delta_subscribe","cid":"1","t":"book","opts":"no_empties"}"#);
    (0..2)
        .for_each(|_| rig.send(client, r#"{"c":"delta_publish","t":"book"}{"id":1,"a":{"y":2}}"#));
    rig.publish("book", r#"{"id":2,"b":5}"#);
    assert_eq!(rig.bodies(client), [r#"{"id":1,"a":{"y":2}}"#, r#"{"id":1}"#, r#"{"id":2,"b":5}"#]);
    assert_eq!(rig.bodies(terse), [r#"{"id":1,"a":{"y":2}}"#, r#"{"id":2,"b":5}"#]);
    rig.send(client, r#"{"c":"sow","t":"book","filter":"/id = 1"}"#);
    assert_eq!(rig.bodies(client), [r#"{"a":{"x":1,"y":2},"id":1,"b":1}"#]);
}

#[test]
fn groups_follow_their_rows_and_an_emptied_one_goes_out_of_focus() {
    let (mut rig, client) = with_book(&[
        r#"{"id":1,"s":"A","px":1,"q":10}"#,
        r#"{"id":2,"s":"A","px":2,"q":10}"#,
        r#"{"id":3,"s":"A","px":50,"q":0}"#,
    ]);
    rig.send(client, r#"{"c":"sow_and_subscribe","cid":"1","t":"book","filter":"/q > 0","opts":"oof,projection=[/s,avg(/px*/q) as /avg],grouping=[/s]"}"#);
    assert_eq!(rig.bodies(client), [r#"{"s":"A","avg":15.0}"#]);
    rig.publish("book", r#"{"id":2,"s":"B","px":3,"q":10}"#);
    assert_eq!(rig.bodies(client), [r#"{"s":"A","avg":10.0}"#, r#"{"s":"B","avg":30.0}"#]);
    rig.publish("book", r#"{"id":1,"s":"A","px":1,"q":0}"#);
    assert_eq!(rig.bodies(client), [r#"deleted {"s":"A","avg":10.0}"#]);
}

#[test]
fn conflation_spares_the_snapshot_and_then_sends_each_keys_last_update() {
    let (mut rig, plain) = with_book(&[r#"{"id":1,"v":1}"#]);
    let summed = rig.logon("summed");
    rig.send(plain, r#"{"c":"sow_and_subscribe","cid":"1","t":"book","opts":"conflation=1s,oof"}"#);
    rig.send(summed, r#"{"c":"sow_and_subscribe","cid":"1","t":"book","opts":"conflation=1s,projection=[SUM(/v) AS /sum],grouping=[/none]"}"#);
    [r#"{"id":1,"v":2}"#, r#"{"id":2,"v":4}"#, r#"{"id":3,"v":8}"#, r#"{"id":1,"v":3}"#]
        .into_iter()
        .for_each(|row| rig.publish("book", row));
    rig.amps.delete_where("book", "/id = 3", rig.now.time).unwrap();
    rig.wait(999);
    assert_eq!(rig.bodies(plain), [r#"{"id":1,"v":1}"#]);
    assert_eq!(rig.bodies(summed), [r#"{"sum":1}"#]);
    rig.wait(1);
    assert_eq!(rig.bodies(plain), [r#"{"id":1,"v":3}"#, r#"{"id":2,"v":4}"#]);
    assert_eq!(rig.bodies(summed), [r#"{"sum":7}"#]);
}

#[test]
fn large_snapshot_does_not_make_its_reader_slow() {
    let mut rig = Rig::new(&format!("slow_client_bytes = 500\n{CONFIG}"));
    (0..100).for_each(|id| rig.publish("book", &format!(r#"{{"id":{id}}}"#)));
    let client = rig.logon("reader");
    rig.send(client, r#"{"c":"sow","t":"book"}"#);
    assert_eq!(rig.bodies(client).len(), 100);
    (0..2).for_each(|_| rig.send(client, r#"{"c":"sow","t":"book"}"#));
    assert!(!rig.is_connected(client));
}
