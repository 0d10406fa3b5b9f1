"""Runs a plan: frames in, samples out, with no allocation, clock or I/O."""

cimport cython
from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from cython_core.samples cimport SampleBuffer

from cython_core.samples import Signal
from cython_core.signals import KINDS as _KINDS
from firmware_bridge.errors import InputError, suggest

cdef enum:
    MOST_SELECTORS = 64
    # Gateways repeat a frame now and then; a sender that has hung repeats it for good.
    REPEATS_OF_A_STALL = 3
    # Longer than the 200 ms between the slowest trackers' frames.
    PACE_LOST_NS = 300_000_000

ALL_BUSES = 0xFFFFFFFF
COUNT_NAMES = ("frames", "short_frames", "unknown_multiplexer_frames", "stalled_counter_frames")
# The first of these that is arriving sets the pace of the tracker frames.
_PACING_SIGNALS = (Signal.GAZE_YAW, Signal.HEAD_YAW, Signal.GAZE_ZONE)
_TRACKER_SIGNALS = _PACING_SIGNALS + (
    Signal.GAZE_PITCH, Signal.HEAD_PITCH, Signal.EYE_CLOSURE, Signal.GAZE_QUALITY,
    Signal.HEAD_QUALITY,
)


cdef inline int slot_of(uint32_t key) noexcept nogil:
    return (key ^ key >> 11 ^ key >> 22) & (KEY_SLOTS - 1)


cdef inline uint64_t extract(const Bits* bits, const uint8_t* data) noexcept nogil:
    """The field's raw value, sign-extended if it is signed."""
    cdef int step = -1 if bits.big_endian else 1
    cdef int byte = bits.last_byte if bits.big_endian else bits.first_byte
    cdef uint64_t raw = data[byte] >> bits.shift
    cdef int filled = 8 - bits.shift
    while filled < bits.length:
        byte += step
        raw |= <uint64_t>data[byte] << filled
        filled += 8
    raw <<= 64 - bits.length
    if bits.is_signed:
        return <uint64_t>(<int64_t>raw >> (64 - bits.length))
    return raw >> (64 - bits.length)


cdef inline const Code* find(const Code* codes, Span span, uint64_t raw) noexcept nogil:
    cdef int index
    for index in range(span.start, span.stop):
        if codes[index].raw == raw:
            return &codes[index]
    return NULL


cdef inline bint is_present(
    const Bits* bits, const Code* codes, const Code** selections
) noexcept nogil:
    if bits.multiplexer < 0:
        return True
    cdef const Code* selection = selections[bits.multiplexer]
    return selection != NULL and find(codes, bits.selected_by, selection.raw) != NULL


cdef inline double value_of(const TermState* term, const Code* codes, uint64_t raw) noexcept nogil:
    cdef const Code* code = find(codes, term.codes, raw)
    cdef double number
    cdef float single
    cdef uint32_t low_half = <uint32_t>raw
    if code != NULL:
        return code.value
    if term.looks_up:
        return term.otherwise
    if not term.bits.is_float:
        number = <double><int64_t>raw if term.bits.is_signed else <double>raw
    elif term.bits.length == 64:
        memcpy(&number, &raw, 8)
    else:
        memcpy(&single, &low_half, 4)
        number = single
    return number * term.factor + term.offset


