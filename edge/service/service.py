"""One tick's work, from the wires to the outputs. `edge.service.loop` keeps the time."""

import time
from collections.abc import Callable
from typing import Self

from cython_core.samples import SampleBuffer
from edge.config import Config
from edge.decision import Decision, Fault
from edge.monitor import TICK_NS
from edge.profile import load_profile
from edge.recording.recorder import Recorder
from edge.service.annunciator import Annunciator, open_outputs
from edge.service.calibration import Calibration
from edge.service.inputs import Inputs
from edge.service.reporter import Reporter
from edge.service.wiring import first_status_key

# Long enough for a person at `watch`, or a logger that samples, to see it.
_MISS_SHOWN_NS = 1_000_000_000
_OUTPUT_FAILED, _RECORDER_FAILED = 1 << Fault.OUTPUT_FAILED, 1 << Fault.RECORDER_FAILED
_MISSED, _MUTED = 1 << Fault.DEADLINE_MISSED, 1 << Fault.MUTED


class Service:
    """Nothing here sleeps or waits for a device, so a rig may step it on a clock of its own.

    `standing_faults` are bits reported on every tick until their owner clears them, and
    `standing_problem` says why.
    """

    def __init__(self, config: Config, calibration: Calibration | None = None) -> None:
        self.config = config
        self.standing_faults = self.faults = 0
        self.standing_problem: str | None = None
        self.tick_number = self.deadline_misses = 0
        self.worst_lateness_us = self.worst_compute_us = 0
        self.decision: Decision | None = None
        self.samples = SampleBuffer()
        self._reporter: Reporter | None = None
        self._deadline_ns: int | None = None
        self._miss_shown_until_ns = 0
        if calibration is None:
            calibration = Calibration(config, load_profile(config.profile), config.load_plan())
        self.inputs = Inputs(config, calibration.decoder)
        self.activate(calibration)
        outputs = open_outputs(config.outputs, self.inputs.tracker, config.shadow)
        self.annunciator = Annunciator(outputs)
        self.recorder = Recorder(config.recorder) if config.recorder else None

    def activate(self, calibration: Calibration) -> None:
        """Go on from the next tick with a fresh monitor."""
        if calibration.decoder is not self.inputs.decoder:
            self.inputs.use_decoder(calibration.decoder)
        self.calibration = calibration
        self._tick: Callable[[int, SampleBuffer], Decision] = calibration.monitor.tick
        self._monitor_is_fresh = True
        if (bus := self.config.status_bus) is not None:
            key, digest = first_status_key(self.config), calibration.profile_digest
            self._reporter = Reporter(self.inputs.links[bus], key, digest, self.config.shadow)

    def step(self, deadline_ns: int, woke_ns: int) -> Decision:
        """Decide for `deadline_ns`, which lies a whole number of ticks after the last one."""
        started_ns = time.perf_counter_ns()
        samples = self.samples
        samples.clear()
        faults = self.standing_faults | self.inputs.poll(deadline_ns, samples)
        self.decision = decision = self._tick(deadline_ns, samples)
        compute_us = (time.perf_counter_ns() - started_ns) // 1000

        lateness_us = max(woke_ns - deadline_ns, 0) // 1000
        faults |= self._keep_time(deadline_ns, lateness_us, compute_us) | self._output_faults()
        self.faults = faults | decision.faults
        self.annunciator.announce(deadline_ns, decision.stage, self.faults, decision.speed_mps)
        if self._reporter is not None:
            self._reporter.send(self.tick_number, decision, self.faults, lateness_us, compute_us)
        if self.recorder is not None:
            if self._monitor_is_fresh:
                self.recorder.begin(deadline_ns, self.calibration.description)
                self._monitor_is_fresh = False
            self.recorder.add_tick(samples, decision, faults, lateness_us, compute_us)
        return decision

    def problems(self) -> list[str]:
        """Why each failing device fails."""
        parts = [*self.annunciator.outputs, self._reporter, self.recorder]
        problems = [self.standing_problem, *(part.problem for part in parts if part)]
        return self.inputs.problems() + [problem for problem in problems if problem]

    def close(self) -> list[str]:
        """What could not be finished."""
        self.annunciator.close()
        self.inputs.close()
        recorder, self.recorder = self.recorder, None
        if recorder is None or self.decision is None or recorder.close():
            return []
        return [f"the recording is not whole: {recorder.problem or 'the disk does not answer'}"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep_time(self, deadline_ns: int, lateness_us: int, compute_us: int) -> int:
        """A deadline is missed where its tick is skipped, or decides after the next one is due."""
        ticks = 0 if self._deadline_ns is None else (deadline_ns - self._deadline_ns) // TICK_NS
        self._deadline_ns = deadline_ns
        self.tick_number += ticks
        overran = (lateness_us + compute_us) * 1000 > TICK_NS
        if ticks > 1 or overran:
            self.deadline_misses += max(ticks - 1, 0) + overran
            self._miss_shown_until_ns = deadline_ns + _MISS_SHOWN_NS
        if lateness_us > self.worst_lateness_us:
            self.worst_lateness_us = lateness_us
        if compute_us > self.worst_compute_us:
            self.worst_compute_us = compute_us
        return _MISSED if deadline_ns < self._miss_shown_until_ns else 0

    def _output_faults(self) -> int:
        faults = _MUTED if self.annunciator.muted else 0
        for output in self.annunciator.outputs:
            if output.problem:
                faults |= _OUTPUT_FAILED
        if self._reporter is not None and self._reporter.problem:
            faults |= _OUTPUT_FAILED
        if self.recorder is not None and self.recorder.problem:
            faults |= _RECORDER_FAILED
        return faults
