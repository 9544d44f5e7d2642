"""A still picture with a caption."""

import numpy as np
from PyQt6.QtCore import QRect, QSize, Qt
from PyQt6.QtGui import QImage, QPainter, QPaintEvent
from PyQt6.QtWidgets import QSizePolicy, QWidget

from labcapture_gui import theme
from labcapture_hardware.base.arrays import Array

_CAPTION_PX = 22
_FORMATS = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}


def as_image(pixels: Array) -> QImage:
    levels = pixels if pixels.dtype == np.uint8 else (np.clip(pixels, 0, 1) * 255 + 0.5).astype(np.uint8)
    height, width, channels = np.atleast_3d(levels).shape
    return QImage(levels.tobytes(), width, height, width * channels, _FORMATS[channels]).copy()


class PictureView(QWidget):
    """Scaled to fit. `pixelated` turns smoothing off. `align` is 0 for left and 1 for right."""

    def __init__(self, caption: str = "", pixelated: bool = False, align: float = 0.5) -> None:
        super().__init__()
        self.caption, self._pixelated, self._align = caption, pixelated, align
        self.image = QImage()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(60, 60)

    def sizeHint(self) -> QSize:
        return QSize(200, 200)

    def set(self, pixels: Array | None, caption: str | None = None) -> None:
        """Grey, RGB or RGBA: uint8, or floats from 0 to 1."""
        self.caption = self.caption if caption is None else caption
        self.setAccessibleName(self.caption)
        self.image = QImage() if pixels is None else as_image(pixels)
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        shape = QSize(1, 1) if self.image.isNull() else self.image.size()
        size = shape.scaled(self.width(), self.height() - _CAPTION_PX, Qt.AspectRatioMode.KeepAspectRatio)
        left, top = int((self.width() - size.width()) * self._align), (self.height() - size.height() - _CAPTION_PX) // 2
        box = QRect(left, top, size.width(), size.height())
        with QPainter(self) as painter:
            if self.image.isNull():
                painter.fillRect(box, theme.colour("field"))
            else:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not self._pixelated)
                painter.drawImage(box, self.image)
            painter.setPen(theme.colour("muted"))
            painter.setFont(theme.font(12))
            text = painter.fontMetrics().elidedText(self.caption, Qt.TextElideMode.ElideRight, self.width())
            width = painter.fontMetrics().horizontalAdvance(text)
            left = min(max(box.center().x() - width // 2, 0), self.width() - width)
            painter.drawText(left, box.bottom() + _CAPTION_PX - 5, text)
