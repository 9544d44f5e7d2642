from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from labcapture_calibration.polarisation.sweep_file import fit_sweep_file
from labcapture_calibration.polarisation.sweep_fit import fit_sweep
from labcapture_hardware.base.errors import InputError

ANGLES = np.arange(0, 180, 7.5)


def malus(angles_deg, null_deg, extinction=500, per_turn=2):
    return 1 / extinction + (1 - 1 / extinction) * np.sin(np.radians(angles_deg - null_deg) * per_turn / 2) ** 2


def noisy(powers, seed=0, relative=0.01, floor=1e-5):
    random = np.random.default_rng(seed)
    return powers * random.normal(1, relative, len(powers)) + random.normal(0, floor, len(powers))


def saved(*columns, header="angle,power"):
    np.savetxt("sweep.csv", np.column_stack(columns), "%.9g", ",", header=header, comments="")
    return "sweep.csv"


@given(
    st.floats(0.01, 179.9), st.floats(2, 1e5), st.sampled_from([("polarizer", 2), ("waveplate", 2), ("waveplate", 4)])
)
def test_an_exact_sweep_gives_its_null_and_depth(null_deg, extinction, kind):
    element, per_turn = kind
    curve = fit_sweep(ANGLES, malus(ANGLES, null_deg, extinction, per_turn), element).curve
    assert curve.null().value == pytest.approx(null_deg % (360 / per_turn), abs=1e-5)
    assert curve(curve.peak().value) / curve(curve.null().value) == pytest.approx(extinction, rel=1e-4)


@pytest.mark.parametrize(("element", "per_turn"), [("polarizer", 2), ("waveplate", 4)])
def test_uncertainties_match_the_errors_with_a_drifting_source(element, per_turn):
    nulls = [
        fit_sweep(ANGLES, noisy(malus(ANGLES, 61.3, 500, per_turn), seed), element).curve.null() for seed in range(40)
    ]
    errors = np.array([(null.value - 61.3, null.uncertainty) for null in nulls])
    assert np.abs(errors[:, 0]).max() < 0.15
    assert 0.6 < np.std(errors[:, 0] / errors[:, 1]) < 1.6


def test_a_noisy_peak_does_not_hide_a_deep_null():
    report = fit_sweep_file(saved(ANGLES, noisy(malus(ANGLES, 118.4, 2000))), "polarizer")
    assert report.extinction == pytest.approx(2000, rel=0.15)
    assert not report.extinction_is_lower_bound


def test_a_null_in_the_noise_is_a_lower_bound():
    report = fit_sweep_file(saved(ANGLES, noisy(malus(ANGLES, 40, 1e9), floor=0.005)), "polarizer")
    assert report.extinction_is_lower_bound
    assert 50 < report.extinction < 2000
    assert "or more" in str(report)


def test_a_plate_in_elliptical_light_has_both_harmonics():
    def stokes(angles_deg):
        angles = np.radians(angles_deg - 20)
        return 1 + 0.3 + 0.8 * np.sin(2 * angles) + 0.3 * np.cos(4 * angles)

    report = fit_sweep_file(saved(ANGLES, noisy(stokes(ANGLES), relative=0.002)), "waveplate")
    assert report.null_deg == pytest.approx(155, abs=0.1)
    assert report.period_deg == 180


@pytest.mark.parametrize(
    ("header", "arrange"),
    [
        ("", lambda angles, powers: (angles, powers)),
        ("", lambda angles, powers: (np.radians(angles), powers)),
        ("Angle (rad),P [mW]", lambda angles, powers: (np.radians(angles), powers)),
        ("Power (W),Winkel", lambda angles, powers: (powers * 1e-9, angles - 360)),
        ("time_s,theta_deg,power_dBm,power_std", lambda a, p: (np.arange(len(a)), a, 10 * np.log10(p), p / 100)),
    ],
)
def test_tables_as_meters_save_them(header, arrange):
    report = fit_sweep_file(saved(*arrange(ANGLES, malus(ANGLES, 37.2)), header=header), "polarizer")
    assert (report.null_deg, report.extinction) == pytest.approx((37.2, 500), rel=1e-4)


def test_small_unlabelled_angles_are_ambiguous_until_the_unit_is_given():
    angles = np.linspace(0.4, 0.65, 11)
    path = saved(angles, noisy(malus(np.degrees(angles), 30), relative=0.002))
    with pytest.raises(InputError, match="degrees or radians"):
        fit_sweep_file(path, "polarizer")
    assert fit_sweep_file(path, "polarizer", "rad").null_deg == pytest.approx(30, abs=0.2)


def test_a_fine_sweep_in_degrees_is_not_mistaken_for_radians():
    angles = np.arange(0, 12.1, 0.5)
    report = fit_sweep_file(saved(angles, noisy(malus(angles, 5.3))), "polarizer")
    assert (report.angle_unit, report.null_deg) == ("deg", pytest.approx(5.3, abs=0.05))


