"""The order, unit, scaling and wavelength of a file's Zernike coefficients.

Each comes from an option, or else from what the file states, or else is the default. Where the file's form suggests
something other than the default, it is refused with both readings.
"""

import math
import re
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from labcapture.fabrication import zernike_terms as zernike
from labcapture.fabrication.coefficient_file import Listing
from labcapture.fabrication.zernike_terms import ORDER_TITLES, Order, Term
from labcapture.optics.zernike import TERMS
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.units import LENGTHS_NM, Units, column_unit, has_word, unit_size, units_in

Unit = Literal["rad", "waves", "um", "nm"]
Scaling = Literal["rms", "peak"]

GIVEN, STATED, ASSUMED = "as you gave", "as the file states", "assumed: the file does not say"
PHASES_RAD: Units = {
    "rad|radians?": 1.0,
    "waves|wave|wv|wavelengths|λ|lambdas?|wellen": 2 * math.pi,
    "mrad": 1e-3,
    "milliwaves|mwaves?|mλ": 2e-3 * math.pi,
    "deg|degrees|°": math.pi / 180,
}

_UNITS = {**PHASES_RAD, **LENGTHS_NM}
_ORDER_WORDS: dict[Order, str] = {
    "osa": "osa|ansi",
    "noll": "noll|noll's|listing of zernike standard|(zemax|opticstudio).{0,30}standard",
    "fringe": "fringe|zfr|wyant|arizona",
    "codev": "zrn|code ?v.{0,30}standard",
}
_PROGRAMS = r"zemax|opticstudio|code ?v|oslo|zygo|metropro|thorlabs|haso|phasics|optocraft"
_NOT_UNITS = r"rms|peak|osa|ansi|noll|fringe|\w*normali[sz]ed|profile|pillar|red|green|blue|n,? ?m|\d+"
_UNNORMALISED = r"(un|non|not)[- ]?normali[sz]ed|zero.to.peak|unit (amplitude|peak)"
_NORMALISED = r"orthonormal|unit[- ]rms|rms[- ]normali[sz]ed|(?<!not )(?<!n-)normali[sz]ed(?! (radius|pupil|coord))"
_WAVELENGTH = re.compile(
    r"(?:(?:wavelength|lambda|λ)[ _]*[(\[]?(?P<before>[nuµμ]m)?[)\]]?[\s:=,;|\"]*|(?:\bat|@) ?(?=[\d.,]+ ?[nuµμ]m))"
    r"(?P<value>\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?P<after>[nuµμm]m\b)?",
    re.IGNORECASE,
)
_NOT_ABOUT_TERMS = re.compile(
    r"^\W*(file|title)\s*:.*|(radius|diameter|aperture|pitch|focal|size)\W[^,;]*", re.IGNORECASE
)


@dataclass(frozen=True)
class Conventions:
    """What the user says about a file. None leaves it to the file."""

    order: Order | None = None
    unit: Unit | None = None
    scaling: Scaling | None = None
    first_j: int | None = None  # the OSA index of the first unnumbered term, or of the term numbered 1


def find_terms(listing: Listing, given: Conventions) -> tuple[list[Term], Order | None, str]:
    """Each column's term, the order that it comes from, and a sentence that says so."""
    if has_word(_text(listing), "annular"):
        raise InputError(f"{listing.path} holds annular Zernike terms.", "Export terms over the whole disc.")
    stated = _stated_orders(listing)
    if listing.terms:
        return listing.terms, given.order or (stated[0] if len(stated) == 1 else None), "Terms: by their n and m."
    if len(stated) > 1 and not given.order:
        raise _order_question(listing, f"it mentions {' and '.join(ORDER_TITLES[order] for order in stated)} order")
    order = given.order or (stated[0] if stated else None)
    named = [term for name in listing.names if (term := zernike.named_term(name))]
    if listing.numbers is None and listing.names and len(set(named)) == len(listing.names):
        return named, order, "Terms: by their names."
    source = GIVEN if given.order or given.first_j is not None else STATED if order else ASSUMED
    first_j = given.first_j
    if any(map(zernike.family, listing.names)):
        default = order, first_j
        order, first_j = _order_from_names(listing, order, first_j)
        source = source if default[0] else "as the terms' names show"
    if (
        order is None
        and first_j is None
        and (
            listing.from_lens_program
            or has_word(_text(listing), f"{_PROGRAMS}|zernike standard|standard (zern|term|order)\\w*")
        )
    ):
        raise _order_question(listing, "it has the form of an optics program's export, and names no order")
    if order in (None, "osa") and first_j is None and not (given.order and listing.numbers is not None):
        _refuse_unclear_start(listing, order)
    terms = _numbered(listing, order or "osa", first_j)
    start = f"; the first is {zernike.term_name(terms[0])}"
    return terms, order, f"Order: {ORDER_TITLES[order or 'osa']} ({source}){start}."


