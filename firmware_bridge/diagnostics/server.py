"""The board's UDS server: requests in, responses out. It touches no link, clock or file."""

import hashlib
import os
import struct
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Protocol

from firmware_bridge.diagnostics import protocol
from firmware_bridge.diagnostics.protocol import PERMIT, Identifier, Permit
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError

# Work that takes several ticks. Each `next` does a little of it; it may raise RefusedError.
Steps = Generator[None, None, None]

SESSION_TIMEOUT_NS = 5_000_000_000
MOST_FAILED_UNLOCKS = 3
UNLOCK_DELAY_NS = 10_000_000_000

_NEGATIVE, _POSITIVE, _STILL_WORKING, _NO_ANSWER_WANTED = 0x7F, 0x40, 0x78, 0x80
_STILL_WORKING_EVERY_NS = 1_000_000_000
# A request waits up to a tick to be read, and a long answer another for its flow control.
_ANSWER_WITHIN_MS, _WORKING_ANSWER_WITHIN_CS = 200, 500
_WITH_SUBFUNCTION = frozenset({0x10, 0x19, 0x27, 0x31, 0x3E})
_TEXT_LIMIT_BYTES = 400
_MOST_IDENTIFIERS = 3


class Board(Protocol):
    """What the server asks of the service."""

    @property
    def faults(self) -> int: ...
    def text(self, identifier: Identifier) -> str: ...
    def require_standstill(self) -> None: ...
    def verify(self, signature: bytes, message: bytes) -> Steps: ...
    def activate(self, content: bytes | None, permit: Permit) -> Steps: ...


