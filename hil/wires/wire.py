"""What every wire can do."""

import socket
from collections.abc import Iterator

# (time on the rig's monotonic clock, key, data)
Arrival = tuple[int, int, bytes]


class Wire:
    """`sent` counts what the wire took, and `refused` what it had no room or no listener for."""

    sent = refused = 0

    def send(self, key: int, data: bytes) -> None:
        try:
            self._write(key, data)
        except OSError:
            self.refused += 1
        else:
            self.sent += 1

    def receive(self) -> Iterator[Arrival]:
        """The CAN frames that came since the last call."""
        return iter(())

    def settle(self) -> None:
        """For virtual time: wait until what was sent can be read at the other end."""

    def close(self) -> None:
        raise NotImplementedError

    def _write(self, key: int, data: bytes) -> None:
        raise NotImplementedError


class Listener(Wire):
    """A socket to which the service connects, and connects again."""

    def __init__(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._peer: socket.socket | None = None

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _connected(self) -> socket.socket:
        if self._peer is None:
            self._peer, _ = self._listener.accept()
            self._peer.setblocking(False)
            self._prepare(self._peer)
        return self._peer

    def _prepare(self, peer: socket.socket) -> None:
        raise NotImplementedError

    def _deliver(self, data: bytes) -> None:
        try:
            self._connected().send(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer = None
