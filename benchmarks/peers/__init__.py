"""equirec beside Cornac, LensKit, implicit and Surprise: `python -m benchmarks.peers`."""
