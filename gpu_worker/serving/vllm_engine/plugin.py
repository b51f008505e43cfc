"""The part that runs inside vLLM's model process, named to it as `worker_cls`."""

from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from vllm._custom_ops import fused_add_rms_norm
from vllm.config import CompilationMode
from vllm.platforms import current_platform

from gpu_worker.model.steering import NORM_EPSILON, Steering, rms_norm
from gpu_worker.serving.bank import UNSTEERED, CpuSteeringBank, SteeringBank

if current_platform.is_cpu():
    from vllm.v1.worker.cpu_worker import CPUWorker as Worker
else:
    from vllm.v1.worker.gpu_worker import Worker


class SteeredBlock(nn.Module):
    """A vLLM block returns its output as two terms, which the next norm adds. So does this."""

    def __init__(self, block: nn.Module, bank: SteeringBank, layer: int) -> None:
        super().__init__()
        self.block, self.bank, self.layer = block, bank, layer

    def forward(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        update, residual = self.block(*args, **kwargs)
        hidden = update + residual
        return self.bank(self.layer, rms_norm(hidden)), hidden


class CpuSteeredBlock(SteeredBlock):
    """With no compiler to fuse the sum and the norm, vLLM's kernel does both in place."""

    def __init__(self, block: nn.Module, bank: SteeringBank, layer: int) -> None:
        super().__init__(block, bank, layer)
        self._ones = bank.up.new_ones(bank.up.shape[-1])

    def forward(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        update, residual = self.block(*args, **kwargs)
        if not self.bank.is_active(self.layer):
            return update, residual
        fused_add_rms_norm(update, residual, self._ones, NORM_EPSILON)
        return self.bank(self.layer, update), residual


class SteeringWorker(Worker):
    def load_model(self, **options: Any) -> None:
        super().load_model(**options)
        runner, config = self.model_runner, self.vllm_config
        decoder = runner.get_model().model
        bank_class, block_class = SteeringBank, SteeredBlock
        if current_platform.is_cpu() and config.compilation_config.mode == CompilationMode.NONE:
            bank_class, block_class = CpuSteeringBank, CpuSteeredBlock
        self.bank = bank_class(
            layers=len(decoder.layers),
            slots=config.additional_config["bank_slots"],
            max_tokens=runner.max_num_tokens,
            like=decoder.norm.weight.detach(),
        )
        for layer, block in enumerate(decoder.layers):
            decoder.layers[layer] = block_class(block, self.bank, layer)
        self._prepare_stock_inputs = runner._prepare_inputs
        runner._prepare_inputs = self._prepare_inputs

    @torch.no_grad()
    def write_slot(self, slot: int, layers: list[int], weights: bytes) -> None:
        self.bank.write(slot, Steering(tuple(layers), **safetensors.torch.load(weights)))

    def _prepare_inputs(self, scheduled: Any, token_counts: NDArray[np.int32]) -> Any:
        """Called once the batch's order is final, and outside any CUDA graph."""
        runner = self.model_runner
        requests = (runner.requests[request_id] for request_id in runner.input_batch.req_ids)
        # vLLM's own warm-up requests name no slot.
        slots = [(r.sampling_params.extra_args or {}).get("slot", UNSTEERED) for r in requests]
        self.bank.select(np.repeat(slots, token_counts))
        return self._prepare_stock_inputs(scheduled, token_counts)
