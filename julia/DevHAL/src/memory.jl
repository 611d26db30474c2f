"The free and total bytes of a GPU, as its driver sees them."
function gpu_memory_info(dev_id::Integer=0)
    free, total = Ref{UInt64}(), Ref{UInt64}()
    @call memory_info(GPU::Int32, dev_id::Int32, free::Ptr{Csize_t}, total::Ptr{Csize_t})
    free[], total[]
end

"Give the idle memory of a context's pool back to the system, and return the context."
function empty_cache(ctx::Context=current_context())
    @call empty_cache(ctx.device_type::Int32, ctx.device_id::Int32)
    ctx
end

const STATISTICS = (:allocated, :pending, :idle, :reserved, :peak_allocated, :peak_reserved, :limit)

"""
The statistics of a context's pool, in bytes, as a named tuple of `allocated`, `pending`, `idle`,
`reserved`, `peak_allocated`, `peak_reserved` and `limit`.
"""
function memory_stats(ctx::Context=current_context())
    values = Vector{Csize_t}(undef, length(STATISTICS))
    @call memory_stats(ctx.device_type::Int32, ctx.device_id::Int32, values::Ptr{Csize_t},
                       length(values)::Csize_t)
    NamedTuple{STATISTICS}(ntuple(i -> Int(values[i]), length(STATISTICS)))
end

"""
    configure([ctx]; settings...)

Change settings of one context or of all, as in `configure(gpu(); memory_limit = "2GiB")`.
"""
function configure(ctx::Union{Context,Nothing}=nothing; settings...)
    for (key, value) in settings
        if ctx === nothing
            @call configure(key::Cstring, string(value)::Cstring)
        else
            @call configure_device(ctx.device_type::Int32, ctx.device_id::Int32, key::Cstring,
                                   string(value)::Cstring)
        end
    end
end

"Runs `allocate`. If memory is short, collects the young garbage and then all of it, and retries."
function collecting(allocate)
    for full in (false, true)
        try
            return allocate()
        catch error
            error isa MXError && error.kind == :out_of_memory || rethrow()
        end
        GC.gc(full)
    end
    allocate()
end

# The collector sees only an array's handle, so by itself it would let a loop fill the machine.
const LEAST_GARBAGE = 256 << 20
const held_bytes = Threads.Atomic{Int}(0)
const collect_at = Threads.Atomic{Int}(LEAST_GARBAGE)
const collect_all_at = Threads.Atomic{Int}(LEAST_GARBAGE)

"Notes the bytes that a new object holds, and collects garbage whenever all those have doubled."
function count_bytes(owner, bytes::Int)
    finalizer(_ -> Threads.atomic_sub!(held_bytes, bytes), owner)
    Threads.atomic_add!(held_bytes, bytes) + bytes > collect_at[] || return
    next_level() = held_bytes[] + max(held_bytes[], LEAST_GARBAGE)
    GC.gc(false)
    if held_bytes[] > collect_all_at[]
        GC.gc(true)
        collect_all_at[] = next_level()
    end
    collect_at[] = next_level()
    nothing
end
