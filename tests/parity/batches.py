"""Record batches, good and bad."""

import gzip
import struct
from collections.abc import Sequence

from parity.codec import Struct, varint

TIME = 1_700_000_000_000
GZIP, ZSTD, TRANSACTIONAL, CONTROL = 1, 4, 0x10, 0x20

_FRONT = struct.Struct(">qiibI")
_CHECKED = struct.Struct(">hiqqqhii")


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def _signed(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def batch(
    *values: bytes,
    key: bytes | None = b"k",
    times: Sequence[int] = (),
    attributes: int = 0,
    producer: tuple[int, int] = (-1, -1),
    sequence: int = -1,
    base_offset: int = 0,
    last_delta: int | None = None,
) -> bytes:
    """`times` count from TIME."""
    times = times or [0] * len(values)
    records = b""
    for delta, (value, time) in enumerate(zip(values, times, strict=True)):
        record = b"\0" + _signed(time) + _signed(delta)
        record += _signed(-1) if key is None else _signed(len(key)) + key
        record += _signed(len(value)) + value + b"\0"
        records += _signed(len(record)) + record
    if attributes & 7 == GZIP:
        records = gzip.compress(records, mtime=0)
    if attributes & 7 == ZSTD:
        # A frame of one raw block.
        block = (len(records) << 3 | 1).to_bytes(3, "little")
        records = b"\x28\xb5\x2f\xfd\x20" + bytes([len(records)]) + block + records
    last_delta = len(values) - 1 if last_delta is None else last_delta
    newest = TIME + max(times, default=0)
    checked = _CHECKED.pack(attributes, last_delta, TIME, newest, *producer, sequence, len(values))
    return _with_front(checked + records, base_offset)


def sealed(records: bytes, attributes: int, count: int) -> bytes:
    """A batch around whatever bytes are to stand for its records."""
    return _with_front(
        _CHECKED.pack(attributes, count - 1, TIME, TIME, -1, -1, -1, count) + records
    )


def _with_front(checked: bytes, base_offset: int = 0) -> bytes:
    return _FRONT.pack(base_offset, len(checked) + 9, -1, 2, _crc32c(checked)) + checked


def describe(data: bytes) -> list[Struct]:
    """The whole batches in a Fetch reply, less what depends on the broker's clock."""
    batches: list[Struct] = []
    while len(data) >= _FRONT.size:
        offset, length, leader_epoch, _, _ = _FRONT.unpack_from(data)
        if len(data) < length + 12:
            return [*batches, {"Offset": offset, "Partial": True}]
        attributes, last, _, newest, producer, epoch, sequence, count = _CHECKED.unpack_from(
            data, _FRONT.size
        )
        batches.append(
            {
                "Offset": offset,
                "Header": (leader_epoch, attributes, last, sequence, count),
                "Time": None if attributes & CONTROL else newest,
                "ProducerId": producer,
                "ProducerEpoch": epoch,
                "Body": data[_FRONT.size + _CHECKED.size : length + 12],
            }
        )
        data = data[length + 12 :]
    return batches
