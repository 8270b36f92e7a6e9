"""The error formula and the traits of each loss and hint."""
