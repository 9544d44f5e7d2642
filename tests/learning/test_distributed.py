import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import torch

from labcapture.learning.models.weights import load_tensors
from labcapture.optics.simulate import simulate_set
from learning import distributed_steps


def test_two_processes_give_the_update_that_one_gives(toy_set, baselines, tmp_path):
    np.save(tmp_path / "psf.npy", np.tri(5))
    simulate_set(toy_set, tmp_path / "blurred", psf=tmp_path / "psf.npy")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    script = [distributed_steps.__file__, toy_set.parent, tmp_path / "two"]
    launches = [(["-m", *launch, *script], {})]
    if sys.platform == "win32":  # torchrun needs libuv, so the processes are started as the manual says for Windows
        group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        launches = [(script, group | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    env = os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""}
    with ExitStack() as stack:
        started = [
            stack.enter_context(subprocess.Popen([sys.executable, *args], env=env | more)) for args, more in launches
        ]
        alone = distributed_steps.train_all(toy_set.parent, tmp_path / "one")
    assert not any(process.returncode for process in started)
    first, second = (load_tensors(tmp_path / f"two/rank{rank}.safetensors")[0] for rank in (0, 1))
    models = [name.removesuffix(" end") for name in alone if name.endswith(" end")]
    assert len(models) == 5
    for model in models:
        start, gradient, end = (alone[f"{model} {part}"].cpu() for part in ("start", "gradient", "end"))
        assert torch.equal(first[f"{model} end"], second[f"{model} end"])
        assert (first[f"{model} gradient"] - gradient).norm() < 1e-3 * gradient.norm(), model
        assert (first[f"{model} end"] - end).norm() < 0.02 * (end - start).norm(), model
    assert sorted(path.name for path in (tmp_path / "two").iterdir() if path.is_dir()) == [
        "classifier",
        "codesign",
        "reconstruct",
    ]
