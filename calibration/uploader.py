"""The lab's end of an upload: a udsoncan client on one CAN link."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cython_core.samples import SampleBuffer
from edge.bundles.bundle import bundle_digest
from edge.decision import Fault
from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.link import CanLink
from firmware_bridge.diagnostics import protocol
from firmware_bridge.diagnostics.protocol import Identifier, Permit
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.diagnostics.settings import UploadSettings
from firmware_bridge.diagnostics.transport import Transport

# udsoncan imports python-can, which would bring asammdf and pandas.
import_can()

import udsoncan  # noqa: E402
from udsoncan import exceptions  # noqa: E402
from udsoncan.client import Client  # noqa: E402
from udsoncan.connections import BaseConnection  # noqa: E402

_POLL_S = 0.001
_LONGEST_WORK_S = 600
_BLOCK_ATTEMPTS = 3
# Small enough for progress to show, and for a lost frame to cost little.
_BLOCK_BYTES = 1790
_LOGGER = "eyesup.upload"


class NoAnswerError(Exception):
    """The board did not answer, or what answered is not one of ours."""


class _Connection(BaseConnection):
    def __init__(self, link: CanLink, request_key: int, timeout_s: float) -> None:
        super().__init__()
        self._link, self._request_key, self._timeout_s = link, request_key, timeout_s
        self._transport = Transport(block_frames=0, timeout_s=timeout_s)
        self._messages: deque[bytes] = deque()
        self._no_samples = SampleBuffer(1)

    def _pump(self) -> bool:
        """Whether any frame went either way."""
        link = self._link
        link.poll(time.monotonic_ns(), self._no_samples)
        frames = link.take_frames()
        self._messages += self._transport.receive(data for _, data in frames)
        sent = self._transport.flush(lambda data: link.send(self._request_key, data), 64)
        return bool(frames or sent)

    def _pump_until(self, done: Callable[[], object], timeout_s: float) -> None:
        end_s = time.monotonic() + timeout_s
        while not done():
            if self._pump() and self._transport.sending:
                end_s = time.monotonic() + timeout_s
            elif time.monotonic() > end_s:
                raise exceptions.TimeoutException
            else:
                time.sleep(_POLL_S)

    def specific_send(self, payload: bytes, timeout: float | None = None) -> None:
        self._transport.send(payload)
        self._pump_until(lambda: not self._transport.sending, self._timeout_s)

    def specific_wait_frame(self, timeout: float | None = None) -> bytes:
        self._pump_until(lambda: self._messages, self._timeout_s if timeout is None else timeout)
        return self._messages.popleft()

    def empty_rxqueue(self) -> None:
        self._link.poll(time.monotonic_ns(), self._no_samples)
        self._link.take_frames()
        self._transport.reset()
        self._messages.clear()

    def open(self) -> "_Connection":
        return self

    def close(self) -> None:
        """The link is the caller's."""

    def is_open(self) -> bool:
        return True


class _Text(udsoncan.DidCodec):
    def decode(self, did_payload: bytes) -> str:
        return did_payload.rstrip(b"\0").decode(errors="replace")

    def __len__(self) -> int:
        raise udsoncan.DidCodec.ReadAllRemainingData


