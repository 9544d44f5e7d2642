"""How other programs number, scale and name the Zernike terms. A term is (n, m); m < 0 is the sine."""

import math
import re
from typing import Literal

from labcapture_hardware.base.units import has_word

Order = Literal["osa", "noll", "fringe", "codev"]
Term = tuple[int, int]

ORDER_TITLES: dict[Order, str] = {"osa": "OSA", "noll": "Noll", "fringe": "Fringe", "codev": "CODE V standard"}
FRINGE_TERMS = 37

# Each family's words, and its lowest term.
_FAMILIES: dict[str, Term] = {
    "piston|bias": (0, 0),
    "tilt|tip": (1, 1),
    "defocus|defokus|focus|power": (2, 0),
    r"astigmatism|asti\w*|ast": (2, 2),
    "coma|koma": (3, 1),
    "trefoil": (3, 3),
    r"spherical|sph\w*": (4, 0),
    "quadrafoil|quadrifoil|tetrafoil": (4, 4),
    "pentafoil": (5, 5),
}
_RANKS = ("primary", "secondary", "tertiary", "quaternary")
# The words for the sine and the cosine. Those of other |m| differ between programs.
_DIRECTIONS = {
    1: ("y|vertical", "x|horizontal"),
    2: ("oblique|45|y", "vertical|0|90|x"),
    3: ("vertical|y", "oblique|x"),
}


def numbered_term(number: int, order: Order, count: int) -> Term:
    """OSA counts from 0 and the others from 1. `count` is the highest number in the table."""
    if order == "fringe":
        if number == count == FRINGE_TERMS:  # the classic set ends with this term; longer sets continue the pattern
            return 12, 0
        group = math.isqrt(number - 1)
        to_end = (group + 1) ** 2 - number
        m = (to_end + 1) // 2
        return 2 * group - m, -m if to_end % 2 else m
    j = number if order == "osa" else number - 1
    n = (math.isqrt(8 * j + 1) - 1) // 2
    place = j - n * (n + 1) // 2
    if order == "noll":
        m = place + (n + place) % 2
        return n, -m if number % 2 else m
    return n, (2 * place - n) * (1 if order == "osa" else -1)


def osa_index(term: Term) -> int:
    n, m = term
    return (n * (n + 2) + m) // 2


def peak_per_rms(term: Term) -> float:
    """The value at the edge of the term that has unit RMS."""
    n, m = term
    return math.sqrt((n + 1) * (2 if m else 1))


def term_name(term: Term) -> str:
    n, m = term
    lowest, words = max(
        ((low, words) for words, low in _FAMILIES.items() if low[1] == abs(m) and low[0] <= n), default=((n, m), "")
    )
    rank = (n - lowest[0]) // 2
    if not words or rank >= len(_RANKS):
        return f"n = {n}, m = {m}"
    angle = f" ({'sin' if m < 0 else 'cos'})" if m else ""
    return f"{_RANKS[rank] + ' ' if rank else ''}{words.split('|')[0]}{angle}"


def family(name: str) -> Term | None:
    """The lowest term of the aberration that a name such as `Coma Y` refers to."""
    found = [lowest for words, lowest in _FAMILIES.items() if has_word(name, rf"({words})[xy]?")]
    return max(found, default=None)


def could_name(name: str, term: Term, with_direction: bool = False) -> bool:
    """Whether a name fits a term. Programs disagree on `x` and `y`, so the direction is compared only on request."""
    if (lowest := family(name)) is None:
        return True
    fits = abs(term[1]) == lowest[1] and (term[0] >= lowest[0] if lowest > (2, 0) else term[0] == lowest[0])
    return fits and not (with_direction and _direction(name, lowest[1]) * term[1] < 0)


def named_term(name: str) -> Term | None:
    """The term, if the name alone determines it."""
    lowest = family(name)
    if lowest is None or re.search(r"\d", re.sub(r"\b(0|45|90)\b", "", name)) or has_word(name, r"high\w*|sec|ter"):
        return None
    rank = next((rank for rank, word in enumerate(_RANKS) if has_word(name, word)), 0)
    m = lowest[1] * _direction(name, lowest[1])
    return (lowest[0] + 2 * rank, m) if abs(m) == lowest[1] else None


def _direction(name: str, m: int) -> int:
    """-1 for the sine, 1 for the cosine, and 0 if the name does not say."""
    name = re.sub(r"(?i)(tilt|coma|astig|trefoil)([xy])\b", r"\1 \2", name)
    sine, cosine = _DIRECTIONS.get(m, ("sin", "cos"))
    return has_word(name, f"cos|{cosine}") - has_word(name, f"sin|{sine}")
