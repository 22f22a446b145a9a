"""A codec that follows the message definitions in Kafka's own jar, and shares nothing with ours."""

import json
import re
import struct
import zipfile
from functools import cache
from io import BytesIO
from typing import Any

from harness.paths import kafka_jars

Struct = dict[str, Any]

NO_ID = bytes(16)
_NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q"}


@cache
def definitions() -> dict[str, Struct]:
    with zipfile.ZipFile(next(kafka_jars().glob("kafka-clients-*.jar"))) as jar:
        names = [name for name in jar.namelist() if re.fullmatch(r"common/message/.*\.json", name)]
        texts = [re.sub(r"(?m)^\s*//.*$", "", jar.read(name).decode()) for name in names]
    return {message["name"]: message for message in map(json.loads, texts)}


def api_name(key: int) -> str:
    requests = (m for m in definitions().values() if m["type"] == "request")
    return str(next(m["name"] for m in requests if m["apiKey"] == key)).removesuffix("Request")


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def _read_varint(source: BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(source) << 7


def _unpack(code: str, source: BytesIO) -> Any:
    return struct.unpack(f">{code}", source.read(struct.calcsize(f">{code}")))[0]


class Codec:
    """One message at one version. Fields that the version lacks are left out in silence."""

    def __init__(self, name: str, version: int) -> None:
        self.message = definitions()[name]
        self.version = version
        self.flexible = self._has(self.message["flexibleVersions"])
        self._shared = {s["name"]: s["fields"] for s in self.message.get("commonStructs", [])}

    def encode(self, value: Struct) -> bytes:
        return self._write_struct(self.message["fields"], value)

    def decode(self, source: BytesIO) -> Struct:
        value = self._read_struct(self.message["fields"], source)
        if rest := source.read():
            raise ValueError(f"{self.message['name']} is followed by {rest!r}")
        return value

    def _has(self, versions: str) -> bool:
        if versions == "none":
            return False
        first, _, last = versions.replace("+", "-32767").partition("-")
        return int(first) <= self.version <= int(last or first)

    def _is_tagged(self, field: Struct) -> bool:
        return self._has(field.get("taggedVersions", "none"))

    def _is_nullable(self, field: Struct) -> bool:
        return self._has(field.get("nullableVersions", "none"))

    def _members(self, field: Struct) -> list[Struct]:
        return list(field.get("fields") or self._shared[field["type"].removeprefix("[]")])

    def _default(self, field: Struct) -> Any:
        kind, text = field["type"], str(field.get("default", ""))
        if text == "null" and self._is_nullable(field):
            return None
        if kind in _NUMBERS:
            return text.lower() == "true" if kind == "bool" else int(text or "0", 0)
        empty = {"string": "", "bytes": b"", "records": b"", "uuid": NO_ID}
        return [] if kind.startswith("[]") else empty.get(kind, {})

    def _write_struct(self, fields: list[Struct], value: Struct) -> bytes:
        if unknown := value.keys() - {field["name"] for field in fields}:
            raise KeyError(f"{self.message['name']} has no field {unknown}")
        written = b"".join(
            self._write(field, field["type"], value.get(field["name"], self._default(field)))
            for field in fields
            if self._has(field["versions"]) and not self._is_tagged(field)
        )
        return written + b"\0" * self.flexible

    def _write(self, field: Struct, kind: str, value: Any) -> bytes:
        if kind in _NUMBERS:
            return struct.pack(f">{_NUMBERS[kind]}", value)
        if kind == "uuid":
            return bytes(value)
        if kind.startswith("[]"):
            items = (self._write(field, kind[2:], item) for item in value or [])
            return self._length("i", value) + b"".join(items)
        if kind == "string":
            value = value and value.encode()
            return self._length("h", value) + (value or b"")
        if kind in ("bytes", "records"):
            return self._length("i", value) + (value or b"")
        if value is None:
            return b"\xff"
        present = b"\1" * (kind == field["type"] and self._is_nullable(field))
        return present + self._write_struct(self._members(field), value)

    def _length(self, code: str, value: Any) -> bytes:
        length = -1 if value is None else len(value)
        return varint(length + 1) if self.flexible else struct.pack(f">{code}", length)

    def _read_struct(self, fields: list[Struct], source: BytesIO) -> Struct:
        fields = [field for field in fields if self._has(field["versions"])]
        value = {
            f["name"]: self._read(f, f["type"], source) for f in fields if not self._is_tagged(f)
        }
        tagged = {int(field["tag"]): field for field in fields if self._is_tagged(field)}
        for _ in range(_read_varint(source) if self.flexible else 0):
            field = tagged[_read_varint(source)]
            contents = BytesIO(source.read(_read_varint(source)))
            value[field["name"]] = self._read(field, field["type"], contents)
        return value

    def _read(self, field: Struct, kind: str, source: BytesIO) -> Any:
        if kind in _NUMBERS:
            return _unpack(_NUMBERS[kind], source)
        if kind == "uuid":
            return source.read(16)
        if kind.startswith("[]") or kind in ("string", "bytes", "records"):
            code = "h" if kind == "string" else "i"
            length = _read_varint(source) - 1 if self.flexible else _unpack(code, source)
            if length < 0:
                return None
            if kind.startswith("[]"):
                return [self._read(field, kind[2:], source) for _ in range(length)]
            return source.read(length).decode() if kind == "string" else source.read(length)
        if kind == field["type"] and self._is_nullable(field) and _unpack("b", source) < 0:
            return None
        return self._read_struct(self._members(field), source)
