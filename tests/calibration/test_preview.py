import pytest

from labcapture.bench import connect
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.progress import Progress


class Watcher(Progress):
    def show(self, view):
        self.pixels = view.pixels()


@pytest.mark.parametrize(("light", "is_visible"), [(1, True), (0.01, True), (0, False)])
def test_the_camera_picture_shows_dim_light_despite_hot_pixels_and_stays_dark_without_any(
    bench_file, light, is_visible
):
    watcher = Watcher()
    with connect(bench_file(seed=1, light=light)) as bench, Probe(bench, blank_calibration(bench), watcher) as probe:
        probe.mosaics(View(probe.sensor, 1), probe.white)
    assert ((watcher.pixels > 100).mean() > 0.01) == is_visible
