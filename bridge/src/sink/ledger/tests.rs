use std::collections::HashMap;

use super::*;
use crate::sink::flight::{Flight, Verdict};

const ID: TopicId = TopicId::from_bytes([7; 16]);
const WINDOW: i64 = 20;

fn at(index: u32) -> PartitionId {
    PartitionId::new("t", index)
}

fn cursor(index: u32, offset: i64) -> Cursor {
    Cursor { partition: at(index), topic_id: ID, offset }
}

fn save(ledger: &mut Ledger, disk: &mut Entries) {
    let changes = ledger.take_changes();
    for (key, value) in changes.values.clone() {
        match value {
            Some(value) => disk.insert(key, value),
            None => disk.remove(&key),
        };
    }
    ledger.saved(changes);
}

/// Offsets 5 to 14 of partition 0 have the numbers 101 to 110 of the lane `a`.
fn planned() -> (Ledger, Entries) {
    let (mut ledger, mut disk) = (Ledger::default(), Entries::new());
    ledger.seek(cursor(0, 5));
    ledger.greet("a", 100);
    ledger.plan("a", &[(at(0), 15)], WINDOW);
    assert_eq!(ledger.work("a", 0), None, "nothing is sent before it is saved");
    save(&mut ledger, &mut disk);
    (ledger, disk)
}

