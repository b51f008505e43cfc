from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_worker.model.artifact import Artifact
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.errors import ArtifactError, ModelError
from gpu_worker.protocol.models import ModelRef, resolve_model

MODEL = ModelRef(id="org/model", revision="a" * 40)
VALID = Artifact(MODEL, Steering.zeros([1], 4, 1)).to_bytes()


def test_round_trip_keeps_the_weights_and_the_bytes(steering):
    data = Artifact(MODEL, steering).to_bytes()
    read = Artifact.from_bytes(data, MODEL)
    assert read.steering.layers == (1, 2)
    assert torch.equal(read.steering.b, steering.b.bfloat16())
    assert read.to_bytes() == data


@pytest.mark.parametrize("other", [{"id": "org/other"}, {"revision": "b" * 40}])
def test_one_made_for_another_model_or_revision_is_refused(other):
    with pytest.raises(ArtifactError, match="was made for org/model"):
        Artifact.from_bytes(VALID, MODEL.model_copy(update=other))


def test_a_later_format_is_refused_by_name():
    later = VALID.replace(b'format_version\\": 1', b'format_version\\": 2')
    with pytest.raises(ArtifactError, match="format version 2"):
        Artifact.from_bytes(later, MODEL)


def test_impossible_weights_are_refused(steering):
    for broken in replace(steering, v=steering.v / 0), replace(steering, b=steering.b[:, :2]):
        with pytest.raises(ArtifactError):
            Artifact.from_bytes(Artifact(MODEL, broken).to_bytes(), MODEL)


@settings(derandomize=True, max_examples=50)
@given(st.integers(0, len(VALID) - 1))
def test_a_truncated_file_is_an_artifact_error(length):
    with pytest.raises(ArtifactError):
        Artifact.from_bytes(VALID[:length], MODEL)


def test_a_folder_is_pinned_by_its_weights(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(b"one")
    pinned = resolve_model(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"two")
    with pytest.raises(ModelError, match="holds revision"):
        resolve_model(pinned.id, pinned.revision)
