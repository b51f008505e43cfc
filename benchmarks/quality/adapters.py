"""The paper's baselines from peft, fitted to a job's own examples with the supervised loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from torch import nn
from transformers import AutoModelForCausalLM

from gpu_worker.model.attention import PACKED_ATTENTION
from gpu_worker.model.loading import LoadedModel, freeze
from gpu_worker.model.rendering import ChatFormat, Message, system
from gpu_worker.model.responder import Responder, Runner, common_start
from gpu_worker.model.steering import Steering
from gpu_worker.training.batches import whole_pass
from gpu_worker.training.drills import distillation_loss, make_drills
from gpu_worker.training.examples import Example
from gpu_worker.training.fit import Recipe, fit, warm_then_falling

# Changes a model in place. Returns it, as it then renders chats, and the parameters to train.
Adapter = Callable[[LoadedModel, str], tuple[LoadedModel, list[nn.Parameter]]]


def lora(model: LoadedModel, _prompt: str) -> tuple[LoadedModel, list[nn.Parameter]]:
    adapted = get_peft_model(model.network, LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
    return model, [weight for weight in adapted.parameters() if weight.requires_grad]


def soft_prompt(model: LoadedModel, prompt: str) -> tuple[LoadedModel, list[nn.Parameter]]:
    """As long as the text prompt and in its place, but starting from random words."""
    chat = _WithPrompt(model.chat, prompt)
    start = common_start(chat.opening([], steered=True), model.chat.opening([], steered=True))
    length = len(chat.encode(prompt))
    config = PromptTuningConfig(
        task_type="CAUSAL_LM", num_virtual_tokens=length, prompt_tuning_init="SAMPLE_VOCAB"
    )
    adapted = get_peft_model(freeze(model).network, config)

    def substitute(module: Any, arguments: tuple, given: dict[str, Any]) -> tuple[tuple, dict]:
        words = module.get_input_embeddings()(given.pop("input_ids"))
        places = given["position_ids"] - start
        soft = adapted.get_prompt(1)[0, places.clamp(0, length - 1)].to(words)
        inside = ((places >= 0) & (places < length))[..., None]
        return arguments, given | {"inputs_embeds": torch.where(inside, soft, words)}

    model.network.base_model.register_forward_pre_hook(substitute, with_kwargs=True)
    return replace(model, chat=chat), list(adapted.prompt_encoder.parameters())


class _WithPrompt(ChatFormat):
    def __init__(self, plain: ChatFormat, prompt: str) -> None:
        super().__init__(plain.tokenizer)
        self._lead = system(prompt)

    def _prepare(self, messages: Sequence[Message], steered: bool) -> list[Message]:
        return super()._prepare([self._lead, *messages], steered)


def fine_tuned(
    runner: Runner,
    adapter: Adapter,
    prompt: str,
    examples: Sequence[Example],
    rate: float,
    passes: int,
) -> Responder:
    """Each pass has the batches, and so the work, of `distill`'s first round."""
    torch.manual_seed(0)
    base = runner.model
    network = AutoModelForCausalLM.from_pretrained(
        base.ref.id,
        revision=base.ref.revision,
        dtype=base.network.dtype,
        device_map=base.device,
        attn_implementation=PACKED_ATTENTION,
    )
    model, weights = adapter(replace(base, network=network), prompt)
    runner, unsteered = replace(runner, model=model), Steering.zeros([], model.width)
    random, written = Random(0), [_written_tokens_only(example) for example in examples]
    batches = [batch for _ in range(passes) for batch in whole_pass(written, random)]
    recipe = Recipe(
        steering=lambda: unsteered,
        optimizer=torch.optim.AdamW(weights, lr=rate, weight_decay=0.0),
        steps=len(batches),
        rate=warm_then_falling(len(batches)),
        batch=lambda step: make_drills(model, batches[step], random),
        loss=distillation_loss,
    )
    list(fit(runner, recipe))
    return Responder(runner, steering=unsteered)


def _written_tokens_only(example: Example) -> Example:
    """With all of the teacher's probability on one token, KL is the supervised loss."""
    tokens = torch.tensor(example.answer.tokens)[:, None]
    answer = replace(example.answer, top_tokens=tokens, top_probabilities=torch.ones(tokens.shape))
    return replace(example, answer=answer)
