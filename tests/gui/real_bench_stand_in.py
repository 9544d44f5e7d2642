"""For the window's worker processes: a simulated bench that passes for the real one in `bench.yaml`."""

from dataclasses import replace

import labcapture.api as lc
from labcapture.app.controller import BenchController


class Controller(BenchController):
    def connect(self, progress, path, realtime):
        real = lc.load_bench(path)
        connection = super().connect(progress, real.with_simulated(), realtime=False)
        self._connected = replace(self.bench, config=real)
        return replace(connection, config=real)


def train(progress, training, out):
    """In place of the study's training."""
    with lc.open_set(out / "sets" / "lab") as captured:
        return {"device": f"{len(captured)} images of {captured.provenance.sample}"}
