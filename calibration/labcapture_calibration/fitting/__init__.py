"""Numerical methods that use no device. The rest of labcapture uses them too."""
