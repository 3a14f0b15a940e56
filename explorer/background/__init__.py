"""The worker process, and the jobs that ask it to build, time, check and search."""
