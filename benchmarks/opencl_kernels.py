"""Prints the speed of the portable kernels on OpenCL, beside hand-written ones through PyOpenCL."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl
from compare import show
from gpu_timing import Table, in_turns, until_complete
from portable_kernels import inputs, our_calls, peer_name

import devhal

cl: Any = pyopencl  # Its annotations are incomplete.
SIDE, LANES, REPEATS = 4096, 128, 3

# Each in two forms: for a processor, with vectors of 8, and for a GPU, with a work-group.
SOURCE = """
#define ROW(space) global const space* in = (global const space*)(x + get_group_id(0) * SIDE); \\
                   global space* out = (global space*)(y + get_group_id(0) * SIDE)
#define VECTORS for (int j = 0; j < SIDE / 8; ++j)
#define SHARED for (int j = get_local_id(0); j < SIDE; j += LANES)
#define PARAMETERS global const float* x, global const float* scale, global const float* shift, \\
                   global float* y

float add8(float8 v) { float4 w = v.lo + v.hi; return w.x + w.y + w.z + w.w; }
float join(local float* parts, float own, bool largest) {
  int lane = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  parts[lane] = own;
  for (int step = LANES / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) parts[lane] = largest ? fmax(parts[lane], parts[lane + step])
                                           : parts[lane] + parts[lane + step];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return parts[0];
}

kernel void softmax_vectors(PARAMETERS) {
  ROW(float8);
  float8 tops = -INFINITY, totals = 0;
  VECTORS tops = max(tops, in[j]);
  float4 four = max(tops.lo, tops.hi);
  float top = max(max(four.x, four.y), max(four.z, four.w));
  VECTORS totals += out[j] = exp(in[j] - top);
  float factor = 1 / add8(totals);
  VECTORS out[j] *= factor;
}
kernel void softmax_group(PARAMETERS) {
  ROW(float);
  local float parts[LANES];
  float top = -INFINITY, total = 0;
  SHARED top = fmax(top, in[j]);
  top = join(parts, top, true);
  SHARED total += out[j] = exp(in[j] - top);
  total = join(parts, total, false);
  SHARED out[j] /= total;
}

kernel void layer_norm_vectors(PARAMETERS) {
  ROW(float8);
  float8 totals = 0, squares = 0;
  VECTORS totals += in[j];
  float mean = add8(totals) / SIDE;
  VECTORS squares += (in[j] - mean) * (in[j] - mean);
  float factor = rsqrt(add8(squares) / SIDE + 1e-5f);
  VECTORS out[j] = (in[j] - mean) * factor * vload8(j, scale) + vload8(j, shift);
}
kernel void layer_norm_group(PARAMETERS) {
  ROW(float);
  local float parts[LANES];
  float total = 0, squares = 0;
  SHARED total += in[j];
  float mean = join(parts, total, false) / SIDE;
  SHARED squares += (in[j] - mean) * (in[j] - mean);
  float factor = rsqrt(join(parts, squares, false) / SIDE + 1e-5f);
  SHARED out[j] = (in[j] - mean) * factor * scale[j] + shift[j];
}

kernel void gelu_vectors(PARAMETERS) {
  ROW(float8);
  VECTORS out[j] = 0.5f * in[j] * (1 + erf(in[j] * 0.70710678f));
}
kernel void gelu_group(PARAMETERS) {
  ROW(float);
  SHARED out[j] = 0.5f * in[j] * (1 + erf(in[j] * 0.70710678f));
}
"""


def main() -> None:
    devhal.set_device("OpenCL")
    device = cl.CommandQueue.from_int_ptr(devhal.current_stream().native_handle).device
    queue = cl.CommandQueue(cl.Context([device]))
    program = cl.Program(queue.context, SOURCE).build([f"-DSIDE={SIDE}", f"-DLANES={LANES}", "-w"])
    arrays = [*inputs(SIDE), np.zeros((SIDE, SIDE), np.float32)]
    tensors = list(map(devhal.Tensor, arrays))
    buffers = [
        cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in arrays
    ]

    def compare(name: str, ours: Callable[[], object]) -> list[str]:
        samplers = {"devhal": until_complete(devhal.synchronize, ours, REPEATS)}
        ours()
        for form, lanes in (("vectors", 1), ("group", LANES)):
            kernel = cl.Kernel(program, f"{peer_name(name).lower().replace(' ', '_')}_{form}")
            launch = partial(kernel, queue, (SIDE * lanes,), (lanes,), *buffers)
            samplers[form] = until_complete(queue.finish, launch, REPEATS)
            launch()
            cl.enqueue_copy(queue, arrays[-1], buffers[-1])
            np.testing.assert_allclose(tensors[-1].asnumpy(), arrays[-1], 1e-4, 1e-5)
        times = in_turns(samplers, 9)
        own, *peers = map(statistics.median, times.values())
        return [*map(show, times.values()), f"{own / min(peers):.2f}x (1.05x)"]

    columns = ("devhal", "By hand, vectors", "By hand, groups", "Time ratio to the faster (target)")
    table = Table(f"Kernel on {device.name}", *columns)
    for name, ours in our_calls(*tensors).items():
        table.row(f"{name}, {SIDE} square", partial(compare, name, ours))


if __name__ == "__main__":
    main()
