"""The OpenLKA clips as samples. Their SOURCE.md gives each column's unit and sign."""

import csv
import gzip

import numpy as np

from cython_core.samples import Signal
from tests.drives import pack_samples


def openlka_samples(path):
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))

    def column(name):
        return np.array([float(row[name] or "nan") for row in rows])

    times_s = column("t_s")
    values = {
        Signal.SPEED: column("vEgo"),
        Signal.ACCELERATION: column("aEgo"),
        Signal.STEERING_ANGLE: np.radians(column("op_state_steer_angle")),
        Signal.YAW_RATE: -np.gradient(np.unwrap(column("body_yaw_angle")), times_s),
        Signal.LEFT_LINE: -column("op_left_laneline"),
        Signal.RIGHT_LINE: -column("op_right_laneline"),
        Signal.LEFT_LINE_QUALITY: column("op_lane_left_prob"),
        Signal.RIGHT_LINE_QUALITY: column("op_lane_right_prob"),
        Signal.LANE_CURVATURE: -column("edge_curvature_1pm"),
        Signal.STEERING_ASSIST: [row["op_lat_enable"] == "True" for row in rows],
    }
    return pack_samples({signal: (times_s, series) for signal, series in values.items()})
