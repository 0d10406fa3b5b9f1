from cython_core.arrays import Floats

def smooth(
    distance_m: Floats, push: Floats, measured: Floats, variance: Floats, prior_variance: Floats
) -> tuple[Floats, float, Floats]: ...
