"""The inner loop of reading a CAN log: candump's lines, or python-can's messages, to samples."""

cimport cython
from libc.math cimport fabs, floor, llrint
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, strncmp

from cython_core.samples cimport SampleBuffer
from firmware_bridge.canbus.decoder cimport Decoder

cdef enum:
    MOST_CHANNELS = 64
    # Room for one frame's samples, were it in every bus of a plan.
    MOST_SAMPLES_PER_FRAME = 64
    # Frames that give no sample leave a time mark this often, so that the log's span shows.
    MARK_EVERY_NS = 100_000_000
    TIME_MARK = -1
    ERROR_FLAG = 0x20000000

cdef uint32_t EXTENDED = 0x80000000
# The value of each hexadecimal digit, and 255 for any other byte.
cdef uint8_t HEX[256]
HEX[:] = [<uint8_t><int>"0123456789abcdef".find(chr(code).lower()) for code in range(256)]


cdef inline const uint8_t* skip_spaces(const uint8_t* at) noexcept nogil:
    while at[0] == c' ' or at[0] == c'\t' or at[0] == c'\r':
        at += 1
    return at


cdef inline const uint8_t* read_time(const uint8_t* at, int64_t* time_ns) noexcept nogil:
    """Read `(seconds.fraction)`. Returns what follows it, or NULL."""
    cdef int64_t seconds = 0, fraction_ns = 0, digit_ns = 100_000_000
    cdef bint negative = at[0] == c'(' and at[1] == c'-'
    if at[0] != c'(' or HEX[at[1 + negative]] > 9:
        return NULL
    at += 1 + negative
    while HEX[at[0]] <= 9 and seconds <= 4_000_000_000LL:
        seconds = seconds * 10 + HEX[at[0]]
        at += 1
    at += at[0] == c'.'
    while HEX[at[0]] <= 9:
        fraction_ns += HEX[at[0]] * digit_ns
        digit_ns //= 10
        at += 1
    if at[0] != c')' or seconds > 4_000_000_000LL:
        return NULL
    time_ns[0] = (seconds * 1_000_000_000 + fraction_ns) * (-1 if negative else 1)
    return at + 1


