"""Reads batch headers straight from a partition's files."""

import struct
from pathlib import Path
from typing import NamedTuple

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]

# Base offset, length, attributes, producer id and record count; the other fields are skipped.
_HEADER = struct.Struct(">qi9xh20xq6xi")
_BYTES_BEFORE_LENGTH_COUNTS = 12


class StoredBatch(NamedTuple):
    base_offset: int
    codec: str
    producer_id: int
    records: int


def stored_batches(partition_dir: Path) -> list[StoredBatch]:
    batches = []
    for segment in sorted(partition_dir.glob("*.log")):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            base_offset, length, attributes, producer_id, records = _HEADER.unpack_from(
                data, position
            )
            batches.append(StoredBatch(base_offset, CODECS[attributes & 7], producer_id, records))
            position += _BYTES_BEFORE_LENGTH_COUNTS + length
    return batches
