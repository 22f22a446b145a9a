"""Records, and their form in the broker's JSON."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Record:
    """A Kafka record. The broker chooses what is left out, and always chooses the offset."""

    value: bytes | None
    _: KW_ONLY
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int | None = None
    timestamp_ms: int | None = None
    offset: int | None = None


# A value, a key and a value, or the whole record. Text is stored as UTF-8.
Seed: TypeAlias = str | bytes | tuple[str | bytes | None, str | bytes | None] | Record


def to_json(seed: Seed) -> dict[str, Any]:
    match seed:
        case str() | bytes():
            return {"value": _encode(seed)}
        case tuple((key, value)):
            return {"key": _encode(key), "value": _encode(value)}
        case Record():
            return {
                "key": _encode(seed.key),
                "value": _encode(seed.value),
                "headers": [[name, _encode(value)] for name, value in seed.headers],
                "partition": seed.partition,
                "timestamp_ms": seed.timestamp_ms,
            }
    raise TypeError(f"a record is a value, a (key, value) pair or a Record, not {seed!r}")


def from_json(fields: dict[str, Any]) -> Record:
    return Record(
        _decode(fields["value"]),
        key=_decode(fields["key"]),
        headers=[(name, _decode(value)) for name, value in fields["headers"]],
        partition=fields["partition"],
        timestamp_ms=fields["timestamp_ms"],
        offset=fields["offset"],
    )


def _encode(data: str | bytes | None) -> str | dict[str, str] | None:
    if isinstance(data, bytes):
        return {"base64": b64encode(data).decode()}
    if data is None or isinstance(data, str):
        return data
    raise TypeError(f"a key or value is str, bytes or None, not {data!r}")


def _decode(data: str | dict[str, str] | None) -> bytes | None:
    if isinstance(data, dict):
        return b64decode(data["base64"])
    return None if data is None else data.encode()
