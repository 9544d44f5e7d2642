import pytest

from labcapture.bench import load_bench


@pytest.fixture(scope="session")
def bench_file():
    """The shipped simulated bench with other simulated settings, and with the changes in `file` to its bench file."""

    def make(file=None, **simulated):
        config = load_bench("simulated").with_simulated(**simulated)
        return type(config).model_validate(config.model_dump() | (file or {}))

    return make
