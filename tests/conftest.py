import numpy as np
import pytest
from hypothesis import settings

from batchmix_kernels.compiler.jit import Kernel

from .guards import guarded_call

Kernel.__call__ = guarded_call
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def random():
    return np.random.default_rng(2003)
