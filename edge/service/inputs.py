"""A config's buses and tracker, polled together."""

from dataclasses import replace

from cython_core.samples import SampleBuffer
from edge.config import Config
from edge.decision import Fault
from edge.service.wiring import carried_buses
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.link import CanLink
from firmware_bridge.trackers.link import TrackerLink

_CAN_DOWN, _TRACKER_DOWN = 1 << Fault.CAN_LINK_DOWN, 1 << Fault.TRACKER_LINK_DOWN


class Inputs:
    """A device that is absent says so and keeps trying. Nothing here sends on a bus."""

    def __init__(self, config: Config, decoder: Decoder) -> None:
        self._config = config
        self.links: dict[str, CanLink] = {}
        self.use_decoder(decoder)
        self.tracker = TrackerLink(config.tracker) if config.tracker else None
        if self.tracker is not None:
            self.tracker.wait_until_open(0.1)

    def use_decoder(self, decoder: Decoder) -> None:
        """Reopens the buses, whose filters belong to the plan."""
        carried = carried_buses(self._config, decoder.plan)
        for link in self.links.values():
            link.close()
        self.decoder = decoder
        self.links = {}
        upload = self._config.upload
        for name, wire in self._config.buses.items():
            listen_keys = [upload.request_key] if upload and name == self._config.upload_bus else []
            buses = carried[name]
            self.links[name] = CanLink(
                replace(wire, buses=buses), decoder if buses else None, listen_keys
            )

    def poll(self, now_ns: int, samples: SampleBuffer) -> int:
        """Add what has come, without blocking. Gives the fault bits of links that are down."""
        faults = 0
        for link in self.links.values():
            link.poll(now_ns, samples)
            if not link.up:
                faults |= _CAN_DOWN
        if self.tracker is not None:
            self.tracker.poll(now_ns, samples)
            if self.tracker.problem:
                faults |= _TRACKER_DOWN
        return faults

    def problems(self) -> list[str]:
        problems = [link.fault for link in self.links.values() if not link.up]
        if self.tracker is not None and self.tracker.problem:
            problems.append(self.tracker.problem)
        return problems

    def close(self) -> None:
        if self.tracker is not None:
            self.tracker.close()
        for link in self.links.values():
            link.close()
