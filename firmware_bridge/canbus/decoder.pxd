from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from cython_core.samples cimport SampleBuffer


cdef enum:
    KEY_SLOTS = 2048


# A run of entries in one of the decoder's arrays.
cdef struct Span:
    int start
    int stop

cdef struct Code:
    uint64_t raw
    double value

cdef struct Bits:
    int first_byte
    int last_byte
    int shift
    int length
    int multiplexer  # -1 for a field that is always present
    Span selected_by
    bint big_endian
    bint is_signed
    bint is_float

cdef struct Selector:
    Bits bits
    Span known

cdef struct TermState:
    Bits bits
    double factor
    double offset
    Span codes
    bint looks_up
    double otherwise
    double value
    int64_t time_ns
    int64_t serial  # of the frame that last set it; 0 before any

cdef struct RuleState:
    int signal
    bint paced
    Span terms  # of `links`, as is `triggers`
    Span triggers
    double factor
    double offset
    double above
    int64_t timeout_ns

cdef struct FrameState:
    uint32_t key
    uint32_t bus_bit
    int next_in_slot
    int length
    Span selectors
    Span terms
    Span rules  # of `links`
    bint has_counter
    Bits counter
    uint64_t last_count
    int repeats
    int64_t received
    int64_t too_short
    int64_t unknown_multiplexer
    int64_t stalled


cdef class Decoder:
    cdef readonly object plan
    cdef readonly int64_t other_frames
    cdef list memory
    cdef FrameState* frames
    cdef Selector* selectors
    cdef TermState* terms
    cdef RuleState* rules
    cdef Code* codes
    cdef int* links
    cdef int code_count
    cdef int link_count
    cdef int64_t serial
    cdef int slots[KEY_SLOTS]

    cdef void* allocate(self, size_t count, size_t size) except NULL
    cdef Span add_codes(self, pairs) except *
    cdef Span add_links(self, indices) except *
    cdef Bits locate(self, field) except *
    cdef uint32_t feed(
        self, int64_t time_ns, uint32_t key, const uint8_t* data, int length, uint32_t buses,
        SampleBuffer samples,
    ) noexcept
    cdef bint read_terms(self, FrameState* frame, int64_t time_ns, const uint8_t* data) noexcept
    cdef void emit(self, const RuleState* rule, int64_t time_ns, SampleBuffer samples) noexcept
