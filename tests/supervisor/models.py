"""Small models whose answers are known."""

import numpy as np

from edge.supervisor.model import Model, Reward, Variable


def flat(table):
    return tuple(np.ravel(table).astype(float).tolist())


def tiger(discount=0.95):
    """Kaelbling, Littman and Cassandra, 1998."""
    sides, even = ("left", "right"), np.full((2, 2), 0.5)
    hearing = [[[0.85, 0.15], [0.15, 0.85]], even, even]
    return Model(
        task="tiger",
        actions=("listen", "open left", "open right"),
        variables=(Variable("heard", sides, ("action", "hidden"), table=flat(hearing)),),
        hidden=Variable("hidden", sides, ("action", "hidden"), table=flat([np.eye(2), even, even])),
        rewards=(Reward("door", ("action", "hidden"), flat([[-1, -1], [-100, 10], [10, -100]])),),
        discount=discount,
        initial=(0.5, 0.5),
    )


def plain_hmm(states, symbols):
    return Model(
        task="hmm",
        actions=("wait",),
        variables=(Variable("symbol", tuple(map(str, range(symbols))), ("hidden",)),),
        hidden=Variable("hidden", tuple(map(str, range(states))), ("hidden",)),
        rewards=(),
    )
