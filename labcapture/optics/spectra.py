"""The spectra of the broadband model, from CSV files, and their reduction to a few bands and an ISP."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from labcapture.optics.design import Design
from labcapture.runtime.shipped import SHIPPED
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import Table, read_table
from labcapture_hardware.base.units import LENGTHS_NM, TIME, UNCERTAINTY, column_unit, has_word, unit_size

MAX_CONDITION = 100.0
_COLOURS = ("r|red", "g[12rb]?|green ?[12]?", "b|blue")
_NEGLIGIBLE = 1e-4
_MAX_EMPTY_SHARE = 0.1


@dataclass(frozen=True)
class Spectrum:
    """Curves over increasing wavelengths: `values` is (wavelengths, curves)."""

    path: Path
    wavelengths_nm: Floats
    values: Floats

    def at(self, wavelengths_nm: Floats) -> Floats:
        """Interpolated linearly between the rows, and constant beyond them."""
        return np.column_stack([np.interp(wavelengths_nm, self.wavelengths_nm, curve) for curve in self.values.T])

    def covers(self, wavelengths_nm: Floats) -> Floats:
        return np.asarray(abs(wavelengths_nm - np.clip(wavelengths_nm, *self.wavelengths_nm[[0, -1]])) < 1, float)


@dataclass(frozen=True)
class Bands:
    """Eq. S20 and S24 together: output channel k is the sum of mixing[band, k, c] * (PSF[band] * input channel c)."""

    wavelengths_nm: Floats
    mixing: Floats


def spectra_paths(design: Design) -> dict[str, Path]:
    """The files for `display`, `pillars` and `camera`: the design's own, or the shipped placeholders."""
    return {kind: file or SHIPPED / "spectra" / f"{kind}.csv" for kind, file in design.spectra}


def read_colours(path: Path) -> Spectrum:
    """Red, green and blue curves, found by name or else in that order. Two greens are averaged."""
    table, wavelengths_nm, columns = _read(path)
    named = [[i for i in columns if table.header and has_word(table.header[i], word)] for word in _COLOURS]
    if not (all(named) and len(named[0]) == len(named[2]) == 1):
        if len(columns) != 3 or not _is_red_green_blue(table, wavelengths_nm, columns):
            cause = f"{path}: cannot determine which columns are red, green and blue."
            raise InputError(cause, "Name the columns wavelength_nm, red, green, blue.")
        named = [[index] for index in columns]
    values = np.column_stack([np.mean([_linear(table, index) for index in group], axis=0) for group in named])
    if values.max() <= 0 or values.min() < -0.05 * values.max():
        raise InputError(f"{path} contains negative values or no light.", "Give linear values, not logarithms.")
    return _sorted(table, wavelengths_nm, values.clip(0))


def read_pillars(path: Path) -> Spectrum:
    """Each pillar's complex field conversion, as all the magnitudes followed by all the unwrapped phases."""
    table, wavelengths_nm, columns = _read(path)
    real, imaginary = columns[0::2], columns[1::2]
    if table.header:
        real, imaginary = (
            sorted((i for i in columns if has_word(table.header[i], word)), key=lambda i: _number_in(table.header[i]))
            for word in (r"re(al)?\d*", r"im(ag|aginary)?\d*")
        )
    if not real or len(real) != len(imaginary):
        cause = f"{path} does not have a real and an imaginary column for each pillar."
        raise InputError(cause, "Name the columns wavelength_nm, real_1, imag_1, real_2, imag_2 and so on.")
    parts = _sorted(table, wavelengths_nm, np.column_stack([table.numbers(index) for index in real + imaginary]))
    field = parts.values[:, : len(real)] + 1j * parts.values[:, len(real) :]
    if (largest := abs(field).max()) > 1.1:
        raise InputError(f"{path}: a field conversion of {largest:.3g} exceeds 1.", "Give fractions, not percent.")
    return Spectrum(path, parts.wavelengths_nm, np.hstack([abs(field), np.unwrap(np.angle(field), axis=0)]))


class Pillars:
    """What each profile's pillar does to its amplitude and piston.

    A design's piston is the total phase at its own wavelength, so only the change from there is added. Magnitudes
    from the design's own file apply in full. The placeholders are scaled to 1 at the design's wavelength.
    """

    def __init__(self, design: Design) -> None:
        self.spectrum = read_pillars(spectra_paths(design)["pillars"])
        count, profiles = self.spectrum.values.shape[1] // 2, len(design.profiles)
        self._chosen = np.arange(profiles) % count
        self._magnitude, self._phase_rad = self._read(design.wavelength_nm)
        if design.spectra.pillars is None:
            return
        self._magnitude = np.ones(profiles)
        if count != profiles:
            raise InputError(f"{self.spectrum.path} describes {count} pillars, and the design has {profiles} profiles.")
        if not self.spectrum.covers(np.array(design.wavelength_nm)):
            raise InputError(f"{self.spectrum.path} does not cover the design's {design.wavelength_nm:g} nm.")

    def at(self, wavelength_nm: float) -> Floats:
        """Shape (2, profiles): the factors on the amplitudes, and the radians added to the pistons."""
        magnitude, phase_rad = self._read(wavelength_nm)
        return np.stack([magnitude / self._magnitude, phase_rad - self._phase_rad])

    def _read(self, wavelength_nm: float) -> Floats:
        return self.spectrum.at(np.array([wavelength_nm])).reshape(2, -1)[:, self._chosen]


