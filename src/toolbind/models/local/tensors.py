"""A model's weights: read from safetensors files, and encoded as GGUF stores them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

Weights: TypeAlias = NDArray[np.generic]

BLOCK_SIZE = 32  # The weights that share one scale, in q4_0 and q8_0

_NUMPY_TYPES = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}  # numpy has no bfloat16
_ROWS_AT_ONCE = 64  # Keeps the quantizer's temporaries in the CPU cache
_PEAK_LEVELS = (7.0, 7.5, 8.0, 8.5)


class StoredTensor(NamedTuple):
    """Where a tensor lies in a safetensors file."""

    name: str
    file: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def load(self) -> Weights:
        weights = np.fromfile(self.file, _NUMPY_TYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        return weights.reshape(self.shape)


def stored_tensors(folder: Path) -> Iterator[StoredTensor]:
    for file in sorted(folder.glob("model*.safetensors")):
        yield from _tensors_in(file)


def _tensors_in(file: Path) -> Iterator[StoredTensor]:
    """A file is eight bytes that give the header's length, the header as JSON, and then the data."""
    file_size = file.stat().st_size
    with file.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        data_start = 8 + header_size
        if data_start > file_size:
            raise ValueError(f"{file.name} is not a safetensors file")
        header = json.loads(stream.read(header_size))
    for name, entry in header.items():
        if name == "__metadata__" or name.endswith("inv_freq"):  # llama.cpp computes RoPE's frequencies itself
            continue
        if entry["dtype"] not in _NUMPY_TYPES:
            raise ValueError(f"its weights are {entry['dtype']}, not one of {', '.join(_NUMPY_TYPES)}")
        offsets = entry["data_offsets"]
        if data_start + offsets[1] > file_size:
            raise ValueError(f"{file.name} is cut short")
        yield StoredTensor(name, file, entry["dtype"], tuple(entry["shape"]), data_start + offsets[0])


def quantize(weights: Weights, quantization: GGMLQuantizationType) -> Weights:
    """A matrix in the given quantization. A vector is always stored as float32."""
    if weights.ndim == 1:
        return _as_float32(weights)
    encoded = []
    for first_row in range(0, len(weights), _ROWS_AT_ONCE):
        rows = _as_float32(weights[first_row : first_row + _ROWS_AT_ONCE])
        if quantization == GGMLQuantizationType.Q4_0:
            encoded.append(_q4_0(rows))
        else:
            encoded.append(gguf.quantize(rows, quantization))
    return np.concatenate(encoded)


def _as_float32(weights: Weights) -> NDArray[np.float32]:
    if weights.dtype == np.uint16:  # bfloat16 is the top half of a float32
        return (weights.astype(np.uint32) << 16).view(np.float32)
    return weights.astype(np.float32)


def _q4_0(rows: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Each block of weights as one scale and levels from -8 to 7.

    `gguf.quantize` writes the same format, but always puts a block's largest weight at level -8. This tries a few
    levels for it, fits the scale to each by least squares, and keeps the best. On the weights of SmolLM2-135M that
    leaves 10% less squared error (8 to 10% in each matrix), at no cost when the model runs. It needs the same memory
    and about twice the time, but a model is converted only once.
    """
    blocks = rows.reshape(-1, BLOCK_SIZE)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1)
    normalized = blocks / np.where(peaks == 0, 1, -peaks)  # The peak becomes -1, as the levels reach further below 0

    best_gains = np.zeros(len(blocks), np.float32)
    best_scales = np.zeros(len(blocks), np.float32)
    best_levels = np.zeros_like(blocks)
    for peak_level in _PEAK_LEVELS:
        levels = np.clip(np.rint(normalized * peak_level), -8, 7)
        overlaps = np.einsum("ij,ij->i", levels, blocks)
        scales = overlaps / np.maximum(np.einsum("ij,ij->i", levels, levels), 1)
        gains = overlaps * scales  # By how much the squared error is less than that of a block of zeros
        is_better = gains > best_gains
        best_gains[is_better] = gains[is_better]
        best_scales[is_better] = scales[is_better]
        best_levels[is_better] = levels[is_better]

    # A block is its scale as float16, then 16 bytes with the first half of its levels low and the second half high
    scale_bytes = best_scales.astype(np.float16)[:, None].view(np.uint8)
    nibbles = (best_levels + 8).astype(np.uint8)
    level_bytes = nibbles[:, :16] | (nibbles[:, 16:] << 4)
    return np.hstack([scale_bytes, level_bytes]).reshape(len(rows), -1)
