"""Finds packets in a byte stream. Runs under CPython and MicroPython."""

INCOMPLETE = 0
INVALID = -1


class Splitter:
    """Keeps at most one unfinished packet, and resynchronises after stray bytes.

    The packets found do not depend on how the stream was cut into pieces.
    """

    SYNC = b""

    def __init__(self) -> None:
        self.stray_bytes = 0
        self.unfinished = b""

    def take(self, buffer: bytes, start: int) -> int:
        """Use the packet whose SYNC stands at `start`, and give its size.

        Otherwise give INCOMPLETE or INVALID. A packet's size must be bounded: that caps the buffer.
        """
        raise NotImplementedError

    def split(self, data: bytes) -> None:
        buffer = self.unfinished + data
        position = used = 0
        while True:
            start = buffer.find(self.SYNC, position)
            if start < 0:
                # The last bytes may be the beginning of a SYNC.
                start = max(position, len(buffer) - len(self.SYNC) + 1)
                break
            size = self.take(buffer, start)
            if size == INCOMPLETE:
                break
            if size == INVALID:
                position = start + 1
            else:
                position = start + size
                used += size
        self.stray_bytes += start - used
        self.unfinished = buffer[start:]
