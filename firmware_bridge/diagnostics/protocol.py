"""The numbers and messages that both ends share. docs/bundles.md gives the sequence."""

import struct
from enum import IntEnum
from typing import NamedTuple

SYSTEM_NAME = "eyesup"
DEFAULT_SESSION, PROGRAMMING_SESSION = 1, 2
REQUEST_SEED, SEND_KEY = 1, 2
ACTIVATE_ROUTINE = 0x0200
# The most that an ISO-TP message holds without the length escape, which older testers lack.
MESSAGE_LIMIT_BYTES = 4095
# A trouble code is this plus the fault's bit number, then a zero byte. A tester shows B3000 on.
FIRST_TROUBLE_CODE = 0xB000
TEST_FAILED = 0x01
SEED_BYTES, SIGNATURE_BYTES = 16, 64

# Signed messages start with their purpose, so that none can pass for another kind.
_UNLOCK_PURPOSE = b"eyesup unlock 1\0"


class Identifier(IntEnum):
    """Each reads as UTF-8 text, ended by a zero byte."""

    VERSION = 0xF195
    SYSTEM = 0xF197
    ACTIVE = 0xFD00
    PREVIOUS = 0xFD01
    VEHICLE = 0xFD02
    PROBLEM = 0xFD03
    LAST_REFUSAL = 0xFD04


class Permit(NamedTuple):
    """What an unlock allows: one bundle, once.

    CAN does not say who sent a frame. An unlock that allowed anything would let any other node
    slip in an old signed bundle while the session is open.
    """

    seed: bytes
    digest: bytes
    rollback: bool

    def __bytes__(self) -> bytes:
        return PERMIT.pack(*self)

    @property
    def signed_message(self) -> bytes:
        return _UNLOCK_PURPOSE + bytes(self)


PERMIT = struct.Struct(f"{SEED_BYTES}s32s?")
