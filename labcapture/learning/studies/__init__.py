"""The parts of a study: its file, its image sets, its results and its verdict."""
