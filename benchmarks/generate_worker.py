"""One library's side of generate.py. Each line of input names a task, and gets a line of JSON."""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

CONTEXT = 256
THREADS = len(os.sched_getaffinity(0))
# Requests, and the tokens of each one's prompt and reply.
TASKS = {"prompt": (1, 128, 1), "decode": (1, 16, 96), "batch": (8, 16, 64)}
Prompts = list[list[int]]
# For each request, its tokens and when each came.
Replies = list[list[tuple[int, float]]]


class Devhal:
    def __init__(self, folder: Path, slots: int) -> None:
        from llama_checkpoint import Checkpoint
        from llama_engine import Engine
        from llama_model import Model

        import devhal

        self.loop = asyncio.new_event_loop()
        self.engine = Engine(
            Model(Checkpoint(folder), devhal.cpu(), devhal.float32, CONTEXT), slots
        )
        self.loop.run_until_complete(self.engine.__aenter__())

    def reply(self, prompts: Prompts, most: int) -> Replies:
        async def one(prompt: list[int]) -> list[tuple[int, float]]:
            tokens = self.engine.generate(prompt, most, set())
            return [(token, time.perf_counter()) async for token in tokens]

        async def every() -> Replies:
            return await asyncio.gather(*map(one, prompts))

        return self.loop.run_until_complete(every())


class LlamaCpp:
    """Through its C API, which decodes several sequences in one batch."""

    def __init__(self, file: Path, slots: int, flash: bool) -> None:
        api = self.api = importlib.import_module("llama_cpp")
        self.silence = api.llama_log_callback(lambda *_: None)
        api.llama_log_set(self.silence, None)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(file), api.llama_model_default_params())
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max = CONTEXT * slots, slots
        settings.n_threads = settings.n_threads_batch = THREADS
        settings.flash_attn_type = int(flash)
        self.context = api.llama_init_from_model(model, settings)
        self.batch = api.llama_batch_init(CONTEXT * slots, 0, 1)

    def step(self, tokens: Prompts, first: int) -> list[int]:
        batch, count, ends = self.batch, 0, []
        for sequence, own in enumerate(tokens):
            for place, token in enumerate(own, first):
                batch.token[count], batch.pos[count], batch.logits[count] = token, place, False
                batch.n_seq_id[count], batch.seq_id[count][0] = 1, sequence
                count += 1
            batch.logits[count - 1] = True
            ends.append(count - 1)
        batch.n_tokens = count
        if self.api.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        rows = (self.api.llama_get_logits_ith(self.context, end) for end in ends)
        return [int(np.ctypeslib.as_array(row, (self.vocabulary,)).argmax()) for row in rows]

    def reply(self, prompts: Prompts, most: int) -> Replies:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        replies: Replies = [[] for _ in prompts]
        tokens, place = prompts, 0
        for _ in range(most):
            tokens, place = [[each] for each in self.step(tokens, place)], place + len(tokens[0])
            now = time.perf_counter()
            for reply, (token,) in zip(replies, tokens, strict=True):
                reply.append((token, now))
        return replies


class Transformers:
    def __init__(self, folder: Path, dtype: str) -> None:
        self.torch, library = map(importlib.import_module, ("torch", "transformers"))
        library.logging.disable_progress_bar()
        library.logging.set_verbosity_error()
        warnings.simplefilter("ignore", FutureWarning)
        self.model = library.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)

    def reply(self, prompts: Prompts, most: int) -> Replies:
        replies: Replies = [[] for _ in prompts]
        tokens, cache = self.torch.tensor(prompts), None
        with self.torch.inference_mode():
            for _ in range(most):
                result = self.model(tokens, past_key_values=cache, logits_to_keep=1)
                tokens, cache = result.logits.argmax(-1), result.past_key_values
                now = time.perf_counter()
                for reply, (token,) in zip(replies, tokens.tolist(), strict=True):
                    reply.append((token, now))
        return replies


def write_gguf(folder: Path, file: Path) -> None:
    """The same bfloat16 matrices in llama.cpp's format, with no tokenizer."""
    gguf, torch = map(importlib.import_module, ("gguf", "torch"))
    model = Transformers(folder, "bfloat16").model
    config, writer = model.config, gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for own_name, parameter in model.named_parameters():
        name, weight = names.get_name(own_name, try_suffixes=[".weight"]), parameter.detach()
        if "attn_q" in name or "attn_k" in name:  # It turns neighbours, and not a head's halves.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        if weight.ndim == 1:
            writer.add_tensor(name, weight.float().numpy())
        else:
            raw = weight.view(torch.uint8).numpy()
            writer.add_tensor(name, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def perform(library: Devhal | LlamaCpp | Transformers, task: str) -> dict[str, Any]:
    requests, length, most = TASKS[task]
    prompts = [list(range(1000 + 200 * n, 1000 + 200 * n + length)) for n in range(requests)]
    began = time.perf_counter()
    replies = library.reply(prompts, most)
    count = length
    ended = min(reply[-1][1] for reply in replies)
    if most > 1:  # Only the time in which all requests are decoding.
        began = max(reply[0][1] for reply in replies)
        count = (
            round(sum(began < at <= ended for reply in replies for _, at in reply) / requests)
            * requests
        )
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return {"rate": count / (ended - began), "peak": int(peak) * 1024, "token": replies[0][0][0]}


def main() -> None:
    name, variant, path, slots = sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
    if name == "gguf":
        return write_gguf(path, Path(variant))
    library: Devhal | LlamaCpp | Transformers
    if name == "llama.cpp":
        library = LlamaCpp(path, slots, variant == "flash attention")
    else:
        library = Devhal(path, slots) if name == "devhal" else Transformers(path, variant)
    for line in sys.stdin:
        print(json.dumps(perform(library, line.strip())), flush=True)
    if isinstance(library, Devhal):
        library.loop.run_until_complete(library.engine.__aexit__())
    return None


if __name__ == "__main__":
    main()
