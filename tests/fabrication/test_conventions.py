from pathlib import Path

import hcipy
import numpy as np
import pytest
from scipy.io import savemat

from labcapture.fabrication.coefficients import read_coefficients
from labcapture.fabrication.conventions import Conventions
from labcapture.fabrication.zernike_terms import named_term, numbered_term, term_name
from labcapture.optics.design import load_design
from labcapture.optics.zernike import ORDERS, zernike_basis
from labcapture_hardware.base.errors import InputError

WAVE = 2 * np.pi
NOLL = [0, 0, 0, 1, 0, 0, 0.5, 0, 0, 0, 0.2]
OSA = {4: 1, 7: 0.5, 12: 0.2}  # the same wavefront
FRINGE_NAMES = ["piston", "tilt x", "tilt y", "power", "astig 0", "astig 45", "coma x", "coma y", "spherical"]
FRINGE = [0, 0, 0, 3**0.5, 0, 0, 0, 0.5 * 8**0.5, 0.2 * 5**0.5]


def rows(values, form="{j},{c}", first=1):
    return "".join(form.format(j=j, c=c) + "\n" for j, c in enumerate(values, first))


def listed(first, count):
    return [OSA.get(j, 0) for j in range(first, first + count)]


def lens_report(kind, values):
    head = f"Listing of Zernike {kind} Coefficient Data\n\nFile : C:\\fringe or noll\\lens.zmx\nDate : 01/03/2024\n\n"
    head += "Field      :\t0.0000 (deg)\nWavelength :\t0.5500 µm\nPeak to Valley (to chief) :\t3.1 waves\n"
    return (
        head
        + "RMS (to chief) :\t1.1 waves\nVariance :\t1.2 waves squared\n\n"
        + rows(values, "Z{j:4}\t{c:16.8f}\t:\t1")
    )


def read(text, encoding="utf-8", **given):
    Path("table.txt").write_text(text, encoding=encoding)
    return read_coefficients(Path("table.txt"), Conventions(**given))


def terms(found):
    (row,) = found.rad
    return {int(j): row[j] for j in np.flatnonzero(row)}


FORMS = {
    "noll column": ("Noll index,coefficient\n" + rows(NOLL), 1),
    "noll comment": ("# Noll order, in waves\n" + rows(NOLL), WAVE),
    "noll list": ("noll_coefficients\n" + rows(NOLL, "{c}"), 1),
    "noll labels": (rows(NOLL, "Noll {j};{c}"), 1),
    "fringe": ("Fringe,value [nm]\n" + rows(FRINGE), WAVE / 632.8),
    "fringe from 0": ("Zygo Fringe terms\nterm,waves\n" + rows(FRINGE, first=0), WAVE),
    "fringe by names": ("no,name,c\n" + "".join(f"{j + 1},{FRINGE_NAMES[j]},{c}\n" for j, c in enumerate(FRINGE)), 1),
    "names alone": ("aberration,value\nSpherical,0.2\nDefocus,1\nComa Y,0.5\n", 1),
    "names above": ("defocus (um),vertical coma (um),spherical (um)\n1,0.5,0.2\n", WAVE / 0.6328),
    "labels with names": ("Z4 defocus,1\nZ7 coma,0.5\nZ11 spherical,0.2\n", 1),
    "labels above": ("id,Z4 (waves),Z4 std,Z7 (waves),Z12 (waves)\n7,1,0.1,0.5,0.2\n", WAVE),
    "two indices": ("Z(2;0),1\nZ(3;-1),0.5\nZ(4;0),0.2\n", 1),
    "bare index": ("4 1\n7 0.5\n12 0.2\n", 1),
    "bare n and m": ("2,0,1\n3,-1,0.5\n4,0,0.2\n", 1),
    "row numbers": (",j,c,c_err\n0,4,1,0.1\n1,7,0.5,0.1\n2,12,0.2,0.1\n", 1),
    "several indices": ("fringe,noll,osa,c\n4,4,4,1\n8,7,7,0.5\n9,11,12,0.2\n", 1),
    "row of units": ("j\tc\n-\tµm\n4\t1\n7\t0,5\n12\t0,2\n", WAVE / 0.6328),
    "column of units": ("j,value,unit\n4,1,waves\n7,0.5,waves\n12,0.2,waves\n", WAVE),
    "unit above": ("Pupil diameter [mm],3\nUnits: microns\nj,c\n4,1\n7,0.5\n12,0.2\nRMS,1.1\n", WAVE / 0.6328),
    "unit as a name": ("Sample,7\nj,waves\n4,1\n7,0.5\n12,0.2\n", WAVE),
    "unit of the error": ("j,c,std (waves)\n4,1,0\n7,0.5,0\n12,0.2,0\n", WAVE),
    "title in brackets": ("Zernike terms (Noll, waves)\nj,c\n" + rows(NOLL), WAVE),
    "metres": ("j,OPD (m)\n4,1\n7,0.5\n12,0.2\n", WAVE / 632.8e-9),
    "wavefront sensor": (
        "*** SETUP ***\nPupil [mm], 3.0\n*** ZERNIKE FIT ***\nIndex, Order, Frequency, Coefficient [µm]\n"
        "5, 2, 0, 1\n8, 3, -1, 0.5\n13, 4, 0, 0.2\n\n*** WAVEFRONT ***\n" + "0.1, 0.2, 0.3, 0.4, 0.5\n" * 9,
        WAVE / 0.6328,
    ),
    "standard report": (lens_report("Standard", NOLL), WAVE),
    "fringe report": (lens_report("Fringe", FRINGE).replace(".", ","), WAVE),
    "interferogram": ("Lens 4\nZFR 9 WFR WVL 0.55 SSZ 2.0\n! a comment\n" + " ".join(map(str, FRINGE)), WAVE / 2),
}