class Server:
    def __init__(self, board: Board, size_limit_bytes: int) -> None:
        self._board = board
        self._size_limit_bytes = size_limit_bytes
        self._now_ns = self._heard_ns = self._pending_due_ns = self._delayed_until_ns = 0
        self._failed_unlocks = 0
        self._last_refusal = ""
        self._work: tuple[Steps, bytes] | None = None
        self._handlers: dict[int, Callable[[bytes], bytes]] = {
            0x10: self._change_session,
            0x19: self._read_trouble_codes,
            0x22: self._read_identifiers,
            0x27: self._security_access,
            0x31: self._control_routine,
            0x34: self._request_download,
            0x36: self._transfer_data,
            0x37: self._end_transfer,
            0x3E: self._tester_present,
        }
        self._lock()

    @property
    def in_session(self) -> bool:
        return self._programming or self._work is not None

    @property
    def working(self) -> bool:
        return self._work is not None

    def answer(self, request: bytes, now_ns: int) -> bytes | None:
        self._now_ns = self._heard_ns = now_ns
        # Responses get no answer, or two servers with crossed ids would talk for ever.
        if not request or request[0] & _POSITIVE:
            return None
        service, data = request[0], request[1:]
        quiet = service in _WITH_SUBFUNCTION and data[:1] >= bytes([_NO_ANSWER_WANTED])
        if quiet:
            data = bytes([data[0] - _NO_ANSWER_WANTED]) + data[1:]
        was_working = self.working
        try:
            if service not in self._handlers:
                raise RefusedError(Refusal.UNKNOWN_SERVICE)
            if was_working and service not in (0x19, 0x22, 0x3E):
                raise RefusedError(Refusal.BUSY)
            response = bytes([service | _POSITIVE]) + self._handlers[service](data)
        except RefusedError as error:
            return self._refuse(service, error)
        if self._work is not None and not was_working:
            self._work, self._pending_due_ns = (self._work[0], response), now_ns
            return None
        return None if quiet else response

    def advance(self, now_ns: int) -> bytes | None:
        """Call once a tick, after any `answer`. Gives a response that has become due."""
        self._now_ns = now_ns
        if self._work is not None:
            return self._advance_work(*self._work)
        if self._programming:
            try:
                self._board.require_standstill()
            except RefusedError as error:
                self._lock(because=error)
            if now_ns - self._heard_ns > SESSION_TIMEOUT_NS:
                self._lock()
        return None

    def heard(self, now_ns: int) -> None:
        """Keep the session open while a long request is still coming in."""
        self._heard_ns = now_ns

    def _advance_work(self, steps: Steps, response: bytes) -> bytes | None:
        service = response[0] - _POSITIVE
        self._heard_ns = self._now_ns
        try:
            next(steps)
        except StopIteration:
            self._work = None
            return response
        except RefusedError as error:
            self._work = None
            return self._refuse(service, error)
        if self._now_ns < self._pending_due_ns:
            return None
        self._pending_due_ns = self._now_ns + _STILL_WORKING_EVERY_NS
        return bytes([_NEGATIVE, service, _STILL_WORKING])

    def _refuse(self, service: int, error: RefusedError) -> bytes:
        self._last_refusal = error.reason
        return bytes([_NEGATIVE, service, error.refusal])

    def _lock(self, because: RefusedError | None = None) -> None:
        """Back to the default session. A tester that goes on is told `because`."""
        self._programming = False
        self._abandoned = because
        self._seed: bytes | None = None
        self._permit: Permit | None = None
        self._content: bytearray | None = None
        self._expected_bytes = self._blocks = 0
        self._transferring = False

    def _require_session(self) -> None:
        if not self._programming:
            cause = self._abandoned
            raise RefusedError(*cause.args) if cause else RefusedError(Refusal.WRONG_SESSION)
        self._board.require_standstill()

    def _require_permit(self) -> Permit:
        self._require_session()
        if self._permit is None:
            raise RefusedError(Refusal.LOCKED)
        return self._permit

    def _tester_present(self, data: bytes) -> bytes:
        _split(data, {0: 0})
        return data

    def _change_session(self, data: bytes) -> bytes:
        session, _ = _split(data, {protocol.DEFAULT_SESSION: 0, protocol.PROGRAMMING_SESSION: 0})
        self._lock()
        if session == protocol.PROGRAMMING_SESSION:
            self._board.require_standstill()
            self._programming = True
        return data + struct.pack(">HH", _ANSWER_WITHIN_MS, _WORKING_ANSWER_WITHIN_CS)

    def _read_identifiers(self, data: bytes) -> bytes:
        if len(data) % 2 or not 1 <= len(data) // 2 <= _MOST_IDENTIFIERS:
            raise RefusedError(Refusal.WRONG_LENGTH)
        records = b""
        for (number,) in struct.iter_unpack(">H", data):
            with suppress(ValueError):
                identifier = Identifier(number)
                own = identifier == Identifier.LAST_REFUSAL
                text = self._last_refusal if own else self._board.text(identifier)
                encoded = text.replace("\0", " ").encode(errors="replace")[:_TEXT_LIMIT_BYTES]
                records += number.to_bytes(2) + encoded + b"\0"
        if not records:
            raise RefusedError(Refusal.OUT_OF_RANGE)
        return records

    def _read_trouble_codes(self, data: bytes) -> bytes:
        by_status_mask, (mask,) = _split(data, {2: 1})
        faults = self._board.faults if mask & protocol.TEST_FAILED else 0
        return bytes([by_status_mask, protocol.TEST_FAILED]) + b"".join(
            struct.pack(">HxB", protocol.FIRST_TROUBLE_CODE + bit, protocol.TEST_FAILED)
            for bit in range(faults.bit_length())
            if faults >> bit & 1
        )

    def _security_access(self, data: bytes) -> bytes:
        self._require_session()
        key_bytes = PERMIT.size + protocol.SIGNATURE_BYTES
        step, key = _split(data, {protocol.REQUEST_SEED: 0, protocol.SEND_KEY: key_bytes})
        if self._now_ns < self._delayed_until_ns:
            raise RefusedError(Refusal.DELAY_NOT_OVER, "too many failed unlocks; wait 10 s")
        if step == protocol.REQUEST_SEED:
            self._lock()
            self._programming, self._seed = True, os.urandom(protocol.SEED_BYTES)
            return data + self._seed
        seed, self._seed = self._seed, None
        permit = Permit(*PERMIT.unpack_from(key))
        if permit.seed != seed:
            raise RefusedError(Refusal.REPLAYED_UNLOCK, "this unlock answers another challenge")
        self._work = self._unlock(permit, key[PERMIT.size :]), b""
        return data[:1]

    def _unlock(self, permit: Permit, signature: bytes) -> Steps:
        try:
            yield from self._board.verify(signature, permit.signed_message)
        except RefusedError as error:
            self._failed_unlocks += error.refusal == Refusal.WRONG_KEY
            if self._failed_unlocks < MOST_FAILED_UNLOCKS:
                raise
            self._failed_unlocks, self._delayed_until_ns = 0, self._now_ns + UNLOCK_DELAY_NS
            raise RefusedError(Refusal.TOO_MANY_ATTEMPTS, f"{error.reason}; wait 10 s") from None
        self._failed_unlocks, self._permit = 0, permit

    def _request_download(self, data: bytes) -> bytes:
        self._require_permit()
        address_bytes, size_bytes = (data[1] & 0xF, data[1] >> 4) if len(data) > 1 else (0, 0)
        if not (address_bytes and size_bytes) or len(data) != 2 + address_bytes + size_bytes:
            raise RefusedError(Refusal.WRONG_LENGTH)
        if data[0] or any(data[2:-size_bytes]):
            raise RefusedError(Refusal.OUT_OF_RANGE, "the data format and the address must be 0")
        size = int.from_bytes(data[-size_bytes:])
        if not 0 < size <= self._size_limit_bytes:
            limit = f"a bundle has from 1 to {self._size_limit_bytes:,} bytes"
            raise RefusedError(Refusal.TOO_LARGE, limit)
        self._content, self._expected_bytes = bytearray(), size
        self._blocks, self._transferring = 0, True
        return struct.pack(">BH", 0x20, protocol.MESSAGE_LIMIT_BYTES)

    def _require_transfer(self) -> bytearray:
        self._require_permit()
        if self._content is None or not self._transferring:
            raise RefusedError(Refusal.OUT_OF_SEQUENCE, "no transfer is under way")
        return self._content

    def _transfer_data(self, data: bytes) -> bytes:
        content = self._require_transfer()
        if len(data) < 2:
            raise RefusedError(Refusal.WRONG_LENGTH)
        # A tester that missed the answer sends the same block again.
        if not (self._blocks and data[0] == self._blocks % 256):
            if data[0] != (self._blocks + 1) % 256:
                raise RefusedError(Refusal.WRONG_BLOCK)
            if len(content) + len(data) - 1 > self._expected_bytes:
                raise RefusedError(Refusal.TOO_MUCH_DATA)
            content += data[1:]
            self._blocks += 1
        return data[:1]

    def _end_transfer(self, _: bytes) -> bytes:
        content = self._require_transfer()
        if len(content) < self._expected_bytes:
            raise RefusedError(Refusal.OUT_OF_SEQUENCE, "a part of the bundle is still missing")
        if hashlib.sha256(content).digest() != self._require_permit().digest:
            raise RefusedError(Refusal.NOT_AS_UNLOCKED, "not the bundle that the unlock named")
        self._transferring = False
        return b""

    def _control_routine(self, data: bytes) -> bytes:
        """Without a download, the permit must name a bundle that the store has."""
        permit = self._require_permit()
        _, routine = _split(data, {1: 2})
        if int.from_bytes(routine) != protocol.ACTIVATE_ROUTINE:
            raise RefusedError(Refusal.OUT_OF_RANGE)
        if self._transferring:
            raise RefusedError(Refusal.OUT_OF_SEQUENCE, "the transfer has not ended")
        content = None if self._content is None else bytes(self._content)
        self._work = self._board.activate(content, permit), b""
        self._permit = self._content = None
        return data


def _split(data: bytes, lengths: dict[int, int]) -> tuple[int, bytes]:
    """A request's subfunction and the rest, whose length is given for each subfunction."""
    if data and data[0] not in lengths:
        raise RefusedError(Refusal.UNKNOWN_SUBFUNCTION)
    if not data or len(data) - 1 != lengths[data[0]]:
        raise RefusedError(Refusal.WRONG_LENGTH)
    return data[0], data[1:]
