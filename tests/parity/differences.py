"""Where we answer otherwise than Kafka, on purpose. docs/compatibility.md gives each reason."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from parity.transcript import Transcript

ABSENT = "(absent)"


class Mismatch(NamedTuple):
    api: str
    version: int
    case: str
    path: str
    ours: Any
    kafkas: Any

    def __str__(self) -> str:
        return f"{self.api} | {self.case} | {self.path} | {self.ours!r} | {self.kafkas!r}"


# The title in the manual, and patterns for the whole text of the mismatches that it explains.
DELIBERATE: dict[str, list[str]] = {
    "Error messages": [r"\w+ \| .* \| .*ErrorMessage \| .*"],
    "APIs and features": [
        r"ApiVersions .* ApiKeys\[\d+\]\.\w+ \| '\(absent\)' .*",
        r"ApiVersions .* ApiKeys\[\d+\]\.MaxVersion .*",
        r"ApiVersions .* (Supported|Finalized)Features.*",
    ],
    "Auto-creation": [r"Metadata \| created on demand \| Topics\[auto\].*"],
    "Refused batches": [r"Produce .*LogStartOffset \| -1 \| 0"],
    "Resent batches": [r"Produce \| resent \| .*LogAppendTimeMs \| -1 \| 'some'"],
    "Partial batches": [r"Fetch \| limit inside a batch \| .*Records\[2\]\.\w+ \| '\(absent\)' .*"],
    "Settings that we lack": [
        r"\w+ .*Configs\[(compression\.\w+\.level|(remote|local|errors)\.[\w.]+"
        r"|\w+\.replication\.throttled\.replicas|max\.decompressed\.message\.bytes)\].*"
    ],
    "Source of min.insync.replicas": [
        r"\w+ .*Configs\[min\.insync\.replicas\]\.ConfigSource \| 5 \| 3",
        r"DescribeConfigs .* Results\[\]\.Configs(\[min\.insync\.replicas\]\.\w+)? .*",
    ],
    "Synonyms": [r"DescribeConfigs \| synonyms \| .*Synonyms\[log\.retention\.ms\].*'\(absent\)'"],
    "Unknown operation": [r"IncrementalAlterConfigs \| no such operation \| .* \| 42 \| -1"],
}
# Those that only a broker with an authorizer shows.
WITH_AUTHORIZER = {"Vague ACLs": [r"CreateAcls \| any operation \| .* \| 42 \| -1"]}


def mismatches(
    ours: Transcript, kafkas: Transcript, versions: dict[str, int]
) -> Iterator[Mismatch]:
    for place in ours.fields | kafkas.fields:
        values = ours.fields.get(place, ABSENT), kafkas.fields.get(place, ABSENT)
        if values[0] != values[1]:
            api, case, path = place
            yield Mismatch(api, versions[api], case, path, *values)


def explanation(
    mismatch: Mismatch, excuses: dict[str, list[str]] = DELIBERATE
) -> tuple[str, str] | None:
    patterns = ((title, pattern) for title, patterns in excuses.items() for pattern in patterns)
    return next((found for found in patterns if re.fullmatch(found[1], str(mismatch))), None)
