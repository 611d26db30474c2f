"""
Devices, streams, events, arrays, kernels and graphs of devhal, under the names of MXNet.jl.
`mx` is this module, so `mx.zeros(2, 3)` makes an `NDArray`.

The package loads the library that the variable `DEVHAL_LIBRARY` names, else the one that
`make julia` built, else the system's `libdevhal.so`.
"""
module DevHAL

using Base.ScopedValues: ScopedValue, @with

export mx, MXError, NDArray
export Context, CPU, GPU, CPU_PINNED, cpu, gpu, context, current_context
export @context, @cpu, @gpu, @with_gpu
export empty_cache, gpu_memory_info, memory_stats, num_gpus
export Stream, Event, current_stream, synchronize, record, elapsed_time
export Kernel, Graph, replay

const mx = DevHAL

include("library.jl")
include("context.jl")
include("memory.jl")
include("stream.jl")
include("ndarray.jl")
include("arithmetic.jl")
include("kernel.jl")
include("graph.jl")

end
