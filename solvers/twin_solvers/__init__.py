"""Numerical kernels: arrays in, arrays out. Lengths are in mm, times in ms and speeds in mm/ms (= m/s)."""
