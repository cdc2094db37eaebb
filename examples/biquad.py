"""A biquad filter along each row, from rest.

y[n] = b0 x[n] + b1 x[n - 1] + b2 x[n - 2] - a1 y[n - 1] - a2 y[n - 2]
"""

import kernelfuse as kf

#: The map s -> M s + v, as the matrix and the vector's two components.
Step = tuple[kf.Array, ...]


def compose(earlier: Step, later: Step) -> Step:
    return later[0] @ earlier[0], *(later[0] @ kf.stack(earlier[1:]) + kf.stack(later[1:]))


@kf.jit
def biquad(x: kf.Array, b0: float, b1: float, b2: float, a1: float, a2: float) -> kf.Array:
    """The state is (y[n], y[n - 1])."""
    # With poles near 1, even the plain loop loses digits in 32 bits.
    past = kf.pad(x.astype(kf.float64), ((0, 0), (2, 0)))
    drive = b0 * past[:, 2:] + b1 * past[:, 1:-1] + b2 * past[:, :-2]
    feedback = kf.array([[-a1, -a2], [1, 0]], kf.float64)
    _, y, _ = kf.scan(compose, (feedback, drive, 0), axis=1)
    return kf.astype(y, x.dtype)
