"""Fake devices for the real drivers to run on, and the simulated bench that connects them."""
