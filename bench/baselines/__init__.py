"""The same workloads in other libraries, each optimized for its library."""
