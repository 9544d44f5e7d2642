"""`export design`: a design file from a table of Zernike coefficients."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import ValidationError

from labcapture.fabrication import conventions
from labcapture.fabrication.cell import UnitCell, load_cell
from labcapture.fabrication.coefficient_file import TermsIn, read_listing
from labcapture.fabrication.conventions import PHASES_RAD, Conventions, Scaling, Unit
from labcapture.fabrication.zernike_terms import Order, numbered_term, osa_index, peak_per_rms, term_name
from labcapture.optics.design import MAX_PROFILES, Design, load_design
from labcapture.optics.zernike import TERMS
from labcapture.runtime.results import refuse_existing_file
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import format_settings
from labcapture_hardware.base.units import LENGTHS_NM, unit_size, units_in

_LISTED_TERMS = 4


@dataclass(frozen=True)
class Coefficients:
    """`rad` is (profiles, 253): OSA j = 0 to 252 with unit RMS, at `wavelength_nm`. `reading` says what was assumed."""

    rad: Floats
    wavelength_nm: float
    reading: list[str]


def import_design(
    table: Path | str,
    out: Path | str,
    *,
    in_waves: bool = False,
    unit: Unit | None = None,
    order: Order | None = None,
    scaling: Scaling | None = None,
    first_j: int | None = None,
    terms_in: TermsIn | None = None,
    cell: UnitCell | Path | str | None = None,
    system: Mapping[str, float] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Design:
    """Write a design file from a table of Zernike coefficients. `system` sets design keys such as `aperture_mm`.

    `unit`, `order`, `scaling`, `first_j` and `terms_in` settle what the file leaves open. How it was read goes to
    `progress.note`, and to the top of the design file.
    Amplitudes are equal, unless `cell` (a unit cell or its file) gives each pillar's amplitude and extra piston phase.
    """
    table, out = Path(table), Path(out)
    for value, choices in ((unit, Unit), (order, Order), (scaling, Scaling), (terms_in, TermsIn)):
        if value is not None and value not in get_args(choices):
            raise InputError(f"{value!r} is not one of {', '.join(get_args(choices))}.")
    if in_waves and unit not in (None, "waves"):
        raise InputError(f"The unit is given both as waves and as {unit}.")
    cell = load_cell(cell) if cell else None
    refuse_existing_file(out, overwrite)
    if out.exists():
        _require_design(out)
    keys = {**({"wavelength_nm": cell.wavelength_nm} if cell else {}), **(system or {})}
    bench = _design({**keys, "profiles": [{"amplitude": 1}]})
    given = Conventions(order, "waves" if in_waves else unit, scaling, first_j)
    found = read_coefficients(table, given, terms_in, bench.wavelength_nm if "wavelength_nm" in keys else None)
    rows, fields = found.rad, np.ones(len(found.rad), complex)
    if cell:
        if len(cell.pillars) != len(rows):
            raise InputError(f"{table} has {len(rows)} profile(s), but the cell has {len(cell.pillars)} pillars.")
        fields = np.array([np.sqrt(pillar.efficiency) * np.exp(1j * pillar.phase_rad) for pillar in cell.pillars])
    profiles = tuple(
        {"amplitude": abs(field) / len(rows), "piston_rad": row[0] + np.angle(field), "zernike_rad": row[1:].tolist()}
        for row, field in zip(rows, fields, strict=True)
    )
    design = _design({**keys, "wavelength_nm": found.wavelength_nm, "profiles": profiles})
    comments = "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in found.reading)
    write_atomically(out, (comments + format_settings(design)).encode())
    for line in found.reading:
        (progress or Progress()).note(line)
    return design


def _require_design(path: Path) -> None:
    try:
        load_design(path)
    except InputError:
        raise InputError(f"{path} exists and is not a design, so it is not replaced.", "Choose another name.") from None


def read_coefficients(
    path: Path, given: Conventions | None = None, terms_in: TermsIn | None = None, wavelength_nm: float | None = None
) -> Coefficients:
    """Missing terms are 0. Without `wavelength_nm`, the design's is the file's own, or else the default."""
    listing, given = read_listing(path, terms_in), given or Conventions()
    if not 1 <= len(listing.values) <= MAX_PROFILES or not listing.values.size:
        cause = f"{path} holds {len(listing.values)} profiles, and a design has 1 to {MAX_PROFILES}."
        raise InputError(cause, "Give one row for each term, with a column `j` of OSA indices.")
    terms, order, about_order = conventions.find_terms(listing, given)
    unit, unit_source = conventions.find_unit(listing, given)
    scaling, scaling_source = conventions.find_scaling(listing, given, order)
    own_nm = conventions.stated_wavelength_nm(listing)
    design_nm = wavelength_nm or own_nm or Design.model_fields["wavelength_nm"].default
    if units_in(unit, LENGTHS_NM):
        to_rad = 2 * np.pi * unit_size(unit, LENGTHS_NM) / design_nm
    else:
        to_rad = unit_size(unit, PHASES_RAD) * (own_nm or design_nm) / design_nm

    term, count = Counter(terms).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} gives the term j = {osa_index(term)} twice.", "Use one column per profile.")
    rad = np.zeros((len(listing.values), TERMS + 1))
    for term, values in zip(terms, listing.values.T, strict=True):
        if (j := osa_index(term)) <= TERMS:
            rad[:, j] = values * to_rad / (peak_per_rms(term) if scaling == "peak" else 1)
        elif values.any():
            raise InputError(f"{path} has a term j = {j}, and a design's OSA indices run from 0 to {TERMS}.")

    source = conventions.GIVEN if wavelength_nm else conventions.STATED if own_nm else conventions.ASSUMED
    kept_path = f" The file is for {own_nm:g} nm; its optical path is kept." if own_nm and own_nm != design_nm else ""
    reading = [
        f"Read {path.name} as {len(rad)} profile(s) of {len(terms)} term(s).",
        about_order,
        f"Unit: {unit} ({unit_source}).",
        f"Scaling: {'unit RMS' if scaling == 'rms' else '1 at the edge'} ({scaling_source}).",
        f"Wavelength: {design_nm:g} nm ({source}).{kept_path}",
        *([f"Columns left out: {', '.join(listing.left_out)}."] if listing.left_out else []),
        *(f"Largest terms of profile {index + 1}, in rad RMS: {_largest(row)}." for index, row in enumerate(rad)),
    ]
    return Coefficients(rad, design_nm, reading)


def _largest(row: Floats) -> str:
    largest = [int(j) for j in np.argsort(-abs(row), kind="stable")[:_LISTED_TERMS] if row[j]]
    return "; ".join(f"{term_name(numbered_term(j, 'osa', TERMS))} (j = {j}) {row[j]:.4g}" for j in largest) or "none"


def _design(keys: Mapping[str, object]) -> Design:
    try:
        return Design.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
