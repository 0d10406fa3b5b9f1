# Learns which of a tracker's directions is straight ahead.
#
# Dwell time is gathered on a grid. The most dwelt-on place could be a phone, so other peaks compete
# by weight: up is favoured, since side tasks lie below the road, and so is the middle. A peak needs
# a sixth of the greatest dwell to compete, which a mirror does not get.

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
    int fullest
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
        s.cells[i].favour = exp(pitch_deg / 7 - 0.5 * (yaw_deg / 20) * (yaw_deg / 20))


cdef inline void fade(StraightAhead* s, float share) noexcept nogil:
    cdef float kept
    cdef int i
    for i in range(YAW_CELLS * PITCH_CELLS):
        kept = share if s.cells[i].ticks > 1 else 0
        s.cells[i].ticks *= kept
        s.cells[i].yaw_sum *= kept
        s.cells[i].pitch_sum *= kept
    s.ticks = <int>(s.ticks * share)


cdef inline void forget_straight_ahead(StraightAhead* s) noexcept nogil:
    fade(s, 0)
    s.found = s.learnt = False
    s.direction = Direction(0, 0)


cdef inline bint is_peak(const StraightAhead* s, int cell) noexcept nogil:
    cdef int side, middle, other
    for side in range(-1, 2):
        middle = cell + side * PITCH_CELLS
        for other in range(max(middle - 1, 0), min(middle + 2, YAW_CELLS * PITCH_CELLS)):
            if s.cells[other].ticks > s.cells[cell].ticks:
                return False
    return True


cdef inline bint is_near_zero(int cell) noexcept nogil:
    return (
        -2 <= cell // PITCH_CELLS - YAW_CELLS // 2 <= 2
        and -2 <= cell % PITCH_CELLS - PITCH_CELLS // 2 <= 2
    )


cdef inline int choose_cell(const StraightAhead* s) noexcept nogil:
    cdef int best = s.fullest, i
    cdef float least_ticks = s.cells[best].ticks / 6
    for i in range(YAW_CELLS * PITCH_CELLS):
        if (
            s.cells[i].ticks > least_ticks
            # Early on, one check of a mirror is a sixth; but it does not last 1.5 s.
            and (s.cells[i].ticks >= 38 or is_near_zero(i))
            and s.cells[i].ticks * s.cells[i].favour > s.cells[best].ticks * s.cells[best].favour
            and is_peak(s, i)
        ):
            best = i
    return best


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
            if cell.ticks > s.cells[s.fullest].ticks:
                s.fullest = j
    if s.ticks % 10 == 0:
        s.best = choose_cell(s)
    cell = &s.cells[s.best]
    s.direction = Direction(cell.yaw_sum / cell.ticks, cell.pitch_sum / cell.ticks)
    s.ticks += 1
    s.found = True
    # 20 s of driving, of which 6 s at the chosen place.
    s.learnt = s.learnt or (s.ticks >= 500 and cell.ticks >= 150)
    # Halving the past every 40 s follows a driver who shifts in the seat.
    if s.ticks == 2000:
        fade(s, 0.5)
