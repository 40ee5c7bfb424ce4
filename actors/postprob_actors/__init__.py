"""The mathematics of postprob: extractors, count stores and the decider, as plain classes.

Formulas index characteristics by j and patterns by i. P(i) is the prior of pattern i, and a_ji is the probability of
pattern i given the code of characteristic j. A characteristic's `characteristic_index` is its index in the plan, and
its `local_index` is its index in the arrays of one shard.

Kernels cast some indices to unsigned integers, which removes Numba's check for negative indices from inner loops.
They test for NaN with `x != x`. The order of their floating-point operations is part of the arithmetic version.
"""
