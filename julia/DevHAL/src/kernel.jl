const free_kernel = symbol(:kernel_free)

const Source = Union{String,Nothing}

"""
    Kernel(signature, [body]; header, cpu, cuda, opencl)
    kernel(arguments...; items, groups, grid, block, stream)

A kernel from one source for CPU, CUDA and OpenCL, in the language of `docs/guides/kernels.md`. The
body sees each array flat, in column-major order, with indices from 0. A kernel can be serialized,
and can be a constant in a precompiled package.

A call takes `NDArray`s and real numbers, and is queued like an op: on `stream`, or else on the
current stream of the arrays' context. The first call for a context and a set of element types
compiles the kernel.

    axpy = Kernel("axpy(const T* x, T* y, float a)", "y[i] += a * x[i];")
    axpy(x, y, 2; items = length(x))
"""
mutable struct Kernel <: Handle
    handle::Opaque
    const sources::NTuple{6,Source}
end

function Kernel(signature::AbstractString, body=nothing; header=nothing, cpu=nothing, cuda=nothing,
                opencl=nothing)
    sources = map(text -> text === nothing ? nothing : String(text),
                  (signature, body, header, cpu, cuda, opencl))
    created(Kernel(C_NULL, sources))
end

const creating_kernel = ReentrantLock()

"Returns the kernel, with a handle. Serialization and precompilation keep only its sources."
function created(kernel::Kernel)
    @lock creating_kernel if kernel.handle == C_NULL
        signature, body, header, cpu, cuda, opencl = something.(kernel.sources, C_NULL)
        kernel.handle = output(Opaque) do handle
            @call kernel_create(signature::Cstring, body::Cstring, header::Cstring, cpu::Cstring,
                                cuda::Cstring, opencl::Cstring, handle::Ptr{Opaque})
        end
        owning(kernel, free_kernel)
    end
    kernel
end

"The name in a kernel's signature."
function Base.nameof(kernel::Kernel)
    name = Ref{Cstring}()
    @call kernel_name(created(kernel)::Opaque, name::Ptr{Cstring})
    GC.@preserve kernel Symbol(unsafe_string(name[]))
end

Base.show(io::IO, kernel::Kernel) = print(io, "Kernel(", repr(first(kernel.sources)), ")")

"A `devhal_argument`: its `devhal_argument_kind`, and the bits of its value."
struct Argument
    kind::Int32
    bits::UInt64
end

argument(x::NDArray) = Argument(0, UInt(x.handle))
argument(flag::Bool) = Argument(1, flag)
argument(n::Integer) = n > typemax(Int64) ? Argument(3, n) : Argument(2, Int64(n) % UInt64)
argument(number::Real) = Argument(4, reinterpret(UInt64, Float64(number)))
argument(other) =
    throw(ArgumentError("a kernel takes NDArrays and real numbers, not a $(typeof(other))"))

three_extents(::Nothing) = C_NULL
function three_extents(given)
    1 <= length(given) <= 3 ||
        throw(ArgumentError("a grid or a block has one to three extents, not $given"))
    Int64[given..., 1, 1][1:3]
end

function (kernel::Kernel)(arguments...; items::Union{Integer,Nothing}=nothing,
                          groups::Union{Integer,Nothing}=nothing, grid=nothing, block=nothing,
                          stream::Union{Stream,Nothing}=nothing)
    items === nothing || groups === nothing ||
        throw(ArgumentError("give items or groups, not both"))
    unit, count = items !== nothing ? (0, items) : groups !== nothing ? (1, groups) : (2, 0)
    if stream === nothing
        array = findfirst(x -> x isa NDArray, arguments)
        stream = array === nothing ? current_stream() : current_stream(context(arguments[array]))
    end
    GC.@preserve arguments begin
        @call kernel_call(with_room(stream)::Opaque, created(kernel)::Opaque,
                          Argument[map(argument, arguments)...]::Ptr{Argument},
                          length(arguments)::Csize_t, unit::Int32, count::Int64,
                          three_extents(grid)::Ptr{Int64}, three_extents(block)::Ptr{Int64})
    end
end
