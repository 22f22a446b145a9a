"""Apache Kafka: its tools, its Java client and its broker."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.paths import CLASS_ARCHIVE, kafka_jars
from harness.process import Process, Processes
from harness.waiting import free_port

TOOLS = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "configs": "org.apache.kafka.tools.ConfigCommand",
    "connect-distributed": "org.apache.kafka.connect.cli.ConnectDistributed",
    "connect-standalone": "org.apache.kafka.connect.cli.ConnectStandalone",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
    "dump-log": "org.apache.kafka.tools.DumpLogSegments",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "server-start": "kafka.Kafka",
    "storage": "kafka.tools.StorageTool",
    "topics": "org.apache.kafka.tools.TopicCommand",
}

# These JVMs live for seconds, so a quick start matters more than peak speed.
JVM_OPTIONS = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
# An archive that does not fit the JVM is passed over, with a warning on standard output.
SHARED_CLASSES = [f"-XX:SharedArchiveFile={CLASS_ARCHIVE}", "-Xlog:disable"]


class Java:
    """Runs Java programs with Apache Kafka's jars on the class path.

    A program is a name from TOOLS, a main class, or the path of a single-file .java program.
    """

    def __init__(self, processes: Processes, jvm: Sequence[str] = SHARED_CLASSES) -> None:
        self.jars = kafka_jars()
        self._jvm = jvm
        self.processes = processes

    def start(
        self,
        program: str | Path,
        *args: object,
        stdin: bytes = b"",
        jvm: Sequence[str] = (),
        class_path: Sequence[Path] = (),
    ) -> Process:
        command = [
            "java",
            *JVM_OPTIONS,
            *self._jvm,
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            # The codecs unpack native libraries, which a killed JVM would leave behind.
            f"-Djava.io.tmpdir={self.processes.directory}",
            *jvm,
            "-cp",
            # The archive is used only if its jars come first.
            ":".join(str(entry) for entry in [self.jars / "*", *class_path]),
            TOOLS.get(str(program), program),
            *args,
        ]
        return self.processes.start(Path(program).name, command, stdin=stdin)

    def run(self, program: str | Path, *args: object, stdin: bytes = b"") -> Process:
        """Runs a program to its end, and requires status 0."""
        return self.start(program, *args, stdin=stdin).succeed()

    def broker(self, settings: Mapping[str, object] | None = None) -> "KafkaBroker":
        """Starts a cluster of one on free ports, and waits until it serves."""
        broker = KafkaBroker(self, settings or {})
        broker.start()
        return broker


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class KafkaBroker:
    """An Apache Kafka node that is both broker and controller. `kafka` is its HOST:PORT."""

    process: Process

    def __init__(self, java: Java, settings: Mapping[str, object], cluster_id: str = "") -> None:
        home = java.processes.new_directory("kafka")
        controller = f"127.0.0.1:{free_port()}"
        self.kafka = f"127.0.0.1:{free_port()}"
        self.data_dir = home / "data"
        self._java = java
        self._properties = home / "server.properties"
        listener = settings.get("inter.broker.listener.name", "PLAINTEXT")
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{listener}://{self.kafka},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.data_dir,
            # One node cannot hold three replicas, and fifty partitions take seconds to create.
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            # A starting or stopping broker moves one step per heartbeat.
            "broker.heartbeat.interval.ms": 500,
            **settings,
        }
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        cluster_id = cluster_id or new_cluster_id()
        java.run("storage", "format", f"--cluster-id={cluster_id}", "--config", self._properties)

    def start(self) -> None:
        self.launch()
        self.wait_until_started()

    def launch(self) -> None:
        # Its port accepts connections long before it serves, so only the log tells.
        announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        self.process = self._java.start("server-start", self._properties, jvm=[announce])

    def wait_until_started(self) -> None:
        process = self.process
        process.wait_until(lambda: "Kafka Server started" in process.stderr, "Kafka to start")

    def stop(self) -> None:
        """Shuts down cleanly."""
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def kill_and_restart(self) -> None:
        self.kill()
        self.start()
