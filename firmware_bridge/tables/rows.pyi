import numpy as np
from numpy.typing import NDArray

BLANK: float

def format_rows(
    prefix: bytes,
    times_ns: NDArray[np.int64],
    values: NDArray[np.float64],
    formats: list[int | list[bytes]],
) -> bytes: ...
