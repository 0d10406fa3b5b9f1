"""Takes a link's waiting frames, stamps them on our monotonic clock and decodes them."""

cimport cython
from libc.errno cimport EAGAIN, EINTR, errno
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime, timespec
from posix.uio cimport iovec

from cython_core.samples cimport SampleBuffer
from firmware_bridge.canbus.decoder cimport Decoder

import os

cdef extern from *:
    """
    #include <sys/socket.h>
    #ifndef __linux__
    /* Raw CAN sockets are Linux's; elsewhere only python-can's adapters work. */
    #include <errno.h>
    struct mmsghdr { struct msghdr msg_hdr; unsigned int msg_len; };
    #define recvmmsg(socket, messages, count, flags, timeout) (errno = ENOSYS, -1)
    #endif
    """
    struct msghdr:
        iovec* msg_iov
        size_t msg_iovlen
        void* msg_control
        size_t msg_controllen
    struct mmsghdr:
        msghdr msg_hdr
        unsigned int msg_len
    struct cmsghdr:
        pass
    int MSG_DONTWAIT
    int recvmmsg(int socket, mmsghdr* messages, unsigned int count, int flags, timespec* timeout)
    cmsghdr* CMSG_FIRSTHDR(msghdr* message)
    unsigned char* CMSG_DATA(cmsghdr* header)

cdef enum:
    BATCH = 64
    # A 1 Mbit/s bus carries at most 850 frames in a tick.
    MOST_BATCHES = 16
    MOST_KEPT_FRAMES = 4096
    HEADER_BYTES = 8
    ERROR_FLAG = 0x20000000
    BUS_OFF = 0x40

# Linux's `struct canfd_frame`, whose start is `struct can_frame`.
cdef struct WireFrame:
    uint32_t key
    uint8_t length
    uint8_t flags[3]
    uint8_t data[64]

cdef struct Control:
    int64_t words[8]


cdef inline int64_t nanoseconds(timespec time) noexcept nogil:
    return <int64_t>time.tv_sec * 1_000_000_000 + time.tv_nsec


@cython.final
cdef class Intake:
    """A source's timestamps only space a poll's frames between the previous poll and this one.

    So a clock that drifts, steps or counts from elsewhere cannot make a signal look fresh or stale.
    """

    cdef Decoder decoder
    cdef uint32_t buses
    cdef frozenset listen_keys
    cdef readonly list kept
    cdef readonly int64_t frames
    cdef readonly int64_t error_frames
    cdef int64_t floor_ns
    cdef WireFrame wire[BATCH]
    cdef iovec vectors[BATCH]
    cdef Control controls[BATCH]
    cdef mmsghdr messages[BATCH]

    def __cinit__(self, listen_keys):
        self.listen_keys = frozenset(listen_keys)
        self.kept = []
        cdef int index
        for index in range(BATCH):
            self.vectors[index].iov_base = &self.wire[index]
            self.vectors[index].iov_len = sizeof(WireFrame)
            self.messages[index].msg_hdr.msg_iov = &self.vectors[index]
            self.messages[index].msg_hdr.msg_iovlen = 1
            self.messages[index].msg_hdr.msg_control = &self.controls[index]
            self.messages[index].msg_hdr.msg_controllen = sizeof(Control)

    def use(self, Decoder decoder, uint32_t buses):
        """Decode from now on as these buses of the decoder's plan, or with None not at all."""
        self.decoder, self.buses = decoder, buses

    def skip_to(self, int64_t now_ns):
        """Say that no frame to come is older than this."""
        self.floor_ns = now_ns

    def drain_socket(self, int descriptor, int64_t now_ns, SampleBuffer samples not None):
        """Read a socket of raw frames, up to a bound. Raises OSError if the link has failed."""
        cdef timespec wall, steady, stamp
        cdef cmsghdr* header
        cdef WireFrame* frame
        cdef int64_t time_ns
        cdef int _batch, index, count, size
        clock_gettime(CLOCK_REALTIME, &wall)
        clock_gettime(CLOCK_MONOTONIC, &steady)
        cdef int64_t wall_to_steady_ns = nanoseconds(steady) - nanoseconds(wall)
        for _batch in range(MOST_BATCHES):
            count = recvmmsg(descriptor, self.messages, BATCH, MSG_DONTWAIT, NULL)
            if count < 0 and errno != EAGAIN and errno != EINTR:
                raise OSError(errno, os.strerror(errno))
            for index in range(count):
                frame, size = &self.wire[index], self.messages[index].msg_len
                header = CMSG_FIRSTHDR(&self.messages[index].msg_hdr)
                self.messages[index].msg_hdr.msg_controllen = sizeof(Control)
                if size == 0:
                    raise OSError("the other end has closed")
                if frame.key & ERROR_FLAG or size < HEADER_BYTES + frame.length:
                    self.error_frames += 1
                    if frame.key & ERROR_FLAG and frame.key & BUS_OFF:
                        raise OSError("the controller is bus-off")
                    continue
                time_ns = now_ns
                if header != NULL:
                    memcpy(&stamp, CMSG_DATA(header), sizeof(timespec))
                    time_ns = nanoseconds(stamp) + wall_to_steady_ns
                self.take(time_ns, now_ns, frame.key, frame.data, frame.length, samples)
            if count < BATCH:
                break
        self.floor_ns = now_ns

    def take_messages(self, list messages, int64_t now_ns, SampleBuffer samples not None):
        """Take python-can messages, of which the last counts as just received."""
        cdef double age_s, newest_s = messages[len(messages) - 1].timestamp if messages else 0
        cdef bytes data
        cdef uint32_t key
        for message in messages:
            if message.is_error_frame:
                self.error_frames += 1
            elif not message.is_remote_frame:
                key = message.arbitration_id & 0x1FFFFFFF
                key |= <uint32_t>bool(message.is_extended_id) << 31
                data = bytes(message.data)
                age_s = newest_s - <double>message.timestamp
                age_s = age_s if 0 < age_s < 1e6 else 0
                self.take(now_ns - <int64_t>(age_s * 1e9), now_ns, key, data, len(data), samples)
        self.floor_ns = now_ns

    cdef int take(
        self, int64_t time_ns, int64_t now_ns, uint32_t key, const uint8_t* data, int length,
        SampleBuffer samples,
    ) except -1:
        self.frames += 1
        self.floor_ns = min(max(time_ns, self.floor_ns + 1), now_ns)
        if self.decoder is not None:
            self.decoder.feed(self.floor_ns, key, data, length, self.buses, samples)
        if self.listen_keys and key in self.listen_keys and len(self.kept) < MOST_KEPT_FRAMES:
            self.kept.append((key, data[:length]))
        return 0
