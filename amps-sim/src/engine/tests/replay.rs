//! Bookmark subscriptions.

use super::{NOTHING, P, Q, Rig};

/// A log of `p1 q1 p2 q2`, a second apart from 03:04:05.
fn with_log(config: &str) -> Rig {
    let mut rig = Rig::new(config);
    for body in ["p1", "q1", "p2", "q2"] {
        rig.amps.publish_as((&body[..1], 0), "t", body.as_bytes(), rig.now.time).unwrap();
        rig.wait(1000);
    }
    rig
}

fn subscribe(rig: &mut Rig, bookmark: &str, options: &str) -> u64 {
    let client = rig.logon("reader");
    let bookmark = bookmark.replace('P', P).replace('Q', Q);
    rig.send(client, &format!(r#"{{"c":"subscribe","cid":"s","t":"t","bm":"{bookmark}","opts":"{options}","a":"completed,persisted"}}"#));
    client
}

fn replayed(rig: &mut Rig, bookmark: &str, options: &str) -> String {
    let client = subscribe(rig, bookmark, options);
    rig.bodies(client).join(" ")
}

#[test]
fn replay_completes_then_goes_live_and_persisted_acks_cover_other_topics() {
    let mut rig = with_log("");
    let client = subscribe(&mut rig, "P|2|", "");
    rig.wait(5000);
    rig.publish("t", "p3");
    rig.publish("other", "p4");
    assert_eq!(
        rig.frames(client),
        [
            r#"{"c":"p","t":"t","sids":"s","bm":"Q|2|","l":2}q2"#,
            r#"{"c":"ack","a":"completed","status":"success","cid":"s","sub_id":"s","bm":"Q|2|"}"#,
            r#"{"c":"p","t":"t","sids":"s","bm":"P|3|","l":2}p3"#,
        ]
    );
    // The ack must not name this one, which the subscriber has not been sent yet.
    rig.publish("t", "p5");
    rig.wait(1000);
    assert_eq!(
        rig.frames(client)[0],
        r#"{"c":"ack","a":"persisted","status":"success","sub_id":"s","bm":"P|4|"}"#
    );
}

#[test]
fn each_form_of_bookmark_starts_where_it_should() {
    let mut rig = with_log("");
    for (bookmark, expected) in [
        ("0", "p1 q1 p2 q2"),
        ("0|1|", ""),
        ("Q|1|", "p2 q2"),
        ("Q|2|,P|1|", "q1 p2 q2"),
        ("5|5|,P|2|", "q2"),
        ("5|5|", ""),
        ("20250102T030407Z", "p2 q2"),
        ("19990101T000000", "p1 q1 p2 q2"),
        ("P|2|,20250102T030406", "q1 p2 q2"),
        ("[Q|1|:Q|2|)", "q1 p2"),
        ("(Q|1|:Q|2|]", "p2 q2"),
        ("[0:P|1|,Q|1|]", "p1 q1"),
        ("[20250102T030406:20250102T030408)", "q1 p2"),
    ] {
        assert_eq!(replayed(&mut rig, bookmark, ""), expected, "{bookmark}");
    }
}

#[test]
fn nothing_follows_the_end_of_a_range() {
    let mut rig = with_log("");
    let client = subscribe(&mut rig, "[0|1|:20250102T030410)", "");
    rig.publish("t", "inside");
    assert_eq!(rig.frames(client).len(), 1);
    rig.wait(1000);
    assert!(rig.frames(client)[0].contains("completed"));
    rig.publish("t", "outside");
    rig.wait(5000);
    assert_eq!(rig.frames(client), NOTHING);
}

#[test]
fn bookmark_not_found_is_honoured_only_by_a_version_that_has_it() {
    let fail = r#""c":"subscribe","t":"t","bm":"5|5|","opts":"bookmark_not_found=fail""#;
    let mut modern = with_log("");
    assert_eq!(replayed(&mut modern, "5|5|", "bookmark_not_found=epoch"), "p1 q1 p2 q2");
    assert_eq!(replayed(&mut modern, "5|5|,P|2|", "bookmark_not_found=fail"), "q2");
    for (config, refusal) in [
        ("", Some("invalid bookmark")),
        ("version = '5.3.4'", None),
        ("version = '5.3.4'\nrefuse_unknown_options = true", Some("invalid options")),
    ] {
        let mut rig = with_log(config);
        let client = rig.logon("n");
        assert_eq!(rig.refusal(client, fail).as_deref(), refusal, "{config}");
    }
}

#[test]
fn trimmed_messages_are_no_longer_found() {
    let mut rig = with_log("");
    rig.amps.trim_journal(2);
    assert_eq!(replayed(&mut rig, "0", ""), "p2 q2");
    assert_eq!(replayed(&mut rig, "Q|1|", ""), "");
    assert_eq!(replayed(&mut rig, "P|2|", ""), "q2");
}

#[test]
fn full_log_drops_its_oldest_messages() {
    let mut rig = Rig::new("store_limit_bytes = 25000");
    (0..10).for_each(|digit| rig.publish("t", &digit.to_string().repeat(10_000)));
    assert_eq!(rig.amps.journaled().iter().map(|stored| stored.body[0]).collect::<Vec<_>>(), b"89");
}

#[test]
fn rebuilt_log_reuses_bookmarks_for_other_messages() {
    let mut rig = with_log("");
    rig.amps.rebuild_journal();
    ["new1", "new2"].into_iter().for_each(|body| rig.publish("t", body));
    assert_eq!(replayed(&mut rig, "P|1|", ""), "new2");
}

#[test]
fn unsequenced_publishes_are_numbered_under_another_id() {
    let mut rig = Rig::new("");
    let client = rig.logon("p");
    (0..2).for_each(|_| rig.send(client, r#"{"c":"p","t":"t"}same"#));
    let bookmarks: Vec<_> =
        rig.amps.journaled().iter().map(|stored| stored.bookmark.unwrap()).collect();
    assert_eq!(bookmarks.iter().map(|bookmark| bookmark.sequence).collect::<Vec<_>>(), [1, 2]);
    assert_ne!(bookmarks[0].publisher.to_string(), P);
}

#[test]
fn rate_paces_a_replay() {
    for (options, millis) in
        [("rate=20", 50), ("rate=0.1KB", 20), ("rate=10X", 100), ("rate=1X,rate_max_gap=30ms", 30)]
    {
        let mut rig = with_log("");
        let client = subscribe(&mut rig, "0", options);
        assert_eq!(rig.bodies(client), ["p1"], "{options}");
        rig.wait(millis - 1);
        assert_eq!(rig.bodies(client), NOTHING, "{options}");
        rig.wait(1);
        assert_eq!(rig.bodies(client), ["q1"], "{options}");
    }
}

#[test]
fn paused_replay_waits_to_be_resumed() {
    let mut rig = with_log("");
    let client = subscribe(&mut rig, "P|2|", "pause");
    assert_eq!(rig.frames(client), NOTHING);
    rig.send(client, r#"{"c":"subscribe","sub_id":"s","opts":"resume"}"#);
    assert_eq!(rig.bodies(client), ["q2"]);
}

#[test]
fn conflated_delivery_has_the_last_body_and_the_first_bookmark() {
    let mut rig = Rig::new("");
    let client = subscribe(&mut rig, "0", "conflation=500ms,conflation_key=[/k]");
    [r#"{"k":1,"v":1}"#, r#"{"k":1,"v":2}"#].into_iter().for_each(|body| rig.publish("t", body));
    assert_eq!(rig.bodies(client), NOTHING);
    rig.wait(500);
    assert_eq!(
        rig.frames(client),
        [r#"{"c":"p","t":"t","sids":"s","bm":"P|1|","l":13}{"k":1,"v":2}"#]
    );
}
