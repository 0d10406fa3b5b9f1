"""A solved supervisor model, laid out for the kernels in controller.pxd."""

cimport cython

from itertools import accumulate
from struct import pack

HIDDEN_LIMIT = MOST_HIDDEN
VARIABLE_LIMIT = MOST_VARIABLES


cdef void set_strides(int* strides, list given):
    for slot, stride in enumerate(given):
        strides[slot] = stride


@cython.final
cdef class Controller:
    """Takes a solved `edge.supervisor.model.Model`, which has checked its own shapes."""

    def __cinit__(self, model):
        cdef Network* network = &self.network
        cdef Table* table
        strategy = model.strategy
        if strategy is None:
            raise ValueError("the model is not solved")
        self.memory = []
        network.hidden_count, network.variable_count = len(model.initial), len(model.variables)
        network.initial = <const double*>self.keep("d", model.initial)
        self.level_counts[0] = len(model.actions)
        for k, variable in enumerate(model.variables):
            table = &network.variables[k]
            table.entries = <const double*>self.keep("d", variable.table)
            set_strides(table.strides, model.strides((*variable.parents, variable.name)))
            self.level_counts[1 + k] = len(variable.levels)
            self.lowest_levels[1 + k] = -variable.optional
        network.transition.entries = <const double*>self.keep("d", model.hidden.table)
        set_strides(
            network.transition.strides, model.strides(model.hidden.parents, network.hidden_count)
        )
        set_strides(network.visible_strides, model.strides(model.visible))
        network.first_vector = <const int*>self.keep("i", [0, *accumulate(strategy.counts)])
        network.vector_actions = <const int*>self.keep("i", strategy.actions)
        network.vectors = <const double*>self.keep("d", strategy.vectors)

    cdef const void* keep(self, str typecode, numbers) except NULL:
        cdef bytearray packed = bytearray(pack(f"{len(numbers)}{typecode}", *numbers))
        self.memory.append(packed)
        return <char*>packed


@cython.final
cdef class Beliefs:
    """Follows `count` operators at once, outside the tick."""

    cdef Controller controller
    cdef bytearray memory
    cdef Belief* beliefs
    cdef Py_ssize_t count

    def __cinit__(self, Controller controller not None, Py_ssize_t count):
        cdef Py_ssize_t i
        self.controller, self.count = controller, count
        self.memory = bytearray(count * <Py_ssize_t>sizeof(Belief))
        self.beliefs = <Belief*><char*>self.memory
        for i in range(count):
            start_belief(self.beliefs + i, &controller.network)

    def update(self, bytes steps not None):
        """Take a step of each operator: signed bytes, the action and then each variable."""
        cdef Controller controller = self.controller
        cdef int width = 1 + controller.network.variable_count, k
        cdef const signed char* step = <const signed char*><const char*>steps
        cdef Py_ssize_t i
        if len(steps) != self.count * width:
            raise ValueError(f"expected {self.count} steps of {width} bytes")
        for i in range(self.count):
            for k in range(width):
                if not (
                    controller.lowest_levels[k] <= step[i * width + k] < controller.level_counts[k]
                ):
                    raise ValueError(f"column {k} has no level {step[i * width + k]}")
        for i in range(self.count):
            update_belief(self.beliefs + i, &controller.network, step + i * width)

    def actions(self):
        """The best action for each operator, a byte each."""
        cdef bytearray chosen = bytearray(self.count)
        cdef char* action = chosen
        cdef Py_ssize_t i
        for i in range(self.count):
            action[i] = choose_action(self.beliefs + i, &self.controller.network)
        return chosen

    def hidden(self, Py_ssize_t operator):
        """The probability of each hidden state in one operator's coming step."""
        if not 0 <= operator < self.count:
            raise IndexError(operator)
        return [
            self.beliefs[operator].hidden[h] for h in range(self.controller.network.hidden_count)
        ]
