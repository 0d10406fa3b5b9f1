"""The inner loop of writing a signal table: numbers to rows of text."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

cdef enum:
    LONGEST_NUMBER = 32

# The value that gives a blank cell.
BLANK = INFINITY

cdef uint64_t POWERS[19]
POWERS[:] = [int("1" + "0" * exponent) for exponent in range(19)]


cdef inline char* put_decimal(char* at, bint negative, uint64_t digits, int decimals) noexcept:
    """Write digits / 10**decimals without trailing zeros."""
    cdef char backwards[LONGEST_NUMBER]
    cdef int count = 0
    while decimals and digits % 10 == 0:
        digits //= 10
        decimals -= 1
    at[0] = c'-'
    at += negative and digits != 0
    while digits or count <= decimals:
        backwards[count] = c'0' + digits % 10
        digits //= 10
        count += 1
    while count:
        count -= 1
        at[0] = backwards[count]
        at[1] = c'.'
        at += 1 + (count == decimals and decimals != 0)
    return at


cdef inline char* put_number(char* at, double value, int significant) noexcept:
    cdef double size = fabs(value)
    cdef int decimals = 0
    if isnan(value):
        memcpy(at, b"nan", 3)
        return at + 3
    if size >= 1e15 or 0 < size < 1e-8:
        return at + snprintf(at, LONGEST_NUMBER, "%.*g", significant, value)
    while size != 0 and size * POWERS[decimals] < POWERS[significant - 1]:
        decimals += 1
    return put_decimal(at, value < 0, <uint64_t>(size * POWERS[decimals] + 0.5), decimals)


def format_rows(
    bytes prefix, const int64_t[:] times_ns, const double[:, :] values, list formats
):
    """One line for each time: `prefix`, the time and that row of `values`.

    A column's format is its number of significant digits, up to 10, or a list of the cells that
    stand for 0, 1 and so on.
    """
    cdef Py_ssize_t row, column, columns = len(formats)
    if values.shape[0] != times_ns.shape[0] or values.shape[1] != columns:
        raise ValueError("needs a value for each time and format")
    longest = [
        LONGEST_NUMBER + (max(map(len, each), default=0) if isinstance(each, list) else 0)
        for each in formats
    ]
    out = bytearray(times_ns.shape[0] * (len(prefix) + LONGEST_NUMBER + sum(longest) + columns + 1))
    cdef char* start = out
    cdef char* at = start
    cdef int64_t time_ns
    cdef double value
    cdef bytes cell
    for row in range(times_ns.shape[0]):
        memcpy(at, <char*>prefix, len(prefix))
        time_ns = times_ns[row]
        at = put_decimal(at + len(prefix), time_ns < 0, -time_ns if time_ns < 0 else time_ns, 9)
        for column in range(columns):
            at[0] = c','
            at += 1
            value, style = values[row, column], formats[column]
            if value == INFINITY:
                continue
            if type(style) is not list:
                at = put_number(at, value, min(max(<int>style, 1), 10))
            elif 0 <= value < len(<list>style) and value == <Py_ssize_t>value:
                cell = (<list>style)[<Py_ssize_t>value]
                memcpy(at, <char*>cell, len(cell))
                at += len(cell)
            else:
                at = put_number(at, value, 10)
        at[0] = c'\n'
        at += 1
    return PyBytes_FromStringAndSize(start, at - start)
