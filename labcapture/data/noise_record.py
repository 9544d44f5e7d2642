"""What a simulated set or a twin records about a sensor's noise. `optics.noise` has the model."""

from pydantic import Field

from labcapture_hardware.base.settings import Settings


class Noise(Settings):
    """A pixel's variance is `floor + slope * value`, in the images' own units."""

    floor: float = Field(default=0.0, ge=0)
    slope: float = Field(default=0.0, ge=0)
    grain_px: float = Field(default=1.0, ge=1, le=64)  # the camera's pitch; pixels between its samples share noise

    def scaled(self, factor: float) -> "Noise":
        """That of the images after multiplying them by `factor`."""
        return Noise(floor=self.floor * factor**2, slope=self.slope * factor, grain_px=self.grain_px)
