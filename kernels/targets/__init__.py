"""From the kernel IR to OpenCL C."""
