"""The results in a working folder: finding them, their table, and overlays of several."""
