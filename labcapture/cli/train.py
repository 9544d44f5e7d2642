"""`labcapture train ...` and `labcapture study`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import AllowPartial, Out, Overwrite
from labcapture.runtime.results import REPORT_FILE

if TYPE_CHECKING:
    from labcapture.learning.result import TrainingResult

Set = Annotated[Path, typer.Argument(metavar="SET", help="An image set with labels and splits.")]
SettingsPath = Annotated[Path | None, typer.Option("--settings", help="A YAML file of settings. Options override it.")]
Backbone = Annotated[str | None, typer.Option(help="A timm model name, or `tiny`. Default: resnet50.")]
Weights = Annotated[str | None, typer.Option(help="`imagenet` (default), `random`, or a .safetensors file.")]
TaskClass = Annotated[str | None, typer.Option(help="The class that the task detects. Default: person.")]
TaskColumn = Annotated[str | None, typer.Option(help="The manifest's column that holds it. Default: label.")]
AttackerColumn = Annotated[str | None, typer.Option(help="The column that the attacker predicts. Default: label.")]
InputPx = Annotated[int | None, typer.Option(help="Shrink images to this size for the backbone.")]
Epochs = Annotated[int | None, typer.Option(help="The number of passes over the training split.")]
BatchSize = Annotated[int | None, typer.Option(help="Images in one step, over all processes together.")]
LearningRate = Annotated[float | None, typer.Option(help="The peak learning rate.")]
TrainingSeed = Annotated[int | None, typer.Option(help="Seed of the random choices. Default: 0.")]
AddNoise = Annotated[bool, typer.Option("--noise/--no-noise", help="Add sensor noise to a noise-free simulated set.")]
Twin = Annotated[Path | None, typer.Option(help="Simulate the source set with this twin from `fit`.")]


def classifier(
    dataset: Set,
    out: Out,
    task: Annotated[Literal["person", "attacker"] | None, typer.Option(help="Default: person.")] = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    weights: Weights = None,
    task_class: TaskClass = None,
    task_column: TaskColumn = None,
    attacker_column: AttackerColumn = None,
    input_px: InputPx = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    start_from: Annotated[Path | None, typer.Option(help="Fine-tune this earlier result.")] = None,
    twin: Twin = None,
    noise: AddNoise = True,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the task's classifier or the attacker, and test it."""
    from labcapture.learning.settings import with_options

    options = {"task": task, "backbone": backbone, "epochs": epochs, "weights": weights, "task_class": task_class}
    chosen = with_options(
        lc.ClassifierSettings,
        settings,
        **options,
        input_px=input_px,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        task_column=task_column,
        attacker_column=attacker_column,
    )
    with lc.terminal() as progress:
        result = lc.train_classifier(
            dataset, out, chosen, start_from=start_from, twin=twin, noise=noise, overwrite=overwrite, progress=progress
        )
    _print_result(_describe_score(result), result, out)


def evaluate(
    model: Annotated[Path, typer.Argument(help="A result of `train classifier`.")],
    dataset: Set,
    out: Out,
    noise: AddNoise = True,
    overwrite: Overwrite = False,
) -> None:
    """Test a trained classifier on another set, such as the lab captures."""
    with lc.terminal() as progress:
        result = lc.evaluate_classifier(model, dataset, out, noise=noise, overwrite=overwrite, progress=progress)
    _print_result(_describe_score(result), result, out)


