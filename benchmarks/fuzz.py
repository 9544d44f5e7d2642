"""Mutates valid files and reads them: python benchmarks/fuzz.py [SECONDS] [SEED]. Target: no faults.

A fault is any exception but InputError, any warning, a result that is not finite, or a read that takes over 5 s of CPU.
Each is printed once, and its file is kept. A read that never returns ends the run with its traceback.
"""

import faulthandler
import itertools
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from labcapture.fabrication.coefficients import import_design
from labcapture.optics.design import Design
from labcapture.optics.psf_file import read_psf
from labcapture.optics.spectra import read_colours, read_pillars
from labcapture_calibration.polarisation.sweep_file import fit_sweep_file
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.base.tables import read_table, read_written_table
from labcapture_hardware.bench_file import BenchFile

MAX_READ_S = 5
HANG_S = 120

NUMBERS = [
    "0",
    "-1",
    "1",
    "37",
    "253",
    "1e99",
    "1e308",
    "1e-320",
    "-0",
    "1,234",
    "1.250",
    "9" * 400,
    "nan",
    "inf",
    "",
    "٣",
    "²",
]
PHRASES = """noll fringe osa waves (nm) [µm] (dBm) mrad ° unit time std j n m Z4 Z(2,0) defocus coma wavelength:0 λ=1e9
    #N/A sep=; *** ZFR WVL SSZ &a *a <<: !!set !!binary ? - --- ... %YAML version: null"""
WORDS = [*PHRASES.split(), *"~[]{}()#'\",;|:=/\\ \t\n\r\0\x0c\x85\u2028\ufeff\u00a0\u2212ßİ"]


def rows(header, *columns, separator=","):
    return "\n".join(
        [header, *(separator.join(f"{value:.5g}" for value in row) for row in zip(*columns, strict=True)), ""]
    )


def all_numbers(path):
    table = read_table(path)
    return [table.numbers(column) for column in range(table.width)]


def design_from(path):
    return import_design(path, path.with_name("design.yaml"), overwrite=True).zernike_table()


def sweep_of(element):
    def read(path):
        report = fit_sweep_file(path, element)
        return [report.null_deg, report.extinction, len(str(report))]

    return read


