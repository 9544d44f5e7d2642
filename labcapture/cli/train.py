"""`labcapture train ...` and `labcapture study`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from labcapture.cli.options import AllowPartial, Out, Overwrite

app = typer.Typer()
train = typer.Typer(
    help="Train classifiers, a design or a reconstruction. The same command resumes.", no_args_is_help=True
)
app.add_typer(train, name="train")

Set = Annotated[Path, typer.Argument(metavar="SET", help="An image set with labels and splits.")]
SettingsPath = Annotated[Path | None, typer.Option("--settings", help="A YAML file of settings. Options outrank it.")]
Backbone = Annotated[str | None, typer.Option(help="A timm model name, or `tiny`. Default: resnet50.")]
Weights = Annotated[str | None, typer.Option(help="`imagenet` (default), `random`, or a .safetensors file.")]
TaskClass = Annotated[str | None, typer.Option(help="The class that the task detects. Default: person.")]
InputPx = Annotated[int | None, typer.Option(help="Shrink images to this size for the backbone.")]
Epochs = Annotated[int | None, typer.Option(help="Passes over the training split.")]
BatchSize = Annotated[int | None, typer.Option(help="Images in one step, over all processes together.")]
LearningRate = Annotated[float | None, typer.Option(help="The peak learning rate.")]
TrainingSeed = Annotated[int | None, typer.Option(help="Seed of the random choices. Default: 0.")]
Twin = Annotated[Path | None, typer.Option(help="See the source set through this result of `fit`.")]


@train.command()
def classifier(
    dataset: Set,
    out: Out,
    task: Annotated[Literal["person", "attacker"] | None, typer.Option(help="Default: person.")] = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    weights: Weights = None,
    task_class: TaskClass = None,
    input_px: InputPx = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    start_from: Annotated[Path | None, typer.Option(help="Fine-tune this earlier result.")] = None,
    twin: Twin = None,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the task's classifier or the attacker, and test it."""
    from labcapture.cli.terminal import terminal
    from labcapture.learning.settings import ClassifierSettings, with_options

    options = {"task": task, "backbone": backbone, "epochs": epochs, "weights": weights, "task_class": task_class}
    chosen = with_options(
        ClassifierSettings,
        settings,
        **options,
        input_px=input_px,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )
    with terminal() as progress:
        from labcapture.learning.classifier import train_classifier

        found = train_classifier(
            dataset, out, chosen, start_from=start_from, twin=twin, overwrite=overwrite, progress=progress
        )
    _say(_score(found), found, out)


