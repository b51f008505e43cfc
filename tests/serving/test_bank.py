"""Both forms of the bank against the one steering operation."""

import numpy as np
import pytest
import torch

from gpu_worker.model.steering import MAX_RANK, rms_norm, steer
from gpu_worker.serving.bank import UNSTEERED, CpuSteeringBank, SteeringBank
from tests.serving.support import random_steering


@pytest.mark.parametrize("kind", [SteeringBank, CpuSteeringBank])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.01)])
def test_each_token_gets_what_steer_gives_it(kind, dtype, tolerance):
    random, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    bank = kind(layers=3, slots=4, max_tokens=32, like=torch.empty(576, dtype=dtype))
    addresses = [buffer.data_ptr() for buffer in bank.buffers()]
    held = {}
    for seed in range(30):
        slot, rank = int(random.integers(1, 5)), int(random.choice([0, 1, 8, MAX_RANK]))
        layers = tuple(random.permutation(3)[: random.integers(1, 4)].tolist())
        held[slot] = random_steering(seed, rank, layers, width=576)
        bank.write(slot, held[slot])
        slots = random.choice([UNSTEERED, *held], size=random.integers(1, 33))
        bank.select(slots)
        scale = float(random.choice([0, 1e-3, 1, 3e3]))
        hidden = (scale * torch.randn(len(slots), 576, generator=generator)).to(dtype)
        for layer in range(3):
            offsets = bank(layer, rms_norm(hidden))
            assert bank.is_active(layer) or not offsets.any()
            for row, offset, slot in zip(hidden.double(), offsets, slots, strict=True):
                if slot == UNSTEERED or layer not in held[slot].layers:
                    assert not offset.any()
                    continue
                own = held[slot].to("cpu", torch.float64)
                i = own.layers.index(layer)
                expected = steer(row[None], own.v[i], own.a[i], own.b[i])[0] - row
                assert (offset - expected).norm() <= 3 * tolerance * expected.norm()
    assert [buffer.data_ptr() for buffer in bank.buffers()] == addresses


def test_one_traced_graph_serves_every_mix_of_artifacts():
    graphs = []
    bank = SteeringBank(layers=4, slots=2, max_tokens=4, like=torch.empty(64))
    traced = torch.compile(bank, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    hidden = torch.randn(4, 64)
    for seed, slots in enumerate([[0, 0, 0, 0], [1, 0, 1, 1], [2, 1, 0, 2]]):
        bank.write(max(1, seed), random_steering(seed, rank=seed))
        bank.select(np.array(slots))
        assert torch.equal(traced(1, hidden), bank(1, hidden))
    assert len(graphs) == 1
