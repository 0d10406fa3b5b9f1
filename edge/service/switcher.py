"""Keeps the service on the store's active bundle, and tries each new one before trusting it.

Work that takes time is a generator, advanced once a tick: each `yield` waits for the next one.
"""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any

from edge.bundles.limits import FILE_LIMIT_BYTES
from edge.bundles.remote import Ready, Worker, WorkerDiedError
from edge.bundles.store import MOST_STARTS, Slots, Store
from edge.config import Config
from edge.decision import Fault
from edge.monitor import build_tables
from edge.profile import load_profile
from edge.service.calibration import Calibration
from edge.service.fallback import fallback_plan
from edge.service.service import Service
from edge.service.standstill import STILL_MPS, Standstill
from firmware_bridge.background import Job
from firmware_bridge.diagnostics.protocol import Permit
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.diagnostics.server import Steps
from firmware_bridge.errors import InputError
from firmware_bridge.files import read_bounded

TRIAL_TICKS, LONGEST_TRIAL_TICKS = 25, 75
_WATCH_EVERY_TICKS = 20


class Switcher:
    """`running` is the digest of the bundle in use, or None while the config stands in for one."""

    service: Service
    say: Callable[[str], None]

    def __init__(self, config: Config, check_only: bool) -> None:
        assert config.store is not None
        self.standstill = Standstill()
        self.worker = Worker(config)
        self.slots = Slots()
        self.running: str | None = None
        self.busy = False
        self.version = ""
        self._config = config
        self._store = Store(config.store.folder)
        self._slots_text: bytes | None = None
        self._failure: str | None = None
        # The bundle whose start the store has counted, and which has not yet run long enough.
        self._counted: str | None = None
        self._tried: str | None = None
        self._writing = not check_only

    @property
    def problem(self) -> str | None:
        problem = self._failure or (str(self.slots.dropped) if self.slots.dropped else None)
        if self.running is None:
            return f"{problem or 'the store has no bundle'}; running the config's own profile"
        return problem

    @property
    def faults(self) -> int:
        rejected = self._failure is not None or self.slots.dropped is not None
        return rejected << Fault.BUNDLE_REJECTED | (self.running is None) << Fault.NO_BUNDLE

    def start(self) -> Calibration:
        """What to run first. It blocks, and raises ValueError for a config that cannot run."""
        ready, writing = None, self._writing
        # A bundle that kills the worker uses up its starts here, and the previous one runs.
        for _ in range(MOST_STARTS + 1):
            job = self.worker.call("choose", writing)
            while not job.wait(1):
                pass
            try:
                ready, self._failure = job.result()
                break
            except WorkerDiedError as error:
                self._failure = str(error)
                self.worker.stop()
        self._read_slots()
        self._note_choice(ready, counted=writing)
        if ready is None:
            config = self._config
            return Calibration(config, load_profile(config.profile), fallback_plan(config))
        self.running = ready.digest
        return self._calibrate(ready)

    def keep(self) -> Steps:
        """Never ends."""
        with suppress(RefusedError):
            yield from self._alone(self._settle())
        while True:
            for _ in range(_WATCH_EVERY_TICKS):
                yield
            try:
                yield from self._alone(self._follow_store())
            except RefusedError as error:
                self._failure = str(error)

    def verify(self, signature: bytes, message: bytes) -> Steps:
        return self._alone(self._while_standing(self.worker.steps("verify", signature, message)))

    def activate(self, content: bytes | None, permit: Permit) -> Steps:
        return self._alone(self._take_upload(content, permit))

    def close(self, orderly: bool) -> None:
        """A start that was ended on purpose is not held against its bundle."""
        if ending := self.worker.stop():
            ending.wait(1)
        if orderly and (digest := self._counted) is not None:
            Job(lambda: self._store.record_start(digest)).wait(2)

    @property
    def _must_wait(self) -> bool:
        """A switch forgets what the tick has learnt. That is worth it only to leave a failure."""
        dropped = self.slots.dropped
        return self.standstill.moving and not (dropped and dropped.digest == self.running)

    def _note_choice(self, ready: Ready | None, counted: bool = True) -> None:
        active = self.slots.active
        self._tried = active.digest if active else None
        if counted and ready and active and ready.digest == active.digest and not active.proven:
            self._counted = ready.digest

    def _calibrate(self, ready: Ready) -> Calibration:
        tables = build_tables(ready.profile, self._config.installation, ready.take_tables())
        return Calibration(self._config, ready.profile, ready.plan, tables, ready.description)

    def _alone(self, steps: Steps) -> Steps:
        while self.busy:
            yield
        self.busy = True
        try:
            yield from steps
        finally:
            self.busy = False

    def _while_standing(self, steps: Generator[None, None, Any]) -> Generator[None, None, Any]:
        with closing(steps):
            while True:
                self.standstill.require()
                try:
                    next(steps)
                except StopIteration as end:
                    return end.value
                yield

    def _read_slots(self) -> bool:
        """Whether the store has changed. It may block."""
        text = None
        with suppress(OSError, InputError):
            text = read_bounded(self._store.slots_path, FILE_LIMIT_BYTES)
        changed, self._slots_text = text != self._slots_text, text
        if changed or text is None:
            with suppress(OSError, InputError):
                self.slots = self._store.slots()
        return changed

    def _refresh(self) -> Generator[None, None, bool]:
        job = Job(self._read_slots)
        while not job.done:
            yield
        return job.result()

    def _follow_store(self) -> Steps:
        if (yield from self._refresh()):
            self._tried = None
        active = self.slots.active
        if active is None:
            return
        if active.digest == self.running:
            self._failure = None
            if not active.proven and self.standstill.known and self._tried != active.digest:
                yield from self._record_start(active.digest)
        elif active.digest != self._tried and not self._must_wait:
            self._tried = active.digest
            ready, self._failure = yield from self.worker.steps("choose", True)
            yield from self._refresh()
            self._note_choice(ready)
            if ready is not None and ready.digest != self.running:
                yield from self._take_installed(ready)

    def _take_installed(self, ready: Ready) -> Steps:
        """The car may have moved off since the store was read: then it waits for the next stop."""
        if self._must_wait:
            yield from self._record_start(ready.digest)
        else:
            yield from self._judge(ready.digest, self._switch(ready, None))

    def _settle(self) -> Steps:
        """What can wait until after the first decision. `_follow_store` replaces what fails."""
        if self._config.upload is not None:
            self.version = yield from self.worker.steps("version")
        if (digest := self._counted) is not None:
            yield from self._judge(digest, self._trial(doubt_plan=False, abandon=False))

    def _judge(self, digest: str, trial: Steps) -> Steps:
        try:
            yield from trial
        except RefusedError as error:
            self._counted = None
            yield from self._drop(digest, error)
        else:
            yield from self._record_start(digest)

    def _take_upload(self, content: bytes | None, permit: Permit) -> Steps:
        """The store changes last, so a bundle that crashes the service is never found there."""
        digest = permit.digest.hex()
        admission = self.worker.steps("admit", content, digest, permit.rollback)
        try:
            ready = yield from self._while_standing(admission)
            yield from self._switch(ready, self.worker.steps("commit"))
        except RefusedError as error:
            self.say(f"upload of {digest[:12]} refused: {error}")
            if isinstance(error, _TrialError) and digest != self.running:
                yield from self._drop(digest, error)
            raise
        self._failure = None
        yield from self._refresh()

    def _switch(self, ready: Ready, commit: Steps | None) -> Steps:
        """Run a bundle, and go back to the one before unless its trial and `commit` succeed."""
        try:
            calibration = self._calibrate(ready)
        except ValueError as error:
            raise _TrialError(Refusal.FAILED_TO_START, str(error)) from None
        before = self.service.calibration
        doubt_plan = self.standstill.standing and ready.plan != before.plan
        self.service.activate(calibration)
        try:
            yield from self._trial(doubt_plan, abandon=commit is not None)
            yield from commit or ()
        except RefusedError:
            before.monitor.reset()
            self.service.activate(before)
            raise
        self.running = ready.digest
        self.say(f"running bundle {ready.digest[:12]}")

    def _trial(self, doubt_plan: bool, abandon: bool) -> Steps:
        """Where the car stood still a tick ago, a new plan must see that too.

        One that could not would refuse every later upload, and the rollback as well.
        """
        # The fresh monitor has no speed until the car's next frame, which may be ticks away.
        saw_standstill, saw_speed = not doubt_plan, not abandon
        for tick in range(1, LONGEST_TRIAL_TICKS + 1):
            yield
            if self.service.faults >> Fault.SOLVER_FAILED & 1:
                raise _TrialError(Refusal.FAILED_TO_START, "the solver failed with its profile")
            saw_standstill |= self.standstill.now_mps <= STILL_MPS
            saw_speed |= self.standstill.known
            if saw_standstill and abandon and (saw_speed or tick == LONGEST_TRIAL_TICKS):
                self.standstill.require()
            if tick >= TRIAL_TICKS and saw_standstill and saw_speed:
                return
        reason = "its plan does not show the standing car as standing; check the vehicle file"
        raise _TrialError(Refusal.FAILED_TO_START, reason)

    def _record_start(self, digest: str) -> Steps:
        """A bundle counts as good only once it has also read the car's speed."""
        proven = digest == self.running and self.standstill.known
        self._tried = digest if proven else None
        yield from self.worker.steps("record_start", digest, proven)
        self._counted = None

    def _drop(self, digest: str, error: RefusedError) -> Steps:
        self._failure = f"bundle {digest[:12]} was dropped: {error}"
        yield from self.worker.steps("drop", digest, str(error))
        yield from self._refresh()


class _TrialError(RefusedError):
    pass
