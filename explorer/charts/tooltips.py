"""The look of the plots' tooltips."""

# Bokeh puts a tooltip in the page's body, outside the app, so the theme's switch lends the body its colours.
_STYLE = """<style>
:host(*) {
  --tooltip-color: var(--fusion-surface, white);
  --tooltip-arrow-color: var(--fusion-surface, white);
  --tooltip-border: var(--fusion-rim, #c9d0d9);
}
.tip {
  max-width: 240px;
  color: var(--fusion-ink, #1c2430);
  font: 12px/1.5 Helvetica, Arial, sans-serif;
  overflow-wrap: anywhere;
}
.tip .muted { color: var(--fusion-muted, #5f6b7a); }
.tip .bad { color: var(--fusion-bad, #b8420a); }
</style>"""


def tooltip(body: str) -> str:
    """`body` names columns as `@name`, and Bokeh escapes their values."""
    return f"<div class='tip'>{_STYLE}{body}</div>"
