"""The files of a run: its index, its blocks of frames and its log."""