def predict(
    model: Annotated[Path, typer.Argument(help="A result of `train classifier`.")],
    dataset: Annotated[Path, typer.Argument(metavar="SET", help="An image set, or a folder of images.")],
    out: Annotated[Path, typer.Option("--out", help="The CSV file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Label any set with a trained classifier."""
    with lc.terminal() as progress:
        found = lc.predict(model, dataset, out, overwrite=overwrite, progress=progress)
    print(f"{found}\nLabels: {out}")


def codesign(
    dataset: Set,
    out: Out,
    task_model: Annotated[Path | None, typer.Option(help="The task's baseline. Default: train one.")] = None,
    attacker_model: Annotated[Path | None, typer.Option(help="The attacker's baseline. Default: train one.")] = None,
    design: Annotated[str | None, typer.Option(help="The geometry and coefficients to start from.")] = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    weights: Weights = None,
    task_class: TaskClass = None,
    task_column: TaskColumn = None,
    attacker_column: AttackerColumn = None,
    input_px: InputPx = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    twin: Twin = None,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Design a metasurface together with the task's model, against an attacker."""
    from labcapture.learning.settings import with_options

    options = {"backbone": backbone, "epochs": epochs, "weights": weights, "task_class": task_class, "seed": seed}
    options |= {"task_column": task_column, "attacker_column": attacker_column}
    chosen = with_options(
        lc.CodesignSettings, settings, **options, input_px=input_px, batch_size=batch_size, learning_rate=learning_rate
    )
    with lc.terminal() as progress:
        from labcapture.learning.codesign import DESIGN

        result = lc.train_codesign(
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
    scores = (
        f"AP {result['val_ap']:.3f}, co-trained attacker {result['val_accuracy']:.3f}, SSIM {result['val_ssim']:.3f}"
    )
    made = f"Design: {out / DESIGN}, which leaves {result['effective_px']:.0f} effective pixels."
    _print_result(f"On validation: {scores}.\n{made}", result, out)


def reconstruct(
    obscured: Annotated[Path, typer.Argument(metavar="SET", help="The obscured images.")],
    source: Annotated[Path, typer.Option(help="The sharp images that they came from.")],
    out: Out,
    design: Annotated[str | None, typer.Option(help="Take the PSF from this design.")] = None,
    psf: Annotated[Path | None, typer.Option(help="Take the PSF from this file, in image pixels.")] = None,
    twin: Annotated[Path | None, typer.Option(help="Take the PSF from this result of `fit`.")] = None,
    psf_upright: Annotated[bool, typer.Option("--psf-upright", help="Do not rotate the PSF file.")] = False,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: TrainingSeed = None,
    noise: AddNoise = True,
    allow_partial: AllowPartial = False,
    settings: SettingsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct the sharp images, as an attacker who knows the PSF. The result is an image set."""
    from labcapture.learning.settings import with_options

    chosen = with_options(
        lc.ReconstructSettings, settings, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed
    )
    with lc.terminal() as progress:
        result = lc.train_reconstruction(
            obscured,
            source,
            out,
            chosen,
            design=design,
            psf=psf,
            psf_upright=psf_upright,
            twin=twin,
            noise=noise,
            allow_partial=allow_partial,
            overwrite=overwrite,
            progress=progress,
        )
    scores = f"obscured {result['obscured_ssim']:.3f}, Wiener {result['wiener_ssim']:.3f}, U-Net {result['ssim']:.3f}"
    _print_result(f"SSIM to the source on {result['test_images']} test images: {scores}.", result, out)


def study(
    file: Annotated[str, typer.Argument(metavar="STUDY", help="A study file, `small`, `resistant` or `paper`.")],
    out: Out,
    dataset: Annotated[Path | None, typer.Option(help="The source set, in place of the file's.")] = None,
    design: Annotated[str | None, typer.Option(help="Evaluate this design, in place of a co-design.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the paper's complete protocol, and compare with plain defocus. Run it again to resume."""
    loaded = lc.load_study(file)
    with lc.terminal() as progress:
        result = lc.run_study(
            loaded, out, dataset=dataset, design=design, operator=progress, overwrite=overwrite, progress=progress
        )
    scored = f"{result['test_images']} test images ({result['attacker_scored_images']} for the attacker)"
    lines = [f"Fine-tuned models, on {scored}:", *_describe_study(result, result["conditions"])]
    if probes := result["probes"]:
        lines.append(f"\nCross-validated probes on all {result['images']} images, as captured or restored:")
        lines += _describe_study(probes, probes["strongest"])
    _print_result("\n".join(lines), result, out)


def _describe_study(found: dict[str, Any], rows: dict[str, Any]) -> Iterator[str]:
    yield f"{'':36}  Task AP  Attacker  Effective px"
    for name, row in (rows | {"": {"title": "Chance", **found["chance"]}}).items():
        side = found["strongest"].get(name, {}).get("effective_px")
        yield f"{row['title']:36}  {row['ap']:7.3f}  {row['accuracy']:8.3f}" + (f"{side:14.0f}" if side else "")
    if found["against_defocus"]:
        yield found["against_defocus"]["text"]


def _describe_score(result: "TrainingResult") -> str:
    name, value = ("Average precision", result["ap"]) if "ap" in result else ("Attacker's accuracy", result["accuracy"])
    low, high = result["interval"]
    text = f"{name} {value:.3f} on {result['scored_images']} test images "
    text += f"(95% interval {low:.3f} to {high:.3f}, chance {result['chance']:.3f})."
    if left_out := result["test_images"] - result["scored_images"]:
        counts = f"{left_out} of the {result['test_images']} test images"
        text += f"\nLeft out of this score: the task class {result['task_class']!r} ({counts})."
    return text


def _print_result(text: str, result: "TrainingResult", out: Path) -> None:
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only the first process prints
        return
    if result["simulated_bench"]:
        typer.echo("Simulated bench: these results did not come from real hardware.")
    if result.get("rehearsal"):
        typer.echo("Rehearsal: the scores of a tiny network do not measure privacy.")
    noise = [] if result["noise"]["origin"] == "set" else [f"Noise: {result['noise']['text']}."]
    typer.echo("\n".join([text, *noise, *map(str, result.findings), f"Report: {out / REPORT_FILE}"]))
