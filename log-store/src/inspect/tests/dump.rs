use kafka_proto::record::Header;

use super::*;
use crate::inspect::DumpOptions;

fn dump(disk: &Disk, path: impl AsRef<Path>, options: &DumpOptions) -> (String, u64) {
    let mut out = Vec::new();
    let damaged = disk.at(path).dump(options, &mut out).unwrap();
    (String::from_utf8(out).unwrap(), damaged)
}

#[test]
fn every_kind_of_file_is_printed() {
    let disk = Disk::empty(0);
    let log = disk.open().unwrap();
    let headers = [Header::new("desk", b"7")];
    log.append([NewRecord::new("buy\n").key("IBM").headers(&headers), NewRecord::tombstone("X")])
        .unwrap();
    transact(&log, 0, Outcome::Abort);
    drop(log);
    let options = DumpOptions { all_files: true, ..DumpOptions::default() };
    assert_eq!(dump(&disk, ROOT, &options), (include_str!("dump.txt").to_owned(), 0));
}

#[test]
fn a_range_of_offsets_picks_segments_and_records() {
    let options = DumpOptions { offsets: 7..9, ..DumpOptions::default() };
    let (text, _) = dump(&Disk::filled(0), DIR, &options);
    let starts: Vec<_> =
        text.lines().map(|line| line.split_whitespace().nth(1).unwrap().to_owned()).collect();
    let [first, second] = [0, 8].map(|base| segment(base).display().to_string());
    assert_eq!(starts, [&first, "offsets=6-7", "offset=7", &second, "offsets=8-9", "offset=8"]);
}

#[test]
fn damage_is_shown_where_it_is_and_what_follows_is_printed() {
    let disk = Disk::filled(0);
    let position = disk.batches(8)[1].0.start;
    disk.spoil(8, 10);
    let (text, damaged) =
        dump(&disk, segment(8), &DumpOptions { records: false, ..Default::default() });
    let lines: Vec<_> = text.lines().collect();
    assert_eq!((lines.len(), damaged), (5, 1));
    assert!(
        lines[2].starts_with(&format!("damage position={position}: the batch stores checksum"))
    );
    assert!(lines[3].starts_with("batch offsets=12-13 "));
}
