"""The fault campaign behind scripts/torture. See docs/torture.md.

`campaign` runs `workloads` against a `system` while `faults` strike it. They all write `events` to
a `history`, and the `checker` judges the run from that alone. `cluster` has the system and
the faults of a run with several brokers.
"""
