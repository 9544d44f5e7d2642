import pytest

from known_bench import KnownBench
from labcapture.data.samples import build_sample_set
from labcapture.twin.fit import fit_twin


@pytest.fixture(scope="session")
def known():
    return KnownBench(gamma=2.2, leak=0.03, black=0.02, corner=0.7)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return build_sample_set(tmp_path_factory.mktemp("twin") / "source", 45, size_px=48).path


@pytest.fixture(scope="session")
def fitted(known, source):
    lab = known.write(source, source.with_name("lab"), simulated_bench=True)
    return fit_twin(source, lab, source.with_name("twin"))


@pytest.fixture(scope="session")
def rough():
    return KnownBench(corner=0.3, hot_spot=3, dust=0.25, led_noise=0.01, shake_px=0.3)


@pytest.fixture(scope="session")
def fitted_rough(rough, source):
    lab = rough.write(source, source.with_name("rough lab"), recorded=True)
    return fit_twin(source, lab, source.with_name("rough twin"), normalize="peak")
