"""Pure functions from data to HoloViews objects."""
