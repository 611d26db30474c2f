"""A seeded Llama checkpoint, and ways to run examples/generate on one."""

import asyncio
import json

import numpy as np
from llama_checkpoint import Checkpoint
from llama_engine import Engine
from llama_model import Model

import devhal

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# No size is a multiple of a vector's lanes.
WIDTH, INNER, HEADS, KV_HEADS, HEAD, WORDS = 44, 50, 4, 2, 10, 61
CONFIG = {
    "model_type": "llama",
    "vocab_size": WORDS,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 2,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "max_position_embeddings": 400,
    "rms_norm_eps": 0.01,
    "tie_word_embeddings": False,
    "rope_theta": 500.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 100,
    },
}


def write_checkpoint(folder, padding=0, **changes):
    """In bfloat16. `padding` shifts the data, and `changes` affect only config.json."""
    parts = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    parts |= {f"self_attn.{name}_proj": (KV_HEADS * HEAD, WIDTH) for name in "kv"}
    parts |= {"self_attn.q_proj": (HEADS * HEAD, WIDTH), "self_attn.o_proj": (WIDTH, HEADS * HEAD)}
    parts |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH)}
    parts |= {"mlp.down_proj": (WIDTH, INNER)}
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in parts.items()}
    shapes |= {
        "model.embed_tokens": (WORDS, WIDTH),
        "lm_head": (WORDS, WIDTH),
        "model.norm": (WIDTH,),
    }
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = random.normal(len(shape) == 1, 0.25, shape).astype(np.float32)
        raw = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    return folder


def load(folder, device, dtype=devhal.float32):
    return Model(Checkpoint(folder), device, dtype, 400)


def prompt(length, seed=0):
    return np.random.default_rng(seed).integers(WORDS, size=length).tolist()


async def reply(engine, tokens, most):
    return [token async for token in engine.generate(tokens, most, set())]


def replies(model, prompts, most, slots=2):
    async def main():
        async with Engine(model, slots) as engine:
            return await asyncio.gather(*(reply(engine, tokens, most) for tokens in prompts))

    return asyncio.run(main())


def logits(model, tokens):
    """Those that follow each token."""
    with model.device:
        cache = model.empty_cache(1)
        cache.commit()
        cache[...] = 0
        rows = devhal.Tensor([[token, 0, place] for place, token in enumerate(tokens)], "int32")
        return model.logits(rows, cache, len(tokens)).asnumpy()
