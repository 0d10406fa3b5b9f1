"""A Pico's `machine` module for MicroPython's Unix port: UARTs are files, pins are printed."""

import os
import select
import termios

_open_ports = {}


class Pin:
    OUT = 1

    def __init__(self, number, mode=None, value=None):
        self._number = number
        if value is not None:
            self.value(value)

    def value(self, level):
        print("pin", self._number, int(bool(level)))


class UART:
    def __init__(self, number, baudrate, *, tx, rx, rxbuf, txbuf):
        if number not in _open_ports:
            _open_ports[number] = open(os.getenv(f"UART{number}"), "r+b")  # noqa: PTH123, SIM115
            termios.setraw(_open_ports[number].fileno())
        self._file, self._received = _open_ports[number], b""
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)
        print("baud", number, baudrate)

    def any(self):
        while self._poll.poll(0):
            self._received += self._file.read(1)
        return len(self._received)

    def read(self, count):
        assert count <= len(self._received), "a real UART would wait"
        data, self._received = self._received[:count], self._received[count:]
        return data

    def write(self, data):
        self._file.write(data)


class WDT:
    def __init__(self, timeout):
        pass

    def feed(self):
        pass


class Timer:
    def __init__(self, number, *, period, callback):
        pass


def reset():
    print("reset")
