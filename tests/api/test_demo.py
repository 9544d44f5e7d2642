from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc


def test_the_demo_never_replaces_a_users_own_source():
    with lc.create_set("source", [{"id": "mine"}], (16, 16), np.uint8, lc.Provenance()) as images:
        images[:] = 7
    with pytest.raises(lc.InputError, match="not those of a demo"):
        lc.run_demo(Path(), overwrite=True)
    assert lc.open_set("source").ids == ["mine"]
