"""Puts tracker frames on our clock."""

from firmware_bridge.trackers.codec import TrackerFrame

# Lets the offset follow a device clock that runs up to 1 part in 2,000 slow.
_DRIFT_DIVISOR = 2000


class FrameClock:
    """Gives the frames of one read rising times within the span in which they came."""

    def __init__(self) -> None:
        self._offset_ns: int | None = None

    def times_ns(self, frames: list[TrackerFrame], after_ns: int, now_ns: int) -> list[int]:
        """As the device stamped them where that fits in (after_ns, now_ns], or else evenly."""
        span_ns = now_ns - after_ns
        newest_ns = frames[-1].clock_ns
        if newest_ns is not None:
            # No frame comes before it was taken, so the least offset seen is the best.
            offset_ns = now_ns - newest_ns
            if self._offset_ns is not None:
                offset_ns = min(offset_ns, self._offset_ns + span_ns // _DRIFT_DIVISOR)
            times = [(frame.clock_ns or 0) + offset_ns for frame in frames]
            if all(a < b for a, b in zip([after_ns, *times], times, strict=False)):
                self._offset_ns = offset_ns
                return times
            self._offset_ns = now_ns - newest_ns
        count = len(frames)
        return [after_ns + span_ns * number // count for number in range(1, count + 1)]