#[test]
fn format_1_is_written_and_read_byte_for_byte() {
    let (mut ledger, mut disk) = planned();
    ledger.refuse("a", 104);
    ledger.settle("a", 103, 102);
    ledger.recall_from("a", 109);
    save(&mut ledger, &mut disk);
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let records: Vec<_> = disk.iter().map(|(k, v)| text(&k.to_json("s")) + &text(v)).collect();
    assert_eq!(
        records,
        [
            r#"{"sink":"s","topic":"t","partition":0}{"version":1,"topic_id":"BwcHBwcHBwcHBwcHBwcHBw","next":15,"owed":[[13,15]],"suspect":false}"#,
            r#"{"sink":"s","client":"a"}{"version":1,"last":110,"persisted":102,"spans":[[103,["t",0,7,8]],[105,["t",0,9,13]]],"refused":[["t",0,8,9]]}"#,
        ]
    );
    assert!(disk.keys().all(|key| Key::from_json(&key.to_json("s"), "s").as_ref() == Some(key)));
    assert!(disk.keys().all(|key| Key::from_json(&key.to_json("s"), "other").is_none()));
    assert_eq!(Ledger::decode(&disk).unwrap().positions()[&at(0)].offset, 7);

    let lane = Key::Lane("a".into());
    for (from, to, why) in [
        (r#""version":1"#, r#""version":2"#, "format 2"),
        ("110", "107", "contradict"),
        ("[105,", "[103,", "contradict"),
        ("0,9,13", "1,9,13", "contradict"),
        ("]]}", "", "damaged"),
    ] {
        let mut disk = disk.clone();
        disk.insert(lane.clone(), text(&disk[&lane]).replace(from, to).into());
        assert!(Ledger::decode(&disk).unwrap_err().contains(why), "{to}");
    }
}

#[test]
fn the_answer_to_a_logon_settles_nothing() {
    let (mut ledger, _) = planned();
    let in_doubt = [(at(0), 5..9)].into();
    assert_eq!(
        ledger.greet("a", 104),
        Greeting { fresh_from: 111, in_doubt, ..Greeting::default() }
    );
    assert_eq!(ledger.positions()[&at(0)].offset, 5);
}

#[test]
fn numbers_that_another_client_has_passed_are_replaced() {
    let (mut ledger, mut disk) = planned();
    assert_eq!(ledger.greet("a", 500).renumbered, 10);
    ledger.plan("a", &[(at(0), 15)], WINDOW);
    save(&mut ledger, &mut disk);
    assert_eq!(ledger.work("a", 0), Some(Work { sequence: 501, from: cursor(0, 5), end: 15 }));
}

#[test]
fn a_server_without_what_was_persisted_is_noticed_once() {
    let (mut ledger, _) = planned();
    ledger.settle("a", 108, 107);
    assert_eq!([0; 2].map(|_| ledger.greet("a", 103).lacks), [Some(107), None]);
}

#[test]
fn a_refused_record_is_tried_alone_before_any_other() {
    let (mut ledger, mut disk) = planned();
    assert_eq!(ledger.refuse("a", 103), Some(cursor(0, 7)));
    ledger.settle("a", 111, 110);
    ledger.seek(cursor(1, 0));
    ledger.retry_refused("a");
    let offers = [(at(0), 30), (at(1), 30)];
    for _ in 0..2 {
        ledger.plan("a", &offers, WINDOW);
    }
    save(&mut ledger, &mut disk);
    assert_eq!(ledger.work("a", 0), Some(Work { sequence: 111, from: cursor(0, 7), end: 8 }));
    assert_eq!(ledger.work("a", 112), None);
    ledger.settle("a", 112, 111);
    assert_eq!(ledger.wanted("a", &[at(0), at(1)], WINDOW), [cursor(0, 15), cursor(1, 0)]);
}

#[test]
fn a_partition_can_be_forgotten_whatever_its_lane_holds_of_it() {
    for is_forgiven in [false, true] {
        let (mut ledger, mut disk) = planned();
        let refused = ledger.refuse("a", 103).unwrap();
        ledger.settle("a", 111, 110);
        if is_forgiven {
            ledger.forgive("a", &refused);
        }
        ledger.forget(&at(0));
        ledger.retry_refused("a");
        save(&mut ledger, &mut disk);
        assert_eq!(Ledger::decode(&disk).unwrap().positions().len(), 0);
    }
}

#[test]
fn only_a_partition_that_is_missing_loses_its_numbers() {
    let (mut ledger, _) = planned();
    assert!(ledger.recall_missing("a", |_, id| id == ID).is_empty());
    assert_eq!(ledger.missing("a", |_, _| false), [at(0)].into());
    assert_eq!(ledger.work("a", 0).map(|work| work.sequence), Some(101));
    assert_eq!(ledger.recall_missing("a", |_, _| false), [at(0)].into());
    assert_eq!((ledger.work("a", 0), ledger.positions()[&at(0)].offset), (None, 5));
}

#[test]
fn the_window_is_shared_and_what_one_partition_leaves_goes_to_the_others() {
    let mut ledger = Ledger::default();
    (0..3).for_each(|index| ledger.seek(cursor(index, 0)));
    ledger.greet("a", 0);
    ledger.plan("a", &[(at(0), 1000), (at(1), 2), (at(2), 50)], WINDOW);
    assert_eq!([0, 1, 2].map(|index| ledger.places[&at(index)].next), [9, 2, 9]);
    assert_eq!(ledger.wanted("a", &[at(0)], WINDOW), []);
}

/// Two servers, of which the second has only what was reported persisted.
#[derive(Default)]
struct Amps {
    /// Each publish's lane, number, partition and offset.
    journal: Vec<(String, i64, u32, i64)>,
    replicated: usize,
}

impl Amps {
    fn held(&self, lane: &str) -> i64 {
        self.journal.iter().rfind(|it| it.0 == lane).map_or(0, |it| it.1)
    }
}

/// Offsets that have no record, or whose records AMPS refuses.
fn is_hole(offset: i64) -> bool {
    offset % 7 == 3
}

fn is_poison(offset: i64) -> bool {
    offset % 31 == 30
}

#[test]
fn each_record_arrives_once_and_in_order_through_crashes_failovers_and_new_task_counts() {
    const PARTITIONS: u32 = 4;
    const END: i64 = 120;
    let mut duplicates = 0;
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut ledger, mut disk, mut amps) = (Ledger::default(), Entries::new(), Amps::default());
        (0..PARTITIONS).for_each(|index| ledger.seek(cursor(index, 0)));
        save(&mut ledger, &mut disk);
        let (mut tasks, mut flights) = (2, HashMap::<String, Flight>::new());
        let mut reported = BTreeSet::new();
        for step in 0.. {
            assert!(step < 100_000, "seed {seed} is stuck: {ledger:?}");
            let task = rng.u32(0..3);
            let lane = format!("c_{task}");
            let Some(flight) = flights.get_mut(&lane) else {
                let held = amps.held(&lane);
                let Greeting { fresh_from, renumbered, lacks, .. } = ledger.greet(&lane, held);
                assert_eq!((renumbered, lacks), (0, None), "seed {seed}");
                flights.insert(lane, Flight::new(held, fresh_from));
                continue;
            };
            match rng.u32(0..100) {
                0..20 => {
                    let own = (0..PARTITIONS).filter(|index| index % tasks == task);
                    let offers: Vec<_> =
                        own.map(|index| (at(index), rng.i64(0..=3 * END).min(END))).collect();
                    ledger.plan(&lane, &offers, WINDOW);
                }
                20..35 => save(&mut ledger, &mut disk),
                35..85 => {
                    let Some(Work { sequence, from, .. }) = ledger.work(&lane, flight.cursor())
                    else {
                        continue;
                    };
                    let record = (from.partition.index, from.offset);
                    flight.advance_to(sequence + 1);
                    if is_hole(from.offset) {
                        continue;
                    }
                    flight.sent(sequence..sequence + 1);
                    if is_poison(from.offset) {
                        assert_eq!(flight.failed(sequence, "no"), Verdict::Refused);
                        assert_eq!(ledger.refuse(&lane, sequence).as_ref(), Some(&from));
                        reported.insert(record);
                        ledger.forgive(&lane, &from);
                    } else if sequence <= amps.held(&lane) {
                        assert_eq!(flight.failed(sequence, "duplicate"), Verdict::Duplicate);
                        duplicates += 1;
                    } else {
                        amps.journal.push((lane, sequence, record.0, record.1));
                    }
                }
                85..96 => {
                    amps.replicated = amps.journal.len();
                    flight.stored(amps.held(&lane));
                    ledger.settle(&lane, flight.frontier(), flight.persisted);
                }
                96 => {
                    ledger.recall_from(&lane, flight.unsent_from());
                    flights.remove(&lane);
                }
                97 => {
                    amps.journal.truncate(amps.replicated);
                    flights.clear();
                }
                _ => {
                    (ledger, tasks) = (Ledger::decode(&disk).unwrap(), rng.u32(1..=3));
                    flights.clear();
                }
            }
            let positions = ledger.positions();
            let unreplicated = &amps.journal[amps.replicated..];
            assert!(
                unreplicated.iter().all(|it| positions[&at(it.2)].offset <= it.3),
                "seed {seed}"
            );
            if positions.values().all(|position| position.offset == END) {
                break;
            }
        }
        for index in 0..PARTITIONS {
            let records = (0..END).filter(|&offset| !is_hole(offset));
            let (poison, good): (Vec<_>, Vec<_>) = records.partition(|&offset| is_poison(offset));
            let arrived = amps.journal.iter().filter(|it| it.2 == index).map(|it| it.3);
            assert_eq!(arrived.collect::<Vec<_>>(), good, "seed {seed}");
            assert!(
                poison.iter().all(|&offset| reported.contains(&(index, offset))),
                "seed {seed}"
            );
        }
    }
    assert!(duplicates > 400, "only {duplicates} publishes were sent again");
}
