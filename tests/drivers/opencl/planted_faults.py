"""Commits the fault that its argument names, to show that the run under Oclgrind can fail."""

import sys

import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
if sys.argv[1] == "race":
    source = "kernel void race(global int* x) { *x = get_global_id(0); }"
    cl.Program(context, source).build().race(queue, (2,), (2,), buffer).wait()
else:
    try:
        buffer.get_sub_region(0, 8)
    except cl.Error:
        sys.exit(0)
