"""Text that is shown piece by piece must add up to the text that is decoded at once."""

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from gpu_worker.serving.text import Detokenizer, StopFilter
from tests.support.tiny_model import build_tiny_tokenizer

seeded = settings(derandomize=True, deadline=None, database=None)
BYTE_LEVEL = build_tiny_tokenizer().backend_tokenizer


def sentencepiece_style():
    """As Llama-2's: it spells rare characters as bytes, and drops a text's leading space."""
    pieces = ["▁", "▁a", "b", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer


SENTENCEPIECE = sentencepiece_style()


def pieces_of(tokenizer, tokens):
    detokenizer = Detokenizer(tokenizer)
    return [*map(detokenizer.push, tokens), detokenizer.rest()]


@seeded
@given(st.lists(st.integers(0, BYTE_LEVEL.get_vocab_size() - 1)))
def test_any_tokens_add_up_to_their_decoding(tokens):
    assert "".join(pieces_of(BYTE_LEVEL, tokens)) == BYTE_LEVEL.decode(tokens)


@seeded
@given(st.text("aé你😀 \n"))
def test_no_piece_holds_half_a_character(text):
    pieces = pieces_of(BYTE_LEVEL, BYTE_LEVEL.encode(text).ids)
    assert "".join(pieces) == text


@seeded
@given(st.lists(st.sampled_from(["▁", "▁a", "b", "<s>", "é", "😀"])))
def test_spaces_and_bytes_survive_a_sentencepiece_decoder(words):
    tokens = []
    for word in words:
        known = SENTENCEPIECE.token_to_id(word)
        tokens += [3 + byte for byte in word.encode()] if known is None else [known]
    assert "".join(pieces_of(SENTENCEPIECE, tokens)) == SENTENCEPIECE.decode(tokens)


@seeded
@given(st.lists(st.text("abc", max_size=3)), st.lists(st.text("abc", min_size=1, max_size=4)))
def test_text_ends_before_the_first_stop_that_is_complete(pieces, stops):
    stop_filter, shown, written = StopFilter(stops), "", ""
    for number, piece in enumerate(pieces, start=1):
        written += piece
        shown += stop_filter.push(piece, final=number == len(pieces))
        starts = [written.index(stop) for stop in stops if stop in written]
        assert stop_filter.stopped == bool(starts)
        if starts:
            written = written[: min(starts)]
            break
    assert shown == written
