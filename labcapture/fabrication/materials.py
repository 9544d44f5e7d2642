"""Refractive indices of the pillars and the substrate. Absorption is negligible in this range."""

import math

WAVELENGTH_RANGE_NM = (400.0, 1000.0)


def silica_index(wavelength_nm: float) -> float:
    """Fused silica, by the Sellmeier formula of I. H. Malitson, J. Opt. Soc. Am. 55, 1205 (1965)."""
    terms = ((0.6961663, 68.4043), (0.4079426, 116.2414), (0.8974794, 9896.161))
    return math.sqrt(1 + sum(strength / (1 - (pole_nm / wavelength_nm) ** 2) for strength, pole_nm in terms))


def titania_index(wavelength_nm: float) -> float:
    """TiO2 grown by atomic layer deposition.

    A one-pole fit, accurate to 0.004, to the measurements of T. Siefke et al., Adv. Opt. Mater. 4, 1780 (2016).
    """
    return math.sqrt(2.77934 + 2.39398 / (1 - (269.735 / wavelength_nm) ** 2))
