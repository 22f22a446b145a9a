"""Runs amphour, its AMPS simulator and Apache Kafka as real processes, for black-box tests.

Tests get these through the fixtures in conftest.py, which also end every process afterwards.
"""

from harness.amphour import Amphour, AmpsSim, Broker
from harness.amps import Publisher
from harness.apache_kafka import Java, KafkaBroker
from harness.certificates import Certificates
from harness.clients import Record, consume, create_topic, end_offsets
from harness.cluster import Cluster, Etcd, Node
from harness.paths import ROOT
from harness.process import Process, Processes
from harness.waiting import free_port, is_listening, wait_until

__all__ = [
    "ROOT",
    "Amphour",
    "AmpsSim",
    "Broker",
    "Certificates",
    "Cluster",
    "Etcd",
    "Java",
    "KafkaBroker",
    "Node",
    "Process",
    "Processes",
    "Publisher",
    "Record",
    "consume",
    "create_topic",
    "end_offsets",
    "free_port",
    "is_listening",
    "wait_until",
]
