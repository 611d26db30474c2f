"""What a Llama model needs besides matrix products, for any device.

A step takes rows of three integers: a token, the cache slot of its request, and its position.
`T` is the dtype of the activations, and `W` that of a weight. The sums are float32.
"""

from __future__ import annotations

from llama_checkpoint import Config

from devhal import Kernel

# A slot of the cache grows by a block of positions at a time. A block has the shape
# (layer, key-value head, 2, BLOCK * head_dim): keys by position, and then values by element, so
# that both of attention's sums run along memory.
BLOCK = 64


class Kernels:
    """Each has a group for each row, unless it says otherwise."""

    def __init__(self, config: Config, blocks: int) -> None:
        header = f"""
        #define WIDTH {config.hidden_size}
        #define HEADS {config.num_attention_heads}
        #define KV_HEADS {config.num_key_value_heads}
        #define HEAD {config.head_dim}
        #define PAIRS (HEAD / 2)
        #define BLOCK {BLOCK}
        #define VOCABULARY {config.vocab_size}
        #define EPSILON ((float){config.rms_norm_eps})
        int64 keys_at(int64 slot, int64 block, int64 layer, int64 head) {{
          const int64 layers = (slot * {blocks} + block) * {config.num_hidden_layers};
          return ((layers + layer) * KV_HEADS + head) * 2 * BLOCK * HEAD;
        }}
        """

        def kernel(signature: str, body: str) -> Kernel:
            return Kernel(signature, body, header=header)

        # Also the cosines and then the sines of the row's position, which all layers share.
        self.embed = kernel(
            """embed(const int* rows, const W* table, const float* frequencies,
                     out float* x, out float* turns)""",
            """
            const int64 token = rows[3 * i];
            for_lanes(j, WIDTH) x[i * WIDTH + j] = load(table, token * WIDTH + j);
            for_lanes(j, PAIRS) {
              turns[i * HEAD + j] = cos(rows[3 * i + 2] * frequencies[j]);
              turns[i * HEAD + PAIRS + j] = sin(rows[3 * i + 2] * frequencies[j]);
            }
            """,
        )
        # x += change; y = rms_norm(x)
        self.add_and_norm = kernel(
            "add_and_norm(float* x, const T* change, const W* scale, out T* y)",
            """
            const int64 row = i * WIDTH;
            for_lanes(j, WIDTH) x[row + j] += load(change, row + j);
            const float squares = sum_over(j, WIDTH, x[row + j] * x[row + j]);
            const float factor = rsqrt(squares / WIDTH + EPSILON);
            for_lanes(j, WIDTH) store(y, row + j, x[row + j] * factor * load(scale, j));
            """,
        )
        self.remember = kernel(
            """remember(const int* rows, const T* keys, const T* values, const float* turns,
                        T* cache, int layer)""",
            """
            const int slot = rows[3 * i + 1], block = rows[3 * i + 2] / BLOCK;
            const int place = rows[3 * i + 2] % BLOCK;
            for (int head = 0; head < KV_HEADS; ++head) {
              const int64 from = (i * KV_HEADS + head) * HEAD;
              const int64 to = keys_at(slot, block, layer, head);
              for_lanes(j, PAIRS) {
                const float a = load(keys, from + j), b = load(keys, from + PAIRS + j);
                const float cosine = turns[i * HEAD + j], sine = turns[i * HEAD + PAIRS + j];
                store(cache, to + place * HEAD + j, a * cosine - b * sine);
                store(cache, to + place * HEAD + PAIRS + j, b * cosine + a * sine);
              }
              for_lanes(j, HEAD) {
                store(cache, to + (HEAD + j) * BLOCK + place, load(values, from + j));
              }
            }
            """,
        )
        # A group for each head of each row. It takes one pass over the blocks, and rescales its
        # sums whenever the largest score grows. A block's unused positions hold zeros.
        self.attend = kernel(
            """attend(const int* rows, const T* queries, const float* turns, const T* cache,
                      out T* y, int layer)""",
            """
            group_array(float, query, HEAD);
            group_array(float, sums, HEAD);
            group_array(float, weights, BLOCK);
            const int64 row = i / HEADS, head = i % HEADS / (HEADS / KV_HEADS);
            const int slot = rows[3 * row + 1], length = rows[3 * row + 2] + 1;
            for_lanes(j, PAIRS) {
              const float a = load(queries, i * HEAD + j), b = load(queries, i * HEAD + PAIRS + j);
              const float cosine = turns[row * HEAD + j], sine = turns[row * HEAD + PAIRS + j];
              query[j] = (a * cosine - b * sine) * rsqrt((float)HEAD);
              query[PAIRS + j] = (b * cosine + a * sine) * rsqrt((float)HEAD);
            }
            for_lanes(j, HEAD) sums[j] = 0;
            float top = -INFINITY, total = 0;
            for (int block = 0; block * BLOCK < length; ++block) {
              const int64 keys = keys_at(slot, block, layer, head), values = keys + BLOCK * HEAD;
              const int count = min(BLOCK, length - block * BLOCK);
              for_lanes(t, BLOCK) weights[t] = -INFINITY;
              for_lanes(t, count) {
                weights[t] = sum_over(j, HEAD, query[j] * load(cache, keys + t * HEAD + j));
              }
              const float higher = max(top, max_over(t, BLOCK, weights[t]));
              const float keep = exp(top - higher);
              for_lanes(t, BLOCK) weights[t] = exp(weights[t] - higher);
              total = total * keep + sum_over(t, BLOCK, weights[t]);
              for_lanes(j, HEAD) {
                const int64 line = values + j * BLOCK;
                sums[j] = sums[j] * keep + sum_over(t, BLOCK, weights[t] * load(cache, line + t));
              }
              top = higher;
            }
            for_lanes(j, HEAD) store(y, i * HEAD + j, sums[j] / total);
            """,
        )
        # An item for each element.
        self.gate = kernel(
            "gate(T* x, const T* gates)",
            "const float g = load(gates, i); store(x, i, load(x, i) * g / (1 + exp(-g)));",
        )
        # The first token with the highest logit. It is VOCABULARY if one of them is NaN.
        self.choose = kernel(
            "choose(const T* logits, out int* tokens)",
            """
            const int64 row = i * VOCABULARY;
            const float top = max_over(j, VOCABULARY, load(logits, row + j));
            const int token =
                min_over(j, VOCABULARY, load(logits, row + j) == top ? (int)j : VOCABULARY);
            once { tokens[i] = token; }
            """,
        )
