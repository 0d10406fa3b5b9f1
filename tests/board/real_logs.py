"""The real drives on which arm64 is compared with this machine."""

from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive

CARS = {
    "toyota-rav4": ("comma2k19-rav4", "toyota_new_mc_pt.dbc", 60),
    "ford-mustang-s550": ("ford-mustang-s550", "ford_lincoln_base_pt.dbc", 70),
}
NAMES = [*CARS, "100car"]


def plan_of(name, shared):
    folder, dbc, _ = CARS[name]
    return load_plan(name, {"main": shared / "data" / folder / dbc})


def prepare(name, shared, scratch):
    """The drive's files, and its saved plan if it needs one. A CAN log gets made-up gaze."""
    if name not in CARS:
        return [shared / "data/100car/signals.csv.gz"], None
    folder, _, duration_s = CARS[name]
    plan, gaze = scratch / f"{name}.plan", scratch / f"{name}-gaze.csv"
    plan.write_bytes(plan_to_bytes(plan_of(name, shared)))
    glances = [(start_s, 1 + start_s % 4) for start_s in range(5, duration_s, 7)]
    drive = Drive(duration_s, speed_kmh=None, glances=glances).as_angles()
    with write_table(gaze, list(drive.signals), clips=False) as table:
        table.write(drive.samples())
    return [shared / "data" / folder / "drive.log.gz", gaze], plan
