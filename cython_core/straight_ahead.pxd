# Learns which of a tracker's directions is straight ahead.
#
# Dwell time is gathered on a grid. The most dwelt-on place alone could be a phone, so each place's
# dwell is weighted: up is favoured, since side tasks lie below the road, and so is the middle.

from libc.math cimport exp, fabs

cdef enum:
    CELL_DEG = 4
    YAW_CELLS = 25
    PITCH_CELLS = 17

cdef struct Direction:
    double yaw_deg
    double pitch_deg

# What fell into a cell or its eight neighbours.
cdef struct Cell:
    float ticks
    float yaw_sum
    float pitch_sum
    float favour

cdef struct StraightAhead:
    Cell cells[YAW_CELLS * PITCH_CELLS]
    int best
    int ticks
    bint found
    bint learnt
    Direction direction


cdef inline void start_straight_ahead(StraightAhead* s) noexcept nogil:
    """`s` must be zeroed."""
    cdef double yaw_deg, pitch_deg
    cdef int i
    for i in range(YAW_CELLS * PITCH_CELLS):
        yaw_deg = CELL_DEG * (i // PITCH_CELLS - YAW_CELLS // 2)
        pitch_deg = CELL_DEG * (i % PITCH_CELLS - PITCH_CELLS // 2)
        s.cells[i].favour = exp(pitch_deg / 12 - 0.5 * (yaw_deg / 20) * (yaw_deg / 20))


cdef inline bint could_be_ahead(Direction d) noexcept nogil:
    """Within 44 degrees to the side and 28 up or down."""
    return (
        fabs(d.yaw_deg) < CELL_DEG * (YAW_CELLS // 2 - 1)
        and fabs(d.pitch_deg) < CELL_DEG * (PITCH_CELLS // 2 - 1)
    )


cdef inline void learn_straight_ahead(StraightAhead* s, Direction d) noexcept nogil:
    """Add one tick of driving."""
    if not could_be_ahead(d):
        return
    cdef int yaw = <int>(d.yaw_deg / CELL_DEG + YAW_CELLS // 2 + 0.5)
    cdef int pitch = <int>(d.pitch_deg / CELL_DEG + PITCH_CELLS // 2 + 0.5)
    cdef Cell* cell
    cdef int i, j
    for i in range(yaw - 1, yaw + 2):
        for j in range(i * PITCH_CELLS + pitch - 1, i * PITCH_CELLS + pitch + 2):
            cell = &s.cells[j]
            cell.ticks += 1
            cell.yaw_sum += d.yaw_deg
            cell.pitch_sum += d.pitch_deg
            if cell.ticks * cell.favour > s.cells[s.best].ticks * s.cells[s.best].favour:
                s.best = j
    cell = &s.cells[s.best]
    s.direction = Direction(cell.yaw_sum / cell.ticks, cell.pitch_sum / cell.ticks)
    s.ticks += 1
    s.found = True
    # 20 s of driving, of which 6 s at the chosen place.
    s.learnt = s.learnt or (s.ticks >= 500 and cell.ticks >= 150)
    # Halving the past every two minutes follows a driver who shifts in the seat.
    if s.ticks == 6000:
        s.ticks = 3000
        for j in range(YAW_CELLS * PITCH_CELLS):
            cell = &s.cells[j]
            cell.yaw_sum *= 0.5 if cell.ticks > 1 else 0
            cell.pitch_sum *= 0.5 if cell.ticks > 1 else 0
            cell.ticks *= 0.5 if cell.ticks > 1 else 0
