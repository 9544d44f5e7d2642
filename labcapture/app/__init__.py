"""The window's back end: the connected bench, the live view, its jobs and the working folder's inventory."""