@cython.final
cdef class Decoder:
    """The decoding state of one car. Share it between the links of the car's buses.

    A signal is sampled whenever one of its terms arrives while the others are fresh. Tracker
    signals are sampled together, so that they form one tracker frame however many messages carry
    them.
    """

    def __cinit__(self, plan):
        self.plan = plan
        self.memory = []
        terms = sorted(
            dict.fromkeys(term for rule in plan.rules for term in rule.terms + rule.gates),
            key=lambda term: term.frame,
        )
        multiplexers = [each for frame in plan.frames for each in frame.multiplexers]
        fields = [each.field for each in terms + multiplexers]
        fields += [frame.counter for frame in plan.frames if frame.counter]
        rules = {rule.signal: rule for rule in plan.rules}
        tracked = [signal for signal in _TRACKER_SIGNALS if signal in rules]
        pacing = [signal for signal in tracked if signal in _PACING_SIGNALS] or tracked[:1]
        pace = [rules[signal].terms[0] for signal in pacing]
        triggers = [pace if r.signal in _TRACKER_SIGNALS else r.terms for r in plan.rules]

        self.frames = <FrameState*>self.allocate(len(plan.frames), sizeof(FrameState))
        self.selectors = <Selector*>self.allocate(len(multiplexers), sizeof(Selector))
        self.terms = <TermState*>self.allocate(len(terms), sizeof(TermState))
        self.rules = <RuleState*>self.allocate(len(rules), sizeof(RuleState))
        self.codes = <Code*>self.allocate(
            sum([len(term.invalid + term.values) for term in terms])
            + sum([len(field.selected_by) for field in fields])
            + sum([len(each.known) for each in multiplexers]),
            sizeof(Code),
        )
        self.links = <int*>self.allocate(
            sum([len(rule.terms + rule.gates) for rule in plan.rules])
            + 2 * sum(map(len, triggers)),
            sizeof(int),
        )
        self._set_terms(terms, multiplexers)
        self._set_rules(terms, triggers)
        self._set_frames(terms, triggers)

    def _set_terms(self, terms, multiplexers):
        cdef TermState* state
        for index, each in enumerate(multiplexers):
            self.selectors[index].bits = self.locate(each.field)
            self.selectors[index].known = self.add_codes([(raw, 0) for raw in each.known])
        for index, term in enumerate(terms):
            state = &self.terms[index]
            state.bits = self.locate(term.field)
            state.factor, state.offset = term.factor, term.offset
            state.codes = self.add_codes([*[(raw, NAN) for raw in term.invalid], *term.values])
            state.looks_up = bool(term.values)
            state.otherwise = NAN if term.otherwise is None else term.otherwise

    def _set_rules(self, terms, triggers):
        cdef RuleState* state
        for index, rule in enumerate(self.plan.rules):
            state = &self.rules[index]
            state.signal, state.paced = rule.signal, rule.signal in _TRACKER_SIGNALS
            state.terms = self.add_links(map(terms.index, rule.terms + rule.gates))
            state.triggers = self.add_links(map(terms.index, triggers[index]))
            state.factor, state.offset = rule.factor, rule.offset
            state.above = NAN if rule.above is None else rule.above
            state.timeout_ns = round(1e9 * (rule.timeout_s or _KINDS[rule.signal].timeout_s))

    def _set_frames(self, terms, triggers):
        cdef FrameState* state
        cdef int slot, selector_count = 0, term_count = 0
        for slot in range(KEY_SLOTS):
            self.slots[slot] = -1
        term_frames = [term.frame for term in terms]
        trigger_frames = [{term.frame for term in each} for each in triggers]
        for index, frame in enumerate(self.plan.frames):
            state = &self.frames[index]
            state.key, state.length = frame.key, frame.length
            state.bus_bit = self.bus_mask([frame.bus])
            slot = slot_of(state.key)
            state.next_in_slot, self.slots[slot] = self.slots[slot], index
            state.selectors = Span(selector_count, selector_count + <int>len(frame.multiplexers))
            state.terms = Span(term_count, term_count + <int>term_frames.count(index))
            selector_count, term_count = state.selectors.stop, state.terms.stop
            state.rules = self.add_links([i for i, f in enumerate(trigger_frames) if index in f])
            state.has_counter = frame.counter is not None
            state.repeats = -1
            if state.has_counter:
                state.counter = self.locate(frame.counter)

    cdef void* allocate(self, size_t count, size_t size) except NULL:
        block = bytearray(count * size + 1)
        self.memory.append(block)
        return <char*>block

    cdef Span add_codes(self, pairs) except *:
        cdef int start = self.code_count
        for raw, value in pairs:
            self.codes[self.code_count] = Code(raw & 0xFFFFFFFFFFFFFFFF, value)
            self.code_count += 1
        return Span(start, self.code_count)

    cdef Span add_links(self, indices) except *:
        cdef int start = self.link_count
        for index in indices:
            self.links[self.link_count] = index
            self.link_count += 1
        return Span(start, self.link_count)

    cdef Bits locate(self, field) except *:
        cdef int first = field.first_bit, last = first + field.length - 1
        return Bits(
            first_byte=first // 8,
            last_byte=last // 8,
            shift=7 - last % 8 if field.big_endian else first % 8,
            length=field.length,
            multiplexer=-1 if field.multiplexer is None else field.multiplexer,
            selected_by=self.add_codes([(raw, 0) for raw in field.selected_by]),
            big_endian=field.big_endian,
            is_signed=field.kind == "signed",
            is_float=field.kind == "float",
        )

    def bus_mask(self, names):
        """The `buses` argument of `decode` for a wire that carries the named buses."""
        known = [bus.name for bus in self.plan.buses]
        for name in names:
            if name not in known:
                raise InputError(f"{self.plan.name} has no bus {name}; {suggest(name, known)}")
        return sum([1 << known.index(name) for name in set(names)])

    def decode(
        self, int64_t time_ns, uint32_t key, data, SampleBuffer samples not None,
        uint32_t buses=0xFFFFFFFF,
    ):
        """Add one frame's samples."""
        cdef bytes content = bytes(data)
        self.feed(time_ns, key, content, len(content), buses, samples)

    def frame_counts(self):
        """For each of the plan's frames: how many came, and how many of those were of no use."""
        cdef FrameState* frame
        counts = []
        for index in range(len(self.plan.frames)):
            frame = &self.frames[index]
            numbers = frame.received, frame.too_short, frame.unknown_multiplexer, frame.stalled
            counts.append(dict(zip(COUNT_NAMES, numbers)))
        return counts

    def counts(self):
        """`frame_counts`, summed."""
        frames = self.frame_counts()
        return {name: sum([frame[name] for frame in frames]) for name in COUNT_NAMES}

    cdef uint32_t feed(
        self, int64_t time_ns, uint32_t key, const uint8_t* data, int length, uint32_t buses,
        SampleBuffer samples,
    ) noexcept:
        """Add one frame's samples. Returns those of `buses` that have such a frame."""
        cdef int link, index = self.slots[slot_of(key)]
        cdef uint32_t matched = 0
        cdef FrameState* frame
        while index >= 0:
            frame = &self.frames[index]
            index = frame.next_in_slot
            if frame.key != key or not frame.bus_bit & buses:
                continue
            matched |= frame.bus_bit
            frame.received += 1
            if length < frame.length:
                frame.too_short += 1
            elif self.read_terms(frame, time_ns, data):
                for link in range(frame.rules.start, frame.rules.stop):
                    self.emit(&self.rules[self.links[link]], time_ns, samples)
        self.other_frames += matched == 0
        return matched

    cdef bint read_terms(self, FrameState* frame, int64_t time_ns, const uint8_t* data) noexcept:
        cdef const Code* selections[MOST_SELECTORS]
        cdef const Code* selection
        cdef const Selector* selector
        cdef TermState* term
        cdef uint64_t count
        cdef int index
        for index in range(frame.selectors.stop - frame.selectors.start):
            selector = &self.selectors[frame.selectors.start + index]
            selection = NULL
            if is_present(&selector.bits, self.codes, selections):
                selection = find(self.codes, selector.known, extract(&selector.bits, data))
                if selection == NULL and selector.known.start < selector.known.stop:
                    frame.unknown_multiplexer += 1
                    return False
            selections[index] = selection

        if frame.has_counter and is_present(&frame.counter, self.codes, selections):
            count = extract(&frame.counter, data)
            if count != frame.last_count:
                frame.repeats = 0
            elif frame.repeats < REPEATS_OF_A_STALL:
                frame.repeats += 1
            frame.last_count = count
        cdef bint stalled = frame.repeats == REPEATS_OF_A_STALL
        frame.stalled += stalled

        self.serial += 1
        for index in range(frame.terms.start, frame.terms.stop):
            term = &self.terms[index]
            if is_present(&term.bits, self.codes, selections):
                term.value = (
                    NAN if stalled else value_of(term, self.codes, extract(&term.bits, data))
                )
                term.time_ns, term.serial = time_ns, self.serial
        return True

    cdef void emit(self, const RuleState* rule, int64_t time_ns, SampleBuffer samples) noexcept:
        cdef const TermState* term
        cdef double value = 0
        cdef int64_t oldest_ns = rule.timeout_ns
        cdef int link
        for link in range(rule.triggers.start, rule.triggers.stop):
            term = &self.terms[self.links[link]]
            if term.serial == self.serial:
                break
            if rule.paced:
                if term.serial and time_ns - term.time_ns <= PACE_LOST_NS:
                    return
                # What has stopped coming must not be repeated at another message's pace.
                oldest_ns = min(oldest_ns, <int64_t>PACE_LOST_NS)
        else:
            return
        for link in range(rule.terms.start, rule.terms.stop):
            term = &self.terms[self.links[link]]
            if term.serial == 0 or time_ns - term.time_ns > oldest_ns:
                return
            value += term.value
        value = value * rule.factor + rule.offset
        if not isfinite(value):
            value = NAN
        elif not isnan(rule.above):
            value = value > rule.above
        samples.add(time_ns, rule.signal, value)
