"""The one currency between wires, logs and the tick: packed (time, value, signal) records.

A value is in the signal's SI unit. NaN says that the source marked it invalid. Tracker signals
that share a time form one tracker frame.
"""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.mem cimport PyMem_Calloc, PyMem_Free

# A NumPy dtype, spelled so that the service need not import NumPy.
SAMPLE_FIELDS = [("time_ns", "<i8"), ("value", "<f8"), ("signal", "<i8")]


cdef class SampleBuffer:
    """Collects one tick's samples without allocating. Those past its capacity are counted."""

    def __cinit__(self, Py_ssize_t capacity=8192):
        self.samples = <Sample*>PyMem_Calloc(capacity, sizeof(Sample))
        if self.samples == NULL:
            raise MemoryError
        self.capacity = capacity

    def __dealloc__(self):
        PyMem_Free(self.samples)

    cpdef void add(self, int64_t time_ns, int signal, double value) noexcept:
        if self.count == self.capacity:
            self.dropped += 1
            return
        self.samples[self.count] = Sample(time_ns, value, signal)
        self.count += 1

    cpdef void clear(self) noexcept:
        self.count = 0

    def __len__(self):
        return self.count

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.samples, self.count * sizeof(Sample), True, flags)
