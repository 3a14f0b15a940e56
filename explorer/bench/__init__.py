"""`fusion-explorer bench`: the gallery, timed beside other libraries."""
