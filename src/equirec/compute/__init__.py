"""Kernels, SIMD, threads and Dask."""
