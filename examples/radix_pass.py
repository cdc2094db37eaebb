"""One stable pass of a radix sort, of keys with values."""

import kernelfuse as kf

DIGITS = 16


@kf.jit
def radix_pass(keys: kf.Array, values: kf.Array, shift: int) -> tuple[kf.Array, kf.Array]:
    """Orders fewer than 2^31 keys by their four bits from `shift` up."""
    is_digit = ((keys >> shift) % DIGITS)[:, None] == kf.arange(DIGITS)
    starts = kf.cumsum(is_digit.sum(0), dtype=kf.int32, exclusive=True)
    places = kf.cumsum(is_digit, 0, kf.int32, exclusive=True, init=starts)
    bases = kf.empty_like(keys), kf.empty_like(values)
    keys, values = kf.scatter(bases, (places * is_digit).sum(1), (keys, values), unique=True)
    return keys, values
