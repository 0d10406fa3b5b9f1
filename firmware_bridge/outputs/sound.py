"""Warning sounds through ALSA.

One `aplay` holds the device for the whole drive and is fed through a pipe that never blocks, so
a warning waits for no process to start and a stuck sound card cannot hold up a tick.
"""

import fcntl
import math
import os
import struct
import subprocess
import termios
from contextlib import suppress

from firmware_bridge.background import Device
from firmware_bridge.controller import patterns
from firmware_bridge.outputs.settings import SoundSettings

RATE_HZ = 16_000
_BYTES_PER_MS = 2 * RATE_HZ // 1000
# aplay plays only whole periods. Silence after each sound pushes its end out.
_SILENCE = bytes(60 * _BYTES_PER_MS)
_BACKLOG_LIMIT_BYTES = 300 * _BYTES_PER_MS
_FADE_MS = 8
_CHECK_NS = 200_000_000
# Silence is played this often, so that a lost sound card is found before a warning needs it.
_PROBE_NS = 1_000_000_000
_STUCK_NS = 3_000_000_000
_RETRY_NS = 2_000_000_000


class _Player:
    def __init__(self, device: str) -> None:
        command = [
            *("aplay", "--quiet", f"--device={device}", "--file-type=raw", "--format=S16_LE"),
            *(f"--rate={RATE_HZ}", "--channels=1", "--period-time=20000", "--buffer-time=80000"),
            "--start-delay=1",
        ]
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise OSError("aplay is missing; install alsa-utils") from None
        assert self._process.stdin is not None
        assert self._process.stderr is not None
        self._sound_pipe = self._process.stdin.fileno()
        self._error_pipe = self._process.stderr.fileno()
        os.set_blocking(self._sound_pipe, False)
        os.set_blocking(self._error_pipe, False)
        self._complaint = b""
        self._given_bytes = 0

    def taken_bytes(self) -> int:
        """How much aplay has read of all that it was given."""
        waiting = fcntl.ioctl(self._sound_pipe, termios.FIONREAD, bytes(4))
        return self._given_bytes - int(struct.unpack("i", waiting)[0])

    def play(self, sound: bytes) -> None:
        """A sound that would come late is left out: the pattern repeats it."""
        if self._given_bytes - self.taken_bytes() <= _BACKLOG_LIMIT_BYTES:
            try:
                self._given_bytes += os.write(self._sound_pipe, sound)
            except BrokenPipeError:
                self.check()
                raise

    def check(self) -> None:
        """Raises OSError, with aplay's last words, once it has ended."""
        with suppress(BlockingIOError):
            for _ in range(2):
                said = os.read(self._error_pipe, 65_536)
                if not said:
                    raise OSError(self._complaint.decode(errors="replace") or "aplay has ended")
                self._complaint = said.strip().rpartition(b"\n")[2] or self._complaint

    def close(self) -> None:
        with self._process:
            self._process.kill()


class Sound:
    """Plays a sound wherever the buzzer's pattern starts one."""

    def __init__(self, settings: SoundSettings) -> None:
        self._name = f"sound {settings.device}"
        self._device = Device(self._name, lambda: _Player(settings.device), _RETRY_NS)
        self._patterns = patterns.Patterns(has_fault_lamp=True)
        volume = settings.volume
        self._warnings = {
            patterns.CHIME: _tones(0.7 * volume, (880, 100), (1175, 160)),
            patterns.URGENT: _tones(volume, (1760, 160)),
        }
        self._self_test = _tones(0.5 * volume, (880, 120))
        self._fault = _tones(0.7 * volume, (440, 200), (330, 300))
        self._sounding: int | None = None
        self._check_ns = self._probe_ns = self._taken_bytes = 0
        self._progress_ns: int | None = None
        self.problem: str | None = None
        self._device.wait(0.2)

    def update(self, now_ns: int, elapsed_ms: int, stage: int, flags: int) -> None:
        player = self._device.get(now_ns)
        if player is None:
            self.problem = self._device.problem
            self._sounding = self._progress_ns = None
            return
        buzzing = self._patterns.levels(elapsed_ms, stage, flags) & patterns.BUZZER
        try:
            if buzzing and self._sounding != stage:
                notice = self._self_test if flags & patterns.SELF_TEST else self._fault
                player.play(self._warnings.get(stage, notice))
            self._sounding = stage if buzzing else None
            if now_ns >= self._check_ns:
                self._check(player, now_ns)
        except OSError as error:
            self._device.fail(now_ns, error)
            self.problem = self._device.problem

    def _check(self, player: _Player, now_ns: int) -> None:
        # The time for which the service itself was stopped is not the player's fault.
        if now_ns - self._check_ns > _PROBE_NS:
            self._progress_ns = None
        self._check_ns = now_ns + _CHECK_NS
        player.check()
        taken_bytes = player.taken_bytes()
        if self._progress_ns is None:
            self._progress_ns, self._taken_bytes = now_ns, taken_bytes
        elif taken_bytes - self._taken_bytes >= len(_SILENCE) // 2:
            # Only a player that takes sound counts as mended.
            self._progress_ns, self._taken_bytes, self.problem = now_ns, taken_bytes, None
        elif now_ns - self._progress_ns > _STUCK_NS:
            raise OSError("the device takes no sound")
        if now_ns >= self._probe_ns and self._sounding is None:
            self._probe_ns = now_ns + _PROBE_NS
            player.play(_SILENCE)

    def close(self) -> None:
        self._device.close()


def _tones(volume: float, *notes: tuple[int, int]) -> bytes:
    """Notes as (Hz, ms), faded at both ends against clicks."""
    fade = _FADE_MS * RATE_HZ // 1000
    levels: list[int] = []
    for frequency_hz, duration_ms in notes:
        count = duration_ms * RATE_HZ // 1000
        step = 2 * math.pi * frequency_hz / RATE_HZ
        levels += (
            round(32_767 * volume * min(1, i / fade, (count - i) / fade) * math.sin(step * i))
            for i in range(count)
        )
    return struct.pack(f"<{len(levels)}h", *levels) + _SILENCE
