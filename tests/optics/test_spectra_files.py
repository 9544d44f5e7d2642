from pathlib import Path

import numpy as np
import pytest

from labcapture.optics.spectra import read_colours
from labcapture_hardware.base.errors import InputError

NM = np.arange(400, 701, 10)
CURVES = np.exp(-(((NM[:, None] - [610, 540, 460]) / 70) ** 2))


def saved(header, row="{nm},{r},{g},{b}", footer="", curves=CURVES):
    rows = [row.format(nm=nm, angstrom=10 * nm, r=r, g=g, b=b) for nm, (r, g, b) in zip(NM, curves, strict=True)]
    Path("camera.csv").write_text("\n".join([header, *rows, footer]), encoding="cp1252")
    return Path("camera.csv")


@pytest.mark.parametrize(
    "form",
    [
        ("#Camera:Ours\n#Source:a file, from the maker\n#Terms:free, for all, see https://x/4.0/y ",),
        ("# one, two, three, four",),
        ("# nm, B, G, R", "{nm},{b},{g},{r}"),
        ("nm,red,green,blue", "{nm},{r},{g},{b}", "[EndOfFile]"),
        (">>>>>Begin Spectral Data<<<<<", "{nm}\t{r}\t{g}\t{b}", ">>>>>End Spectral Data<<<<<"),
        ("Wavelength (Å);R (W/nm);G (W/nm);B (W/nm)", "{angstrom};{r};{g};{b}"),
        ("nm,red,green,green_std,blue,unit", "{nm},{r},{g},0.3,{b},A/W"),
        ("nm,R (dB),G (dB),B (dB)", "{nm},{r},{g},{b}", "", 10 * np.log10(CURVES)),
    ],
)
def test_saved_forms_give_the_same_curves(form):
    spectrum = read_colours(saved(*form))
    np.testing.assert_allclose(spectrum.wavelengths_nm, NM)
    np.testing.assert_allclose(spectrum.values, CURVES)


def test_a_few_empty_readings_are_interpolated_and_many_are_refused():
    curves = CURVES.astype(str)
    curves[12, 1] = ""
    np.testing.assert_allclose(read_colours(saved("nm,r,g,b", curves=curves)).at(NM), CURVES, atol=0.02)
    curves[12:20, 1] = ""
    with pytest.raises(InputError, match=r"line 14.*missing"):
        read_colours(saved("nm,r,g,b", curves=curves))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("wavelength (cm-1),r,g,b", "not a known unit"),
        ("wavelength (µm),r,g,b", "700 µm"),
        ("nm,log R,log G,log B", "log"),
    ],
)
def test_units_that_do_not_fit_are_refused(header, cause):
    with pytest.raises(InputError, match=cause):
        read_colours(saved(header))
