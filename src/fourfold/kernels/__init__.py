"""Numba loops: arrays in, the caller's buffer out, no policy. Imported on first use."""