@pytest.mark.parametrize(("text", "to_rad"), FORMS.values(), ids=FORMS)
def test_what_a_file_states_is_used(text, to_rad):
    found = read(text, "utf-16")
    assert terms(found) == pytest.approx({j: value * to_rad for j, value in OSA.items()})
    assert found.wavelength_nm == (550 if "55" in text else 632.8)


QUESTIONS = {
    "lens rows": (rows(NOLL, "Z{j:4}\t{c}"), "--order", {"order": "noll", "unit": "rad"}),
    "lens rows with an order": ("Noll\n" + rows(NOLL, "Z{j:4}\t{c}"), "--unit", {"unit": "rad"}),
    "two orders": ("# Fringe, converted to Noll\n" + rows(NOLL), "Noll and Fringe.*--order", {"order": "noll"}),
    "a program": ("From Zemax, in radians\nterm,c\n" + rows(NOLL), "--order", {"order": "noll"}),
    "from the piston": (rows(listed(0, 15), "{c}"), "j = 0.*j = 1.*--first-j", {"first_j": 0}),
    "from 1": ("ANSI terms\nindex,c\n" + rows(listed(0, 21)), "--first-j", {"first_j": 0}),
    "37 terms": ("j,c\n" + rows(FRINGE + [0] * 28), "--order", {"order": "fringe"}),
    "n and m": ("n,m,c_nm\n2,0,1\n3,-1,0.5\n4,0,0.2\n", "nanometres.*--unit", {"unit": "rad"}),
    "unit in passing": ("# RMS 0.3 um\nj,c\n4,1\n7,0.5\n12,0.2\n", "µm.*--unit", {"unit": "rad"}),
    "unknown unit": ("j,c (fringes)\n4,1\n7,0.5\n12,0.2\n", "`fringes`.*not a known unit", {"unit": "rad"}),
    "peak to valley": ("j,c_pv\n4,1\n7,0.5\n12,0.2\n", "--scaling", {"scaling": "rms"}),
}


