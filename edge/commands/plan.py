"""Compile a vehicle file and its DBCs to a plan that runs without cantools.

Whatever takes a vehicle file takes the saved plan too. Without -o, this only checks the file.

example:
  eyesup plan --vehicle toyota-rav4 --dbc toyota_new_mc_pt.dbc -o rav4.plan.json
"""

import argparse
from pathlib import Path

from edge.cli import SUCCESS, add_json_option, print_json
from firmware_bridge.canbus.options import add_vehicle_options, dbcs_from_arguments
from firmware_bridge.canbus.plan import plan_digest, plan_to_bytes
from firmware_bridge.canbus.vehicle import find_vehicle, load_plan
from firmware_bridge.files import atomic_write, check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_vehicle_options(parser, required=True)
    parser.add_argument("-o", "--output", type=Path, metavar="PLAN.json", help="save the plan")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    plan = load_plan(arguments.vehicle, dbcs_from_arguments(arguments))
    if arguments.output:
        check_outputs([find_vehicle(arguments.vehicle)], json=arguments.output)
        with atomic_write(arguments.output) as file:
            file.write(plan_to_bytes(plan))
    sources = {
        rule.signal.name.lower(): [
            f"{frame.bus} 0x{frame.id:03X} {frame.name}.{term.field.name}"
            for term in rule.terms
            for frame in [plan.frames[term.frame]]
        ]
        for rule in plan.rules
    }
    digest = plan_digest(plan).hex()
    if arguments.json:
        print_json({"name": plan.name, "digest": digest, "signals": sources})
    else:
        print(f"{plan.name}: {len(plan.rules)} signals in {len(plan.frames)} messages")
        for name, terms in sources.items():
            print(f"  {name:<20}{' + '.join(terms)}")
        print(f"digest {digest}")
    return SUCCESS
