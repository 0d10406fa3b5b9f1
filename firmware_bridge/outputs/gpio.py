"""Lamps and a buzzer on the Linux GPIO character device (version 2 of <linux/gpio.h>)."""

import fcntl
import os
import struct
from contextlib import suppress

from firmware_bridge.background import Device
from firmware_bridge.controller import patterns
from firmware_bridge.outputs.settings import GpioSettings

# gpio_v2_line_request: offsets, consumer, config.flags, the rest of config, num_lines, ..., fd.
LINE_REQUEST = struct.Struct("=64I32sQ264xI24xi")
# gpio_v2_line_values: bits, mask.
LINE_VALUES = struct.Struct("=QQ")
GET_LINE = 0xC000B407 | LINE_REQUEST.size << 16
SET_VALUES = 0xC000B40F | LINE_VALUES.size << 16
ACTIVE_LOW, OUTPUT = 1 << 1, 1 << 3

_RETRY_NS = 1_000_000_000
# Unchanged levels are written again this often, to find a chip that has gone.
_REFRESH_NS = 1_000_000_000


class _Lines:
    def __init__(self, settings: GpioSettings) -> None:
        wiring = {
            patterns.LAMP: settings.lamp,
            patterns.BUZZER: settings.buzzer,
            patterns.FAULT_LAMP: settings.fault_lamp,
        }
        lines = {role: line for role, line in wiring.items() if line is not None}
        self._roles = list(lines)
        offsets = [*lines.values(), *[0] * (64 - len(lines))]
        flags = OUTPUT | (ACTIVE_LOW if settings.active_low else 0)
        request = bytearray(LINE_REQUEST.pack(*offsets, b"eyesup", flags, len(lines), 0))
        chip = os.open(settings.chip, os.O_RDWR)
        try:
            fcntl.ioctl(chip, GET_LINE, request)
        finally:
            os.close(chip)
        self._descriptor: int = LINE_REQUEST.unpack(request)[-1]

    def set(self, levels: int) -> None:
        bits = sum(1 << index for index, role in enumerate(self._roles) if levels & role)
        mask = (1 << len(self._roles)) - 1
        fcntl.ioctl(self._descriptor, SET_VALUES, LINE_VALUES.pack(bits, mask))

    def close(self) -> None:
        os.close(self._descriptor)


class Gpio:
    def __init__(self, settings: GpioSettings) -> None:
        self._device = Device(str(settings.chip), lambda: _Lines(settings), _RETRY_NS)
        self._patterns = patterns.Patterns(settings.fault_lamp is not None)
        self._levels: int | None = None
        self._refresh_ns = 0
        self._device.wait(0.2)

    @property
    def problem(self) -> str | None:
        return self._device.problem

    def update(self, now_ns: int, elapsed_ms: int, stage: int, flags: int) -> None:
        levels = self._patterns.levels(elapsed_ms, stage, flags)
        lines = self._device.get(now_ns)
        if lines is None:
            self._levels = None
        elif levels != self._levels or now_ns >= self._refresh_ns:
            self._levels, self._refresh_ns = levels, now_ns + _REFRESH_NS
            try:
                lines.set(levels)
            except OSError as error:
                self._device.fail(now_ns, error)

    def close(self) -> None:
        """Most chips keep their last levels: leave the buzzer off and the fault showing."""
        if self._device.handle is not None:
            with suppress(OSError):
                self._device.handle.set(self._patterns.levels(0, patterns.SILENT, patterns.FAULT))
        self._device.close()
