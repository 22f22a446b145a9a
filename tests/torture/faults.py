"""What is done to a broker.

A fault draws its choices, strikes, and leaves the broker serving again. It gives the evidence that
the broker felt it, or None.
"""

import time
from collections.abc import Callable
from random import Random

from torture.system import Node

Aim = Callable[[], None]
"""Returns when a request is on its way to the broker."""
Fault = Callable[[Node, Random, Aim], str | None]

# How much longer a shortage is kept up, if the broker has not yet met it.
OVERTIME = 15.0


def kill(node: Node, chance: Random, aim: Aim) -> str | None:
    """kill -9, and sometimes again while it recovers."""
    bite = _cut_off(node, aim, node.kill)
    time.sleep(chance.uniform(0, 1))
    for _ in range(chance.choice([0, 0, 1, 3])):
        node.launch()
        time.sleep(chance.uniform(0, 0.4) ** 2)
        node.kill()
    node.start()
    return bite


def stop(node: Node, chance: Random, aim: Aim) -> str | None:
    bite = _cut_off(node, aim, node.stop)
    time.sleep(chance.uniform(0, 1))
    node.start()
    return bite


def pause(node: Node, chance: Random, aim: Aim) -> str | None:
    """The longest pause outlasts group sessions and the plain producers' requests."""
    seconds = chance.choice([0.3, 1, 3, 7])
    aim()
    node.pause()
    try:
        # The signal takes a moment to reach every thread.
        time.sleep(0.05)
        answered = node.answers_within(seconds)
    finally:
        node.resume()
    return None if answered else f"no answer for {seconds} s"


def full_disk(node: Node, chance: Random, aim: Aim) -> str | None:
    """With a little room left, the broker's own writes are cut short."""
    seconds, room = chance.choice([1, 2, 4, 11]), chance.choice([0, 4096, 20_000])
    restart = chance.random() < 0.4
    node.new_log_lines()
    aim()
    node.fill_disk(room)
    try:
        # Compaction frees room, so it is taken again and again.
        bite = hold(node, seconds, ["disk is full", "No space left"], lambda: node.fill_disk(room))
        if restart:
            node.kill()
            node.start()
            time.sleep(1)
    finally:
        node.free_disk()
    return bite


def no_descriptors(node: Node, chance: Random, aim: Aim) -> str | None:
    """What it has open stays open, but it can open little or nothing more."""
    seconds, share = chance.choice([1, 2, 5]), chance.choice([0, 0.5, 0.9])
    node.new_log_lines()
    aim()
    usual = node.limit_descriptors(int(node.descriptors() * share))
    try:
        return hold(node, seconds, ["Too many open files"], lambda: None)
    finally:
        node.limit_descriptors(usual)


FAULTS: dict[str, Fault] = {
    "kill": kill,
    "stop": stop,
    "pause": pause,
    "full-disk": full_disk,
    "no-descriptors": no_descriptors,
}


def _cut_off(node: Node, aim: Aim, end: Callable[[], None]) -> str | None:
    connections = node.connections()
    aim()
    end()
    return f"{connections} connections were cut" if connections else None


def hold(node: Node, seconds: float, signs: list[str], keep_up: Callable[[], None]) -> str | None:
    """Waits, and gives the first line that the broker logged with one of the signs."""
    bite, end = None, time.monotonic() + seconds
    while time.monotonic() < end + (0 if bite else OVERTIME):
        time.sleep(0.1)
        keep_up()
        lines = (line for line in node.new_log_lines() if any(sign in line for sign in signs))
        bite = bite or next(lines, None)
    return bite
