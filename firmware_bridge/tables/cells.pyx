"""The inner loop of reading a signal table: rows of text to samples."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from cython_core.samples cimport Sample

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow) except? -1.0

# What a column holds. Columns from 0 up hold the signal with that number.
cpdef enum Column:
    TIME = -1
    CLIP = -2
    IGNORED = -3
    UNNAMED = -4

cdef enum:
    MOST_COLUMNS = 256
    LONGEST_NUMBER = 64
    CACHED_WORDS = 8
    LONGEST_CACHED_WORD = 32
    INCOMPLETE = -2

# The signal of a sample that only says that the file reaches this time.
TIME_MARK = -1
# Differences between times up to this fit 64 bits of nanoseconds.
LATEST_S = 4e9

cdef double NO_SAMPLE = INFINITY
cdef double POWERS[23]
POWERS[:] = [float(f"1e{exponent}") for exponent in range(23)]

cdef struct Cell:
    const char* start
    const char* stop
    bint quoted

# digits * 10**exponent
cdef struct Decimal:
    uint64_t digits
    int exponent
    bint negative
    char point

cdef struct Word:
    char text[LONGEST_CACHED_WORD]
    Py_ssize_t length
    double value


class CellError(ValueError):
    """Its arguments are the column's index and the cause."""


cdef inline bint scan(Cell cell, Decimal* number) noexcept nogil:
    """Whether the cell is a number, with a point or a comma. Digits past the 19th are dropped."""
    cdef const char* at = cell.start
    cdef uint64_t digits = 0
    cdef int exponent = 0, power = 0, sign = 1
    cdef unsigned char digit
    cdef bint any_digit = False
    cdef char point = 0
    number.negative = at[0] == c'-'
    at += at[0] == c'-' or at[0] == c'+'
    while at < cell.stop:
        digit = at[0] - c'0'
        if digit < 10:
            any_digit = True
            if digits < 1_000_000_000_000_000_000ULL:
                digits = digits * 10 + digit
                exponent -= point != 0
            else:
                exponent += point == 0
        elif point == 0 and (at[0] == c'.' or at[0] == c','):
            point = at[0]
        else:
            break
        at += 1
    if at + 1 < cell.stop and at[0] | 32 == c'e':
        at += 1
        if at + 1 < cell.stop and (at[0] == c'-' or at[0] == c'+'):
            sign = -1 if at[0] == c'-' else 1
            at += 1
        while at < cell.stop and c'0' <= at[0] <= c'9' and power < 1000:
            power = power * 10 + at[0] - c'0'
            at += 1
    number.digits, number.exponent, number.point = digits, exponent + sign * power, point
    return any_digit and at == cell.stop and cell.stop - cell.start < LONGEST_NUMBER


cdef inline double to_double(Cell cell, const Decimal* number) except? -1.0:
    """Correctly rounded: where both operands are exact, one operation is."""
    cdef double value = number.digits
    cdef char text[LONGEST_NUMBER]
    cdef Py_ssize_t index
    if number.digits < 1ULL << 53 and -22 <= number.exponent <= 22:
        if number.exponent < 0:
            value /= POWERS[-number.exponent]
        else:
            value *= POWERS[number.exponent]
        return -value if number.negative else value
    for index in range(cell.stop - cell.start):
        text[index] = c'.' if cell.start[index] == c',' else cell.start[index]
    text[cell.stop - cell.start] = 0
    return PyOS_string_to_double(text, NULL, NULL)


