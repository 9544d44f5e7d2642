"""Where an image lies on the mirrors."""

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.devices import DMD_SIZE_PX


def centred_box(shape: tuple[int, ...], mirrors_per_pixel: int) -> tuple[int, int, int, int]:
    """x, y, width and height, in mirrors, of images whose shape ends in (rows, columns)."""
    height, width = (side * mirrors_per_pixel for side in shape[-2:])
    if not (0 < width <= DMD_SIZE_PX[0] and 0 < height <= DMD_SIZE_PX[1]):
        size = f"{shape[-1]} x {shape[-2]} pixels at {mirrors_per_pixel} mirrors per pixel"
        cause = f"An image of {size} does not fit the DMD's {DMD_SIZE_PX[0]} x {DMD_SIZE_PX[1]} mirrors."
        raise InputError(cause, "Use a smaller image or fewer mirrors per pixel.")
    return (DMD_SIZE_PX[0] - width) // 2, (DMD_SIZE_PX[1] - height) // 2, width, height
