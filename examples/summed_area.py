"""A summed-area table: each entry sums the rectangle from the first pixel to its own."""

import numpy as np

import kernelfuse as kf


@kf.jit
def summed_area(image: kf.Array) -> kf.Array:
    """Bytes add up in 32 bits, which is enough for 2^23 pixels. Other types stay as they are."""
    dtype = np.int32 if image.dtype == np.uint8 else image.dtype
    return image.cumsum(1, dtype).cumsum(0, dtype)
