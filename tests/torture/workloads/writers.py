"""Producers."""

import time

from confluent_kafka import KafkaException

from harness.waiting import PATIENCE
from torture.events import Aborted, Acked, ClientError, Committed, Sent
from torture.workloads.base import PARTITIONS, Context, Stage, Workload
from torture.workloads.producing import Sender, TransactionalSender


class IdempotentWriter(Workload):
    """Sends bursts without waiting for their answers.

    With `patience`, it drops a client that has had no answer for that many seconds, which leaves
    the outcome of its records unknown. No client times a record out by itself, because librdkafka
    then sends those behind it under a new epoch, where no broker can know them for repeats.
    """

    stage = Stage.WRITERS
    goals = (Acked,)

    def __init__(self, context: Context, name: str, topic: str, patience: float | None) -> None:
        super().__init__(context, name)
        self._topic, self._patience = topic, patience
        self._clients = 0
        self._sender = self._connect()

    def _connect(self) -> Sender:
        self._clients += 1
        timeouts = {"message.timeout.ms": 0, "socket.timeout.ms": 1500, "request.timeout.ms": 1500}
        # Small batches, so that several are in flight.
        return Sender(self, {**timeouts, "batch.num.messages": 5})

    def step(self) -> None:
        records = self.new_names(self.chance.choice([1, 2, 3, 20]))
        sent = Sent(self.name, self._topic, records, stream=f"{self.name}/{self._clients}")
        self._sender.send(sent, [self.chance.randrange(PARTITIONS) for _ in records])
        time.sleep(self.chance.uniform(0, 0.4))
        if not self._sender.flush(self._patience or 0) and self._patience:
            self._sender.client.purge(blocking=False)
            self._sender = self._connect()

    def finish(self) -> None:
        if not self._sender.flush(PATIENCE):
            raise TimeoutError("some records were never answered")


class TransactionalWriter(Workload):
    """Commits, aborts, and now and then is replaced in mid-transaction and tries to commit."""

    stage = Stage.WRITERS
    goals = (Committed, Aborted)

    def __init__(self, context: Context, name: str, topics: list[str]) -> None:
        super().__init__(context, name)
        self._topics = topics
        self._sender: TransactionalSender | None = None
        self._transactions = 0

    def step(self) -> None:
        time.sleep(self.chance.uniform(0, 0.3))
        self._transactions += 1
        transaction, fate = f"{self.name}#{self._transactions}", self.chance.random()
        try:
            sender = self._sender = self._sender or TransactionalSender(self)
            if fate < 0.03:
                self._be_fenced(sender, transaction)
            else:
                sender.transact(transaction, lambda: self._write(sender, transaction), fate > 0.3)
        except KafkaException as exception:
            self.note(ClientError(self.name, str(exception)))
            self._sender = None

    def _write(self, sender: Sender, transaction: str) -> None:
        for topic in self._topics:
            records = self.new_names(self.chance.randint(1, 6))
            sent = Sent(self.name, topic, records, stream=self.name, transaction=transaction)
            sender.send(sent, [self.chance.randrange(PARTITIONS) for _ in records])
            time.sleep(self.chance.uniform(0, 0.1))

    def _be_fenced(self, zombie: TransactionalSender, transaction: str) -> None:
        zombie.client.begin_transaction()
        self._write(zombie, transaction)
        zombie.flush(PATIENCE)
        self._sender = TransactionalSender(self)
        self.note(Aborted(self.name, transaction))
        try:
            zombie.commit(transaction)
        except KafkaException as exception:
            self.note(ClientError(self.name, str(exception)))

    def finish(self) -> None:
        """A transaction that a failed client left open is the broker's to time out."""
        self._sender = None