def find_unit(listing: Listing, given: Conventions) -> tuple[str, str]:
    """A name in `PHASES_RAD` or `LENGTHS_NM`, and where it comes from."""
    path, option = listing.path, "µm" if given.unit == "um" else given.unit
    names = [_WAVELENGTH.sub("", name) for name in listing.value_names]
    if not option and any(has_word(name, "sag|height|surface|thickness") for name in names):
        raise _unit_question(listing, "it could give a surface's height, or the optical path that a design needs")
    if listing.terms and (unclear := [name for name in names if re.fullmatch(r"\w_?nm", name)]):
        if option:
            return option, GIVEN
        raise _unit_question(listing, f"`{unclear[0]}` could be in nanometres, or be named after n and m")
    other_words = r"\w+|\W" if option else _NOT_UNITS
    in_columns = {column_unit(path, name, _UNITS, other_words) for name in names} - {None}
    if len(in_columns) > 1:
        cause = (
            f"{path} has columns in {' and '.join(sorted(map(str, in_columns)))}: several profiles, or one given twice."
        )
        raise InputError(cause, "Keep the columns of one unit.")
    if unit := next(iter(in_columns), None):
        if option and option != unit:
            raise InputError(f"{path} states that it is in {unit}, but you gave {option}.", "Leave out the option.")
        return unit, STATED
    if option:
        return option, GIVEN
    suffix = re.fullmatch(r"(?i)(?:coef\w*?|value|rms|phase)(?:_| in )([a-z]{2,})", "|".join(names))
    if suffix and not has_word(suffix[1], rf"{_NOT_UNITS}|values?|coef\w*"):
        raise _unit_question(listing, f"`{suffix[1]}` is not a known unit")
    text = _WAVELENGTH.sub("", _text(listing, with_columns=False))
    # A unit after a number belongs to that number.
    phrases = re.findall(
        r"(?i)((?:\bin (?:rms )?|\bunits?\b[^\w\n]*)[^\s\d,;]+|[(\[][^\d)\]\n]+[)\]])(?![ ,;:=\t]*\d)", text
    )
    stated = sorted({unit for phrase in phrases for unit in units_in(phrase, _UNITS)})
    if listing.from_lens_program and re.search(r"\d\s+waves", text):
        return "waves", STATED
    if len(stated) == 1:
        return stated[0], STATED
    if mentioned := stated or units_in(text, _UNITS):
        if mentioned != ["rad"]:
            raise _unit_question(listing, f"its text mentions {' and '.join(mentioned)}")
    elif unknown := re.search(
        r"\bunits?\s*[:=,;]\s*(\S+)|\b(fringes|cycles|di?opt\w+)\b", text + " ".join(names), re.I
    ):
        raise _unit_question(listing, f"`{unknown[1] or unknown[2]}` is not a known unit")
    elif listing.from_lens_program or has_word(text, _PROGRAMS):
        raise _unit_question(listing, "optics programs export waves or µm, and it names no unit")
    return "rad", ASSUMED


def find_scaling(listing: Listing, given: Conventions, order: Order | None) -> tuple[Scaling, str]:
    if given.scaling:
        return given.scaling, GIVEN
    names, text = " ".join(listing.value_names), _text(listing)
    peak, rms = (
        has_word(names, "peak") or has_word(text, _UNNORMALISED),
        has_word(names, "rms") or has_word(text, _NORMALISED),
    )
    if (peak and rms) or has_word(names, r"p-?v|ptv|peak.to.(valley|peak)"):
        cause = (
            f"{listing.path}: its terms could have unit RMS, or be 1 at the edge. Peak-to-valley values are not read."
        )
        raise InputError(cause, "Say how they are scaled.", "--scaling rms|peak")
    if peak or rms:
        return "peak" if peak else "rms", STATED
    if order in (None, "osa"):
        return "rms", "as OSA defines them"
    return "rms" if order == "noll" else "peak", f"as {ORDER_TITLES[cast(Order, order)]} terms are defined"


def stated_wavelength_nm(listing: Listing) -> float | None:
    found = set()
    for match in _WAVELENGTH.finditer(_text(listing)):
        value, unit = float(match["value"].replace(",", ".")), units_in(match["after"] or match["before"] or "", _UNITS)
        sizes = [unit_size(unit[0], _UNITS)] if unit else [1, 1e3, 1e9]
        found |= {round(value * size, 6) for size in sizes if 100 <= value * size <= 20_000}
    if len(found) > 1:
        cause = f"{listing.path} states the wavelengths {' and '.join(f'{nm:g}' for nm in sorted(found))} nm."
        raise InputError(cause, "Keep the one that the coefficients are for.")
    return next(iter(found), None)


