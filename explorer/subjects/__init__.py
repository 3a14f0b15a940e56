"""What can be explored: functions, workloads, models and scripts, at any size."""