@pytest.mark.parametrize(("text", "question", "answer"), QUESTIONS.values(), ids=QUESTIONS)
def test_a_form_that_suggests_another_reading_is_refused_until_it_is_settled(text, question, answer):
    with pytest.raises(InputError, match=question):
        read(text)
    assert terms(read(text, **answer)) == pytest.approx(OSA)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("j,um,waves\n4,1,2\n", "given twice"),
        ("j,coefficient,contribution\n4,1,2\n", "2 profiles, or one"),
        ("Noll,name,c\n9,spherical,1\n", "do not fit Noll"),
        ("noll,c\n0,0\n4,1\n", "numbered 0"),
        ("name,c\ndefocus,1\ncoma,2\n", "do not fit"),
        ("0,5\n0,25\n0,1\n", "decimal comma"),
        ("a4,1\na12,0.2\n", "which term `a4`"),
        ("O.5\n1\n2.5\n", "title, or the first"),
        ("0.5\n1\n\n2.5\n", "line 3.*gap"),
        ("c3,c4,c5\n0,1,0\n", "terms or profiles"),
        ("j,c,ci_low,ci_high\n4,1,0.9,1.1\n", "3 profiles, or one"),
        ("j,sag (um)\n4,1\n", "height"),
        ("j,coefficient_furlongs\n4,1\n", "not a known unit"),
        ("Z4 std\n0.1\n", "0 profiles"),
        ("time,Z4\n0,1\n1,1.1\n", "log over time"),
        (lens_report("Annular", NOLL), "annular"),
        ("Mirror\nZFR 1 SUR WVL 0.55 SSZ 1\n1\n", "not a wavefront"),
        ("Lens\nZFR 3 WFR WVL 0.55 SSZ 1\n1 2\n", "announces 3"),
    ],
)
def test_other_doubtful_files_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_orders_follow_their_published_tables():
    noll = [(0, 0), (1, 1), (1, -1), (2, 0), (2, -2), (2, 2), (3, -1), (3, 1), (3, -3), (3, 3), (4, 0), (4, 2), (4, -2)]
    assert [numbered_term(j, "noll", 13) for j in range(1, 14)] == noll
    assert [numbered_term(j, "osa", 252) for j in range(1, 253)] == list(ORDERS)
    for n, m in ORDERS:
        number = (1 + (n + abs(m)) // 2) ** 2 - 2 * abs(m) + (m < 0)
        assert numbered_term(number, "fringe", 500) == (n, m)
    assert all(named_term(term_name(term)) == term for term in ORDERS[:20])


def test_noll_order_agrees_with_hcipy():
    assert all(numbered_term(j, "noll", 253) == hcipy.noll_to_zernike(j) for j in range(1, 254))


@pytest.mark.parametrize(
    ("kind", "number", "formula"),
    [
        ("ZFR", 8, lambda r, a: (3 * r**2 - 2) * r * np.sin(a)),
        ("ZFR", 12, lambda r, a: (4 * r**2 - 3) * r**2 * np.cos(2 * a)),
        ("ZFR", 37, lambda r, a: np.polyval([924, -2772, 3150, -1680, 420, -42, 1], r**2)),
        ("ZRN", 4, lambda r, a: r**2 * np.cos(2 * a)),
        ("ZRN", 10, lambda r, a: r**3 * np.sin(3 * a)),
    ],
)
def test_unnormalised_terms_give_their_closed_forms(kind, number, formula):
    r, a = np.linspace(0, 1, 9), np.linspace(0, 5, 9)
    found = read(f"Test\n{kind} {number} WFR WVL 0.6328 SSZ 1\n" + "0\n" * (number - 1) + "1\n")
    phase_rad = found.rad[0, 1:] @ zernike_basis(r * np.cos(a), r * np.sin(a))
    np.testing.assert_allclose(phase_rad, WAVE * formula(r, a), atol=1e-9)


def test_arrays_state_their_conventions_in_names_or_are_asked():
    savemat("z.mat", {"fit": {"noll_coeffs_um": np.array(NOLL), "lambda": 532e-9, "residual": np.ones(4)}})
    found = read_coefficients(Path("z.mat"))
    assert terms(found) == pytest.approx({j: value * WAVE / 0.532 for j, value in OSA.items()})
    np.save("z.npy", np.transpose([listed(1, 14)] * 3))
    with pytest.raises(InputError, match=r"3 profiles of 14 terms, or 14 of 3.*--terms-in"):
        read_coefficients(Path("z.npy"))
    assert read_coefficients(Path("z.npy"), terms_in="rows").rad[:, 12].tolist() == [0.2] * 3


def test_the_command_keeps_the_optical_path_and_says_what_it_read(cli):
    Path("lens.txt").write_text(lens_report("Standard", NOLL), encoding="utf-16")
    status, printed = cli("export", "design", "lens.txt", "--out", "d.yaml", "--wavelength-nm", 1100)[:2]
    assert status == 0
    assert load_design("d.yaml").zernike_table()[0, 3] == pytest.approx(np.pi)
    for text in (printed, Path("d.yaml").read_text(encoding="utf-8")):
        assert all(part in text for part in ("Noll", "waves", "550 nm", "defocus (j = 4) 3.142"))
    assert cli("export", "design", "lens.txt", "--out", "e.yaml", "--unit", "nm", "--waves")[0] == 2
