"""Weights files. They are safetensors, so loading one runs no code, and they say what they were trained on."""

from collections.abc import Mapping
from hashlib import file_digest
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn


def save_weights(network: nn.Module, path: Path, provenance: Mapping[str, str]) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in _tensors(network).items()}
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(save(tensors, dict(provenance)))
    partial.replace(path)


def load_weights(network: nn.Module, path: Path) -> dict[str, str]:
    """Fill the network, and return the file's provenance: its `name`, `trained on`, `sha256` and whatever else."""
    tensors = _tensors(network)
    with path.open("rb") as raw:
        try:
            file = safe_open(path, "pt")
        except SafetensorError as error:
            raise ValueError("it is cut short or not safetensors. Give weights that `twin train` wrote") from error
        digest = file_digest(raw, "sha256").hexdigest()
    with file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
            raise ValueError("these weights belong to another network. Give weights that `twin train` wrote")
        for name, tensor in tensors.items():
            if not tensor.copy_(file.get_tensor(name)).isfinite().all():
                raise ValueError("some of these weights are not numbers. Train them again")
        return {"name": path.stem, "trained on": "unknown", **(file.metadata() or {}), "sha256": digest}


def credits_of(provenance: Mapping[str, str]) -> dict[str, str]:
    """What a result records: which weights these are, and what they were trained on."""
    return {key: provenance[key] for key in ("name", "trained on", "sha256")}


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """Each once, whereas `state_dict` repeats a layer that has two names."""
    return {name: tensor.detach() for name, tensor in (*network.named_parameters(), *network.named_buffers())}
