"""Image backbones from timm, with ImageNet weights or the user's own. timm takes seconds to import, so that waits."""

from pathlib import Path
from typing import Any

from torch import nn

from labcapture.learning.models.weights import load_tensors
from labcapture_hardware.base.errors import InputError, LabError

TINY = "tiny"


def create_backbone(name: str, weights: str, size_px: int) -> Any:
    """A timm model with no classifier. `weights` is `imagenet`, `random` or a safetensors file."""
    import timm

    if name != TINY and not timm.is_model(name):
        raise InputError(f"timm has no backbone named {name!r}.", "Try resnet18, resnet50 or convnext_tiny.")
    backbone = _tiny() if name == TINY else _from_timm(name, weights == "imagenet", size_px)
    if weights not in ("imagenet", "random"):
        _load_weights(backbone, name, Path(weights))
    return backbone


def starts_random(name: str, weights: str) -> bool:
    return weights == "random" or (name == TINY and weights == "imagenet")


def freeze_stages(backbone: Any, stages: int) -> None:
    from timm.models import group_parameters

    groups = group_parameters(backbone, backbone.group_matcher(coarse=True), return_values=True)
    for stage, parameters in groups.items():
        for parameter in parameters:
            parameter.requires_grad_(stage >= stages)


def _tiny() -> nn.Module:
    """A very narrow ResNet, for which no weights are published."""
    import timm
    from timm.models.resnet import BasicBlock

    shape: dict[str, Any] = {"layers": (1, 1, 1, 1), "channels": (16, 24, 32, 64), "stem_width": 8, "stem_type": "deep"}
    return timm.create_model("test_resnet", num_classes=0, block=BasicBlock, **shape)


def _from_timm(name: str, pretrained: bool, size_px: int) -> nn.Module:
    import timm

    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=True)
    except RuntimeError as error:
        raise InputError(f"timm has no backbone named {name!r}: {error}") from error
    if pretrained and not (config and config.hf_hub_id):
        raise InputError(
            f"timm publishes no weights for {name}.", "Use a weights file, or random weights.", "--weights"
        )
    options: dict[str, Any] = {"img_size": size_px} if config and config.fixed_input_size else {}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except (OSError, RuntimeError) as error:
        if not pretrained:
            raise InputError(f"timm cannot build {name} for images of {size_px} px: {error}") from error
        repository = config.hf_hub_id if config else name
        cause = f"The ImageNet weights of {name} are not on this computer, and could not be downloaded."
        remedy = f"Connect to the internet, or use model.safetensors of {repository} on Hugging Face as the weights."
        raise LabError(cause, remedy, "--weights") from error


def _load_weights(backbone: nn.Module, name: str, path: Path) -> None:
    tensors, metadata = load_tensors(path)
    if "classifier" in metadata:
        raise InputError(f"{path} is a trained classifier, not a backbone.", "Fine-tune it instead.", "--start-from")
    wanted, advice = backbone.state_dict(), ("Choose the backbone that these weights belong to.", "--backbone")
    for key, tensor in wanted.items():
        if not key.endswith("num_batches_tracked") and (key not in tensors or tensors[key].shape != tensor.shape):
            raise InputError(f"{path} does not fit {name}: it has no `{key}` of shape {tuple(tensor.shape)}.", *advice)
    # Extra keys matter too: every key of a ResNet-18 is also in a ResNet-34's file.
    classifier = getattr(backbone, "pretrained_cfg", {}).get("classifier") or "fc"
    if extra := [key for key in tensors if key not in wanted and not key.startswith(classifier)]:
        raise InputError(f"{path} does not fit {name}, which has no `{extra[0]}`.", *advice)
    backbone.load_state_dict(tensors, strict=False)
