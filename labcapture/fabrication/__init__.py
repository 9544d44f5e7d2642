"""Preparing a design for fabrication: the nano-pillar library, the unit cell and the layout."""
