"""The commands that use a plan without the app. Each module has `SUMMARY`, `add_arguments` and `run`."""
