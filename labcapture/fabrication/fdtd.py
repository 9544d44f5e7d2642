"""Finite-difference time-domain simulation of a fin, with MEEP in a separate Python environment."""

import json
import math
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from labcapture.fabrication.fin import Fin, Transmission
from labcapture.fabrication.materials import silica_index, titania_index
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress

_WORKER = Path(__file__).with_name("meep_worker.py")
_NO_MEEP = 69  # the exit status of the worker if it cannot find MEEP
_INSTALL = "Install it with `conda create -n meep -c conda-forge pymeep`, and give that Python as --meep-python."


@dataclass(frozen=True)
class Meep:
    """The FDTD solver. It runs once per wavelength, since MEEP smooths edges only for materials without dispersion."""

    single_core: ClassVar[bool] = True
    python: Path | str | None = None  # an interpreter that has MEEP; by default the current one
    step_nm: float = 12.5  # the largest grid step

    @property
    def name(self) -> str:
        return f"meep-step-{self.step_nm:g}-nm"

    def solve(self, fin: Fin, wavelength_nm: float, progress: Progress) -> Transmission:
        steps = 2 * math.ceil(fin.period_nm / self.step_nm / 2)  # an even count puts both mirror planes on the grid
        job = {
            "length": fin.length_nm / 1000,
            "width": fin.width_nm / 1000,
            "height": fin.height_nm / 1000,
            "period": fin.period_nm / 1000,
            "wavelength": wavelength_nm / 1000,
            "resolution": 1000 * steps / fin.period_nm,
            "fin_index": titania_index(wavelength_nm),
            "substrate_index": silica_index(wavelength_nm),
        }
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "result.json")
            self._run([json.dumps(job), str(result)], progress)
            return Transmission(*(complex(*parts) for parts in json.loads(result.read_bytes())))

    def _run(self, arguments: list[str], progress: Progress) -> None:
        python = self.python or sys.executable
        command = [str(python), "-I", str(_WORKER), *arguments]
        try:
            worker = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace")
        except OSError as error:
            raise InputError(f"Cannot start {python} to run MEEP: {error.strerror}.", _INSTALL) from error
        stderr = None
        with worker:
            try:
                while stderr is None:
                    progress.check()
                    with suppress(subprocess.TimeoutExpired):
                        stderr = worker.communicate(timeout=0.2)[1]
            finally:
                worker.kill()
        if worker.returncode == _NO_MEEP:
            raise InputError(f"{python} has no MEEP.", _INSTALL)
        if worker.returncode:
            raise LabError(f"MEEP failed with status {worker.returncode}: {stderr.strip()[-300:]}")
