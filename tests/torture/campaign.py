"""One run: start the workloads, strike in rounds, let all catch up, and read everything back."""

import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from random import Random

from harness import wait_until
from harness.waiting import PATIENCE
from torture import workloads
from torture.events import CommitAsked, FaultBegan, FaultEnded, GaveUp, OffsetsSent, Planned, Sent
from torture.faults import Fault
from torture.history import Recorder
from torture.system import System
from torture.workloads import Context, Stage, Workload

NAME = "campaign"


class Campaign:
    def __init__(
        self, system: System, faults: Mapping[str, Fault], recorder: Recorder, seed: int
    ) -> None:
        self._system, self._faults, self._recorder, self._seed = system, faults, recorder, seed
        self._chance = Random(seed)
        self._goals: dict[str, list[str]] = {}
        self._threads: dict[Workload, threading.Thread] = {}
        self._finish = {stage: threading.Event() for stage in Stage}

    def run(self, seconds: float) -> None:
        """Whatever goes wrong is noted in the history, and not raised."""
        try:
            context = self._begin()
            try:
                self._strike_for(seconds)
            except Exception:
                # What the broker holds may still tell more.
                self._give_up(NAME)
                self._system.restart()
            self._catch_up()
            self._system.restart()
            self._system.settle()
            workloads.read_back(context)
            self._system.stop()
        except (Exception, KeyboardInterrupt):
            self._give_up(NAME)
        finally:
            for node in self._system.nodes:
                node.kill()

    def _begin(self) -> Context:
        self._system.restart()
        nodes = len(self._system.nodes)
        context = Context(self._system.bootstrap, self._recorder, self._seed, nodes)
        for each in workloads.set_up(self._system, context):
            self._goals[each.name] = [goal.__name__ for goal in each.goals]
            self._threads[each] = threading.Thread(target=self._work, args=[each], daemon=True)
        self._recorder.note(Planned(NAME, self._seed, list(self._faults), self._goals, nodes))
        for thread in self._threads.values():
            thread.start()
        return context

    def _work(self, workload: Workload) -> None:
        try:
            while not self._finish[workload.stage].is_set():
                workload.step()
            workload.finish()
        except Exception:
            self._give_up(workload.name)

    def _strike_for(self, seconds: float) -> None:
        """Each round has every fault once. The first is completed however short the time, and a
        fault that misses in it, as when the last has left nothing to strike, is tried again."""
        deadline, rounds = time.monotonic() + seconds, 0
        self._await_progress()
        while not rounds or time.monotonic() < deadline:
            for fault in self._chance.sample(list(self._faults), len(self._faults)):
                if not rounds or time.monotonic() < deadline:
                    has_bitten = self._strike(fault)
                    if not rounds and not has_bitten:
                        self._await_progress()
                        self._strike(fault)
            rounds += 1
            self._await_progress()
            print(f"round {rounds}, {max(0, deadline - time.monotonic()):.0f} s left", flush=True)

    def _strike(self, fault: str) -> bool:
        chance = self._chance
        request, delay = chance.choice([Sent, CommitAsked, OffsetsSent]), chance.uniform(0, 0.004)

        # At these rates the broker is mostly idle, so a moment chosen blindly would find it so.
        def aim() -> None:
            self._recorder.await_next(request, timeout=1)
            time.sleep(delay)

        time.sleep(chance.choice([0, 1, 2, 3]))
        self._require_life()
        node, role = self._system.target(fault, chance)
        self._recorder.note(FaultBegan(fault, f"{node.name}, {role}"))
        bite = self._faults[fault](node, chance, aim)
        self._recorder.note(FaultEnded(fault, bite))
        return bite is not None

    def _await_progress(self) -> None:
        count = self._recorder.count
        before = {
            (by, goal): count(by, goal) for by, goals in self._goals.items() for goal in goals
        }

        def stalled() -> list[tuple[str, str]]:
            self._require_life()
            return [goal for goal, earlier in before.items() if count(*goal) == earlier]

        with suppress(TimeoutError):
            wait_until(lambda: not stalled(), "progress")
        if goals := stalled():
            raise TimeoutError(f"{PATIENCE:.0f} s without a fault brought none of {goals}")
        self._system.settle()

    def _require_life(self) -> None:
        for node in self._system.nodes:
            if not node.is_alive():
                raise ChildProcessError(f"{node.name} has exited")

    def _catch_up(self) -> None:
        for stage in Stage:
            self._finish[stage].set()
            deadline = time.monotonic() + 2 * PATIENCE
            for workload, thread in self._threads.items():
                if workload.stage == stage:
                    thread.join(max(0, deadline - time.monotonic()))
                    if thread.is_alive():
                        self._recorder.note(GaveUp(workload.name, "its client hangs"))

    def _give_up(self, by: str) -> None:
        self._recorder.note(GaveUp(by, traceback.format_exc(limit=-2).strip()))
