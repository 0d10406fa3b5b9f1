from cython_core.adjoint cimport Gradient, Policy, Row
from cython_core.model cimport Model, Sensor, Symmetric


cdef class Driver:
    cdef Model model
    cdef Sensor anchor
    cdef double steer_gain
    cdef double noise_ratio
    cdef double precision_y
    cdef double precision_h
    cdef bint fits_sensing
    cdef bint soft


cdef class Planner:
    cdef Driver driver
    cdef object storage
    cdef const Row* rows
    cdef int horizon
    cdef int running
    # By step
    cdef Policy* policies
    cdef Policy* policies_bar
    cdef Symmetric* on_road
    cdef double* leave
    cdef double* on_road_mass
    # By eyes-off duration at step 0
    cdef Symmetric* aged
    # By glance
    cdef double* worth
    cdef double* mass
    cdef Symmetric* beliefs_bar
    # By step and glance
    cdef double* yy
    cdef double* yh
    cdef double* hh
    cdef double* keep
    cdef double on_road_value

    cdef void plan_steering(self, const Row* rows, int horizon) noexcept nogil
    cdef void steering_back(self, Gradient* gradient) noexcept nogil
    cdef void plan_glances(self, int youngest, int oldest) noexcept nogil
    cdef void glances_back(
        self, int youngest, double on_road_mass, Gradient* gradient
    ) noexcept nogil
    cdef Py_ssize_t row_start(self, Py_ssize_t step) noexcept nogil
    cdef double fill_rewards(self) noexcept nogil
    cdef double back_up(self) noexcept nogil
    cdef void fill_occupancy(self, double on_road_mass, Gradient* gradient) noexcept nogil


cdef inline void* allocate(list storage, Py_ssize_t count, size_t size) except NULL:
    """Zeroed memory that lives as long as `storage`."""
    cdef bytearray block = bytearray((count + 1) * size)
    storage.append(block)
    return <char*>block
