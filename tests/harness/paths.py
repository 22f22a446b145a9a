"""Where the things under test are."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
TOOLS = ROOT / "target" / "tools"
CLASS_ARCHIVE = TOOLS / "kafka-classes" / "kafka.jsa"


def amphour_binary() -> Path:
    """The release build, unless AMPHOUR_BIN names another."""
    binary = Path(os.environ.get("AMPHOUR_BIN") or TARGET / "release" / "amphour").resolve()
    if not binary.is_file():
        raise FileNotFoundError(f"{binary} is missing; run the tests with scripts/test blackbox")
    return binary


def kafka_jars() -> Path:
    jars = TOOLS / "kafka"
    if not any(jars.glob("kafka-clients-*.jar")):
        raise FileNotFoundError(f"Apache Kafka is not in {jars}; run scripts/install-tools kafka")
    return jars


def etcd_program(name: str) -> Path:
    """`etcd` or `etcdctl`."""
    program = Path(shutil.which(name) or TOOLS / "etcd" / "usr" / "bin" / name)
    if not program.is_file():
        raise FileNotFoundError(f"{name} is not on the PATH; run scripts/install-tools etcd")
    return program
