"""The bridge on an RP2040 or RP2350. It is installed as the controller's main.py.

USB stays free for mpremote. The fault lamp is lit before anything else can go wrong.
"""

# pyright checks this file, against the MicroPython stubs.
# mypy: ignore-errors

import time

from machine import UART, WDT, Pin, Timer

from firmware_bridge.controller import framing, patterns
from firmware_bridge.controller.relay import Relay

BOARD_TX, BOARD_RX = 0, 1
TRACKER_TX, TRACKER_RX = 4, 5
LAMP, BUZZER, FAULT_LAMP = 13, 14, 15

_BUFFER_BYTES = 2048
_WATCHDOG_MS = 2000


class Pico:
    def __init__(self) -> None:
        self._pins = (
            (patterns.FAULT_LAMP, Pin(FAULT_LAMP, Pin.OUT, value=1)),
            (patterns.LAMP, Pin(LAMP, Pin.OUT, value=0)),
            (patterns.BUZZER, Pin(BUZZER, Pin.OUT, value=0)),
        )
        self._board = _uart(0, framing.LINK_BAUD, BOARD_TX, BOARD_RX)
        self.set_tracker_baud(115_200)

    def read_board(self) -> bytes:
        return _read(self._board, _BUFFER_BYTES)

    def write_board(self, data: bytes) -> None:
        self._board.write(data)

    def read_tracker(self, limit: int) -> bytes:
        return _read(self._tracker, limit)

    def write_tracker(self, data: bytes) -> None:
        self._tracker.write(data)

    def set_tracker_baud(self, baud: int) -> None:
        self._tracker = _uart(1, baud, TRACKER_TX, TRACKER_RX)

    def show(self, levels: int) -> None:
        for role, pin in self._pins:
            pin.value(levels & role)


def _uart(number: int, baud: int, tx: int, rx: int) -> UART:
    return UART(number, baud, tx=Pin(tx), rx=Pin(rx), rxbuf=_BUFFER_BYTES, txbuf=_BUFFER_BYTES)


def _read(uart: UART, limit: int) -> bytes:
    """Asking for more than has come would wait for it."""
    waiting = min(uart.any(), limit)
    return (uart.read(waiting) or b"") if waiting else b""


def _now_us() -> int:
    return time.ticks_us()  # pyright: ignore[reportReturnType]  # The stubs hide that it is an int.


def main() -> Timer:
    pico = Pico()
    relay = Relay(pico, _now_us())
    watchdog = WDT(timeout=_WATCHDOG_MS)
    try:
        while True:
            relay.step(_now_us())
            watchdog.feed()
            time.sleep_us(500)
    except KeyboardInterrupt:
        # mpremote has taken over. A watchdog cannot be stopped, and must not cut an install short.
        return Timer(-1, period=_WATCHDOG_MS // 4, callback=lambda _: watchdog.feed())
    finally:
        pico.show(patterns.FAULT_LAMP)


if __name__ == "__main__":
    watchdog_feeder = main()
