"""SplitMix64 (Steele, Lea & Flood 2014): random bits for kernels, in any order of work.

Stored `perturb` models hold only their seeds, so these bits must never change.
"""

import numpy as np

from equirec.compute.compiled import inner_kernel


@inner_kernel
def random_bits(stream: int, step: int) -> np.uint64:
    """The generator's 64 bits at `step`, counted from 0, for the seed `stream`."""
    bits = np.uint64(stream) + np.uint64(step + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
