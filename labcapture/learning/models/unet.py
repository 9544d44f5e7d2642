"""The network that improves the result of Wiener deconvolution."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 4


class UNet(nn.Module):
    """Corrects an estimate, using the capture too. The correction starts at 0, so training starts from Wiener.

    Its first level takes 2 x 2 pixels as channels, which loses no information and needs a quarter of the work.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(_LEVELS)]
        self.down = nn.ModuleList(_block(a, b) for a, b in itertools.pairwise([8 * channels, *widths]))
        self.up = nn.ModuleList(_block(a + b, b) for a, b in itertools.pairwise(reversed(widths)))
        self.correction = nn.Conv2d(width, 4 * channels, 3, padding=1)
        for parameter in self.correction.parameters():
            nn.init.zeros_(parameter)

    def forward(self, estimate: Tensor, capture: Tensor) -> Tensor:
        height, width = estimate.shape[-2:]
        both = torch.cat([estimate, capture], dim=1) * 4 - 2
        both = functional.pad(both, [0, -width % 2**_LEVELS, 0, -height % 2**_LEVELS], mode="replicate")
        features = functional.pixel_unshuffle(both, 2).contiguous(memory_format=torch.channels_last)
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(functional.avg_pool2d(skips[-1], 2) if skips else features))
        features = skips.pop()
        for block in self.up:
            features = block(torch.cat([functional.interpolate(features, scale_factor=2.0), skips.pop()], dim=1))
        return estimate + functional.pixel_shuffle(self.correction(features), 2)[..., :height, :width].float() / 4


def _block(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layers[0], nn.ReLU(inplace=True), layers[1], nn.ReLU(inplace=True))
