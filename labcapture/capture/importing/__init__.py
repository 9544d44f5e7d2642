"""Making a run from frames that other software recorded, paired with the set by content."""