def test_clipped_and_mistyped_readings_are_left_out_and_listed():
    powers = np.minimum(noisy(malus(ANGLES, 100), relative=0.003), 0.8)
    powers[11] *= 10 / 3
    report = fit_sweep_file(saved(ANGLES, powers), "polarizer")
    assert (report.null_deg, report.max_power) == pytest.approx((100, 1), abs=0.05)
    assert "clipped: line 2, 3" in str(report)
    assert "off the curve: line 13." in str(report)


@pytest.mark.parametrize(
    ("angles", "powers", "element", "cause"),
    [
        (ANGLES, np.ones(24), "polarizer", "never changes"),
        (ANGLES, np.eye(24)[3], "polarizer", "does not follow"),
        (ANGLES, noisy(np.ones(24)), "polarizer", "does not follow"),
        (ANGLES, malus(ANGLES, 10, per_turn=4), "polarizer", "does not follow"),
        (ANGLES[::8], malus(ANGLES[::8], 10), "polarizer", "cannot determine"),
        (np.arange(0, 360, 45), malus(np.arange(0, 360, 45), 10, per_turn=4), "waveplate", "cannot determine"),
    ],
)
def test_an_unusable_sweep_is_refused(angles, powers, element, cause):
    with pytest.raises(InputError, match=cause):
        fit_sweep_file(saved(angles, powers), element)


def typed(header, row, footer="", encoding="utf-8"):
    """A sweep with its null at 37.2° and an extinction of 500, as `row(angle, power)` writes each line."""
    lines = [header, *map(row, ANGLES, malus(ANGLES, 37.2)), footer]
    Path("sweep.csv").write_text("\n".join(lines), encoding=encoding)
    return "sweep.csv"


FORMS = {
    "mrad": ("Angle (mrad),P", lambda a, p: f"{np.radians(a) * 1e3},{p}"),
    "turns": ("position_turns,signal", lambda a, p: f"{a / 360},{p}"),
    "row of units": ("Angle;Power\nmrad;dBm", lambda a, p: f"{np.radians(a) * 1e3};{10 * np.log10(p)}"),
    "units in a comment": (
        "# angles in mrad, power in dBm",
        lambda a, p: f"{np.radians(a) * 1e3} {10 * np.log10(p) + 9}",
    ),
    "ansi": ("Angle (°);Power (µW)", lambda a, p: f"{a};{p}".replace(".", ","), "End of data", "cp1252"),
    "unicode text": ("Angle°\tPower", lambda a, p: f"{a}\t{p}", "Mean\t0.5", "utf-16"),
    "changing range": ("deg,Power,Unit", lambda a, p: f"{a},{p},mW" if p > 0.1 else f"{a},{p * 1e3},µW"),
    "unnamed units": ("", lambda a, p: f"{a} deg {10 * np.log10(p) + 30} dBm"),
    "empty reading": ("angle,power", lambda a, p: f"{a},{p if a not in (0, 90) else ''}"),
    "log with angles": (
        "Device;PM100D\nWavelength;633\n\nSamples;Time of day (hh:mm:ss);Power (W);Power (dBm);Angle",
        lambda a, p: f"{a // 7:.0f};10:00:{a // 7:02.0f};{p / 1e3:E};{10 * np.log10(p)};{a}",
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_stated_units_footers_and_gaps(form):
    report = fit_sweep_file(typed(*form), "polarizer")
    assert (report.null_deg, report.extinction) == pytest.approx((37.2, 500), rel=1e-4)
    assert ("empty: line 2, 14." in str(report)) == (form is FORMS["empty reading"])


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("Time (s),Power (W)", "{a},{p}", r"`Time \(s\)` is time"),
        ("power,t_ms", "{p},{a}", "`t_ms` is time"),
        ("Sample,Power", "{a},{p}", "`Sample` is a count"),
        ("Samples;Date (MM/dd/yyyy);Time of day (hh:mm:ss);Power (W)", "{a};03/01/2024;10:00:01;{p}", "is time"),
        ("PM100D  SN:P0012345", "01.03.2024 10:00:01.250\t{p}\tW", "is time"),
        ("Angle (furlongs),Power", "{a},{p}", "`furlongs`.*not a known unit"),
        ("Angle,Power (nepers)", "{a},{p}", "`nepers`.*not a known unit"),
        ("Angle,Power,Unit", "{a},{p},Np", "`Np`.*not a known unit"),
        ("position_steps,Power", "{a},{p}", "not in a known unit"),
    ],
)
def test_time_and_unknown_units_are_refused_by_name(header, row, cause):
    with pytest.raises(InputError, match=cause):
        fit_sweep_file(typed(header, lambda a, p: row.format(a=a, p=p)), "polarizer")


@pytest.mark.parametrize("nulls_deg", [(20, 110), (64, 151), (3, 100)])
def test_both_nulls_of_a_wave_plate_are_given(nulls_deg):
    powers = 0.001 + malus(ANGLES, nulls_deg[0], np.inf) * malus(ANGLES, nulls_deg[1], np.inf)
    report = fit_sweep_file(saved(ANGLES, noisy(powers, relative=0.001)), "waveplate")
    assert (report.null_deg, report.second_null.null_deg) == pytest.approx(nulls_deg, abs=0.05)
    assert "Second null at" in str(report)
