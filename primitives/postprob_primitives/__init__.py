"""Building blocks that every arithmetic version and the pipeline share: JIT compilation, hashing, Arrow buffers."""