def readers():
    """Each reader returns numbers, and comes with valid files to mutate."""
    angles, nm, j = np.arange(0, 180, 15), np.arange(400, 701, 25), np.arange(1, 12)
    power = 1 + 900 * np.sin(np.radians(angles - 110)) ** 2
    colours = [np.exp(-(((nm - peak) / 60) ** 2)) for peak in (610, 540, 460)]
    spot = np.outer(*[np.exp(-((np.arange(17) - centre) ** 2) / 6) for centre in (8, 10)])
    sweeps = [
        rows("Angle (deg),Power (µW)", angles, power),
        rows("# a sweep, by hand", np.radians(angles), power, separator=" ") + "End of data\n",
        "angle;power;unit\n" + "".join(f"{a};{10 * np.log10(p):.2f};dBm\n" for a, p in zip(angles, power, strict=True)),
    ]
    coefficients = [
        rows("Noll order\nj,coefficient (waves),std", j, j / 7, j / 99),
        rows("", j / 7),
        "n;m;a (µm);b (µm)\n2;0;0,5;1\n2;2;0,25;0\n3;-1;1;2\n",
        "index,name,value\n1,piston,0\n4,defocus,1\n11,spherical,0.2\n",
        "profile,Z3,Z4,Z5\n1,0.1,0.2,0.3\n",
        "Zernike Fringe\nWavelength :\t0.55 µm\nRMS :\t1.1 waves\nZ   1\t0.5 :\t1\nZ   4\t1.5 :\t2p^2-1\n",
        "Lens\nZFR 4 WFR WVL 0.55 SSZ 1.0\n0 0.1\n0.2 0.3\n",
        "*** ZERNIKE FIT ***\nIndex, Order, Frequency, Coefficient [µm]\n1, 0, 0, 0.1\n5, 2, 0, 1\n*** END ***\n",
    ]
    spectra = [
        rows("Wavelength [nm],R,G,B", nm, *colours),
        rows("# a camera, ours", nm / 1e3, *colours, separator="\t"),
    ]
    manifests = ['id,label,split\n0007,cat,train\n\'=a,"dog, small",val\n']
    designs = [
        "version: 1\naperture_mm: 3.1\nspectra: {camera: c.csv}\nprofiles:\n- amplitude: 1\n  zernike_rad: [0, 1e-3]\n"
    ]
    benches = ["name: lab\ncamera: &a\n  driver: basler\n  gain_db: 3\nmounts:\n  LP2: {driver: ell14, port: COM3}\n"]
    return {
        "table": (all_numbers, sweeps + spectra),
        "manifest": (lambda path: len(read_table(path, "id").texts("id")), manifests),
        "written table": (lambda path: len(read_written_table(path).texts("id")), manifests),
        "coefficients": (design_from, coefficients),
        "polariser sweep": (sweep_of("polarizer"), sweeps),
        "plate sweep": (sweep_of("waveplate"), sweeps),
        "spectra": (lambda path: read_colours(path).values, spectra),
        "pillars": (lambda path: read_pillars(path).values, [rows("nm,real_1,imag_1", nm, *colours[::2])]),
        "psf": (read_psf, [rows("", *spot, separator="\t"), rows("Data spacing is 2 µm", *(100 + 900 * spot).round())]),
        "design": (lambda path: read_settings(path, Design).zernike_table(), designs),
        "bench": (lambda path: read_settings(path, BenchFile).image_px, benches),
    }


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3, 8])):
        parts = re.split(rng.choice([r"(?<=\n)", r"([-+.\w]+)", r"([-+.\w]+)"]), text)
        at, other = rng.randrange(len(parts)), rng.choice(parts)
        at = min(at | (rng.random() < 0.7), len(parts) - 1)  # most often a word or a number, not what lies between
        match rng.randrange(9):
            case 0:
                del parts[at : at + rng.choice([1, 2, 1000])]
            case 1:
                parts[at] = other
            case 2 | 3:
                parts[at] = rng.choice(NUMBERS)
            case 4 | 5:
                parts[at] = rng.choice(["", parts[at], parts[at] + " "]) + rng.choice(WORDS)
            case 6:
                parts.insert(at, rng.choice([other[:50], *WORDS]) * rng.choice([1, 3, 30, 3000]))
            case 7:
                parts = [
                    re.sub(
                        rng.choice([",", r"\.", r"\n", r"\d+", r"\.\d+"]),
                        rng.choice(NUMBERS + WORDS).replace("\\", ""),
                        text[:20_000],
                    )
                ]
            case 8:
                parts = [re.sub(r"(?m)(?<=\d)$", rng.choice(["e90", "e-200", "e-320", "e9", ",1", " #"]), text)]
        text = "".join(parts)[:200_000]
    data = bytearray(text.encode(rng.choice(["utf-8"] * 5 + ["utf-8-sig", "utf-16", "cp1252"]), "replace"))
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return data


def trials(folder, seed):
    """Yields each reader's name, its file, the outcome ("read", "refused" or a fault) and the CPU time."""
    rng, path = random.Random(seed), folder / "fuzzed.txt"
    for name, (read, samples) in itertools.cycle(readers().items()):
        path.write_bytes(mutated(rng.choice(samples), rng))
        started_s = time.process_time()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                outcome = "read" if np.isfinite(read(path)).all() else "a result that is not finite"
        except InputError:
            outcome = "refused"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = next((frame for frame in reversed(frames) if "labcapture" in frame.filename), frames[-1])
            outcome = f"{type(error).__name__} at {Path(ours.filename).name}:{ours.lineno}"
        yield name, path, outcome, time.process_time() - started_s


def main(duration_s=600, seed=0):
    folder, counts, end_s = Path(tempfile.mkdtemp(prefix="fuzz-")), Counter(), time.monotonic() + duration_s
    print(f"Files are in {folder}.")
    for name, path, outcome, read_s in trials(folder, seed):
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        outcome = "a slow read" if read_s > MAX_READ_S else outcome
        counts[name, outcome] += 1
        if outcome not in ("read", "refused") and counts[name, outcome] == 1:
            print(f"{name}: {outcome}, in {path.rename(folder / f'{counts.total()}.txt').name}", flush=True)
        if time.monotonic() > end_s:
            break
    for name in readers():
        print(f"{name:16}{counts[name, 'read']:8,} read{counts[name, 'refused']:8,} refused")
    faults = sum(count for (_, outcome), count in counts.items() if outcome not in ("read", "refused"))
    print(f"{faults} faults in {counts.total():,} files and {time.process_time():.0f} s of CPU (target: 0).")
    return faults


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
