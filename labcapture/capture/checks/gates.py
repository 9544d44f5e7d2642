"""The codes of the failed findings that an operator may accept, so that a capture starts despite them."""

GATES = {
    "leak": "sharp leak",
    "stale": "outdated calibration",
    "weak-light": "weak light",
    "sleep": "risk of sleep",
}
