"""Run the in-car service until it is stopped.

It reads the buses and the tracker that the config names, decides 25 times a second and drives the
outputs. A missing device is a reported fault, not a reason to stop. docs/service.md has the keys.

example:
  eyesup run --config ECU.toml
"""

import argparse
import gc
import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from edge.cli import SUCCESS
from edge.config import Config, load_config
from edge.decision import Fault
from edge.profile import load_profile
from edge.service.calibration import Calibration
from edge.service.control import ControlServer, default_socket
from edge.service.journal import Journal
from edge.service.loop import Chore, StopRequest, keep_deadlines
from edge.service.realtime import raise_priority, settle_memory
from edge.service.requests import Requests
from edge.service.service import Service
from edge.service.systemd import Notifier
from firmware_bridge.errors import InputError

if TYPE_CHECKING:
    from edge.service.updater import Updater


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="ECU.toml")
    parser.add_argument(
        "--duration", type=float, default=math.inf, metavar="SECONDS", help="stop after this long"
    )
    parser.add_argument(
        "--check", action="store_true", help="only check the config and its files; open no device"
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.duration > 0:
        raise InputError("--duration must be more than 0")
    with closing(StopRequest()) as stop:
        config = load_config(arguments.config)
        if arguments.check:
            _check(config, arguments.config)
        else:
            _serve(config, arguments.config, stop, arguments.duration)
    return SUCCESS


def _check(config: Config, path: Path) -> None:
    with ExitStack() as stack:
        calibration, updater = _calibrate(config, path, stack, check_only=True)
        print(f"{path}: {_summary(config, calibration)}")
        if updater is not None and updater.problem:
            print(f"store: {updater.problem}")


def _calibrate(
    config: Config, path: Path, stack: ExitStack, check_only: bool = False
) -> tuple[Calibration, "Updater | None"]:
    try:
        if config.store is None:
            return Calibration(config, load_profile(config.profile), config.load_plan()), None
        from edge.service.updater import Updater

        updater = stack.enter_context(Updater(config, check_only=check_only))
        return updater.start(), updater
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _serve(config: Config, path: Path, stop: StopRequest, duration_s: float) -> None:
    with ExitStack() as stack:
        # First, so that a second copy of the service is refused before it touches a device.
        socket_path = config.control_socket or default_socket(path)
        control = stack.enter_context(closing(ControlServer(socket_path)))
        # Before the slow work, so that a busy boot does not put off the first decision.
        refusals = raise_priority(config.realtime)
        calibration, updater = _calibrate(config, path, stack)
        journal = stack.enter_context(closing(Journal()))
        service = stack.enter_context(Service(config, calibration))
        # Its tables must be freed when another bundle takes over.
        del calibration
        notifier = stack.enter_context(closing(Notifier()))
        refusals += settle_memory(config.realtime)
        control.handlers = Requests(service, refusals).handlers
        journal.say(f"running {_summary(config, service.calibration)}")
        for refusal in refusals:
            service.standing_faults |= 1 << Fault.NOT_REAL_TIME
            journal.say(f"not real-time: {refusal}")
        chores: list[Chore] = [
            notifier.alive,
            control.poll,
            lambda now_ns: journal.review(service, now_ns),
            _collect_garbage,
        ]
        if updater is not None:
            updater.attach(service, journal.say)
            chores.insert(2, updater.poll)
        keep_deadlines(service, chores, stop, duration_s)
        notifier.close()
        for problem in service.close():
            journal.say(problem)
        ticks, misses = service.tick_number + 1, service.deadline_misses
        journal.say(f"stopped after {ticks} deadlines, of which {misses} were missed")


def _collect_garbage(now_ns: int) -> None:
    """A failing device leaves a few cycles. Between ticks, that few take microseconds."""
    if gc.get_count()[0] > 500:
        gc.collect()


def _summary(config: Config, calibration: Calibration) -> str:
    return (
        f"{calibration.plan.name}, policy {config.policy.name.lower()}, "
        f"profile {calibration.profile_digest[:7].hex()}"
        + (f", bundle {bundle[:12]}" if (bundle := calibration.description.get("bundle")) else "")
        + (", in shadow mode: the driver is not warned" if config.shadow else "")
    )
