"""Brings up the SocketCAN interfaces that a config names. Runs on the board, before the service.

An interface on which nothing is configured to send is listen-only: its controller then neither
acknowledges nor flags errors, so not even a wrong bit rate can disturb the car. An interface that
cannot be made so stays down.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edge.config import Config, load_config
from firmware_bridge.errors import InputError

RESTART_MS = 100
# The default of 10 frames would drop some of a burst of status frames and upload replies.
QUEUE_FRAMES = 128

Ip = Callable[..., str]


@dataclass(frozen=True)
class Mode:
    listen_only: bool
    bitrate: int | None
    fd: bool
    data_bitrate: int | None


def wanted_modes(config: Config) -> dict[str, Mode]:
    """The mode of each SocketCAN interface, by name."""
    buses = {
        name: bus for name, bus in config.buses.items() if bus.interface.lower() == "socketcan"
    }
    sending = {bus.channel for name, bus in buses.items() if name in config.sending_buses}
    return {
        str(bus.channel): Mode(bus.channel not in sending, bus.bitrate, bus.fd, bus.data_bitrate)
        for bus in buses.values()
    }


def bring_up(link: dict[str, Any], wanted: Mode, ip: Ip) -> str:
    """Put the interface that `ip -details` describes into this mode, and say how it is now."""
    change = ("link", "set", "dev", link["ifname"])
    if link["link_type"] != "can":
        raise InputError("not a CAN interface")
    if link["linkinfo"]["info_kind"] != "can":
        ip(*change, "up")
        return "virtual"
    present = _present_mode(link["linkinfo"]["info_data"])
    # What the config leaves out stays as the system has set it.
    mode = replace(
        wanted,
        bitrate=wanted.bitrate or present.bitrate,
        data_bitrate=(wanted.data_bitrate or present.data_bitrate) if wanted.fd else None,
    )
    state = f"{mode.bitrate} bit/s, {'listen-only' if mode.listen_only else 'may send'}"
    # The queue's length tells an interface that was set up here from one that the system set up.
    if mode == present and "UP" in link["flags"] and link["txqlen"] == QUEUE_FRAMES:
        return state
    ip(*change, "down")
    ip(*change, "txqueuelen", str(QUEUE_FRAMES), "type", "can", *_settings(mode, present))
    try:
        ip(*change, "type", "can", "restart-ms", str(RESTART_MS))
    except InputError:
        state += ", with a driver that cannot restart after bus-off"
    ip(*change, "up")
    return state


def set_up(config: Config, ip: Ip) -> bool:
    """Bring up whatever is plugged in. One interface's failure does not hold back the others."""
    links = {link["ifname"]: link for link in json.loads(ip("-json", "-details", "link", "show"))}
    succeeded = True
    for name, mode in wanted_modes(config).items():
        try:
            state = bring_up(links[name], mode, ip) if name in links else "not plugged in"
        except InputError as error:
            state, succeeded = f"cannot be set up: {error}", False
        print(f"{name}: {state}")
    return succeeded


def _present_mode(details: dict[str, Any]) -> Mode:
    def bitrate(prefix: str) -> int | None:
        timing = details.get(f"{prefix}bittiming", {})
        return timing.get("bitrate") or details.get(f"{prefix}bittiming_bitrate") or None

    flags = details.get("ctrlmode", [])
    return Mode("LISTEN-ONLY" in flags, bitrate(""), "FD" in flags, bitrate("data_"))


def _settings(mode: Mode, present: Mode) -> list[str]:
    if mode.bitrate is None:
        raise InputError("its bus needs a `bitrate` in the config")
    settings = ["bitrate", str(mode.bitrate), "listen-only", "on" if mode.listen_only else "off"]
    if not mode.fd:
        return [*settings, "fd", "off"] if present.fd else settings
    if mode.data_bitrate is None:
        raise InputError("its bus needs a `data_bitrate` in the config")
    return [*settings, "dbitrate", str(mode.data_bitrate), "fd", "on"]


def _ip(*arguments: str) -> str:
    done = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"ip {' '.join(arguments)}: {done.stderr.strip()}")
    return done.stdout


if __name__ == "__main__":
    try:
        sys.exit(0 if set_up(load_config(Path(sys.argv[1])), _ip) else 1)
    except (InputError, OSError) as error:
        print(f"eyesup: {error}", file=sys.stderr)
        sys.exit(2)
