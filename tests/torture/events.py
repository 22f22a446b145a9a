"""What a history holds.

A request is noted before it is made, and its answer after it has come. So whatever stands earlier
in the history than a request really was earlier, and a request with no answer may or may not have
taken effect.

A record is known by a name that no other has. A partition is written `topic-0`.
"""

from dataclasses import dataclass


@dataclass
class Event:
    by: str
    """The workload, fault or broker that noted it."""


# The run


@dataclass
class Planned(Event):
    seed: int
    faults: list[str]
    goals: dict[str, list[str]]
    """For each workload, the kinds of event that show it to be making progress."""
    nodes: int = 1


@dataclass
class FaultBegan(Event):
    target: str = ""
    """The broker, and why it was chosen."""


@dataclass
class FaultEnded(Event):
    bite: str | None
    """What showed that the broker felt it."""


@dataclass
class BrokerEnded(Event):
    status: int
    expected: int | None
    """None if nobody told it to end."""
    panics: list[str]


@dataclass
class ClientError(Event):
    """An error that faults may cause. It is there for whoever reads the history."""

    error: str


@dataclass
class GaveUp(Event):
    reason: str


@dataclass
class ReadBack(Event):
    """The reader `by` has read every topic from its start to its end, after the last write."""


# Writing


@dataclass
class Sent(Event):
    topic: str
    records: list[str]
    stream: str | None = None
    """The records of one stream must keep their order in each partition."""
    transaction: str | None = None
    sources: list[str] | None = None
    """The records that these are copies of."""


@dataclass
class Acked(Event):
    records: list[tuple[str, str | None, int | None]]
    """Each with its partition and offset, if the answer gave them."""


@dataclass
class CommitAsked(Event):
    transaction: str


@dataclass
class Committed(Event):
    transaction: str


@dataclass
class Aborted(Event):
    transaction: str


# Reading


@dataclass
class Subscribed(Event):
    group: str
    """Its readers must between them read all of the topics."""
    topics: list[str]
    read_committed: bool
    copies_to: str | None = None


@dataclass
class Assigned(Event):
    """The reader is about to go on from its group's offsets in these partitions."""

    partitions: list[str]


@dataclass
class Read(Event):
    partition: str
    records: list[tuple[int, str]]


@dataclass
class OffsetsSent(Event):
    offsets: dict[str, int]
    transaction: str | None = None


@dataclass
class OffsetsStored(Event):
    """The answer to the reader's last `OffsetsSent`."""


@dataclass
class OffsetsAsked(Event):
    pass


@dataclass
class OffsetsSeen(Event):
    offsets: dict[str, int]
    """-1 where the group has none."""


# A cluster


@dataclass
class Led(Event):
    """The first that was heard of this leader in this epoch."""

    partition: str
    leader: int
    epoch: int


@dataclass
class Probed(Event):
    """The records of the last `Sent` go to this node, whether or not it leads their partitions."""

    node: int
    records: dict[str, str]
    """Each with its partition."""


@dataclass
class Refused(Event):
    """Probes that were answered with an error. They may be in the log all the same."""

    records: dict[str, int]
    """Each with its error code."""


@dataclass
class Settled(Event):
    """What the cluster came to when it was left alone, in the view of the node `by`."""

    in_sync: dict[str, list[int]]


@dataclass
class Held(Event):
    """What the files of the node `by` have of a partition below its high watermark, in the end."""

    partition: str
    checksums: list[tuple[int, int]]
    """The offset and the checksum of each batch, or in a compacted partition of each record."""
    removable: list[int]
    """The offsets among those that compaction may have removed from another replica."""


def topic_of(partition: str) -> str:
    return partition.rpartition("-")[0]
