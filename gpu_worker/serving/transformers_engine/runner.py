"""Running one step of the model."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.steering import rms_norm
from gpu_worker.protocol.errors import ModelError
from gpu_worker.serving.bank import CpuSteeringBank, SteeringBank
from gpu_worker.serving.engine import CPU_CACHE_GIB
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.transformers_engine.attention import PackedStep
from gpu_worker.serving.transformers_engine.blocks import BLOCK_TOKENS, blocks_for
from gpu_worker.serving.transformers_engine.sampling import sample
from gpu_worker.serving.transformers_engine.scheduler import Answer, Step

# Prompt tokens in one step: enough to fill the device, few enough that streams keep flowing.
_PROMPT_TOKENS = {"cpu": 512, "cuda": 2048}
_GPU_CACHE_SHARE = 0.8


class Runner:
    def __init__(self, model: LoadedModel, options: WorkerOptions, context_length: int) -> None:
        if len({parameter.device for parameter in model.network.parameters()}) > 1:
            raise ModelError("This engine needs the model on one device; set CUDA_VISIBLE_DEVICES.")
        self._model = model
        self.step_tokens = options.max_batch + _PROMPT_TOKENS[model.device.type]
        like = model.network.get_input_embeddings().weight
        bank = CpuSteeringBank if model.device.type == "cpu" else SteeringBank
        self.bank = bank(len(model.blocks), options.bank_slots, self.step_tokens, like)
        for layer, block in enumerate(model.blocks):
            block.register_forward_hook(partial(self._steer, layer))
        self.cache = _allocate_cache(model, options.cache_gib, context_length)

    def run(self, step: Step) -> dict[Answer, int | None]:
        """The next token of each answer whose last token ran in this step."""
        # Attention reads whole blocks, and their last owner may have left anything in them.
        self.cache[:, step.new_blocks] = 0
        packed = PackedStep(step, self.cache)
        counts = [step.counts[answer] for answer in packed.answers]
        self.bank.select(np.repeat([answer.generation.slot for answer in packed.answers], counts))
        tokens: list[int] = []
        last_rows = {}
        for answer, count in zip(packed.answers, counts, strict=True):
            tokens += answer.tokens[answer.cached : answer.cached + count]
            if count == answer.pending:
                last_rows[answer] = len(tokens) - 1
        hidden = self._model.network.base_model(
            input_ids=torch.tensor([tokens], device=self._model.device),
            position_ids=packed.positions[None],
            use_cache=False,
            packed_step=packed,
        ).last_hidden_state[0]
        if not last_rows:
            return {}
        logits = self._model.logits(hidden[list(last_rows.values())])
        return dict(zip(last_rows, sample(logits, list(last_rows)), strict=True))

    def _steer(self, layer: int, _block: nn.Module, _inputs: object, hidden: Tensor) -> Tensor:
        if not self.bank.is_active(layer):
            return hidden
        return hidden + self.bank(layer, rms_norm(hidden[0]))


def _allocate_cache(model: LoadedModel, gib: float | None, context_length: int) -> Tensor:
    config, layers = model.network.config, len(model.blocks)
    dim = getattr(config, "head_dim", None) or model.width // config.num_attention_heads
    block = torch.Size([BLOCK_TOKENS, 2, config.num_key_value_heads, dim])
    if gib is None and model.device.type == "cuda":
        size = torch.cuda.mem_get_info(model.device)[0] * _GPU_CACHE_SHARE
    else:
        size = (CPU_CACHE_GIB if gib is None else gib) * 2**30
    blocks = int(size) // (layers * block.numel() * model.network.dtype.itemsize)
    # One conversation of full length must always fit, or it could never finish.
    blocks = max(blocks, blocks_for(context_length))
    return torch.empty(layers, blocks, *block, dtype=model.network.dtype, device=model.device)
