"""`labcapture live`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import BenchName, Sample


def live(
    dataset: Annotated[Path, typer.Argument(metavar="SET", help="An image set, or a folder of images.")],
    bench: BenchName = None,
    sample: Sample = None,
    task_model: Annotated[Path | None, typer.Option(help="A trained task model.")] = None,
    attacker_model: Annotated[Path | None, typer.Option(help="A trained attacker.")] = None,
    image: Annotated[list[str] | None, typer.Option(metavar="ID", help="Show this image. Default: each one.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to show each image.")] = 2.0,
    restored: Annotated[bool, typer.Option("--restored", help="The models see the Wiener restoration.")] = False,
) -> None:
    """Show photographs through the optics, and print what the classifiers make of each. The window has the pictures."""
    with lc.open_set(dataset) as images:
        names = [images.ids[lc.DemoChoice(name).row_in(images.ids)] for name in image] if image else images.ids
    choice, models = lc.DemoChoice(names[0], restored), {"task_model": task_model, "attacker_model": attacker_model}
    with (
        lc.terminal() as progress,
        lc.connect(bench, operator=progress, progress=progress) as opened,
        closing(lc.demonstrate(dataset, opened, choice, **models, sample=sample, progress=progress)) as frames,
    ):
        for finding in next(frames).findings:
            print(finding)
        if opened.simulated:
            print("Simulated bench: these results did not come from real hardware.")
        for choice.image in names:
            until_s = time.monotonic() + seconds
            print(next(frame for frame in frames if frame.id == choice.image and time.monotonic() >= until_s))
