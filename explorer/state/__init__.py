"""The session, which all views share, and what is read off it."""
