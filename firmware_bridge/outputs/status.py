"""The status frames of eyesup.dbc, without a DBC library.

Five classic frames on consecutive ids, little-endian. Byte 7 of each is the CRC-8 (SAE J1850) of
the other seven. A value past its range is sent as the nearest that fits.
"""

import re
import struct
from math import nan
from pathlib import Path
from typing import NamedTuple

DBC_PATH = Path(__file__).with_name("eyesup.dbc")
DBC_FIRST_ID = 0x6E0
STATUS, TIMING, GLANCE, IDENTITY, RESOURCES = range(5)
FRAME_COUNT = 5

_DBC_EXTENDED_FLAG = 1 << 31
_UNKNOWN = -0x8000
_LARGEST_24_BITS = 0xFFFFFF
_STATUS = struct.Struct("<HBI")
_GLANCE = struct.Struct("<B3h")


class Status(NamedTuple):
    """`tick` counts deadlines, modulo 65,536, so a missed one shows as a gap."""

    tick: int
    stage: int
    cause: int
    faults: int
    zone: int
    shadow: bool


class Timing(NamedTuple):
    """From deadline to waking, and from waking to the decision. `tick` is modulo 256."""

    tick: int
    lateness_us: int
    compute_us: int


class Glance(NamedTuple):
    """In hundredths; NaN where unknown. `tick` is modulo 256."""

    tick: int
    speed_mps: float
    glance_s: float
    threshold_s: float


class Identity(NamedTuple):
    """The first seven bytes of the active profile's digest."""

    profile_digest: bytes


class Resources(NamedTuple):
    """The process's CPU time since it started, and its resident memory."""

    cpu_ms: int
    memory_kb: int


Message = Status | Timing | Glance | Identity | Resources


def _crc_table() -> bytes:
    table = bytearray()
    for remainder in range(256):
        for _ in range(8):
            remainder = (remainder << 1) ^ (0x11D if remainder & 0x80 else 0)
        table.append(remainder)
    return bytes(table)


_CRC_TABLE = _crc_table()


def checksum(data: bytes) -> int:
    remainder = 0xFF
    for byte in data:
        remainder = _CRC_TABLE[remainder ^ byte]
    return remainder ^ 0xFF


def _sealed(data: bytes) -> bytes:
    return data + checksum(data).to_bytes()


def encode_status(tick: int, stage: int, cause: int, faults: int, zone: int, shadow: bool) -> bytes:
    rest = faults | zone << 24 | shadow << 28
    return _sealed(_STATUS.pack(tick & 0xFFFF, stage | cause << 4, rest))


def encode_timing(tick: int, lateness_us: int, compute_us: int) -> bytes:
    times = min(lateness_us, _LARGEST_24_BITS) | min(compute_us, _LARGEST_24_BITS) << 24
    return _sealed((tick & 0xFF | times << 8).to_bytes(7, "little"))


def encode_glance(tick: int, speed_mps: float, glance_s: float, threshold_s: float) -> bytes:
    values = _hundredths(speed_mps), _hundredths(glance_s), _hundredths(threshold_s)
    return _sealed(_GLANCE.pack(tick & 0xFF, *values))


def encode_identity(profile_digest: bytes) -> bytes:
    return _sealed(profile_digest[:7])


def encode_resources(cpu_ms: int, memory_kb: int) -> bytes:
    both = cpu_ms & 0xFFFFFFFF | min(memory_kb, _LARGEST_24_BITS) << 32
    return _sealed(both.to_bytes(7, "little"))


def _hundredths(value: float) -> int:
    if -327.67 <= value <= 327.67:
        return round(value * 100)
    return 0x7FFF if value > 0 else -0x7FFF if value < 0 else _UNKNOWN


def decode(index: int, data: bytes) -> Message:
    """The frame whose id is the first id plus `index`. Raises ValueError where it is not ours."""
    if len(data) != 8 or checksum(data[:7]) != data[7]:
        raise ValueError("status frame of wrong length or checksum")
    bits = int.from_bytes(data[:7], "little")
    if index == STATUS:
        tick, both, rest = _STATUS.unpack_from(data)
        faults, zone, shadow = rest & _LARGEST_24_BITS, rest >> 24 & 15, bool(rest >> 28 & 1)
        return Status(tick, both & 15, both >> 4, faults, zone, shadow)
    if index == TIMING:
        return Timing(data[0], bits >> 8 & _LARGEST_24_BITS, bits >> 32)
    if index == GLANCE:
        tick, *values = _GLANCE.unpack_from(data)
        return Glance(tick, *(nan if value == _UNKNOWN else value / 100 for value in values))
    if index == IDENTITY:
        return Identity(bytes(data[:7]))
    if index == RESOURCES:
        return Resources(bits & 0xFFFFFFFF, bits >> 32)
    raise ValueError(f"no status frame has index {index}")


def dbc_text(first_id: int, extended: bool) -> str:
    """eyesup.dbc, moved to the configured ids."""
    shift = first_id - DBC_FIRST_ID + (_DBC_EXTENDED_FLAG if extended else 0)
    return re.sub(
        r"\b(BO_|SG_|VAL_) (\d+)\b",
        lambda match: f"{match[1]} {int(match[2]) + shift}",
        DBC_PATH.read_text(encoding="ascii"),
    )
