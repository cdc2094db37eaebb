"""After each byte of a text, the depth of ([{ outside "strings".

In a string, a backslash escapes the next byte. Each byte maps the three states of that machine to
the next ones, and such maps compose, so a scan finds the state everywhere.
"""

import numpy as np

import kernelfuse as kf

OUTSIDE, INSIDE, ESCAPED = range(3)

#: For each byte and each state, the next state.
MOVES = np.tile(np.array([OUTSIDE, INSIDE, INSIDE], np.uint8), (256, 1))
MOVES[ord('"')] = INSIDE, OUTSIDE, INSIDE
MOVES[ord("\\")] = OUTSIDE, ESCAPED, INSIDE


@kf.jit
def bracket_depth(text: kf.Array) -> kf.Array:
    """It takes `np.frombuffer(data, np.uint8)`."""
    state = kf.scan(lambda f, g: g[f], kf.asarray(MOVES)[text])[:, OUTSIDE]
    step = kf.select([kf.isin(text, list(b"([{")), kf.isin(text, list(b")]}"))], [1, -1])
    return kf.where(state == OUTSIDE, step, 0).cumsum(dtype=kf.int32)
