import numpy as np
import pytest

from cython_core.samples import SAMPLE_FIELDS, SampleBuffer, Signal
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.vehicle import load_plan

DBC = """VERSION ""
BU_: ECU
BO_ 256 MOTION: 4 ECU
 SG_ SPEED : 0|16@1+ (0.01,0) [0|0] "km/h" ECU
 SG_ YAW : 16|8@1- (0.5,0) [0|0] "" ECU
 SG_ COUNT : 24|4@1+ (1,0) [0|0] "" ECU
 SG_ TRUST : 28|2@1+ (1,0) [0|0] "" ECU
BO_ 257 WHEEL: 1 ECU
 SG_ SPEED : 0|8@1+ (1,0) [0|0] "km/h" ECU
BO_ 258 BODY: 1 ECU
 SG_ LEFT : 0|1@1+ (1,0) [0|0] "" ECU
 SG_ RIGHT : 1|1@1+ (1,0) [0|0] "" ECU
 SG_ STALK : 2|2@1+ (1,0) [0|0] "" ECU
 SG_ GEAR : 4|3@1+ (1,0) [0|0] "" ECU
BO_ 2147484160 EYES: 2 ECU
 SG_ YAW : 0|8@1- (1,0) [0|0] "deg" ECU
 SG_ PITCH : 8|8@1- (1,0) [0|0] "deg" ECU
BO_ 513 EYES_STATE: 1 ECU
 SG_ QUALITY : 0|8@1+ (1,0) [0|0] "%" ECU
VAL_ 256 SPEED 65535 "SNA" 65534 "NoDataExists" 0 "Default" ;
VAL_ 256 YAW 128 "Sensor_Fault" 1 "NoFault" ;
VAL_ 258 STALK 0 "None" 1 "Right" 2 "Left" 3 "Invalid" ;
VAL_ 258 GEAR 0 "P" 1 "R" 2 "D" 7 "Error" ;
"""


def listed(samples):
    rows = np.frombuffer(samples, SAMPLE_FIELDS).tolist()
    return [(time_ns, Signal(signal), value) for time_ns, value, signal in rows]


class Car:
    """A vehicle file over the DBC above."""

    def __init__(self, folder, signals, top=""):
        (folder / "car.dbc").write_text(DBC)
        self.path = folder / "car.toml"
        self.path.write_text(f'dbc = "car.dbc"\n{top}\n[signals]\n{signals}\n')

    def __getattr__(self, name):
        if name != "decoder":
            raise AttributeError(name)
        self.decoder = Decoder(load_plan(self.path))
        return self.decoder

    def hears(self, key, data, time_s=0.0):
        samples = SampleBuffer()
        self.decoder.decode(round(time_s * 1e9), key, bytes.fromhex(data), samples)
        return {signal.name.lower(): value for _, signal, value in listed(samples)}


@pytest.fixture
def car(tmp_path):
    return lambda signals, top="": Car(tmp_path, signals, top)
