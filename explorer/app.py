"""The entry point for `panel serve explorer/app.py`. Panel runs it once for each browser tab."""

from fusion_explorer.background.worker import shared_worker

shared_worker().keep_warm()  # First, so that it starts while the rest is imported.

from fusion_explorer.serving import TITLE, page  # noqa: E402

page().servable(title=TITLE)
