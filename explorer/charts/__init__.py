"""Pure functions from data to HoloViews objects, or to HTML."""

import holoviews as hv
import holoviews.plotting.bokeh  # Registers the backend, without a notebook's side effects.

hv.Store.set_current_backend("bokeh")
