import pytest
import torch

from gpu_worker.model.responder import Runner
from gpu_worker.model.steering import Steering
from tests.support.tiny_model import build_tiny_model


@pytest.fixture(scope="package")
def ref(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="package")
def runner(ref):
    return Runner.load(ref, torch.float32)


@pytest.fixture
def steering():
    generator = torch.Generator().manual_seed(1)
    shapes = (2, 64), (2, 64, 4), (2, 4, 64)
    return Steering((1, 2), *(0.2 * torch.randn(shape, generator=generator) for shape in shapes))
