"""Trace NumPy code, plan its fusion, and run it as generated OpenCL."""
