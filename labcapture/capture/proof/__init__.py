"""Proving from its content which image a frame shows. Nothing here uses a device."""