cdef inline bint to_nanoseconds(const Decimal* number, int64_t* time_ns) noexcept nogil:
    """Whether it is a time in range. Exact, which a double of seconds since 1970 would not be."""
    cdef int exponent = number.exponent + 9
    cdef uint64_t scale, count = 0
    if exponent >= 0 and number.digits:
        if exponent > 18 or number.digits * POWERS[exponent] > 4e18:
            return False
        count = number.digits * <uint64_t>POWERS[exponent]
    elif -19 <= exponent < 0:
        scale = <uint64_t>POWERS[-exponent]
        count = (number.digits + scale // 2) // scale
    time_ns[0] = -<int64_t>count if number.negative else <int64_t>count
    return True


cdef inline str text_of(Cell cell):
    text = cell.start[:cell.stop - cell.start].decode()
    return text.replace('""', '"') if cell.quoted else text


@cython.final
cdef class RowParser:
    """`columns` says what each column holds, and `worded` which of them hold no numbers.

    `interpret(column, text)` gives the value of a cell that is no plain number, or None for no
    sample, or raises ValueError. `line` is the first line of the row in hand.
    """

    cdef readonly Py_ssize_t line
    cdef readonly str clip
    cdef bytes clip_cell
    cdef object interpret
    cdef char separator
    cdef char point
    cdef int column_count
    cdef int time_column
    cdef int clip_column
    cdef int lines_in_row
    cdef int columns[MOST_COLUMNS]
    cdef bint worded[MOST_COLUMNS]
    cdef Cell cells[MOST_COLUMNS + 1]
    cdef Word words[MOST_COLUMNS][CACHED_WORDS]
    cdef unsigned int words_seen[MOST_COLUMNS]

    def __cinit__(self, list columns, worded, str separator, Py_ssize_t line, interpret):
        if len(columns) > MOST_COLUMNS:
            raise ValueError(f"has more than {MOST_COLUMNS} columns")
        self.column_count, self.separator = len(columns), ord(separator)
        for index, column in enumerate(columns):
            self.columns[index], self.worded[index] = column, column in worded
        self.time_column = columns.index(TIME)
        self.clip_column = columns.index(CLIP) if CLIP in columns else -1
        self.line, self.interpret, self.clip, self.clip_cell = line, interpret, "", b""

    def parse(self, bytes text, Py_ssize_t offset, bytearray out):
        """Write the samples of whole rows of one clip, from `offset` on, to `out`.

        Returns the offset reached and the number of samples. `clip` is then their clip.
        """
        cdef const char* start = text
        cdef const char* end = start + len(text)
        cdef const char* at = start + offset
        cdef const char* after
        cdef Sample* samples = <Sample*><char*>out
        cdef Py_ssize_t count = 0, room = len(out) // <Py_ssize_t>sizeof(Sample) - MOST_COLUMNS
        cdef int cell_count
        cdef Cell clip
        while at < end and count <= room:
            after = at
            cell_count = self.split(&after, end)
            if cell_count == INCOMPLETE:
                break
            if 0 <= self.clip_column < cell_count and self.starts_clip():
                if count:
                    break
                clip = self.cells[self.clip_column]
                self.clip, self.clip_cell = text_of(clip), clip.start[:clip.stop - clip.start]
            if cell_count:
                count += self.convert(cell_count, samples + count)
            at = after
            self.line += self.lines_in_row
        return at - start, count

    cdef inline bint starts_clip(self) noexcept:
        cdef Cell cell = self.cells[self.clip_column]
        cdef Py_ssize_t length = cell.stop - cell.start
        return length and (
            length != len(self.clip_cell) or memcmp(cell.start, <char*>self.clip_cell, length) != 0
        )

    cdef int split(self, const char** cursor, const char* end) except -1:
        """Find one row's cells, less quotes and spaces. Returns how many, up to the last filled."""
        cdef const char* at = cursor[0]
        cdef const char* line_end = <const char*>memchr(at, c'\n', end - at)
        cdef char separator = self.separator
        cdef int index = 0, filled = 0
        cdef Cell cell
        if line_end == NULL:
            return INCOMPLETE
        self.lines_in_row = 1
        while True:
            while at[0] == c' ':
                at += 1
            cell.quoted = at[0] == c'"'
            at += cell.quoted
            cell.start = at
            if cell.quoted:
                while at < end and (at[0] != c'"' or at[1] == c'"'):
                    self.lines_in_row += at[0] == c'\n'
                    at += 1 + (at[0] == c'"')
                if at >= end or memchr(at, c'\n', end - at) == NULL:
                    return INCOMPLETE
                cell.stop = at
                at += 1
                while at[0] == c' ':
                    at += 1
                if at[0] != separator and at[0] != c'\n':
                    raise CellError(index, "text follows a closing quote")
            else:
                while at[0] != separator and at[0] != c'\n':
                    at += 1
                cell.stop = at
            while cell.stop > cell.start and (cell.stop - 1)[0] in b" \t":
                cell.stop -= 1
            if cell.stop > cell.start:
                if index >= self.column_count or self.columns[index] == UNNAMED:
                    raise CellError(index, f"{text_of(cell)!r:.40} stands under no column name")
                filled = index + 1
            self.cells[min(index, MOST_COLUMNS)] = cell
            index += 1
            at += 1
            if (at - 1)[0] == c'\n':
                cursor[0] = at
                return filled

    cdef int convert(self, int cell_count, Sample* samples) except -1:
        """Write the row's samples, or else a time mark, and return their number."""
        cdef int column, count = 0
        cdef int64_t time_ns = self.row_time_ns(cell_count)
        cdef Decimal number
        cdef Cell cell
        cdef double value
        for column in range(cell_count):
            cell = self.cells[column]
            if self.columns[column] < 0 or cell.start == cell.stop:
                continue
            if not self.worded[column] and scan(cell, &number):
                self.check_point(column, number.point)
                value = to_double(cell, &number)
            elif not self.look_up(column, &value):
                continue
            samples[count] = Sample(time_ns, value, self.columns[column])
            count += 1
        if count == 0:
            samples[0] = Sample(time_ns, 0, -1)
        return max(count, 1)

    cdef inline int64_t row_time_ns(self, int cell_count) except? -1:
        cdef Cell cell = self.cells[self.time_column]
        cdef Decimal number
        cdef int64_t time_ns
        if self.time_column >= cell_count or cell.start == cell.stop:
            raise CellError(self.time_column, "is blank, but every row needs a time")
        if not scan(cell, &number):
            raise CellError(self.time_column, f"expected a number, not {text_of(cell)!r:.40}")
        self.check_point(self.time_column, number.point)
        if not to_nanoseconds(&number, &time_ns):
            raise CellError(self.time_column, f"{text_of(cell)} is too large for a time in seconds")
        return time_ns

    cdef inline int check_point(self, int column, char point) except -1:
        """With both marks in one file, one of them may be grouping thousands."""
        if point and point != self.point:
            if self.point:
                raise CellError(
                    column,
                    f"{text_of(self.cells[column])} is ambiguous, as earlier numbers have "
                    f"{chr(self.point)!r} before their decimals; use one mark throughout",
                )
            self.point = point
        return 0

    cdef int look_up(self, int column, double* value) except -1:
        """Whether the cell's word gives a sample."""
        cdef Cell cell = self.cells[column]
        cdef Py_ssize_t length = cell.stop - cell.start
        cdef Word* word
        cdef unsigned int index
        for index in range(min(self.words_seen[column], <unsigned int>CACHED_WORDS)):
            word = &self.words[column][index]
            if word.length == length and memcmp(word.text, cell.start, length) == 0:
                value[0] = word.value
                return word.value != NO_SAMPLE
        try:
            meaning = self.interpret(self.columns[column], text_of(cell))
        except ValueError as error:
            raise CellError(column, str(error)) from None
        value[0] = NO_SAMPLE if meaning is None else meaning
        if length <= LONGEST_CACHED_WORD:
            word = &self.words[column][self.words_seen[column] % CACHED_WORDS]
            memcpy(word.text, cell.start, length)
            word.length, word.value = length, value[0]
            self.words_seen[column] += 1
        return meaning is not None
