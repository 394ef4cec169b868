"""Our decoders beside the gguf package's, and our quantizers beside llama-quantize."""

import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from support import BUILD, peer_program

FLOATS = ["F32", "F16", "BF16"]
QUANTIZED = ["Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q6_K"]
ONLY_READ = ["Q4_1", "Q5_1", "Q5_K", "IQ4_NL", "IQ4_XS"]
ROWS, COLUMNS = 256, 512


def convert(direction: str, kind: str, data: np.ndarray) -> np.ndarray:
    command = [BUILD / "tests/formats/blocks_driver", direction, kind]
    done = subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, np.float32 if direction == "decode" else np.uint8)


def dequantize(kind: str, data: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return gguf.dequantize(data.reshape(1, -1), gguf.GGMLQuantizationType[kind]).ravel()


def assert_same_bits(ours: np.ndarray, theirs: np.ndarray) -> None:
    """Random bytes hold NaNs, which must be in the same places, though with any payload."""
    assert np.array_equal(np.isnan(ours), np.isnan(theirs))
    numbers = ~np.isnan(theirs)
    assert numbers.mean() > 0.85
    assert np.array_equal(ours[numbers].view(np.uint32), theirs[numbers].view(np.uint32))


@pytest.mark.parametrize("kind", FLOATS + QUANTIZED + ONLY_READ)
def test_a_decoder_equals_the_gguf_package(kind):
    _, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = 500_001 if kind in FLOATS else 2001
    data = np.random.default_rng(0).integers(256, size=blocks * block_bytes, dtype=np.uint8)
    assert_same_bits(convert("decode", kind, data), dequantize(kind, data))


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_a_float_encoder_equals_the_gguf_package(kind):
    # Every tie of either type, and the floats on both sides of it.
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        theirs = gguf.quantize(values[None], gguf.GGMLQuantizationType[kind]).view(np.uint8)
    assert_same_bits(dequantize(kind, convert("encode", kind, values)), dequantize(kind, theirs))


@pytest.fixture(scope="module")
def weights() -> dict[str, np.ndarray]:
    rng, shape = np.random.default_rng(0), (ROWS, COLUMNS)
    drawn = {
        "blk.0.attn_q.weight": rng.normal(size=shape),
        "blk.0.attn_k.weight": rng.standard_t(3, size=shape),  # heavy tails
        "blk.0.attn_v.weight": rng.normal(size=shape) * rng.lognormal(0, 0.7, COLUMNS),
        "blk.0.ffn_up.weight": rng.normal(size=shape) + rng.normal(0, 3, (ROWS, 1)),  # off centre
        "blk.0.ffn_gate.weight": rng.uniform(-1, 1, shape),
    }
    return {name: (0.02 * values).astype(np.float32) for name, values in drawn.items()}


@pytest.fixture(scope="module")
def source(weights, tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("blocks") / "f32.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_embedding_length(COLUMNS)
    writer.add_feed_forward_length(ROWS)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, values in weights.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def rms_error(kind: str, blocks: np.ndarray, values: np.ndarray) -> float:
    return float(np.sqrt(np.mean((dequantize(kind, blocks) - values.ravel()) ** 2, dtype=float)))


@pytest.mark.parametrize("kind", QUANTIZED)
def test_a_quantizer_is_as_close_as_llama_quantize(kind, weights, source, tmp_path):
    program = peer_program("llama-quantize")
    subprocess.run([program, "--pure", source, tmp_path / "theirs.gguf", kind, "1"], check=True)
    tensors = gguf.GGUFReader(tmp_path / "theirs.gguf").tensors
    assert {t.name: t.tensor_type.name for t in tensors} == dict.fromkeys(weights, kind)
    for tensor in tensors:
        values = weights[tensor.name]
        theirs = rms_error(kind, tensor.data, values)
        ours = rms_error(kind, convert("encode", kind, values), values)
        # A base that llama-quantize made, exported again with no update.
        base = dequantize(kind, tensor.data)
        again = rms_error(kind, convert("encode", kind, base), base)
        print(f"{tensor.name}: {ours / theirs:.4f} of its error, then {again / theirs:.4f}")
        assert ours <= 1.02 * theirs, tensor.name
        assert again <= (0.1 * theirs if kind.endswith("K") else 0), tensor.name
