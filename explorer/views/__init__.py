"""The parts of the screen. Each shows some of a session, and turns gestures into calls on it."""
