"""A stopped broker's data directory: reading its segments, and taking their ends away."""

import os
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from random import Random
from typing import NamedTuple

from torture.events import Held

# Base offset, length, leader epoch, attributes and record count; the other fields are skipped.
_HEADER = struct.Struct(">qii5xh34xi")
_BYTES_BEFORE_LENGTH_COUNTS = 12
_COMPRESSED, _TRANSACTIONAL = 0x07, 0x10


class Record(NamedTuple):
    offset: int
    checksum: int
    key: bytes | None
    stands_alone: bool
    """It has a value, and no transaction decides whether it counts."""


def held_batches(node: str, directory: Path, end: int) -> Held:
    """Every byte counts, the leader epoch included."""
    checksums = [(_HEADER.unpack_from(each)[0], zlib.crc32(each)) for each in _batches(directory)]
    return Held(node, directory.name, [each for each in checksums if each[0] < end], [])


def held_records(node: str, directory: Path, end: int) -> Held:
    """Replicas compact at times of their own, so only each key's last record must be in all."""
    records = [record for batch in _batches(directory) for record in _records(batch)]
    last = {record.key: record for record in records}
    records = [record for record in records if record.offset < end]
    removable = [each.offset for each in records if last[each.key] != each or not each.stands_alone]
    return Held(node, directory.name, [(each.offset, each.checksum) for each in records], removable)


def cut_tail(directory: Path, chance: Random) -> int:
    """Ends a log at some byte of its last two segments, and gives how many bytes went."""
    segments = sorted(directory.glob("*.log"))[-chance.choice([1, 2]) :]
    if not segments:
        return 0
    before = sum(segment.stat().st_size for segment in segments)
    kept = int(segments[0].stat().st_size * chance.choice([0, chance.random(), 0.99]))
    os.truncate(segments[0], kept)
    for file in (file for later in segments[1:] for file in directory.glob(f"{later.stem}.*")):
        file.unlink()
    return before - kept


def _batches(directory: Path) -> Iterator[bytes]:
    for segment in sorted(directory.glob("*.log")):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            end = position + _BYTES_BEFORE_LENGTH_COUNTS + _HEADER.unpack_from(data, position)[1]
            yield data[position:end]
            position = end


def _records(batch: bytes) -> Iterator[Record]:
    base_offset, _, epoch, attributes, count = _HEADER.unpack_from(batch)
    if attributes & _COMPRESSED:
        raise ValueError(f"the batch at {base_offset} is compressed, and cannot be compared")
    source = BytesIO(batch[_HEADER.size :])
    for _ in range(count):
        record = BytesIO(_sized(source) or b"")
        _attributes, _time_delta, delta = record.read(1), _varint(record), _varint(record)
        key, value, headers = _sized(record), _sized(record), record.read()
        checksum = zlib.crc32(repr((epoch, key, value, headers)).encode())
        stands_alone = value is not None and not attributes & _TRANSACTIONAL
        yield Record(base_offset + delta, checksum, key, stands_alone)


def _sized(source: BytesIO) -> bytes | None:
    return None if (size := _varint(source)) < 0 else source.read(size)


def _varint(source: BytesIO) -> int:
    number, shift = 0, 0
    while (byte := source.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    number |= byte << shift
    return number >> 1 ^ -(number & 1)
