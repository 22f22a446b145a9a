"""Sends the same requests to amphour and to Apache Kafka, and compares the replies.

A scenario is a function of one `Peer`. It runs against each broker, once for each version of the
APIs that it names, and the two transcripts are compared field by field.
"""

from parity import access, admin, groups, records, transactions
from parity.peer import SCENARIOS

__all__ = ["SCENARIOS", "access", "admin", "groups", "records", "transactions"]
