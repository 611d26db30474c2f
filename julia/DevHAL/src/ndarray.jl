# Julia's arrays are column-major and tensors row-major, so a tensor has the dimensions reversed.

const free_tensor = symbol(:tensor_free)

"By `devhal_dtype`, from 0. Julia has no bfloat16, nor the float8 types that come last."
const ELEMENT_TYPES = (Bool, Int8, UInt8, Int32, Int64, Float16, Nothing, Float32, Float64,
                       Int16, UInt16, UInt32, UInt64, ComplexF32, ComplexF64)

function dtype(::Type{T}) where {T}
    index = T <: Number ? findfirst(==(T), ELEMENT_TYPES) : nothing
    index === nothing || return index - 1
    supported = join(filter(type -> type <: Number, ELEMENT_TYPES), ", ")
    throw(ArgumentError("an NDArray cannot hold $T; convert to one of $supported"))
end

extents(dims) = Int64[dims[i] for i in length(dims):-1:1]

"""
    NDArray(array, ctx = current_context())
    NDArray{T}(undef, dims, ctx = current_context())

A column-major array on a device. The first form copies, and `Array(x)` copies back. Ops are queued
on the current stream of its context, after any conflicting work on other streams.

`T` is `Bool`, `Int8`, `UInt8`, `Int32`, `Int64`, `Float16`, `Float32` or `Float64`, or one of the
storage types, which have no arithmetic: `Int16`, `UInt16`, `UInt32`, `UInt64`, `ComplexF32` and
`ComplexF64`. An `NDArray` is not an `AbstractArray`, and has no indexing.

- `+` and `-` are elementwise, as are `*` and `/` with a number. `a * b` is a matrix product.
- `.+`, `.-`, `.*`, `./`, `max.`, `abs.`, `exp.`, `mx.relu.` and casts such as `Float16.` broadcast.
  Each is queued as an op of its own, so dotted expressions do not fuse.
- `copy!(x, y)`, `x .= y` and `fill!(x, value)` overwrite `x`.
- Result types are the runtime's, not Julia's: a number takes the array's type if it can, so
  `x .* 0.5` stays `Float32`. Sizes that do not fit throw `DimensionMismatch`.

The garbage collector frees an array, or `finalize(x)` does at once. The collector cannot see an
array's size, so the package runs it whenever the bytes that arrays hold have doubled, from 256 MiB
on. When a pool is out of memory, the package collects and tries again.
"""
mutable struct NDArray{T,N} <: Handle
    handle::Opaque
    const size::Dims{N}
    const context::Context
end

"Takes over the tensor that `make` gives through a reference."
function adopt(make; is_view=false)
    handle = collecting(() -> output(make, Opaque))
    code, type, id = Ref{Int32}(), Ref{Int32}(), Ref{Int32}()
    shape, rank = Ref{Ptr{Int64}}(), Ref{Csize_t}()
    @call tensor_dtype(handle::Opaque, code::Ptr{Int32})
    @call tensor_device(handle::Opaque, type::Ptr{Int32}, id::Ptr{Int32})
    @call tensor_shape(handle::Opaque, shape::Ptr{Ptr{Int64}}, rank::Ptr{Csize_t})
    T, N = ELEMENT_TYPES[code[]+1], Int(rank[])
    dims = ntuple(i -> unsafe_load(shape[], N + 1 - i), N)
    x = owning(NDArray{T,N}(handle, dims, Context(type[], id[])), free_tensor)
    is_view || count_bytes(x, sizeof(x)::Int)
    x
end

function NDArray{T}(::UndefInitializer, dims::NTuple{N,Integer},
                    ctx::Context=current_context()) where {T,N}
    adopt() do tensor
        @call tensor_empty(ctx.device_type::Int32, ctx.device_id::Int32, dtype(T)::Int32,
                           extents(dims)::Ptr{Int64}, N::Csize_t, tensor::Ptr{Opaque})
    end::NDArray{T,N}
end

function NDArray(array::AbstractArray{T,N}, ctx::Context=current_context()) where {T,N}
    code, dense = dtype(T), convert(Array{T,N}, array)
    adopt() do tensor
        @call tensor_from_host(ctx.device_type::Int32, ctx.device_id::Int32, code::Int32,
                               extents(size(dense))::Ptr{Int64}, N::Csize_t, dense::Ptr{T},
                               tensor::Ptr{Opaque})
    end::NDArray{T,N}
end

"The context that an array or a stream is on."
context(x::NDArray) = x.context

Base.size(x::NDArray) = x.size
Base.size(x::NDArray, dim::Integer) = dim > ndims(x) ? 1 : x.size[dim]
Base.length(x::NDArray) = prod(size(x))
Base.isempty(x::NDArray) = length(x) == 0
Base.ndims(::NDArray{T,N}) where {T,N} = N
Base.eltype(::Type{<:NDArray{T}}) where {T} = T
Base.sizeof(x::NDArray) = length(x) * sizeof(eltype(x))
Base.similar(x::NDArray, T::Type=eltype(x)) = NDArray{T}(undef, size(x), context(x))

stream_for(x::NDArray) = with_room(current_stream(context(x)))

