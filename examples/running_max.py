"""The running maximum along the last axis, and the first index at which it was reached."""

import kernelfuse as kf

#: A value and its index.
Best = tuple[kf.Array, ...]


def higher(earlier: Best, later: Best) -> Best:
    """The first NaN wins for good."""
    return kf.where((earlier[0] >= later[0]) | kf.isnan(earlier[0]), earlier, later)


@kf.jit
def running_max(x: kf.Array) -> Best:
    best: Best = kf.scan(higher, (x, kf.arange(x.shape[-1])), axis=-1)
    return best
