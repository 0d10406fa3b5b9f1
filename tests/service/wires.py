"""Stand-ins for what is plugged into a board."""

import os
import time
import tty
from contextlib import suppress

from cython_core.samples import SampleBuffer

TICK_NS = 40_000_000


def wait_for(condition, timeout_s=30):
    """The condition's first true value."""
    end_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < end_s, "the condition never came true"
        time.sleep(0.005)
    return value


class Cable:
    """A pseudo-terminal behind a fixed name, as udev gives a USB serial port."""

    def __init__(self, path):
        self.path = path
        self.plug()

    def plug(self):
        self.far_end, self.near_end = os.openpty()
        tty.setraw(self.near_end)
        os.set_blocking(self.far_end, False)
        self.path.symlink_to(os.ttyname(self.near_end))

    def pull(self):
        if self.path.is_symlink():
            self.path.unlink()
            os.close(self.far_end)
            os.close(self.near_end)

    close = pull

    def write(self, data):
        with suppress(BlockingIOError):
            os.write(self.far_end, data)

    def read(self):
        with suppress(BlockingIOError):
            return os.read(self.far_end, 4096)
        return b""


class Poller:
    """Polls a tracker link on a clock that moves one tick a poll."""

    def __init__(self, link):
        self.link = link
        self.now_ns = 10**12
        self.frames = []

    def poll(self):
        self.now_ns += TICK_NS
        self.frames += self.link.read(self.now_ns)
        return self

    def samples(self):
        self.now_ns += TICK_NS
        buffer = SampleBuffer()
        self.link.poll(self.now_ns, buffer)
        return bytes(buffer)

    def until_up(self):
        wait_for(lambda: self.poll().link.problem is None)
        return self

    def until_frames(self, count):
        wait_for(lambda: len(self.poll().frames) >= count)
        return self.frames
