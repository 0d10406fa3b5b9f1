"""A config's buses and tracker, polled together."""

from dataclasses import replace

from cython_core.samples import SampleBuffer
from edge.config import Config
from edge.decision import Fault
from edge.service.wiring import carried_buses
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.link import CanLink
from firmware_bridge.trackers.link import TrackerLink

_OPENING_S = 0.1
_CAN_DOWN, _TRACKER_DOWN = 1 << Fault.CAN_LINK_DOWN, 1 << Fault.TRACKER_LINK_DOWN


class Inputs:
    """A device that is absent says so and keeps trying. Nothing here sends on a bus."""

    def __init__(self, config: Config, decoder: Decoder) -> None:
        self._config = config
        self.decoder = decoder
        self.links: dict[str, CanLink] = {}
        for name, buses in carried_buses(config, decoder.plan).items():
            upload = config.upload if name == config.upload_bus else None
            self.links[name] = CanLink(
                replace(config.buses[name], buses=buses),
                decoder if buses else None,
                [upload.request_key] if upload else [],
            )
        self.tracker = TrackerLink(config.tracker) if config.tracker else None
        # What is plugged in should not begin as a fault.
        for link in self.links.values():
            link.wait_for_first_attempt(_OPENING_S)
        if self.tracker is not None:
            self.tracker.wait_until_open(_OPENING_S)

    def use_decoder(self, decoder: Decoder) -> None:
        """Take another plan from the next poll on. The wires stay open."""
        for name, buses in carried_buses(self._config, decoder.plan).items():
            self.links[name].change_plan(decoder if buses else None, buses)
        self.decoder = decoder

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
