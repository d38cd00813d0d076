"""Questions that take many beats to answer."""
