import contextlib

import numpy as np
import pytest

from labcapture.bench import connect, load_bench
from labcapture_calibration.failures import CurveError
from labcapture_calibration.polarisation.align import align_polarisation, swap_handedness
from labcapture_calibration.polarisation.meter import Clipped, PowerMeter
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Plot
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import DIALS, Place, TurnTo
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import format_settings, parse_settings
from labcapture_hardware.bench_file import MountSection

SMALL = {"image_px": 64}


class Watcher(Progress):
    def __init__(self):
        super().__init__()
        self.plots = []

    def show(self, view):
        self.plots += [view] if isinstance(view, Plot) else []


@contextlib.contextmanager
def unaligned(changes=None, **simulated):
    config = load_bench("simulated").with_simulated(aligned=False, **simulated).model_copy(update=changes or {})
    with connect(config) as bench, Probe(bench, blank_calibration(bench), Watcher()) as probe:
        yield probe, bench.rig


def working_angle(rig):
    """+45 or -45, after checking that both plates are within 0.3° of it from their polarisers."""
    axis = {dial: rig.hidden.axis_deg(dial, reading) for dial, reading in rig.setup.dials_deg.items()}
    first, second = (np.array([axis["QWP1"] - axis["LP1"], axis["QWP2"] - axis["LP2"]]) + 90) % 180 - 90
    assert (first, second) == pytest.approx([45 * np.sign(first)] * 2, abs=0.3)
    return 45 * np.sign(first)


def inject_mistake(rig, mistake):
    """Make the operator carry out `mistake(request)` instead, or nothing if that is None."""
    carry_out = rig.operator.ask
    rig.operator.ask = lambda request: (done := mistake(request)) and carry_out(done)


@pytest.mark.parametrize(("seed", "light"), [(101, 1.0), (102, 0.02), (103, 4.0)])
def test_an_unaligned_bench_ends_at_a_working_pair_of_either_handedness(seed, light):
    with unaligned(seed=seed, light=light) as (probe, rig):
        found, result = align_polarisation(probe)
        first, hidden, dark = working_angle(rig), rig.hidden, rig.beams.sharp
        assert result.passed
        assert (result.value, result.limit) == (found.leakage.value, 1e-3)
        assert found.readings("obscured") == rig.setup.dials_deg
        assert parse_settings(format_settings(found), type(found)) == found
        rig.turn("LP2", found.readings("reference")["LP2"])
        assert found.leakage.value == pytest.approx(dark / rig.beams.sharp, rel=0.05, abs=3 * found.leakage.uncertainty)
        assert rig.beams.sharp > 0.99  # LP1 passes all that it can
        rig.turn("LP2", found.lp2_deg)
        for name, plate, retardance_deg in zip(
            DIALS[1:3], (found.qwp1, found.qwp2), hidden.retardance_deg, strict=True
        ):
            assert plate.retardance_deg.value == pytest.approx(retardance_deg, abs=0.3)
            assert plate.circularity.value == pytest.approx(np.sin(np.radians(retardance_deg)), abs=1e-3)
            assert plate.direction == hidden.dial_direction[name] * hidden.dial_direction["LP2"]
        assert {plot.title for plot in probe.progress.plots} == {plot.title for plot in result.plots}

        swapped, result = swap_handedness(probe, found)
        assert working_angle(rig) == -first
        assert result.passed
        assert rig.beams.sharp < 1e-3
        assert swapped.readings("obscured") == rig.setup.dials_deg
        assert swapped.turns == rig.operator.turns <= 40


def test_a_fixed_metasurface_is_never_moved_and_its_limits_are_stated():
    with unaligned({"metasurface_fixed": True}, seed=104) as (probe, rig):
        found, result = align_polarisation(probe)
        first = working_angle(rig)
        assert result.passed
        assert found.leakage is None
        assert "extinction is not measured" in result.detail
        retardance = found.qwp2.retardance_deg
        assert retardance.value == pytest.approx(rig.hidden.retardance_deg[1], abs=3 * retardance.uncertainty)
        swap_handedness(probe, found)
        assert working_angle(rig) == -first
        assert rig.operator.turns <= 40


def test_motorised_mounts_need_no_manual_turns():
    with unaligned(SMALL | {"mounts": dict.fromkeys(DIALS, MountSection(driver="simulated"))}, seed=105) as (
        probe,
        rig,
    ):
        assert align_polarisation(probe)[1].passed
        assert abs(working_angle(rig)) == 45
        assert rig.operator.turns == 0


@pytest.mark.parametrize(("retardance_deg", "cause"), [((86, 93), "differ by 7.0°"), ((70, 70), "retards by 70°")])
def test_poor_plates_fail_with_their_cause(retardance_deg, cause):
    with unaligned(SMALL, seed=106, retardance_deg=retardance_deg) as (probe, _):
        result = align_polarisation(probe)[1]
    assert not result.passed
    assert cause in result.remedy


def test_an_element_that_is_never_put_in_fails_with_its_curve():
    with unaligned(SMALL, seed=107) as (probe, rig):
        inject_mistake(rig, lambda request: None if request == Place("QWP2", True) else request)
        with pytest.raises(CurveError, match="Turning QWP2 hardly changes") as failure:
            align_polarisation(probe)
    assert failure.value.plots[0].title == "QWP2 between crossed polarisers"


def test_a_plate_whose_dial_slips_fails_although_its_null_is_deep():
    def slipping(request):
        """By 2°, at the working setting only."""
        if isinstance(request, TurnTo) and request.dial == "QWP1":
            off_axis_deg = rig.hidden.axis_deg("QWP1", request.angle_deg) - rig.hidden.axis_deg(
                "LP1", rig.setup.dials_deg["LP1"]
            )
            return TurnTo("QWP1", request.angle_deg + 2 * (abs(off_axis_deg % 90 - 45) < 0.5))
        return request

    with unaligned(SMALL, seed=107) as (probe, rig):
        inject_mistake(rig, slipping)
        found, result = align_polarisation(probe)
    assert found.leakage.value < 1e-3
    assert found.qwp1.miss_deg.value == pytest.approx(2, abs=0.3)
    assert not result.passed
    assert "QWP1 is" in result.remedy
    assert (result.value, result.unit) == (found.qwp1.miss_deg.value, "°")


def test_a_blocked_beam_is_reported():
    with unaligned(SMALL, light=0) as (probe, _), pytest.raises(BenchError, match="blocked"):
        align_polarisation(probe)


def test_the_meter_exposes_longer_near_a_null_and_refuses_a_clipped_reading():
    with unaligned(seed=108) as (probe, rig):
        rig.change(inserted=("LP1", "LP2"))
        meter, readings = PowerMeter(probe), []
        crossed_deg = rig.hidden.axis_deg("LP1", rig.setup.dials_deg["LP1"]) + 90
        for off_deg in (90, 20, 1):
            rig.turn("LP2", rig.hidden.reading_deg("LP2", crossed_deg + off_deg))
            if not readings:
                meter.find_beam()
            readings.append(meter.read().value / rig.beams.sharp)
        assert readings == pytest.approx([readings[0]] * 3, rel=0.02)
        rig.change(inserted=())
        with pytest.raises(Clipped):
            meter.read()
