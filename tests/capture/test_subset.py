import numpy as np

import labcapture.api as lc
from capture_tools import in_blocks


def test_a_captured_subset_keeps_its_columns_pairs_with_its_parent_and_is_exported_with_its_psf(calibrated, photos):
    with lc.open_set(photos) as source:
        rows = [source.rows(n) | {"Smiling": ["1", "-1"][n % 2]} for n in range(len(source))]
        with lc.create_set("whole", rows, source.shape, np.uint8, lc.Provenance()) as images:
            images[:] = source.images
    lc.select_set("whole", "part", limit=6)
    assert lc.capture(in_blocks("fast", 8), "part", "simulated", "run").complete
    lc.process_run("run", "lab")
    with lc.open_set("lab") as lab, lc.open_set("part") as part, lc.open_set("whole") as whole:
        assert lab.columns == part.columns
        assert [whole.ids[n] for n in lc.pair_ids(whole, lab, a_is_source=True)[0]] == part.ids
    lc.export_set("lab", "out")
    with lc.Run("run") as run:
        assert run.calibration.psf.size
        np.testing.assert_array_equal(np.load("out/psf.npy"), run.calibration.psf)
