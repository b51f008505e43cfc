"""Random-weight models of real shapes, made without a network. They are good for timing only."""

import os
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoModelForCausalLM,
    BertConfig,
    BertModel,
    LlamaConfig,
    PreTrainedTokenizerFast,
)

SHAPES = {
    # vocabulary, width, feed-forward width, layers, heads, key-value heads
    "llama-3-8b": (128256, 4096, 14336, 32, 32, 8),
    "tiny": (2048, 64, 128, 4, 2, 1),
}
_CONTROL = ["<|start|>", "<|end|>"]
_TEMPLATE = (
    "{% for m in messages %}<|start|> {{ m.role }} {{ m.content }} <|end|>{% endfor %}"
    "<|start|> assistant"
)


def save_random_llama(folder: Path, shape: str) -> str:
    vocabulary, width, feed_forward, layers, heads, key_value_heads = SHAPES[shape]
    tokenizer = _word_tokenizer(vocabulary)
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=feed_forward,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_value_heads,
        max_position_embeddings=8192,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    torch.cuda.empty_cache()
    tokenizer.save_pretrained(folder)
    return str(folder)


def use_random_similarity_model(folder: Path) -> None:
    """In place of all-MiniLM-L6-v2, and of its shape."""
    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    BertModel(config).save_pretrained(folder)
    _word_tokenizer(config.vocab_size).save_pretrained(folder)
    os.environ["SYSVEC_SIMILARITY_MODEL"] = str(folder)


def _word_tokenizer(size: int) -> PreTrainedTokenizerFast:
    """One token a word, and a word for every token, so that generated text keeps its length."""
    made_up = map("".join, product(ascii_lowercase, repeat=4))
    words = ["unknown", *_CONTROL, *islice(made_up, size - 1 - len(_CONTROL))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(_CONTROL)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=_TEMPLATE,
    )
