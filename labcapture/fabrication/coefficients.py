"""`export design`: a design file from a table of Zernike coefficients."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from labcapture.fabrication.cell import UnitCell, load_cell
from labcapture.optics.design import MAX_PROFILES, Design, save_design
from labcapture.optics.zernike import TERMS
from labcapture.runtime.results import refuse_existing_file
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import Table, read_table

MAX_BYTES = 2_000_000
_TERM_NAME = re.compile(r"(?:z|j|osa|term|zernike)[ _]?(\d+)", re.IGNORECASE)
_REMEDY = "Give one row for each term, with a column `j` of OSA indices."


def import_design(
    table: Path | str,
    out: Path | str,
    *,
    in_waves: bool = False,
    cell: UnitCell | Path | str | None = None,
    system: Mapping[str, float] | None = None,
    overwrite: bool = False,
) -> Design:
    """Write a design file from a table of Zernike coefficients. `system` sets design keys such as `aperture_mm`.

    Amplitudes are equal, unless `cell` (a unit cell or its file) gives each pillar's amplitude and extra piston phase.
    """
    table, out = Path(table), Path(out)
    cell = load_cell(cell) if cell else None
    refuse_existing_file(out, overwrite)
    if out.resolve() == table.resolve():
        raise InputError(f"{out} is the table itself.", "Choose another name for the design.")
    rows = read_coefficients(table) * (2 * np.pi if in_waves else 1)
    fields = np.ones(len(rows), complex)
    if cell:
        if len(cell.pillars) != len(rows):
            raise InputError(f"{table} has {len(rows)} profile(s), but the cell has {len(cell.pillars)} pillars.")
        fields = np.array([np.sqrt(pillar.efficiency) * np.exp(1j * pillar.phase_rad) for pillar in cell.pillars])
    profiles = tuple(
        {"amplitude": abs(field) / len(rows), "piston_rad": row[0] + np.angle(field), "zernike_rad": row[1:].tolist()}
        for row, field in zip(rows, fields, strict=True)
    )
    keys = {**({"wavelength_nm": cell.wavelength_nm} if cell else {}), **(system or {}), "profiles": profiles}
    try:
        design = Design.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
    save_design(out, design)
    return design


def read_coefficients(path: Path) -> Floats:
    """(profiles, 253) coefficients of OSA j = 0 to 252, from CSV or .npy. Missing terms are 0.

    Unnumbered terms start at j = 1, unless there are 253 of them.
    """
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a table of coefficients.")
    indices, values = _from_array(path) if path.suffix.lower() == ".npy" else _from_table(read_table(path))
    if indices is None and len(values) > 1 and _counts_up(values[0]):
        indices, values = values[0], values[1:]
    if indices is None:
        indices = np.arange(values.shape[1], dtype=float) + (values.shape[1] != TERMS + 1)
    if not 1 <= len(values) <= MAX_PROFILES:
        raise InputError(f"{path} holds {len(values)} profiles, and a design has 1 to {MAX_PROFILES}.", _REMEDY)
    for j in indices:
        if j not in range(TERMS + 1):
            raise InputError(f"{path} has a term j = {j:g}, and OSA indices run from 0 to {TERMS}.", _REMEDY)
        if np.count_nonzero(indices == j) > 1:
            raise InputError(f"{path} gives the term j = {j:g} twice.", "Use one column per profile.")
    rows = np.zeros((len(values), TERMS + 1))
    rows[:, indices.astype(int)] = values
    return rows


def _from_array(path: Path) -> tuple[None, Floats]:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")  # refuses pickles, and shapes that the file does not hold
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a valid NumPy array of numbers.", "Save it with numpy.save.") from None
    values = np.atleast_2d(np.squeeze(np.array(stored)))
    if values.dtype.kind not in "fiu" or values.ndim > 2 or not values.size or not np.isfinite(values).all():
        raise InputError(f"{path} must hold finite real numbers, shaped (profiles, terms).")
    return None, (values.T if len(values) > MAX_PROFILES else values).astype(float)


def _from_table(table: Table) -> tuple[Floats | None, Floats]:
    if any(re.search("noll|fringe", name, re.IGNORECASE) for name in table.header):
        raise InputError(f"{table.path} numbers its terms in Noll or Fringe order.", "Give `n` and `m`, or OSA `j`.")
    if terms := {i: int(found[1]) for i, name in enumerate(table.header) if (found := _TERM_NAME.fullmatch(name))}:
        return np.array(list(terms.values()), float), np.column_stack([table.numbers(column) for column in terms])
    j, n, m = table.find("j", "osa", "osa index", "osa j", "index", "term"), table.find("n"), table.find("m")
    labels = (j, n, m, table.find("name", "aberration"), table.find("profile"))
    values = np.array([table.numbers(column) for column in _numeric_columns(table) if column not in labels])
    if n is not None and m is not None:
        return _osa_indices(table, n, m), values
    if j is not None:
        return table.numbers(j), values
    if len(table.rows) > MAX_PROFILES or len(values) <= 1 or _counts_up(values[0]):
        return None, values
    if len(values) > MAX_PROFILES or len(table.rows) == 1:
        return None, values.T
    raise InputError(f"{table.path}: cannot determine whether its rows are terms or profiles.", _REMEDY)


def _numeric_columns(table: Table) -> list[int]:
    """The columns that are not text, sorted by the number in their name if they have one, as in `profile 2`."""
    columns = [column for column in range(table.width) if not re.fullmatch(r"\D+", "".join(table.texts(column)))]
    numbers = {i: int(found[1]) for i, name in enumerate(table.header) if (found := re.search(r"(\d+)\D*$", name))}
    return sorted(columns, key=lambda column: numbers.get(column, 0))


def _osa_indices(table: Table, n_column: int, m_column: int) -> Floats:
    orders, frequencies = table.numbers(n_column), table.numbers(m_column)
    for n, m, line in zip(orders, frequencies, table.lines, strict=True):
        if abs(m) > n or (n - m) % 2:
            raise InputError(f"{table.path}, line {line}: there is no Zernike term with n = {n:g} and m = {m:g}.")
    return (orders * (orders + 2) + frequencies) / 2


def _counts_up(values: Floats) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
