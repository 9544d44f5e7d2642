"""The lowest-cost assignment of frames to images that were shown in order, by dynamic programming."""

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats

_SKIP, _JUMP = 1.0, 4.0  # the cost of skipping one image, and of skipping any number
_STAY = 0.02  # of two equal paths, prefer the one that advances to the next image


def best_path(costs: Floats) -> tuple[Array, float]:
    """For (frames, images) costs from 0 to 1: each frame's image, never going back, and the mean cost."""
    totals = np.empty(costs.shape, np.float32)
    totals[0] = costs[0]
    for frame in range(1, len(costs)):
        before = totals[frame - 1]
        arrival = np.minimum(before + _STAY, np.minimum.accumulate(before) + _JUMP)
        arrival[1:] = np.minimum(arrival[1:], before[:-1])
        arrival[2:] = np.minimum(arrival[2:], before[:-2] + _SKIP)
        totals[frame] = arrival + costs[frame]
    path = np.empty(len(costs), int)
    path[-1] = totals[-1].argmin()
    for frame in range(len(costs) - 1, 0, -1):
        image = path[frame]
        steps = np.full(image + 1, _JUMP, np.float32)
        steps[-3:] = (_SKIP, 0, _STAY)[-(image + 1) :]
        path[frame - 1] = (totals[frame - 1, : image + 1] + steps).argmin()
    return path, float(totals[-1].min()) / len(costs)
