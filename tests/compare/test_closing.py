import gc
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import labcapture.api as lc


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the overlay's test replaces such a set")
def test_unscaled_float_images_do_not_stay_mapped_after_the_report(request):
    source = Path(__file__).parents[1] / "fixtures/v1/comparison/a"
    np.save("psf.npy", np.pad(np.ones((3, 3), np.float32), 6))
    lc.simulate_set(source, "blurred", psf="psf.npy", depth="float32")
    gc.disable()  # a figure is freed only by a collection
    request.addfinalizer(gc.enable)
    lc.compare_sets(source, "blurred", "scores", normalize="none")
    assert str(Path("blurred/images.npy").resolve()) not in [file.path for file in psutil.Process().memory_maps()]
