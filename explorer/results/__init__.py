"""What is known about a plan: its timings, where the time goes, and what bounds it."""
