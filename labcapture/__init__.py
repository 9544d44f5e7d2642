"""Capture a data set through privacy optics, and compare it with simulation. Use `import labcapture.api as lc`."""

from labcapture import api as api

__version__ = "0.2.0"