@cython.final
cdef class LogDecoder:
    """Fills `samples` from a log's frames. Bad input raises ValueError; `place` then says where.

    `route(channel)` gives the mask of the plan's buses that a channel of the log may carry.
    """

    cdef Decoder decoder
    cdef object route
    cdef readonly SampleBuffer samples
    cdef readonly int64_t place
    cdef readonly int64_t frames
    cdef readonly int64_t error_frames
    cdef readonly int64_t remote_frames
    cdef readonly list channels
    cdef uint32_t routes[MOST_CHANNELS]
    cdef uint32_t heard[MOST_CHANNELS]
    cdef int channel
    cdef bytes channel_text
    cdef object channel_object
    cdef int64_t latest_ns
    cdef int64_t marked_ns

    def __cinit__(self, Decoder decoder not None, route):
        self.decoder, self.route = decoder, route
        self.samples = SampleBuffer(1 << 17)
        self.channels, self.channel_text, self.channel_object = [], b"", object()
        self.marked_ns = -4_500_000_000_000_000_000LL

    def buses_heard(self):
        """For each of `channels`, the mask of the buses whose frames it has carried."""
        return [self.heard[index] for index in range(len(self.channels))]

    def mark_end(self):
        if self.frames:
            self.samples.add(self.latest_ns, TIME_MARK, 0)

    def read_candump(self, bytes text, Py_ssize_t offset):
        """Take whole lines from `offset` on, until `samples` is full. Returns the new offset."""
        cdef const uint8_t* start = text
        cdef const uint8_t* end = start + len(text)
        cdef const uint8_t* at = start + offset
        cdef const uint8_t* line_end
        while self.has_room():
            line_end = <const uint8_t*>memchr(at, c'\n', end - at)
            if line_end == NULL:
                break
            self.place += 1
            at = skip_spaces(at)
            if at < line_end and not self.read_line(at) and strncmp(<char*>at, "DROPCOUNT", 9):
                line = at[:line_end - at].decode(errors="replace").strip()
                raise ValueError(f"expected `(time) channel id#data`, not {line!r:.60}")
            at = line_end + 1
        return at - start

    cdef int read_line(self, const uint8_t* at) except -1:
        """Whether it is a frame as `candump -L` writes one. The line's newline ends every scan."""
        cdef uint8_t data[64]
        cdef int64_t time_ns
        cdef uint32_t key = 0
        cdef int length = 0, digits = 0
        at = read_time(at, &time_ns)
        if at == NULL:
            return False
        cdef const uint8_t* name = skip_spaces(at)
        at = name
        while at[0] > c' ':
            at += 1
        cdef Py_ssize_t size = at - name
        if size != len(self.channel_text) or memcmp(name, <char*>self.channel_text, size):
            self.channel_text = name[:size]
            self.choose_channel(self.channel_text.decode(errors="replace"))
        at = skip_spaces(at)
        while HEX[at[digits]] < 16:
            key = key << 4 | HEX[at[digits]]
            digits += 1
        if not 0 < digits <= 8 or at[digits] != c'#':
            return False
        at += digits + 1
        if at[0] == c'#' and HEX[at[1]] < 16:
            at += 2
        while length < 64 and HEX[at[0]] < 16 and HEX[at[1]] < 16:
            data[length] = HEX[at[0]] << 4 | HEX[at[1]]
            length += 1
            at += 2
        if length == 0 and at[0] | 32 == c'r':
            self.remote_frames += 1
        elif at[0] > c' ' and at[0] != c'_':
            return False
        elif key & ERROR_FLAG:
            self.error_frames += 1
        else:
            self.take(time_ns, key | EXTENDED if digits > 3 else key, data, length)
        self.pass_time(time_ns)
        return True

    def read_messages(self, messages):
        """Take python-can's messages until `samples` is full. Returns whether more may follow."""
        cdef double time_s, whole_s
        cdef int64_t time_ns
        cdef uint32_t key
        cdef bytearray data
        self.place = self.frames + 1
        for message in messages:
            time_s = message.timestamp
            if not fabs(time_s) <= 4e9:
                raise ValueError(f"{time_s:g} is no time in seconds")
            # A double holds a time since 1970 to about a microsecond.
            whole_s = floor(time_s)
            time_ns = <int64_t>whole_s * 1_000_000_000 + 1000 * llrint((time_s - whole_s) * 1e6)
            if message.is_error_frame:
                self.error_frames += 1
            elif message.is_remote_frame:
                self.remote_frames += 1
            else:
                channel = message.channel
                if channel is not self.channel_object and channel != self.channel_object:
                    self.channel_object = channel
                    self.choose_channel("" if channel is None else str(channel))
                key = message.arbitration_id
                key = key & 0x1FFFFFFF | (EXTENDED if message.is_extended_id else 0)
                data = message.data
                self.take(time_ns, key, <uint8_t*><char*>data, len(data))
            self.pass_time(time_ns)
            self.place += 1
            if not self.has_room():
                return True
        return False

    cdef int choose_channel(self, str name) except -1:
        if name not in self.channels:
            if len(self.channels) == MOST_CHANNELS:
                raise ValueError(f"the log has more than {MOST_CHANNELS} channels")
            self.routes[len(self.channels)] = self.route(name)
            self.channels.append(name)
        self.channel = self.channels.index(name)
        return 0

    cdef inline bint has_room(self) noexcept:
        return self.samples.count + MOST_SAMPLES_PER_FRAME < self.samples.capacity

    cdef inline void take(
        self, int64_t time_ns, uint32_t key, const uint8_t* data, int length
    ) noexcept:
        self.heard[self.channel] |= self.decoder.feed(
            time_ns, key, data, length, self.routes[self.channel], self.samples
        )

    cdef inline void pass_time(self, int64_t time_ns) noexcept:
        self.frames += 1
        self.latest_ns = time_ns
        if not -MARK_EVERY_NS < time_ns - self.marked_ns < MARK_EVERY_NS:
            self.marked_ns = time_ns
            self.samples.add(time_ns, TIME_MARK, 0)