@train.command()
def evaluate(
    model: Annotated[Path, typer.Argument(help="A result of `train classifier`.")],
    dataset: Set,
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Test a trained classifier on another set: trained on a simulation, tested on the lab."""
    from labcapture.cli.terminal import terminal
    from labcapture.learning.classifier import evaluate_classifier

    with terminal() as progress:
        found = evaluate_classifier(model, dataset, out, overwrite=overwrite, progress=progress)
    _say(_score(found), found, out)


@train.command()
def codesign(
    dataset: Set,
    out: Out,
    task_model: Annotated[Path | None, typer.Option(help="The task's baseline. Default: train one first.")] = None,
    attacker_model: Annotated[Path | None, typer.Option(help="The attacker's baseline, likewise.")] = None,
    design: Annotated[str | None, typer.Option(help="The geometry and coefficients to start from.")] = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    weights: Weights = None,
    task_class: TaskClass = None,
    input_px: InputPx = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    twin: Twin = None,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Design a metasurface together with the task's model, against an attacker."""
    from labcapture.cli.terminal import terminal
    from labcapture.learning.settings import CodesignSettings, with_options

    options = {"backbone": backbone, "epochs": epochs, "weights": weights, "task_class": task_class, "seed": seed}
    chosen = with_options(
        CodesignSettings, settings, **options, input_px=input_px, batch_size=batch_size, learning_rate=learning_rate
    )
    with terminal() as progress:
        from labcapture.learning.codesign import DESIGN, train_codesign

        found = train_codesign(
            dataset,
            out,
            chosen,
            task_model=task_model,
            attacker_model=attacker_model,
            design=design,
            twin=twin,
            overwrite=overwrite,
            progress=progress,
        )
    scores = f"AP {found['val_ap']:.3f}, co-trained attacker {found['val_accuracy']:.3f}, SSIM {found['val_ssim']:.3f}"
    _say(f"On validation: {scores}.\nDesign: {out / DESIGN}", found, out)


@train.command()
def reconstruct(
    obscured: Annotated[Path, typer.Argument(metavar="SET", help="The obscured images.")],
    source: Annotated[Path, typer.Option(help="The sharp images that they came from.")],
    out: Out,
    design: Annotated[str | None, typer.Option(help="Take the PSF from this design.")] = None,
    psf: Annotated[Path | None, typer.Option(help="Take the PSF from this file, in image pixels.")] = None,
    twin: Annotated[Path | None, typer.Option(help="Take the PSF from this result of `fit`.")] = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    allow_partial: AllowPartial = False,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Undo the optics as an attacker who knows the PSF would. The result is an image set."""
    from labcapture.cli.terminal import terminal
    from labcapture.learning.settings import ReconstructSettings, with_options

    chosen = with_options(
        ReconstructSettings, settings, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed
    )
    with terminal() as progress:
        from labcapture.learning.reconstruct import train_reconstruction

        found = train_reconstruction(
            obscured,
            source,
            out,
            chosen,
            design=design,
            psf=psf,
            twin=twin,
            allow_partial=allow_partial,
            overwrite=overwrite,
            progress=progress,
        )
    scores = f"obscured {found['obscured_ssim']:.3f}, Wiener {found['wiener_ssim']:.3f}, U-Net {found['ssim']:.3f}"
    _say(f"SSIM to the source on {found['test_images']} test images: {scores}.", found, out)


@app.command()
def study(
    file: Annotated[str, typer.Argument(metavar="STUDY", help="A study file, `small` or `paper`.")],
    out: Out,
    dataset: Annotated[Path | None, typer.Option(help="The source set, in place of the file's.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the paper's whole protocol, and compare with plain defocus. The same command resumes."""
    from labcapture.cli.terminal import terminal
    from labcapture.learning.studies.file import load_study

    loaded = load_study(file)
    with terminal() as progress:
        from labcapture.learning.study import run_study

        found = run_study(loaded, out, dataset=dataset, operator=progress, overwrite=overwrite, progress=progress)
    rows = [*found["conditions"].values(), {"title": "Chance", **found["chance"]}]
    lines = [f"{'':36}  Task AP  Attacker", *(f"{r['title']:36}  {r['ap']:7.3f}  {r['accuracy']:8.3f}" for r in rows)]
    _say("\n".join([*lines, *([found["against_defocus"]["text"]] if found["against_defocus"] else [])]), found, out)


def _score(found: dict[str, Any]) -> str:
    name, value = ("Average precision", found["ap"]) if "ap" in found else ("Attacker's accuracy", found["accuracy"])
    low, high = found["interval"]
    text = f"{name} {value:.3f} on {found['test_images']} test images "
    text += f"(95% interval {low:.3f} to {high:.3f}, chance {found['chance']:.3f})."
    if seen := found["test_images_seen_in_training"]:
        text += f"\nThis is too high: the model had seen the photographs of {seen} of them."
    return text


def _say(text: str, found: dict[str, Any], out: Path) -> None:
    if os.environ.get("RANK", "0") != "0":  # under torchrun, the first process speaks for all
        return
    if found["simulated_bench"]:
        typer.echo("Simulated bench: these results did not come from real hardware.")
    if found.get("rehearsal"):
        typer.echo("Rehearsal: a tiny network's figures say nothing about privacy.")
    typer.echo(f"{text}\nReport: {out / 'report.html'}")
