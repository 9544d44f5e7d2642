"""The type of a calibration's arrays. They are left out of its YAML and stored beside it, each under its path."""

from typing import Annotated

import numpy as np
from pydantic import Field, PlainValidator

from labcapture_hardware.base.arrays import Array

Stored = Annotated[Array, PlainValidator(np.asarray), Field(exclude=True, repr=False)]
