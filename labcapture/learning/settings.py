"""The settings of the trainings. This module needs no torch, so the window can build its forms from it."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from labcapture.optics.noise import SensorSettings as SensorSettings
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings, read_settings

S = TypeVar("S", bound=Settings)

Task = Literal["person", "attacker"]
Precision = Literal["auto", "float32"]


class Schedule(Settings):
    """Settings of every training. The learning rate rises for a tenth of the steps, then falls as a cosine."""

    epochs: int = Field(default=5, ge=0, le=10_000, description="Passes over the training split.")
    batch_size: int = Field(default=32, ge=1, le=65_536, description="Images per step, summed over all processes.")
    learning_rate: float = Field(default=1e-4, gt=0, le=1, description="Peak learning rate of the AdamW optimiser.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed for weights, order, augmentation and noise.")
    precision: Precision = Field(default="auto", description="'auto' uses bfloat16 if the processor supports it.")


class Classification(Schedule):
    """Settings of every training that has a classifier."""

    task_class: str = Field(default="person", description="The class that the task detects.")
    task_column: str = Field(default="label", description="The manifest's column that holds the task class.")
    attacker_column: str = Field(default="label", description="The manifest's column that the attacker predicts.")
    backbone: str = Field(default="resnet50", description="The network: a timm model name, or 'tiny' (no download).")
    weights: str = Field(default="imagenet", description="Start from 'imagenet', 'random' or a .safetensors file.")
    input_px: int | None = Field(default=None, ge=16, le=4096, description="Image size for the backbone.")
    frozen_stages: int = Field(default=0, ge=0, description="Backbone stages that are not trained; 1 is the stem.")
    class_weights: bool = Field(default=True, description="Give rare classes more weight in the loss.")
    augment: bool = Field(default=True, description="Apply random changes, such as shifts, to the training images.")


class ClassifierSettings(Classification):
    """Settings for `train_classifier`."""

    task: Task = Field(default="person", description="'person' detects the task class; 'attacker' all classes.")


class LossWeights(Settings):
    """The weights λ of the co-design loss (Eq. S19). The defaults are the paper's."""

    ssim: float = Field(default=0.7, ge=0)
    task: float = Field(default=0.2, ge=0)
    attacker: float = Field(default=0.1, ge=0)
    perceptual: float = Field(default=0.1, ge=0)
    frequency: float = Field(default=0.01, ge=0)
    task_perceptual: float = Field(default=0.1, ge=0)
    task_frequency: float = Field(default=0.01, ge=0)
    recoverable: float = Field(default=0.0, ge=0)  # the audit's measure, which the paper does not have


class Codesign(Schedule):
    """Settings that co-design has in addition to those of its two classifiers."""

    epochs: int = Field(default=20, ge=1, le=10_000, description="Passes over the training split.")
    optics_learning_rate: float = Field(default=3e-3, gt=0, le=1, description="Peak step of each term, in radians.")
    start_rad: float = Field(default=0.01, gt=0, le=3, description="RMS of the random initial coefficients.")
    loss_weights: LossWeights = Field(default=LossWeights(), description="The weights of Eq. S19.")
    cap_attacker: bool = Field(default=True, description="For the optics, cap the attacker's loss at chance level.")
    fft_norm: Literal["ortho", "none"] = Field(default="ortho", description="'none' scales Eq. S18 by the area.")
    min_light: float = Field(default=0.1, ge=0, le=1, description="Fraction of the light that must reach the frame.")
    phase_error_rad: float = Field(default=0.0, ge=0, le=1, description="RMS error of fabrication, new in each step.")


class CodesignSettings(Codesign, Classification):
    """Settings for `train_codesign`."""

    baseline_epochs: int = Field(default=5, ge=0, le=10_000, description="Epochs for a missing baseline model.")
    sensor: SensorSettings = Field(default=SensorSettings(), description="The camera's noise.")


class ReconstructSettings(Schedule):
    """Settings for `train_reconstruction`."""

    epochs: int = Field(default=20, ge=0, le=10_000, description="Passes over the training split. 0: Wiener only.")
    batch_size: int = Field(default=16, ge=1, le=65_536, description="Images per step, summed over all processes.")
    learning_rate: float = Field(default=1e-3, gt=0, le=1, description="Peak learning rate of the AdamW optimiser.")
    width: int = Field(default=32, ge=4, le=256, description="Channels in the U-Net's first level.")


def with_options(kind: type[S], file: Path | None, **options: object) -> S:
    """The settings in `file`, or the defaults, overridden by each option that is not None."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return kind(**{**dict(read_settings(file, kind) if file else kind()), **given})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).replace('_', '-')} is {fault['input']}. {fault['msg']}.") from None
