"""The fused floating-point type. It is separate so that the public formulas need no C header."""

ctypedef fused real:
    float
    double
