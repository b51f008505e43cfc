"""The artifact format: a safetensors file that says which model it steers."""

import json
from dataclasses import dataclass

import safetensors.torch
import torch
from safetensors import SafetensorError

from gpu_worker.model.steering import MAX_RANK, Steering
from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.protocol.models import ModelRef

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Artifact:
    base_model: ModelRef
    steering: Steering

    def to_bytes(self) -> bytes:
        steering = self.steering.to("cpu", torch.bfloat16)
        tensors = {
            "layers": torch.tensor(steering.layers),
            "v": steering.v,
            "A": steering.a,
            "B": steering.b,
        }
        about = {
            "format_version": FORMAT_VERSION,
            "base_model": self.base_model.id,
            "revision": self.base_model.revision,
        }
        # One key, as safetensors writes several in any order and the bytes are the address.
        return safetensors.torch.save(
            {name: tensor.detach().contiguous() for name, tensor in tensors.items()},
            metadata={"sysvec": json.dumps(about)},
        )

    @classmethod
    def from_bytes(cls, data: bytes, base_model: ModelRef) -> "Artifact":
        """Read an artifact, refusing one that was not made for `base_model`."""
        try:
            tensors = safetensors.torch.load(data)
            about = json.loads(read_metadata(data)["sysvec"])
            if about["format_version"] != FORMAT_VERSION:
                raise ArtifactError(
                    f"The artifact has format version {about['format_version']}; "
                    f"this release reads version {FORMAT_VERSION}."
                )
            made_for = ModelRef(id=about["base_model"], revision=about["revision"])
            layers = tuple(tensors["layers"].tolist())
            steering = Steering(layers, tensors["v"], tensors["A"], tensors["B"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ArtifactError("The artifact is corrupt or is not a SysVec artifact.") from error
        if made_for != base_model:
            raise ArtifactError(
                f"The artifact was made for {made_for.id} at revision {made_for.revision}, "
                f"not for {base_model.id} at revision {base_model.revision}."
            )
        _check_weights(steering)
        return cls(made_for, steering)


def read_metadata(data: bytes) -> dict[str, str]:
    """A safetensors file's metadata, which the library reads only from a path."""
    header_size = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + header_size])["__metadata__"]


def _check_weights(steering: Steering) -> None:
    weights = steering.v, steering.a, steering.b
    count, width, rank = len(set(steering.layers)), steering.v.shape[-1], steering.rank
    expected = [(count, width), (count, width, rank), (count, rank, width)]
    if [tuple(weight.shape) for weight in weights] != expected or rank > MAX_RANK:
        raise ArtifactError("The artifact's tensors have impossible shapes.")
    if not all(weight.isfinite().all() for weight in weights):
        raise ArtifactError("The artifact holds values that are not finite.")
