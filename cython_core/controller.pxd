# Runs a solved supervisor model: a belief update, and a look-up in its value vectors.
#
# A step's slots are the hidden state, the action, each variable, and each variable's last value.
# A table's entry lies at the sum of slot times stride.

from libc.math cimport INFINITY

cdef enum:
    MOST_HIDDEN = 16
    MOST_VARIABLES = 12
    HIDDEN_SLOT = 0
    ACTION_SLOT = 1
    VARIABLE_SLOT = 2
    MOST_SLOTS = VARIABLE_SLOT + 2 * MOST_VARIABLES

cdef struct Table:
    const double* entries
    int strides[MOST_SLOTS]

cdef struct Network:
    int hidden_count
    int variable_count
    const double* initial
    Table variables[MOST_VARIABLES]
    Table transition
    int visible_strides[MOST_SLOTS]
    # Visible state v owns the vectors from first_vector[v] to first_vector[v + 1].
    const int* first_vector
    const int* vector_actions
    const double* vectors

# Of the coming step's hidden state.
cdef struct Belief:
    double hidden[MOST_HIDDEN]
    int slots[MOST_SLOTS]


cdef class Controller:
    cdef Network network
    cdef list memory
    cdef int level_counts[1 + MOST_VARIABLES]
    cdef int lowest_levels[1 + MOST_VARIABLES]

    cdef const void* keep(self, str typecode, numbers) except NULL


cdef inline int place(const Network* network, const int* strides, const int* slots) noexcept nogil:
    cdef int slot, offset = 0
    for slot in range(ACTION_SLOT, VARIABLE_SLOT + 2 * network.variable_count):
        offset += strides[slot] * slots[slot]
    return offset


cdef inline void start_belief(Belief* belief, const Network* network) noexcept nogil:
    cdef int i
    for i in range(network.hidden_count):
        belief.hidden[i] = network.initial[i]
    for i in range(MOST_SLOTS):
        belief.slots[i] = 0


cdef inline void update_belief(
    Belief* belief, const Network* network, const signed char* step
) noexcept nogil:
    """b'(h') ~ sum over h of b(h) P(variables | h) P(h' | h).

    `step` is the action and then each variable's level, -1 where missing. A step that the model
    holds impossible leaves the belief as it was.
    """
    cdef int count = network.variable_count, hidden_count = network.hidden_count, k, h, to
    cdef double[MOST_HIDDEN] weighed, moved
    cdef double total = 0
    cdef const Table* table
    cdef const double* row
    for k in range(1 + count):
        belief.slots[ACTION_SLOT + k] = step[k]
    for h in range(hidden_count):
        weighed[h], moved[h] = belief.hidden[h], 0
    for k in range(count):
        table = &network.variables[k]
        if step[1 + k] >= 0 and table.strides[HIDDEN_SLOT]:
            row = table.entries + place(network, table.strides, belief.slots)
            for h in range(hidden_count):
                weighed[h] *= row[h * table.strides[HIDDEN_SLOT]]
    table = &network.transition
    row = table.entries + place(network, table.strides, belief.slots)
    for h in range(hidden_count):
        total += weighed[h]
        for to in range(hidden_count):
            moved[to] += weighed[h] * row[h * table.strides[HIDDEN_SLOT] + to]
    if total > 0:
        for h in range(hidden_count):
            belief.hidden[h] = moved[h] / total
    for k in range(count):
        belief.slots[VARIABLE_SLOT + count + k] = step[1 + k]


cdef inline int choose_action(const Belief* belief, const Network* network) noexcept nogil:
    cdef int visible = place(network, network.visible_strides, belief.slots), vector, h, action = 0
    cdef double value, best = -INFINITY
    for vector in range(network.first_vector[visible], network.first_vector[visible + 1]):
        value = 0
        for h in range(network.hidden_count):
            value += belief.hidden[h] * network.vectors[vector * network.hidden_count + h]
        if value > best:
            best, action = value, network.vector_actions[vector]
    return action