"Queue a fill of every element with `value`, converted to the element type, and return the array."
function Base.fill!(x::NDArray, value::Number)
    element = convert(eltype(x), value)
    if element isa Complex
        copy!(x, fill(element))
    elseif element isa UInt64
        fill!(reinterpret(Int64, x), element % Int64)
    elseif element isa Integer
        @call fill_int(stream_for(x)::Opaque, x::Opaque, element::Int64)
    else
        @call fill_float(stream_for(x)::Opaque, x::Opaque, element::Cdouble)
    end
    x
end

for (name, value) in ((:zeros, 0), (:ones, 1))
    @eval begin
        """
            $($(string(name)))([T = Float32], dims...)
            $($(string(name)))([T = Float32], dims::Tuple, ctx = current_context())

        An `NDArray` filled with $($value).
        """
        $name(T::Type, dims::Tuple, ctx::Context=current_context()) =
            fill!(NDArray{T}(undef, dims, ctx), $value)
        $name(T::Type, dims::Integer...) = $name(T, dims)
        $name(dims::Tuple, ctx::Context=current_context()) = $name(Float32, dims, ctx)
        $name(dims::Integer...) = $name(Float32, dims)
    end
end

"Wait, while other tasks run, until the array has been computed."
function synchronize(x::NDArray; timeout::Real=Inf)
    stream = stream_for(x)
    @call stream_wait_tensor(stream::Opaque, x::Opaque)
    synchronize(stream; timeout)
end

const readers = OncePerProcess(() -> Base.Lockable(Dict{Context,Stream}()))

"A stream for reads alone. A read blocks the thread, so it must not follow other tasks' work."
function reader(ctx::Context)
    lock(streams -> get!(() -> Stream(ctx; name="reader"), streams, ctx), readers())
end

"A copy that no other task can queue a write to, or the array itself if memory is short."
function snapshot(x::NDArray)
    try
        copy(x, context(x))
    catch error
        error isa MXError && error.kind == :out_of_memory ? x : rethrow()
    end
end

"""
    Array(x::NDArray)

Wait for `x` while other tasks run, and copy it to the host. If `x` is still being computed, a
temporary copy is taken on its context, so that later writes neither delay nor change the result. If
that copy does not fit in memory, the read waits for those writes.
"""
function Base.Array(x::NDArray{T,N}) where {T,N}
    array = Array{T,N}(undef, size(x))
    private, stream, computed = reader(context(x)), stream_for(x), Event()
    @call stream_wait_tensor(stream::Opaque, x::Opaque)
    source = isready(record(computed, stream)) ? x : snapshot(x)
    try
        source === x ? synchronize(computed) : synchronize(stream)
        @call read(private::Opaque, source::Opaque, array::Ptr{T}, sizeof(array)::Csize_t)
    finally
        source === x || finalize(source)
    end
    array
end

Base.convert(::Type{A}, x::NDArray) where {A<:Array} = convert(A, Array(x))
Base.convert(::Type{NDArray}, array::AbstractArray) = NDArray(array)

"Overwrite an array from any context, casting and broadcasting."
function Base.copy!(target::NDArray, source::NDArray)
    downloads = is_host(context(target)) && !is_host(context(source))
    stream = stream_for(downloads ? source : target)
    collecting(() -> @call copy(stream::Opaque, target::Opaque, source::Opaque))
    target
end

Base.copy!(target::NDArray, source::AbstractArray) = copy!(target, NDArray(source, context(target)))

"As in MXNet, `copy(x)` is a Julia `Array`, and `copy(x, ctx)` a new `NDArray` on a context."
Base.copy(x::NDArray) = Array(x)
Base.copy(x::NDArray{T}, ctx::Context) where {T} = copy!(NDArray{T}(undef, size(x), ctx), x)
Base.copy(array::AbstractArray, ctx::Context) = NDArray(array, ctx)
Base.deepcopy_internal(x::NDArray, seen::IdDict) = get!(() -> copy(x, context(x)), seen, x)

"A view, which shares memory. One dimension may be `:`."
function Base.reshape(x::NDArray{T}, dims::NTuple{N,Union{Integer,Colon}}) where {T,N}
    shape = extents(map(dim -> dim isa Colon ? -1 : dim, dims))
    adopt(is_view=true) do view
        @call tensor_reshape(x::Opaque, shape::Ptr{Int64}, N::Csize_t, view::Ptr{Opaque})
    end::NDArray{T,N}
end
Base.reshape(x::NDArray, dims::Union{Integer,Colon}...) = reshape(x, dims)

"A view of the same bytes as another element type. The first dimension scales."
function Base.reinterpret(::Type{T}, x::NDArray{<:Any,N}) where {T,N}
    adopt(is_view=true) do view
        @call tensor_view(x::Opaque, dtype(T)::Int32, view::Ptr{Opaque})
    end::NDArray{T,N}
end

Base.show(io::IO, x::NDArray) = print(io, "NDArray(", Array(x), ")")

function Base.summary(io::IO, x::NDArray{T,N}) where {T,N}
    print(io, Base.dims2string(size(x)), " NDArray{$T,$N} @ ", context(x))
end

function Base.show(io::IO, ::MIME"text/plain", x::NDArray)
    summary(io, x)
    isempty(x) && return
    println(io, ":")
    # Without the type as a hint, a Float32 prints as in MXNet: 0.0f0.
    Base.print_array(IOContext(io, :typeinfo => Any, :compact => false), Array(x))
end
