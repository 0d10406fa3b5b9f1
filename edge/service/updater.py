"""All that a store adds to the service, as one object that the loop polls after each tick."""

from collections.abc import Callable
from typing import Self

from edge.bundles.limits import FILE_LIMIT_BYTES
from edge.config import Config
from edge.decision import Fault
from edge.service.service import Service
from edge.service.switcher import Switcher
from firmware_bridge.diagnostics.protocol import SYSTEM_NAME, Identifier
from firmware_bridge.diagnostics.server import Server
from firmware_bridge.errors import InputError

_OWN_FAULTS = 1 << Fault.BUNDLE_REJECTED | 1 << Fault.NO_BUNDLE
# With the status frames, this fits a SocketCAN interface's default queue of 10.
_MOST_FRAMES_OUT = 5
_TRANSPORT_TIMEOUT_S = 5


class Updater:
    """Make it before any link opens. `check_only` leaves the store untouched.

    It is also the UDS server's `Board`.
    """

    def __init__(self, config: Config, *, check_only: bool = False) -> None:
        self._upload, self._bus = config.upload, config.upload_bus
        self._switcher = switcher = Switcher(config, check_only)
        if self._upload is not None:
            from firmware_bridge.diagnostics.transport import Transport

            self._transport = Transport(self._upload.block_frames, _TRANSPORT_TIMEOUT_S)
        self._keeping = switcher.keep()
        self._server = Server(self, FILE_LIMIT_BYTES)
        self.require_standstill = switcher.standstill.require
        self.start = switcher.start
        self.verify, self.activate = switcher.verify, switcher.activate

    @property
    def problem(self) -> str | None:
        return self._switcher.problem

    @property
    def faults(self) -> int:
        return self._switcher.service.faults & ~_OWN_FAULTS | self._switcher.faults

    def attach(self, service: Service, say: Callable[[str], None]) -> None:
        """Call it before the first tick of a service that was made with the result of `start`."""
        self._switcher.service, self._switcher.say = service, say
        self._report(service)

    def poll(self, now_ns: int) -> None:
        """Never blocks, and does a bounded amount of work."""
        switcher, service = self._switcher, self._switcher.service
        assert service.decision is not None
        switcher.standstill.update(now_ns, service.samples, service.decision.speed_mps)
        next(self._keeping)
        if self._upload is not None:
            self._serve(service, now_ns)
        if not (switcher.busy or self._server.in_session):
            switcher.worker.stop()
        self._report(service)

    def text(self, identifier: Identifier) -> str:
        switcher = self._switcher
        previous = switcher.slots.previous
        return {
            Identifier.SYSTEM: SYSTEM_NAME,
            Identifier.VERSION: switcher.version,
            Identifier.ACTIVE: switcher.running,
            Identifier.PREVIOUS: previous and previous.digest,
            Identifier.VEHICLE: switcher.service.calibration.plan.name,
            Identifier.PROBLEM: switcher.problem,
        }[identifier] or ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._keeping.close()
        self._switcher.close(orderly=error is None or isinstance(error, InputError))

    def _report(self, service: Service) -> None:
        service.standing_faults = service.standing_faults & ~_OWN_FAULTS | self._switcher.faults
        service.standing_problem = self._switcher.problem

    def _serve(self, service: Service, now_ns: int) -> None:
        assert self._upload is not None
        assert self._bus is not None
        link, server, transport = service.inputs.links[self._bus], self._server, self._transport
        frames = link.take_frames()
        if not (frames or server.in_session or transport.sending):
            return
        if frames:
            server.heard(now_ns)
        # A tester waits for each answer, so only a keep-alive may come with a request.
        requests = transport.receive(data for _, data in frames)[:2]
        responses = [server.answer(request, now_ns) for request in requests]
        responses.append(server.advance(now_ns))
        transport.send(*filter(None, responses))
        key = self._upload.response_key
        transport.flush(lambda data: link.send(key, data), _MOST_FRAMES_OUT)
