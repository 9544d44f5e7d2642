"""Install a wheel and a git URL, each into a clean environment outside the checkout, and run `demo` and `gui` there.

Each environment takes about 6 GB, and is deleted before the next. `--borrow` uses this Python's libraries instead of
installing them, so it does not check the list of dependencies. The git URL gives only what is committed.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {
    "labcapture": "labcapture",
    "labcapture_gui": "gui/labcapture_gui",
    "labcapture_calibration": "calibration/labcapture_calibration",
    "labcapture_hardware": "hardware/labcapture_hardware",
}
WINDOW_S = 60

# The real command, with a timer that reports the window and then closes it.
OPEN_AND_CLOSE = """
from PyQt6.QtCore import QTimer
from labcapture.cli.main import main
from labcapture_gui.window import MainWindow

def show(window, show=MainWindow.show):
    show(window)
    QTimer.singleShot(3000, lambda: (print("visible:", window.isVisible()), window.close()))

MainWindow.show = show
main(["gui"])
"""


def run(*command, folder, timeout_s=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(environment):
        environment["QT_QPA_PLATFORM"] = "offscreen"
    done = subprocess.run(command, cwd=folder, env=environment, timeout=timeout_s, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def require(passed, message):
    if not passed:
        sys.exit(f"FAILED: {message}")


def build_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, folder=folder)
    return next(folder.glob("labcapture-*.whl"))


def check_wheel(wheel):
    """Check that it contains every tracked file of the four packages and of `sequences`, and nothing else."""
    wanted = {f"{package}/py.typed" for package in PACKAGES}
    for place, source in (PACKAGES | {"labcapture/sequences": "sequences"}).items():
        wanted |= {f"{place}/{name}" for name in run("git", "ls-files", folder=ROOT / source).splitlines()}
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    require(wanted <= packed, f"the wheel lacks {sorted(wanted - packed)}")
    unexpected = [name for name in packed if name.split("/")[0] not in PACKAGES or "/test_" in name]
    require(not unexpected, f"the wheel contains {unexpected}")
    print(f"{wheel.name}: {len(packed)} files, {wheel.stat().st_size / 1e3:,.0f} kB; all shipped files, no tests")


def install(requirement, folder, borrow):
    """Return the scripts folder of a new environment with `requirement` installed."""
    venv.create(folder / "venv")
    paths = sysconfig.get_paths("venv", {"base": folder / "venv", "platbase": folder / "venv"})
    scripts = Path(paths["scripts"])
    pip = (sys.executable, "-m", "pip", "--python", folder / "venv")
    run(*pip, "install", *(["--no-deps"] if borrow else []), requirement, folder=folder)
    if borrow:  # the .pth files of a folder named in this way are not read, so an editable checkout is not imported
        Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    else:
        run(*pip, "check", folder=folder)
    for package in PACKAGES:
        found = run(scripts / "python", "-c", f"import {package}; print({package}.__file__)", folder=folder).strip()
        require(Path(found).is_relative_to(folder), f"{package} is imported from {found}")
    return scripts


def check_install(name, requirement, borrow):
    with tempfile.TemporaryDirectory() as scratch:
        folder, began_s = Path(scratch).resolve(), time.perf_counter()
        scripts = install(requirement, folder, borrow)
        installed_s = time.perf_counter()
        run(scripts / "labcapture", "demo", folder=folder)
        demo_s = time.perf_counter() - installed_s
        require((folder / "demo/report/report.html").is_file(), "the demo wrote no report")
        printed = run(scripts / "python", "-c", OPEN_AND_CLOSE, folder=folder, timeout_s=WINDOW_S)
        require("visible: True" in printed, "the window did not open")
    print(
        f"{name}: install {installed_s - began_s:.0f} s{' (libraries borrowed)' if borrow else ''}; "
        f"demo {demo_s:.0f} s (target: about 60 s); the window opens and closes",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--borrow", action="store_true", help="use this Python's libraries")
    parser.add_argument("--only", choices=("wheel", "git"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        check_wheel(wheel)
        for name, requirement in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
            if options.only in (None, name):
                check_install(name, requirement, options.borrow)


if __name__ == "__main__":
    main()
