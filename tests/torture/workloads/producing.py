"""A producer that notes what it sends and what becomes of it."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from harness.waiting import PATIENCE
from torture.events import Aborted, Acked, ClientError, CommitAsked, Committed, Sent
from torture.workloads.base import Workload, value_of

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# Longer than a transaction or any of its requests may take.
HANG_SECONDS = 15


class Sender:
    def __init__(self, owner: Workload, settings: Mapping[str, Any]) -> None:
        self._name, self._note = owner.name, owner.note
        self._reports: list[tuple[str, KafkaError | None, Message]] = []
        self.client = Producer(
            {
                **owner.client_settings(),
                "enable.idempotence": True,
                "compression.type": owner.chance.choice(CODECS),
                "linger.ms": 1,
                "retry.backoff.max.ms": 300,
                **settings,
            }
        )

    def send(self, sent: Sent, partitions: Sequence[int]) -> None:
        self._note(sent)
        for record, partition in zip(sent.records, partitions, strict=True):
            report = partial(_report, self._reports, record)
            self.client.produce(sent.topic, value_of(record), None, partition, on_delivery=report)

    def flush(self, seconds: float) -> bool:
        """Notes the answers that come in this time, and tells whether all have."""
        with self.reporting():
            return self.client.flush(seconds) == 0

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """For a call during which the client delivers reports."""
        try:
            yield
        except SystemError as error:
            # confluent-kafka 2.16 delivers them even with a fatal error pending, to Python's alarm.
            if isinstance(error.__cause__, KafkaException):
                raise error.__cause__ from None
            raise
        finally:
            self._note_reports()

    def _note_reports(self) -> None:
        acked: list[tuple[str, str | None, int | None]] = [
            (record, f"{message.topic()}-{message.partition()}", message.offset())
            for record, error, message in self._reports
            if not error
        ]
        if acked:
            self._note(Acked(self._name, acked))
        # An earlier try may have been stored, so no error says that a record is absent.
        for name in {error.name() for _, error, _ in self._reports if error}:
            self._note(ClientError(self._name, name))
        self._reports.clear()


class TransactionalSender(Sender):
    """Its methods raise `KafkaException` when it can no longer be used."""

    def __init__(self, owner: Workload) -> None:
        # Requests time out with the transaction, so later than any pause ends. Before KIP-890, one
        # that its client has given up on can land in the next transaction, on Kafka too.
        super().__init__(owner, {"transactional.id": owner.name, "transaction.timeout.ms": 10_000})
        insist(self.client.init_transactions)

    def commit(self, transaction: str) -> None:
        self._note(CommitAsked(self._name, transaction))
        with self.reporting():
            insist(self.client.commit_transaction)
        self._note(Committed(self._name, transaction))

    def abort(self, transaction: str) -> None:
        with self.reporting():
            insist(self.client.abort_transaction)
        self._note(Aborted(self._name, transaction))

    def send_offsets(self, offsets: list[TopicPartition], membership: object) -> None:
        """When brokers come and go, librdkafka 2.16 can stay in this call past its timeout, with no
        request in flight, until some connection next breaks. Such a client is given up."""
        outcome: Future[None] = Future()

        def call() -> None:
            try:
                insist(partial(self.client.send_offsets_to_transaction, offsets, membership))
                outcome.set_result(None)
            except Exception as exception:
                outcome.set_exception(exception)

        threading.Thread(target=call, daemon=True).start()
        if not wait([outcome], HANG_SECONDS).done:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the client hangs"))
        outcome.result()

    def transact(self, transaction: str, work: Callable[[], None], commit: bool) -> bool:
        """Does the work in a transaction, and tells whether that was committed or aborted."""
        self.client.begin_transaction()
        try:
            work()
            if commit:
                self.commit(transaction)
                return True
            # Or the records would be dropped before the broker had seen them.
            self.flush(PATIENCE)
        except KafkaException as exception:
            # After any other error, the client would refuse the abort.
            if not exception.args[0].txn_requires_abort():
                raise
            self._note(ClientError(self._name, str(exception)))
        self.abort(transaction)
        return False


def insist(call: Callable[[float], None]) -> None:
    """Repeats a transactional call for as long as the client says that it may be repeated."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call(PATIENCE / 3)
        except KafkaException as exception:
            if not exception.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _report(reports: list[Any], record: str, error: KafkaError | None, message: Message) -> None:
    """Not a method: a client that its own callbacks refer to would outlive its last use."""
    reports.append((record, error, message))
