"""Why the board says no. Each reason is a UDS negative response code."""

from enum import IntEnum


class Refusal(IntEnum):
    """Testers and scripts rely on these numbers. Those from 0xF0 up are our own."""

    UNKNOWN_SERVICE = 0x11
    UNKNOWN_SUBFUNCTION = 0x12
    WRONG_LENGTH = 0x13
    BUSY = 0x21
    SPEED_UNKNOWN = 0x22
    OUT_OF_SEQUENCE = 0x24
    OUT_OF_RANGE = 0x31
    LOCKED = 0x33
    WRONG_KEY = 0x35
    TOO_MANY_ATTEMPTS = 0x36
    DELAY_NOT_OVER = 0x37
    TOO_LARGE = 0x70
    TOO_MUCH_DATA = 0x71
    STORE_FAILED = 0x72
    WRONG_BLOCK = 0x73
    WRONG_SESSION = 0x7F
    CAR_MOVING = 0x88
    REPLAYED_UNLOCK = 0xF0
    UNTRUSTED_SIGNER = 0xF1
    BAD_SIGNATURE = 0xF2
    BAD_FORMAT = 0xF3
    WRONG_VEHICLE = 0xF4
    IMPLAUSIBLE = 0xF5
    SELF_TEST_FAILED = 0xF6
    OLDER_BUNDLE = 0xF7
    WRONG_WIRING = 0xF8
    FAILED_TO_START = 0xF9
    NO_PREVIOUS_BUNDLE = 0xFA
    NOT_AS_UNLOCKED = 0xFB


class RefusedError(Exception):
    def __init__(self, refusal: Refusal, reason: str = "") -> None:
        super().__init__(refusal, reason)
        self.refusal = refusal
        self.reason = reason or refusal.name.lower().replace("_", " ")

    def __str__(self) -> str:
        return f"{self.reason} ({self.refusal.name.lower()}, 0x{self.refusal:02X})"
