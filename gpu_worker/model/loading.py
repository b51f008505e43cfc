"""Loading a frozen base model onto the best device at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from gpu_worker.model.allocator import keep_freed_memory
from gpu_worker.model.cpu_linear import pack_linear_layers
from gpu_worker.model.rendering import ChatFormat
from gpu_worker.protocol.errors import ModelError
from gpu_worker.protocol.models import ModelRef


@dataclass(frozen=True, eq=False, repr=False)
class LoadedModel:
    ref: ModelRef
    network: Any  # a transformers causal language model
    chat: ChatFormat

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return self.network.base_model.layers

    @property
    def width(self) -> int:
        return self.network.config.hidden_size

    @property
    def context_length(self) -> int:
        return self.network.config.max_position_embeddings

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def stop_tokens(self) -> frozenset[int]:
        return self.chat.stop_tokens(self.network.generation_config.eos_token_id)

    def logits(self, hidden: Tensor) -> Tensor:
        """The output head alone, so that it runs only on the positions that need it."""
        logits = self.network.get_output_embeddings()(hidden).float()
        cap = getattr(self.network.config, "final_logit_softcapping", None)
        return logits if cap is None else torch.tanh(logits / cap) * cap


def best_dtype() -> torch.dtype:
    """bf16 where the hardware multiplies it natively; emulated, it is slower than fp32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def load_chat_format(ref: ModelRef) -> ChatFormat:
    return ChatFormat(AutoTokenizer.from_pretrained(ref.id, revision=ref.revision))


def load_model(
    ref: ModelRef, dtype: torch.dtype | None = None, attention: str | None = None
) -> LoadedModel:
    """`attention` names an implementation registered with transformers."""
    disable_progress_bar()
    if not torch.cuda.is_available():
        keep_freed_memory()
    try:
        network = AutoModelForCausalLM.from_pretrained(
            ref.id,
            revision=ref.revision,
            dtype=dtype or best_dtype(),
            device_map="auto" if torch.cuda.is_available() else "cpu",
            attn_implementation=attention,
            use_safetensors=True,
        )
        chat = load_chat_format(ref)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot load the model {ref.id}: {error}") from error
    return freeze(LoadedModel(ref, network, chat))


def freeze(model: LoadedModel) -> LoadedModel:
    model.network.eval().requires_grad_(False)
    if model.device.type == "cpu" and model.network.dtype == best_dtype() == torch.bfloat16:
        pack_linear_layers(model.network)
    return model
