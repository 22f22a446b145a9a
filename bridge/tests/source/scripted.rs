//! The task against frames written out literally from the protocol's description. The simulator
//! shares our codec, so a misreading common to both would not show against it.

use bridge::source::Guarantee;
use serde_json::{Value, json};

use crate::peer::{ACCEPTED, Peer, listen};
use crate::rig::{LOGGED, MEMORY, Rig, Settings, Stored};

fn values(rig: &Rig) -> Vec<String> {
    rig.records("orders").iter().map(Stored::text).collect()
}

#[tokio::test]
async fn a_replay_is_asked_for_resumed_and_rid_of_repeats() {
    let (listener, rig) = listen(&[LOGGED, &[("filter", r#"/desk = "a""#)]]).await;
    let (mut peer, subscription) = Peer::accept(&listener, "5.3.4.0.1234.abcdef").await;
    let expected = json!({"c": "subscribe", "cid": "s1", "sub_id": "s1", "t": "orders", "bm": "0",
        "filter": "/desk = \"a\"", "opts": "timestamp", "a": "processed,completed,persisted"});
    assert_eq!(subscription, expected);
    peer.send(&[
        ACCEPTED,
        r#"{"c":"p","t":"orders","sids":"s1","ts":"20250102T030405.000006Z","bm":"18446744073709551615|13|"}one"#,
        r#"{"c":"heartbeat"}"#,
        r#"{ "bookmark": "91|4|", "new_field": "}", "cmd": "publish", "topic": "orders", "sids": "s0,s1", "msg_len": "3" }two"#,
        r#"{"c":"some_later_command"}"#,
        r#"{"c":"ack","cid":"s1","sub_id":"s1","a":"completed","status":"success","bm":"91|4|"}"#,
    ])
    .await;
    rig.until_stored("orders", 2).await;
    drop(peer);

    let (mut peer, subscription) = Peer::accept(&listener, "5.3.5.12.abc").await;
    assert!(
        subscription["bm"].as_str().unwrap().split(',').any(|entry| entry == "91|4|"),
        "{subscription}"
    );
    assert_eq!(subscription["opts"], "timestamp,bookmark_not_found=fail");
    peer.send(&[
        ACCEPTED,
        r#"{"c":"p","t":"orders","sids":"s1","bm":"18446744073709551615|13|"}one"#,
        r#"{"c":"p","t":"orders","sids":"s1","bm":"91|4|"}two"#,
        r#"{"c":"p","t":"orders","sids":"s1","bm":"91|9007199254740993|"}three"#,
    ])
    .await;
    rig.until_stored("orders", 3).await;
    rig.stop().await;
    assert_eq!(values(&rig), ["one", "two", "three"]);
    assert_eq!(rig.status().counters.duplicates, 2);
    assert_eq!(rig.status().bookmark.as_deref(), Some("91|9007199254740993|"));
}

#[tokio::test]
async fn a_quiet_subscription_resumes_from_the_last_persisted_point() {
    let (listener, rig) = listen(&[LOGGED]).await;
    let (mut peer, _) = Peer::accept(&listener, "5.3.4").await;
    let completed = r#"{"c":"ack","cid":"s1","a":"completed","status":"success","bm":"77|13|"}"#;
    peer.send(&[ACCEPTED, r#"{"c":"p","t":"orders","sids":"s1","bm":"77|13|"}one"#, completed])
        .await;
    rig.until_checkpointed("77|13|".parse().unwrap()).await;
    let persisted =
        r#"{"c":"ack","sub_id":"s1","a":"persisted","status":"success","bm":"55|900|"}"#;
    peer.send(&[persisted]).await;
    drop(peer);
    let (mut peer, subscription) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(subscription["bm"], "55|900|");

    // Until the replay has caught up, such an ack may name the far end of the transaction log.
    peer.send(&[ACCEPTED, &persisted.replace("55|900|", "55|5000|")]).await;
    drop(peer);
    assert_eq!(Peer::accept(&listener, "5.3.4").await.1["bm"], "55|900|");
}

#[tokio::test]
async fn a_refusal_that_only_sounds_like_a_lost_position_leaves_the_position_alone() {
    let (listener, mut rig) = listen(&[LOGGED]).await;
    let (mut peer, _) = Peer::accept(&listener, "5.3.5").await;
    peer.send(&[ACCEPTED, r#"{"c":"p","t":"orders","sids":"s1","bm":"77|13|"}one"#]).await;
    drop(peer);
    for asked in ["77|13|", "0"] {
        let (mut peer, subscription) = Peer::accept(&listener, "5.3.5").await;
        assert_eq!(subscription["bm"], asked);
        peer.send(&[
            r#"{"c":"ack","cid":"s1","a":"processed","status":"failure","reason":"topic not found"}"#,
        ])
        .await;
        peer.expect_hang_up().await;
    }
    assert!(rig.failure().await.contains("topic not found"));
    rig.start();
    assert_eq!(Peer::accept(&listener, "5.3.5").await.1["bm"], "77|13|");
}

#[tokio::test]
async fn a_delivery_may_overtake_the_ack_of_its_subscription() {
    let (listener, mut rig) = listen(&[LOGGED, &[("bookmark", "NOW")]]).await;
    let (mut peer, subscription) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(subscription["bm"], "0|1|");
    peer.send(&[r#"{"c":"p","t":"orders","sids":"s1","ts":"20250102T030405.5Z","bm":"7|1|"}one"#])
        .await;
    rig.until_stored("orders", 1).await;
    rig.kill().await;
    rig.start();
    // Whether or not a checkpoint has the message yet, the new subscription leaves no gap after it.
    let bookmark = Peer::accept(&listener, "5.3.4").await.1["bm"].take();
    assert!(bookmark == "20250102T030405Z" || bookmark == "7|1|", "{bookmark}");
}

#[tokio::test]
async fn bookmarks_that_are_not_two_numbers_are_resumed_from_and_only_at_least_once() {
    let (listener, rig) = listen(&[LOGGED]).await;
    let (mut peer, _) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(rig.status().guarantee, Guarantee::ExactlyOnce);
    let delivery = r#"{"c":"p","t":"orders","sub_id":"s1","bm":"1735787045000006|1|7|"}one"#;
    peer.send(&[ACCEPTED, delivery, delivery]).await;
    rig.until_stored("orders", 2).await;
    assert_eq!(rig.status().guarantee, Guarantee::AtLeastOnce);
    drop(peer);
    assert_eq!(Peer::accept(&listener, "5.3.4").await.1["bm"], "1735787045000006|1|7|");
}

#[tokio::test]
async fn a_snapshot_in_batches_and_its_updates_become_keyed_records() {
    let settings: Settings = &[
        ("command", "sow_and_subscribe"),
        ("subscriptionId", "5"),
        ("keyField", "sowKey"),
        ("oofAsTombstone", "true"),
        ("eventHeaders", "commandHeader,correlationId"),
    ];
    let (listener, rig) = listen(&[settings]).await;
    let (mut peer, query) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(
        json!([query["c"], query["query_id"], query["opts"]]),
        json!(["sow_and_subscribe", "5", "oof"])
    );
    peer.send(&[
        r#"{"c":"ack","cid":"5","a":"processed","status":"success"}"#,
        r#"{"c":"group_begin","query_id":"5"}"#,
        r#"{"c":"sow","t":"orders","query_id":"5","bs":2}{"k":"11","x":"YQ==","l":19}{"sym":"A","avg":2}{"k":"12","l":19}{"sym":"B","avg":3}"#,
        r#"{"c":"group_end","query_id":"5"}"#,
        r#"{"c":"p","t":"orders","sids":"5","k":"11"}{"sym":"A","avg":4}"#,
        r#"{"c":"oof","t":"orders","sids":"5","k":"12","reason":"deleted"}{"sym":"B","avg":3}"#,
    ])
    .await;
    rig.until_stored("orders", 4).await;
    let summary = |it: &Stored| {
        let value = it.value.as_ref().map(|_| it.text());
        json!([it.key, value, it.header("commandHeader"), it.header("correlationId")])
    };
    let expected = [
        json!(["11", r#"{"sym":"A","avg":2}"#, "sow", "YQ=="]),
        json!(["12", r#"{"sym":"B","avg":3}"#, "sow", null]),
        json!(["11", r#"{"sym":"A","avg":4}"#, "publish", null]),
        json!(["12", null, "oof", null]),
    ];
    assert_eq!(rig.records("orders").iter().map(summary).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_sow_frame_that_waits_for_a_topic_goes_on_where_it_stopped() {
    let (listener, rig) = listen(&[&[("command", "sow"), ("subscriptionId", "5")]]).await;
    let (mut peer, _) = Peer::accept(&listener, "5.3.4").await;
    let frame = r#"{"c":"sow","t":"orders","query_id":"5"}{"l":1}a{"t":"fills","l":1}b{"l":1}c"#;
    peer.send(&[frame, r#"{"c":"group_end","query_id":"5"}"#]).await;
    rig.until_stored("orders", 2).await;
    rig.stop().await;
    assert_eq!((values(&rig), rig.count("fills")), (vec!["a".into(), "c".into()], 1));
}

#[tokio::test]
async fn queue_messages_are_acknowledged_by_sow_delete_and_again_if_no_answer_came() {
    let (listener, rig) =
        listen(&[&[("isQueue", "Y"), ("maxBacklog", "100"), ("subscriptionId", "s1")]]).await;
    let (mut peer, subscription) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(
        (&subscription["opts"], &subscription["bm"]),
        (&json!("max_backlog=100"), &Value::Null)
    );
    let delivery =
        r#"{"c":"p","t":"orders","sids":"s1","bm":"77|2|","lp":"20250102T030505.000000Z"}job"#;
    peer.send(&[
        r#"{"c":"ack","cid":"s1","a":"processed","status":"success","opts":"max_backlog=50"}"#,
        delivery,
    ])
    .await;
    let ack = peer.receive().await;
    let expected = json!(["sow_delete", "orders", "77|2|", "persisted"]);
    assert_eq!(json!([ack["c"], ack["t"], ack["bm"], ack["a"]]), expected);
    drop(peer);

    // The logon's answer has not counted the first ack, which the server may yet come to.
    let (mut peer, _) = Peer::accept(&listener, "5.3.4").await;
    let again = peer.receive().await;
    assert_eq!(json!([ack["s"], again["s"], again["bm"]]), json!([42, 43, "77|2|"]));
    peer.send(&[ACCEPTED, delivery]).await;
    let ack = peer.receive().await;
    assert_eq!(ack["bm"], "77|2|");
    assert_eq!(values(&rig), ["job"]);

    // A conflated answer has no command id, only the highest sequence number.
    peer.send(&[&format!(r#"{{"c":"ack","a":"persisted","status":"success","s":{}}}"#, ack["s"])])
        .await;
    rig.until("the ack to be forgotten", |rig| {
        rig.hurry();
        let checkpoint = rig.checkpoint();
        checkpoint["writing"]["offsets"]["orders"][0] == 1 && checkpoint["held"].is_null()
    })
    .await;
}

#[tokio::test]
async fn bytes_that_are_no_frame_cost_only_the_connection() {
    let (listener, rig) = listen(&[MEMORY]).await;
    let (mut peer, _) = Peer::accept(&listener, "5.3.4").await;
    peer.send(&[ACCEPTED, r#"{"c":"p","t":"orders","sids":"s1","bm":"7|1|"}one"#, "8=FIX.4.4"])
        .await;
    let (mut peer, subscription) = Peer::accept(&listener, "5.3.4").await;
    assert_eq!(subscription["bm"], "7|1|");
    assert!(rig.status().last_error.unwrap().contains("malformed"));
    peer.send(&[ACCEPTED, r#"{"c":"p","t":"orders","sids":"s1","bm":"7|2|"}two"#]).await;
    rig.until_stored("orders", 2).await;
    assert_eq!(values(&rig), ["one", "two"]);
}