class Uploader:
    """`link` must listen to the response id. Methods raise RefusedError or NoAnswerError."""

    def __init__(self, link: CanLink, ids: UploadSettings, timeout_s: float) -> None:
        self._link, self._ids, self._timeout_s = link, ids, timeout_s
        self.client = Client(
            _Connection(link, ids.request_key, timeout_s),
            config={
                "data_identifiers": {"default": _Text()},
                "use_server_timing": False,
                "p2_timeout": timeout_s,
                "p2_star_timeout": max(timeout_s, 5),
                "request_timeout": _LONGEST_WORK_S,
                "logger_name": _LOGGER,
            },
        )
        self.client.logger.setLevel(logging.CRITICAL)

    def status(self) -> dict[str, Any]:
        self._identify()
        with self._explained():
            names = ("version", "active", "previous", "vehicle", "problem")
            facts = {name: self._read(Identifier[name.upper()]) or None for name in names}
            response = self.client.get_dtc_by_status_mask(protocol.TEST_FAILED)
        assert response is not None
        bits = [(dtc.id >> 8) - protocol.FIRST_TROUBLE_CODE for dtc in response.service_data.dtcs]
        known = {int(fault): fault.name.lower() for fault in Fault}
        return facts | {"faults": [known.get(bit, f"fault_{bit}") for bit in bits]}

    def upload(
        self,
        content: bytes,
        key: Ed25519PrivateKey,
        rollback: bool = False,
        progress: Callable[[int], None] = lambda sent_bytes: None,
    ) -> None:
        """Returns once the bundle runs and is stored."""
        self._identify()
        with self._unlocked(key, bundle_digest(content), rollback):
            location = udsoncan.MemoryLocation(0, len(content), 8, 32)
            self.client.request_download(location)
            progress(0)
            for number, start in enumerate(range(0, len(content), _BLOCK_BYTES), start=1):
                self._transfer(number % 256, content[start : start + _BLOCK_BYTES])
                progress(min(start + _BLOCK_BYTES, len(content)))
            self.client.request_transfer_exit()
            self.client.start_routine(protocol.ACTIVATE_ROUTINE)

    def roll_back(self, key: Ed25519PrivateKey) -> None:
        self._identify()
        with self._explained():
            previous = self._read(Identifier.PREVIOUS)
        if not previous:
            raise RefusedError(Refusal.NO_PREVIOUS_BUNDLE, "the board has no bundle to go back to")
        with self._unlocked(key, previous, rollback=True):
            self.client.start_routine(protocol.ACTIVATE_ROUTINE)

    def _identify(self) -> None:
        """A mistyped id may be the engine's, which must never be put in a programming session."""
        name = None
        with self._explained(), suppress(exceptions.NegativeResponseException):
            name = self._read(Identifier.SYSTEM)
        if name != protocol.SYSTEM_NAME:
            raise NoAnswerError(f"the unit at {self._ids.request_id:#x} is not an eyesup board")

    def _read(self, identifier: Identifier) -> str:
        return str(self.client.read_data_by_identifier_first(int(identifier)))

    def _transfer(self, number: int, block: bytes) -> None:
        for _ in range(_BLOCK_ATTEMPTS - 1):
            with suppress(exceptions.TimeoutException):
                self.client.transfer_data(number, block)
                return
        self.client.transfer_data(number, block)

    @contextmanager
    def _unlocked(self, key: Ed25519PrivateKey, digest: str, rollback: bool) -> Iterator[None]:
        with self._explained():
            self.client.change_session(protocol.PROGRAMMING_SESSION)
            response = self.client.request_seed(protocol.REQUEST_SEED)
            assert response is not None
            permit = Permit(response.service_data.seed or b"", bytes.fromhex(digest), rollback)
            self.client.send_key(protocol.SEND_KEY, bytes(permit) + key.sign(permit.signed_message))
            yield
        # The work is done, and a board that misses this leaves the session by itself.
        with suppress(NoAnswerError, RefusedError), self._explained():
            self.client.change_session(protocol.DEFAULT_SESSION)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exceptions.NegativeResponseException as error:
            raise self._refusal(error.response.code) from None
        except exceptions.TimeoutException:
            cause = self._link.fault or "check the ids, the bit rate and [upload] in its config"
            where = f"{self._ids.response_id:#x} within {self._timeout_s:g} s"
            raise NoAnswerError(f"no answer on {where}: {cause}") from None
        except (exceptions.InvalidResponseException, exceptions.UnexpectedResponseException):
            raise NoAnswerError("the answer makes no sense; is another tester at work?") from None

    def _refusal(self, code: int | None) -> Exception:
        reason = ""
        with suppress(Exception):
            reason = self._read(Identifier.LAST_REFUSAL)
        if code not in set(Refusal):
            return NoAnswerError(f"refused with the unknown code {code:#04x}: {reason}")
        return RefusedError(Refusal(code), reason)
