"""`labcapture dataset`: make a source set, a subset or a video."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import Out, Overwrite, Seed

Set = Annotated[Path, typer.Argument(metavar="SET", help="An image set, or a folder of images.")]
Size = Annotated[int, typer.Option("--size", help="Width and height of the images, in pixels.")]
Color = Annotated[bool, typer.Option("--color", help="Keep RGB. Default: grey, the plain mean of the channels.")]
Resplit = Annotated[bool, typer.Option("--resplit", help="Assign new splits. Default: keep the source's own, if any.")]


def coco(
    root: Annotated[Path, typer.Argument(help="COCO's folder, an annotation tool's export, or one JSON file.")],
    out: Out,
    size: Size = 256,
    min_box: Annotated[int, typer.Option(min=0, help="Keep boxes wider and taller than this, in pixels.")] = 256,
    color: Color = False,
    seed: Seed = 0,
    resplit: Resplit = False,
    boxes_on: Annotated[
        Literal["upright", "stored"] | None,
        typer.Option(help="Where boxes lie on photographs with an EXIF rotation, if their size does not show it."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Crop COCO's large objects, as the paper does."""
    with lc.terminal() as progress:
        summary = lc.build_coco_set(
            root,
            out,
            size_px=size,
            min_box_px=min_box,
            color=color,
            seed=seed,
            resplit=resplit,
            boxes_on=boxes_on,
            overwrite=overwrite,
            progress=progress,
        )
    print(summary)


def folder(
    images: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of images. Sub-folders are splits or labels.")
    ],
    out: Out,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="TABLE", help="A table of file names and labels, such as CelebA's lists. Repeatable."),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that is the set's label, and balances its splits.")
    ] = None,
    size: Size = 256,
    color: Color = False,
    bits: Annotated[
        int | None, typer.Option(help="Bits used in 16-bit files. Default: 12 if no pixel is over 4095, else 16.")
    ] = None,
    seed: Seed = 0,
    resplit: Resplit = False,
    overwrite: Overwrite = False,
) -> None:
    """Resize and split a folder of images."""
    with lc.terminal() as progress:
        summary = lc.build_folder_set(
            images,
            out,
            labels=labels or (),
            label_column=label_column,
            size_px=size,
            color=color,
            bits=bits,
            seed=seed,
            resplit=resplit,
            overwrite=overwrite,
            progress=progress,
        )
    print(summary)


def sample(
    out: Out,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Number of images.")] = 120,
    size: Size = 256,
    color: Color = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Crop the photographs that come with scikit-image, for a first test with no download."""
    with lc.terminal() as progress:
        summary = lc.build_sample_set(
            out, count, seed, size_px=size, color=color, overwrite=overwrite, progress=progress
        )
    print(summary)


def select(
    dataset: Set,
    out: Out,
    split: Annotated[list[str] | None, typer.Option(metavar="NAME", help="train, val or test. Repeatable.")] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="[COLUMN=]VALUE", help="Repeatable. An image needs one value of each column named."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Draw this many images, keeping the shares of splits and labels.")
    ] = None,
    equal: Annotated[bool, typer.Option("--equal", help="Draw as many of each label, as far as they last.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Copy some images of a set, by split, label or count. Later steps accept them beside the whole set."""
    with lc.terminal() as progress:
        summary = lc.select_set(
            dataset,
            out,
            split=split or (),
            label=label or (),
            limit=limit,
            equal=equal,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    print(summary)


def video(
    dataset: Set,
    out: Annotated[Path, typer.Option("--out", help="FILE.mkv or FILE.avi.")],
    fps: Annotated[float, typer.Option(help="Images per second.")] = 5.0,
    mirrors_per_pixel: Annotated[int | None, typer.Option(min=1, help="Default: as many as fit.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a set as a lossless 1920 x 1080 video, to show on the DMD with a media player."""
    with lc.terminal() as progress:
        table = lc.write_video(
            dataset, out, rate_hz=fps, mirrors_per_pixel=mirrors_per_pixel, overwrite=overwrite, progress=progress
        )
    print(f"Wrote {out}; every frame reads back exactly. {table} gives each frame's id.")
