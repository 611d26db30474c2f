"A kind of device: `CPU`, `GPU`, `CPU_PINNED`, `mx.ASCEND` or `mx.OPENCL`."
@enum CONTEXT_TYPE::Int32 CPU = 1 GPU = 2 CPU_PINNED = 3 ASCEND = 7 OPENCL = 8

Base.convert(::Type{CONTEXT_TYPE}, number::Integer) = CONTEXT_TYPE(number)

"""
    Context(dev_type, dev_id = 0)

Names a device. The type is `CPU`, `GPU`, `CPU_PINNED`, `mx.ASCEND` or `mx.OPENCL`. Making or
selecting a context opens nothing, and does not check that the device exists.
"""
struct Context
    device_type::CONTEXT_TYPE
    device_id::Int
end

Context(dev_type) = Context(dev_type, 0)

Base.show(io::IO, ctx::Context) = print(io, lowercase(string(ctx.device_type)), ctx.device_id)
Base.broadcastable(ctx::Context) = Ref(ctx)

"A CPU context. Each id is a logical device, with its own streams and statistics."
cpu(dev_id::Integer=0) = Context(CPU, dev_id)

"The context of a CUDA device."
gpu(dev_id::Integer=0) = Context(GPU, dev_id)

is_host(ctx::Context) = ctx.device_type in (CPU, CPU_PINNED)

"The context whose streams run another's ops."
runner(ctx::Context) = ctx.device_type == CPU_PINNED ? cpu() : ctx

const selected_context = ScopedValue{Union{Context,Nothing}}(nothing)

"""
The context of this task's innermost `@context` or stream block. Outside any, it is the one that
the variable `DEVHAL_DEVICE` names, or `cpu0`.
"""
function current_context()
    selected = selected_context[]
    selected === nothing || return selected
    type, id = Ref{Int32}(), Ref{Int32}()
    @call current_device(type::Ptr{Int32}, id::Ptr{Int32})
    Context(type[], id[])
end

function with_context(type, id, body)
    :(@with selected_context => Context($type, $(esc(id))) $(esc(body)))
end

"""
    @context device_type [device_id] expr

Evaluate `expr` with another current context, and give its value. The choice belongs to the task, on
whichever thread it runs, and the tasks that `expr` starts inherit it. Blocks nest, and an exception
also restores the outer context.
"""
macro context(type, id, body)
    with_context(esc(type), id, body)
end
macro context(type, body)
    with_context(esc(type), 0, body)
end

"`@cpu [device_id] expr` is short for `@context CPU [device_id] expr`."
macro cpu(id, body)
    with_context(CPU, id, body)
end
macro cpu(body)
    with_context(CPU, 0, body)
end

"`@gpu [device_id] expr` is short for `@context GPU [device_id] expr`. So is `@with_gpu`."
macro gpu(id, body)
    with_context(GPU, id, body)
end
macro gpu(body)
    with_context(GPU, 0, body)
end

const var"@with_gpu" = var"@gpu"

"The number of CUDA devices: 0 if there is no driver."
num_gpus() = output(count -> @call(device_count(GPU::Int32, count::Ptr{Cint})), Cint)
