//! Logon, heartbeats, publishing and plain subscriptions.

use super::{NOTHING, Rig};
use crate::Faults;

#[test]
fn logon_ack_has_the_names_last_sequence_and_publisher_id() {
    let mut rig = Rig::new("version = '5.3.4.1.abc'");
    rig.publish("t", "1");
    let client = rig.connect();
    assert_eq!(
        rig.ask(client, r#"{"c":"logon","cid":"0","client_name":"p","mt":"json","a":"processed"}"#),
        [
            r#"{"c":"ack","a":"processed","status":"success","cid":"0","s":1,"bm":"P|1|","client_name":"p","reason":"authentication disabled","version":"5.3.4.1.abc"}"#
        ]
    );
}

#[test]
fn logon_comes_first_once_and_with_the_right_password() {
    let mut rig = Rig::new("[users]\nann = 'secret'");
    let client = rig.connect();
    let logon = |credentials| format!(r#""c":"logon","client_name":"n"{credentials}"#);
    assert_eq!(rig.refusal(client, r#""c":"subscribe","t":"t""#).unwrap(), "logon required");
    for wrong in [
        "",
        r#","user_id":"ann""#,
        r#","user_id":"ann","pw":"guess""#,
        r#","user_id":"bob","pw":"secret""#,
    ] {
        assert_eq!(rig.refusal(client, &logon(wrong)).unwrap(), "auth failure");
    }
    assert_eq!(rig.refusal(client, &logon(r#","user_id":"ann","pw":"secret""#)), None);
    assert_eq!(rig.refusal(client, &logon("")).unwrap(), "duplicate logon attempt");
    assert!(!format!("{:?}", rig.amps.commands()).contains("secret"));
}

#[test]
fn name_in_use_evicts_the_same_user_and_refuses_another() {
    let mut rig = Rig::new("");
    let [first, second, third] = [rig.connect(), rig.connect(), rig.connect()];
    let logon = |user| format!(r#""c":"logon","client_name":"n","user_id":"{user}""#);
    assert_eq!(rig.refusal(first, &logon("ann")), None);
    assert_eq!(rig.refusal(second, &logon("bob")).unwrap(), "name in use");
    assert!(rig.is_connected(first));
    assert_eq!(rig.refusal(third, &logon("ann")), None);
    assert!(!rig.is_connected(first));
}

#[test]
fn heartbeats_fill_silence_and_a_mute_client_is_dropped_two_intervals_later() {
    let mut rig = Rig::new("");
    let [mute, alive] = [rig.logon("mute"), rig.logon("alive")];
    for client in [mute, alive] {
        rig.send(client, r#"{"c":"heartbeat","opts":"start,2"}"#);
    }
    rig.wait(1999);
    assert_eq!(rig.frames(alive), NOTHING);
    rig.wait(1);
    assert_eq!(rig.frames(alive), [r#"{"c":"heartbeat"}"#]);
    assert_eq!(rig.ask(alive, r#"{"c":"heartbeat","opts":"beat"}"#), NOTHING);
    rig.wait(3999);
    assert!(rig.is_connected(mute));
    rig.wait(1);
    assert_eq!((rig.is_connected(mute), rig.is_connected(alive)), (false, true));
    assert_eq!((rig.amps.stats().mute_disconnects, rig.amps.clients()[0].beats), (1, 1));
}

#[test]
fn only_the_acks_asked_for_are_sent_even_on_failure() {
    let mut rig = Rig::new("");
    let client = rig.logon("n");
    assert_eq!(rig.ask(client, r#"{"c":"subscribe","cid":"1","t":"t","filter":"/a ="}"#), NOTHING);
    assert_eq!(
        rig.ask(client, r#"{"cmd":"subscribe","cmd_id":"1","topic":"t","f":"/a =","ack_type":"received,processed"}"#),
        [
            r#"{"c":"ack","a":"received","status":"success","cid":"1"}"#,
            r#"{"c":"ack","a":"processed","status":"failure","cid":"1","reason":"bad filter"}"#
        ]
    );
}

#[test]
fn delivery_has_the_fields_asked_for_in_the_spelling_in_force() {
    let mut rig = Rig::new("");
    let [reader, writer] = [rig.logon("r"), rig.logon("p")];
    rig.send(
        reader,
        r#"{"c":"subscribe","cid":"7","t":"t","filter":"/n > 1","opts":"timestamp,bookmark"}"#,
    );
    rig.send(writer, r#"{"c":"p","t":"t","s":1}{"n":1}"#);
    rig.send(writer, r#"{"c":"publish","t":"t","s":5,"x":"QQ=="}{"n":2}"#);
    rig.amps.set_faults(Faults { long_names: true, ..Faults::default() });
    rig.publish("t", r#"{"n":3}"#);
    assert_eq!(
        rig.frames(reader),
        [
            r#"{"c":"p","t":"t","sids":"7","bm":"P|5|","x":"QQ==","ts":"20250102T030405.000000Z","l":7}{"n":2}"#,
            r#"{"cmd":"publish","topic":"t","sids":"7","bookmark":"P|6|","timestamp":"20250102T030405.000000Z","msg_len":7}{"n":3}"#
        ]
    );
}

#[test]
fn topic_with_a_regex_character_is_an_unanchored_pattern() {
    let mut rig = Rig::new("");
    let [pattern, literal] = [rig.logon("a"), rig.logon("b")];
    rig.send(pattern, r#"{"c":"subscribe","cid":"1","t":"a.b"}"#);
    rig.send(literal, r#"{"c":"subscribe","cid":"1","t":"a.b","opts":"non_regex_topic"}"#);
    ["xa/by", "a.b", "ab"].into_iter().for_each(|topic| rig.publish(topic, topic));
    assert_eq!(rig.bodies(pattern), ["xa/by", "a.b"]);
    assert_eq!(rig.bodies(literal), ["a.b"]);
    assert_eq!(rig.refusal(pattern, r#""c":"subscribe","t":"(""#).unwrap(), "bad regex");
    assert_eq!(rig.refusal(pattern, r#""c":"p","t":"/AMPS/x""#).unwrap(), "invalid topic");
}

#[test]
fn connection_sees_only_its_own_message_type() {
    let mut rig = Rig::new("[[topic]]\nname = 'f'\nmessage_type = 'fix'");
    let [json, fix] = [rig.logon("j"), rig.connect()];
    rig.send(fix, r#"{"c":"logon","client_name":"f","mt":"fix"}"#);
    rig.send(json, r#"{"c":"subscribe","cid":"1","t":".*"}"#);
    rig.send(fix, r#"{"c":"subscribe","cid":"1","t":".*","filter":"/55 = 'A'"}"#);
    ["55=A\u{1}", "55=B\u{1}"].into_iter().for_each(|body| rig.publish("f", body));
    rig.publish("j", r#"{"55":"A"}"#);
    assert_eq!(rig.bodies(fix), ["55=A\u{1}"]);
    assert_eq!(rig.bodies(json), [r#"{"55":"A"}"#]);
}

#[test]
fn subscription_id_is_taken_until_replaced_or_unsubscribed() {
    let mut rig = Rig::new("");
    let client = rig.logon("n");
    rig.send(client, r#"{"c":"subscribe","sub_id":"s","t":"a"}"#);
    assert_eq!(
        rig.refusal(client, r#""c":"subscribe","sub_id":"s","t":"b""#).unwrap(),
        "subid in use"
    );
    rig.send(client, r#"{"c":"subscribe","sub_id":"s","t":"b","opts":"replace"}"#);
    rig.send(client, r#"{"c":"subscribe","sub_id":"s","t":"a","filter":"(","opts":"replace"}"#);
    ["a", "b"].into_iter().for_each(|topic| rig.publish(topic, topic));
    rig.send(client, r#"{"c":"unsubscribe","sub_id":"all"}"#);
    rig.publish("b", "too late");
    assert_eq!(rig.bodies(client), ["b"]);
}

#[test]
fn persisted_acks_are_conflated_and_a_repeated_sequence_is_discarded() {
    let mut rig = Rig::new("");
    let first = rig.logon("p");
    rig.send(first, r#"{"c":"p","t":"t","s":1,"a":"persisted"}a"#);
    rig.send(first, r#"{"c":"p","t":"u","s":4,"a":"persisted"}b"#);
    rig.wait(999);
    assert_eq!(rig.frames(first), NOTHING);
    rig.wait(1);
    assert_eq!(rig.frames(first), [r#"{"c":"ack","a":"persisted","status":"success","s":4}"#]);

    let second = rig.logon("p");
    assert_eq!(
        rig.ask(second, r#"{"c":"p","t":"t","s":3,"a":"persisted"}c"#),
        [r#"{"c":"ack","a":"persisted","status":"failure","s":3,"reason":"duplicate"}"#]
    );
    assert_eq!(rig.amps.journaled().len(), 2);
}

#[test]
fn topic_without_a_journal_acks_each_publish_and_keeps_no_sequence() {
    let mut rig = Rig::new("journal_undeclared = false");
    let client = rig.logon("p");
    (0..2).for_each(|_| rig.send(client, r#"{"c":"p","t":"t","s":1,"a":"persisted"}a"#));
    rig.wait(1);
    assert_eq!(rig.frames(client), [r#"{"c":"ack","a":"persisted","status":"success","s":1}"#; 2]);
    assert_eq!(
        rig.refusal(client, r#""c":"subscribe","t":"t","bm":"0""#).unwrap(),
        "invalid topic"
    );
}

#[test]
fn held_persisted_acks_come_once_released() {
    let mut rig = Rig::new("");
    rig.amps.set_faults(Faults { hold_persisted: true, ..Faults::default() });
    let client = rig.logon("p");
    rig.send(client, r#"{"c":"p","t":"t","s":1,"a":"persisted"}a"#);
    rig.wait(60_000);
    assert_eq!(rig.frames(client), NOTHING);
    rig.amps.set_faults(Faults::default());
    rig.wait(1);
    assert_eq!(rig.frames(client), [r#"{"c":"ack","a":"persisted","status":"success","s":1}"#]);
}

#[test]
fn slow_plain_subscriber_is_dropped_but_a_slow_replay_waits() {
    let mut rig = Rig::new("slow_client_bytes = 2000");
    let [plain, replay] = [rig.logon("a"), rig.logon("b")];
    rig.send(plain, r#"{"c":"subscribe","cid":"1","t":"t"}"#);
    rig.send(replay, r#"{"c":"subscribe","cid":"1","t":"t","bm":"0"}"#);
    (0..100).for_each(|_| rig.publish("t", "0123456789"));
    assert_eq!((rig.is_connected(plain), rig.amps.stats().slow_disconnects), (false, 1));
    assert_eq!(rig.bodies(replay).len(), 100);
}