def _text(listing: Listing, with_columns: bool = True) -> str:
    columns = [listing.index_name, *listing.value_names, *listing.names[:1]] if with_columns else []
    return "\n".join(_NOT_ABOUT_TERMS.sub("", line[:300]) for line in [*listing.notes, *columns])


def _stated_orders(listing: Listing) -> list[Order]:
    """The columns' names decide, since a title may say what the table was converted from."""
    for text in (" ".join([listing.index_name, *listing.value_names]), _text(listing)):
        if found := [order for order, words in _ORDER_WORDS.items() if has_word(text, rf"({words})\d*")]:
            return found
    return []


def _numbered(listing: Listing, order: Order, first_j: int | None) -> list[Term]:
    count, numbers = listing.values.shape[1], listing.numbers
    if numbers is None:
        numbers = np.arange(1.0, count + 1)
        first_j = 0 if first_j is None and count == TERMS + 1 else first_j
    if order == "osa":
        numbers = numbers + (0 if first_j is None else first_j - 1)
    elif first_j is not None:
        raise InputError(f"{listing.path} is in {ORDER_TITLES[order]} order, so it has no first OSA index.")
    elif order == "fringe" and numbers.min() == 0:  # as interferometers count
        numbers = numbers + 1
    for number in numbers:
        if number % 1 or not (order != "osa") <= number < 1e6:
            cause = f"{listing.path} has a term numbered {number:g}, which {ORDER_TITLES[order]} order does not have."
            raise InputError(cause, "OSA counts the piston as 0, and Noll as 1.")
    return [zernike.numbered_term(int(number), order, int(numbers.max())) for number in numbers]


def _order_from_names(listing: Listing, order: Order | None, first_j: int | None) -> tuple[Order, int | None]:
    """The order that puts every named aberration at its number."""
    from_zero = listing.numbers is not None and listing.numbers.min() == 0
    readings: list[tuple[Order, int | None]] = [("osa", 1), ("fringe", None)]
    readings += [] if from_zero else [("osa", 0), ("noll", None), ("codev", None)]
    readings = [one for one in readings if order in (None, one[0]) and first_j in (None, one[1])]
    for with_direction in (False, True):
        fitting = [
            one
            for one in readings
            if all(
                map(zernike.could_name, listing.names, _numbered(listing, *one), [with_direction] * len(listing.names))
            )
        ]
        if not fitting and not with_direction:
            title = f"{ORDER_TITLES[order]} order" if order else "any known order"
            raise InputError(f"{listing.path}: the terms' names do not fit {title}.", "Give each term's `n` and `m`.")
        readings = fitting or readings
        if len(readings) == 1 or readings[0] == ("osa", 1):
            return readings[0]
    raise _order_question(listing, f"its names fit {' and '.join(ORDER_TITLES[one] for one, _ in readings)} order")


def _refuse_unclear_start(listing: Listing, order: Order | None) -> None:
    """A count that completes a radial order only if the piston is among them suggests that the first is the piston."""
    count, numbers = listing.values.shape[1], listing.numbers
    complete = math.isqrt(8 * count + 1) ** 2 == 8 * count + 1
    if numbers is None:
        unclear = complete and 6 <= count <= TERMS
    elif not np.array_equal(np.sort(numbers), np.arange(1, count + 1)) or has_word(listing.index_name, "osa|ansi"):
        return
    else:
        unclear = complete and count >= 15 and listing.index_name.lower() != "j"
    if unclear or count == zernike.FRINGE_TERMS:
        cause = f"{listing.path}: the first of its {count} terms could be the piston (OSA j = 0) or tilt (j = 1)."
        if order:
            raise InputError(cause, "Give its OSA index.", "--first-j 0|1")
        remedy = "Give its OSA index, or the order if that is Noll or Fringe."
        raise InputError(cause, remedy, "--first-j 0|1, or --order noll|fringe")


def _order_question(listing: Listing, reason: str) -> InputError:
    cause = (
        f"{listing.path}: {reason}. Term 11 is astigmatism in OSA order, spherical in Noll's, and trefoil in Fringe."
    )
    return InputError(
        cause, "Give the order, and the unit if the file names none.", "--order osa|noll|fringe --unit waves"
    )


def _unit_question(listing: Listing, reason: str) -> InputError:
    cause = f"{listing.path}: {reason}, so the coefficients may not be in radians."
    return InputError(cause, "Give their unit.", "--unit rad|waves|um|nm")
