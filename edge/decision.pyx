"""What a tick decides, and what it used. A number that is not known is NaN, never zero."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize

from cython_core.samples import Zone

# A NumPy dtype for `bytes(decision)` and for the rows that `Monitor.run` fills.
DECISION_FIELDS = [
    ("time_ns", "<i8"),
    ("faults", "<u4"),
    *[(name, "u1") for name in ("stage", "cause", "zone", "solver_status")],
    ("required_stage", "u1"),
    ("armed_stage", "u1"),
    ("observation", "<u4"),
    *[
        (name, "<f4")
        for name in (
            "away_probability", "glance_s", "threshold_s", "warning_index", "lane_risk",
            "headway_risk", "speed_mps", "acceleration_mps2", "yaw_rate_radps",
            "steering_angle_rad", "steer_gain_per_m", "steering_offset_rad", "lane_offset_m",
            "lane_heading_rad", "lead_distance_m", "lead_relative_speed_mps",
        )
    ],
]

cdef tuple STAGES = tuple(Stage), CAUSES = tuple(Cause), ZONES = tuple(Zone)


def fault_names(faults):
    """The lower-case names of the bits set in `faults`."""
    return [fault.name.lower() for fault in Fault if faults >> fault & 1]


@cython.final
@cython.freelist(8)
cdef class Decision:
    """One tick's result. docs/warnings.md describes each field."""

    def __bytes__(self):
        return PyBytes_FromStringAndSize(<char*>&self.record, sizeof(DecisionRecord))

    def __repr__(self):
        return f"Decision({self.record})"

    @property
    def time_ns(self):
        return self.record.time_ns

    @property
    def faults(self):
        return self.record.faults

    @property
    def stage(self):
        return STAGES[self.record.stage]

    @property
    def cause(self):
        return CAUSES[self.record.cause]

    @property
    def zone(self):
        return ZONES[self.record.zone]

    @property
    def solver_status(self):
        return self.record.solver_status

    @property
    def away_probability(self):
        return self.record.away_probability

    @property
    def glance_s(self):
        return self.record.glance_s

    @property
    def threshold_s(self):
        return self.record.threshold_s

    @property
    def warning_index(self):
        return self.record.warning_index

    @property
    def lane_risk(self):
        return self.record.lane_risk

    @property
    def headway_risk(self):
        return self.record.headway_risk

    @property
    def speed_mps(self):
        return self.record.speed_mps

    @property
    def acceleration_mps2(self):
        return self.record.acceleration_mps2

    @property
    def yaw_rate_radps(self):
        return self.record.yaw_rate_radps

    @property
    def steering_angle_rad(self):
        return self.record.steering_angle_rad

    @property
    def steer_gain_per_m(self):
        return self.record.steer_gain_per_m

    @property
    def steering_offset_rad(self):
        return self.record.steering_offset_rad

    @property
    def lane_offset_m(self):
        return self.record.lane_offset_m

    @property
    def lane_heading_rad(self):
        return self.record.lane_heading_rad

    @property
    def lead_distance_m(self):
        return self.record.lead_distance_m

    @property
    def lead_relative_speed_mps(self):
        return self.record.lead_relative_speed_mps
