"""Archives the classes that Kafka's programs load, which halves the CPU that each needs to start.

`scripts/install-tools clients` runs this.
"""

import re
import tempfile
from pathlib import Path

from harness.apache_kafka import Java
from harness.paths import CLASS_ARCHIVE
from harness.process import Processes

REHEARSAL = [
    "topics --create --topic=orders",
    "console-producer --topic=orders",
    "console-consumer --topic=orders --from-beginning --max-messages=1",
    "consumer-groups --describe --all-groups",
]


def loaded_classes(processes: Processes) -> list[str]:
    """Runs a broker and some tools."""
    java = Java(processes, [f"-XX:DumpLoadedClassList={processes.directory}/%p.loaded"])
    broker = java.broker()
    for command in REHEARSAL:
        java.run(*command.split(), f"--bootstrap-server={broker.kafka}", stdin=b"buy\n")
    broker.stop()
    listed = "".join(file.read_text() for file in processes.directory.glob("*.loaded"))
    # A newer JVM numbers the classes, and the numbers of two lists would clash.
    return list(dict.fromkeys(re.sub(r" id: .*", "", listed).splitlines()))


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Processes(Path(home)) as processes:
        names = Path(home, "classes")
        names.write_text("\n".join(loaded_classes(processes)) + "\n")
        CLASS_ARCHIVE.parent.mkdir()
        dump = ["java", "-Xshare:dump", f"-XX:SharedClassListFile={names}"]
        dump += [f"-XX:SharedArchiveFile={CLASS_ARCHIVE}", "-cp", f"{Java(processes).jars}/*"]
        processes.start("dump", dump).succeed(timeout=600)


if __name__ == "__main__":
    main()
