from cython_core.arrays import Flags, Floats

def draw_true_gaze(
    labels: Flags, known: Flags, leave: float, back: float, wrong: float, uniform: Floats
) -> Flags: ...
