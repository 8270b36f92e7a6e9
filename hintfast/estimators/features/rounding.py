"""Detection of rounding error, as opposed to real differences between values."""

import math

import numpy as np

from hintfast.data.validation import FloatArray

FLOAT64_TOLERANCE = 2.0**-42  # relative: a thousand units in the last place
FLOAT32_TOLERANCE = 2.0**-21
FLOAT32_BITS, MAX_EXACT_BITS = 24, 16  # of the significand; fewer suggest an exact value
# What cancellation leaves of a result that should be 0 is tiny, and has few significant bits.
MAX_RESIDUE, MAX_RESIDUE_BITS = 2.0**-17, 10


def differ_by_rounding(low: float, high: float) -> bool:
    """Return whether rounding explains the difference between two values."""
    magnitude = max(abs(low), abs(high))
    if high - low > FLOAT32_TOLERANCE * magnitude and magnitude > MAX_RESIDUE:
        return False
    if low.is_integer() and high.is_integer() and magnitude <= 2**53:
        return low == high
    bit_count = max(_count_significant_bits(low), _count_significant_bits(high))
    if magnitude <= MAX_RESIDUE and bit_count <= MAX_RESIDUE_BITS:
        return True
    is_float32 = MAX_EXACT_BITS < bit_count <= FLOAT32_BITS
    return high - low <= (FLOAT32_TOLERANCE if is_float32 else FLOAT64_TOLERANCE) * magnitude


def is_constant_up_to_rounding(values: FloatArray) -> bool:
    """Return whether rounding explains all variation among finite values."""
    low, high = float(values.min()), float(values.max())
    return differ_by_rounding(low, high) and all(
        differ_by_rounding(low, value) for value in np.unique(values)[1:].tolist()
    )


def _count_significant_bits(value: float) -> int:
    significand = int(math.frexp(abs(value))[0] * 2**53)
    return (significand // (significand & -significand)).bit_length() if significand else 0