def design_bands(design: Design, step_nm: float = 10.0) -> Bands:
    """Integrate display times camera over bands of `step_nm`, each imaged at the centroid of its light."""
    paths = spectra_paths(design)
    display, camera = read_colours(paths["display"]), read_colours(paths["camera"])
    # The files' own rows are added to the grid, so that a laser line cannot fall between its points.
    grid_nm = np.union1d(display.wavelengths_nm, np.arange(display.wavelengths_nm[0], display.wavelengths_nm[-1], 0.5))
    widths_nm = np.convolve(np.diff(grid_nm), [0.5, 0.5]) if len(grid_nm) > 1 else np.ones(1)
    emitted = display.at(grid_nm) * widths_nm[:, None]
    detected = camera.at(grid_nm)[:, :, None] * emitted[:, None, :]
    light = detected.sum(axis=(1, 2))
    for spectrum in (camera, Pillars(design).spectrum):
        if light @ spectrum.covers(grid_nm) <= 0.98 * light.sum():
            low, high = spectrum.wavelengths_nm[[0, -1]]
            raise InputError(
                f"{spectrum.path} covers {low:g} to {high:g} nm, but {display.path} emits outside that range."
            )
    bins = np.round(grid_nm / step_nm)
    bands = [band for band in (bins == b for b in np.unique(bins)) if light[band].sum() > _NEGLIGIBLE * light.sum()]
    raw = np.array([detected[band].sum(axis=0) for band in bands])
    return Bands(np.array([np.average(grid_nm[band], weights=light[band]) for band in bands]), _through_isp(raw, paths))


def _through_isp(raw: Floats, paths: dict[str, Path]) -> Floats:
    """Invert the matrix M of Eq. S22. For light of one colour M has rank 1, and the image is grey (Eq. 5)."""
    matrix = raw.sum(axis=0)
    singular_values = np.linalg.svd(matrix, compute_uv=False)
    if singular_values[1] < _NEGLIGIBLE * singular_values[0]:
        return np.repeat(raw.sum(axis=1, keepdims=True) / matrix.sum(), 3, axis=1)
    if not matrix.sum(axis=0).all() or np.linalg.cond(matrix / matrix.sum(axis=0)) > MAX_CONDITION:
        cause = f"The camera of {paths['camera']} cannot distinguish the three colours of {paths['display']}."
        raise InputError(cause, "Check that each file has three different curves.")
    return np.linalg.solve(matrix, raw)


def _read(path: Path) -> tuple[Table, Floats, list[int]]:
    """The table without the few rows that lack a reading, its wavelengths in nm, and its columns of curves."""
    table = read_table(path)
    names = table.header or [""] * table.width
    found = [i for i, name in enumerate(names) if has_word(name, r"wave\w*|wellen\w*|lambda|λ|wl")]
    found = found or [i for i, name in enumerate(names) if has_word(name, "nm")]
    column = found[0] if len(found) == 1 else 0
    if has_word(names[column], r"freq\w*|thz|hz|ev|wave ?number|pixels?|" + TIME):
        raise InputError(f"{path} is not given by wavelength.", "Convert it to values per nanometre.")
    curves = [i for i, name in enumerate(names) if i != column and not has_word(name, f"{UNCERTAINTY}|notes?")]
    curves = [i for i in curves if any(map(str.isdigit, "".join(table.texts(i))))]
    empty = np.isnan(np.sum([table.numbers(index, missing_ok=True) for index in curves or [column]], axis=0))
    if empty.sum() <= _MAX_EMPTY_SHARE * len(empty):  # with more, reading the curves names the first
        table = replace(table, rows=list(compress(table.rows, ~empty)), lines=list(compress(table.lines, ~empty)))
    values, unit = table.numbers(column), column_unit(path, names[column], LENGTHS_NM, "air|vac\\w*")
    for to_nm in [unit_size(unit, LENGTHS_NM)] if unit else [1, 1e3, 1e9]:
        if values.min() * to_nm >= 100 and values.max() * to_nm <= 3000:
            return table, values * to_nm, curves
    cause = f"{path}: column {column + 1} runs from {values.min():g} to {values.max():g}{f' {unit}' if unit else ''}."
    raise InputError(cause, "It should contain wavelengths between 100 and 3000 nm.")


def _linear(table: Table, column: int) -> Floats:
    name, values = table.header[column] if table.header else "", table.numbers(column)
    if has_word(name, r"log\d*|ln|od|density|absorbance"):
        raise InputError(f"{table.path}: the column `{name}` is logarithmic.", "Give linear values, or dB.")
    if has_word(name, "dbm?"):
        return np.asarray(10 ** (values.clip(-300, 300) / 10))
    return values


def _is_red_green_blue(table: Table, wavelengths_nm: Floats, columns: list[int]) -> bool:
    curves = [abs(_linear(table, index)) + 1e-12 for index in columns]
    red, green, blue = (np.average(wavelengths_nm, weights=curve) for curve in curves)
    return bool(red + 1 > green > blue - 1)


def _sorted(table: Table, wavelengths_nm: Floats, values: Floats) -> Spectrum:
    unique_nm, first, position = np.unique(wavelengths_nm, return_index=True, return_inverse=True)
    for row in np.flatnonzero((values != values[first][position]).any(axis=1)):
        cause = (
            f"{table.path}, line {table.lines[row]}: {wavelengths_nm[row]:g} nm is given twice, with different values."
        )
        raise InputError(cause, "Keep one row.")
    return Spectrum(table.path, unique_nm, values[first])


def _number_in(name: str) -> int:
    return int(re.sub(r"\D", "", name)[:9] or 0)
