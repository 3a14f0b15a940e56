"""Devices, builds, buffers, and running and measuring programs."""
