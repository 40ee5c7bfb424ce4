"""What only arithmetic 1, that of release 0.1.0, needs. It is frozen: stored runs must replay to the same bits.

No new run uses this package, and it is imported only when a stored run does.
"""
