"""Members of consumer groups."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from harness.clients import committed_offsets
from harness.waiting import PATIENCE
from torture import events
from torture.workloads.base import Context, Stage, Workload, high_watermarks, name_of
from torture.workloads.producing import TransactionalSender
from torture.workloads.readers import CONSUMING, note_reads, partition_of

CLASSIC = {"group.protocol": "classic", "session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
COOPERATIVE = {**CLASSIC, "partition.assignment.strategy": "cooperative-sticky"}
KIP_848 = {"group.protocol": "consumer"}

# On a slow machine, a copier that took its whole backlog at once would time out for ever.
MOST_RECORDS = 150


class Member(Workload):
    """Handles a batch at each step. About twice a minute it leaves, and joins as a new client."""

    stage = Stage.GROUPS
    goals = (events.OffsetsStored,)

    def __init__(
        self,
        context: Context,
        name: str,
        group: str,
        protocol: Mapping[str, object],
        topic: str,
        copies_to: str | None = None,
    ) -> None:
        super().__init__(context, name)
        self._group, self._protocol, self._topic = group, protocol, topic
        self._consumer: Consumer | None = None
        self._batch: list[Any] = []
        self._noted = 0
        self.note(events.Subscribed(name, group, [topic], True, copies_to))

    @abstractmethod
    def handle(self, consumer: Consumer, batch: list[Any]) -> None:
        """Commits the batch. After a `KafkaException` the member starts afresh."""

    def step(self) -> None:
        time.sleep(self.chance.uniform(0, 0.5))
        try:
            consumer = self._consumer = self._consumer or self.join()
            if batch := self._poll(consumer):
                self.handle(consumer, batch)
            if self.chance.random() < 0.01:
                self.leave()
        except KafkaException as exception:
            self.note(events.ClientError(self.name, str(exception)))
            self.leave()

    def finish(self) -> None:
        ends, deadline = high_watermarks(self.bootstrap, self._topic), time.monotonic() + PATIENCE
        before = None
        while (stored := committed_offsets(self.bootstrap, self._group, self._topic)) != ends:
            if stored != before:
                before, deadline = stored, time.monotonic() + PATIENCE
            elif time.monotonic() > deadline:
                raise TimeoutError(f"its group has committed {stored}, and not {ends}")
            self.step()
        self.leave()

    def join(self) -> Consumer:
        settings = {**self.client_settings(), **CONSUMING, **self._protocol}
        consumer = Consumer({**settings, "group.id": self._group})
        consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._revoked)
        return consumer

    def leave(self) -> None:
        if consumer := self._consumer:
            self._consumer = None
            consumer.close()
        self.put_back([])

    def _poll(self, consumer: Consumer) -> list[Any]:
        # One at a time: `consume` can return records of a partition that it has just given up.
        for _ in range(MOST_RECORDS):
            if (message := consumer.poll(0)) is None:
                break
            self._batch.append(message)
        self._note_reads()
        batch, self._batch, self._noted = self._batch, [], 0
        return [message for message in batch if not message.error()]

    def put_back(self, batch: list[Any]) -> None:
        """Has the batch handled again, but for partitions that are revoked by then."""
        self._batch, self._noted = batch, len(batch)

    def _note_reads(self) -> None:
        note_reads(self, self._batch[self._noted :])
        self._noted = len(self._batch)

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._note_reads()
        self.note(events.Assigned(self.name, list(_by_name(partitions))))

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._note_reads()
        gone = _by_name(partitions)
        self._batch = [message for message in self._batch if partition_of(message) not in gone]
        self._noted = len(self._batch)

    def stored(self, consumer: Consumer, partitions: list[TopicPartition]) -> list[TopicPartition]:
        self.note(events.OffsetsAsked(self.name))
        asked = [TopicPartition(each.topic, each.partition) for each in partitions]
        answers = _without_errors(consumer.committed(asked, PATIENCE / 3))
        self.note(events.OffsetsSeen(self.name, _by_name(answers)))
        return answers


class Committer(Member):
    """Commits what it has read, and sometimes asks what is stored."""

    def handle(self, consumer: Consumer, batch: list[Any]) -> None:
        offsets = _offsets_after(batch)
        if self.chance.random() < 0.5:
            self.stored(consumer, offsets)
        self.note(events.OffsetsSent(self.name, _by_name(offsets)))
        try:
            _without_errors(consumer.commit(offsets=offsets, asynchronous=False))
        except KafkaException as exception:
            # It stays in the group, as an application would, and tries again at its next step.
            self.note(events.ClientError(self.name, str(exception)))
            self.put_back(batch)
        else:
            self.note(events.OffsetsStored(self.name))


class Copier(Member):
    """Consumes, produces and commits its offsets in one transaction. It aborts one in five."""

    def __init__(
        self, context: Context, name: str, group: str, protocol: Mapping[str, object], topic: str
    ) -> None:
        """The copies go to the topic that has the group's name."""
        super().__init__(context, name, group, protocol, topic, copies_to=group)
        self._sender: TransactionalSender | None = None
        self._transactions = 0

    def join(self) -> Consumer:
        # First, so that what the last client left open is settled before offsets are fetched.
        self._sender = TransactionalSender(self)
        return super().join()

    def handle(self, consumer: Consumer, batch: list[Any]) -> None:
        assert self._sender
        sender, offsets = self._sender, _offsets_after(batch)
        self._transactions += 1
        transaction = f"{self.name}#{self._transactions}"
        # Taken now, so that it names the generation in which the batch was read.
        membership = consumer.consumer_group_metadata()

        def copy() -> None:
            records, sources = self.new_names(len(batch)), [name_of(m.value()) for m in batch]
            sent = events.Sent(self.name, self._group, records, None, transaction, sources)
            sender.send(sent, [message.partition() for message in batch])
            self.note(events.OffsetsSent(self.name, _by_name(offsets), transaction))
            sender.send_offsets(offsets, membership)

        if sender.transact(transaction, copy, commit=self.chance.random() > 0.2):
            self.note(events.OffsetsStored(self.name))
            return
        # Back to where the broker says, so that offsets which outlive an abort lose records.
        self.note(events.Assigned(self.name, list(_by_name(offsets))))
        for each in self.stored(consumer, offsets):
            offset = each.offset if each.offset >= 0 else OFFSET_BEGINNING
            consumer.seek(TopicPartition(each.topic, each.partition, offset))


def _offsets_after(batch: list[Any]) -> list[TopicPartition]:
    last = {(message.topic(), message.partition()): message.offset() for message in batch}
    return [TopicPartition(topic, index, offset + 1) for (topic, index), offset in last.items()]


def _by_name(partitions: Iterable[TopicPartition]) -> dict[str, int]:
    return {f"{each.topic}-{each.partition}": max(each.offset, -1) for each in partitions}


def _without_errors(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return partitions
