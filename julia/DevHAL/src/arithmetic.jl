# Each op is queued at once, so dotted expressions do not fuse. Result types are the runtime's.

import Base.Broadcast: broadcasted, materialize!

function same_size(a, b)
    size(a) == size(b) && return
    throw(DimensionMismatch("the sizes $(size(a)) and $(size(b)) differ; the dotted form broadcasts"))
end

function binary(op, a::NDArray, b::NDArray)
    Broadcast.broadcast_shape(axes(a), axes(b))  # For an error in Julia's order of dimensions.
    adopt() do result
        @call binary(stream_for(a)::Opaque, op::Int32, a::Opaque, b::Opaque, result::Ptr{Opaque})
    end
end

binary(op, number::Real, x::NDArray) = binary(op, x, number, true)

function binary(op, x::NDArray, number::Real, number_first=false)
    adopt() do result
        if number isa Integer
            @call binary_int(stream_for(x)::Opaque, op::Int32, x::Opaque, number::Int64,
                             number_first::Bool, result::Ptr{Opaque})
        else
            @call binary_float(stream_for(x)::Opaque, op::Int32, x::Opaque, number::Cdouble,
                               number_first::Bool, result::Ptr{Opaque})
        end
    end
end

"A number that is not yet computed, as `1 - b` is in `@. (1 - b) * x`."
const LazyScalar = Broadcast.Broadcasted{Broadcast.DefaultArrayStyle{0}}
const Scalar = Union{Real,LazyScalar}

for (f, op) in ((+, 16), (-, 17), (*, 18), (/, 19), (max, 20))
    for (A, B) in ((NDArray, NDArray), (NDArray, Real), (Real, NDArray))
        @eval broadcasted(::typeof($f), a::$A, b::$B) = binary($op, a, b)
    end
    for (A, B) in ((NDArray, LazyScalar), (LazyScalar, NDArray))
        @eval broadcasted(::typeof($f), a::$A, b::$B) =
            broadcasted($f, Broadcast.materialize(a), Broadcast.materialize(b))
    end
end

# `a .+ b .+ c` is parsed as two calls, but `@. a + b + c` as one. Dispatch cannot ask for an
# NDArray at any place, so there is a method for each count of numbers before the first.
for numbers in 0:8
    types = [fill(Scalar, numbers); NDArray; fill(Any, max(2 - numbers, 0))]
    names = [Symbol(:x, i) for i in eachindex(types)]
    parameters = [:($name::$type) for (name, type) in zip(names, types)]
    @eval broadcasted(f::Union{typeof(+),typeof(*)}, $(parameters...), rest...) =
        broadcasted(f, broadcasted(f, x1, x2), $(names[3:end]...), rest...)
end

"`relu.(x)` is `max.(x, 0)`."
relu(x::Real) = max(x, zero(x))

for (f, op) in ((-, 0), (abs, 1), (exp, 2), (relu, 3))
    @eval broadcasted(::typeof($f), x::NDArray) = adopt() do result
        @call unary(stream_for(x)::Opaque, $op::Int32, x::Opaque, result::Ptr{Opaque})
    end
end

broadcasted(::typeof(identity), x::NDArray) = x
broadcasted(::Type{T}, x::NDArray) where {T<:Real} = copy!(similar(x, T), x)

function Broadcast.broadcastable(::NDArray)
    throw(ArgumentError("an NDArray broadcasts only + - * / max abs exp mx.relu and element " *
                        "types, with NDArrays and numbers; for others, copy it with Array(x)"))
end

function materialize!(target::NDArray, source::NDArray)
    Broadcast.check_broadcast_shape(axes(target), axes(source))
    copy!(target, source)
end

function materialize!(target::NDArray, source::Broadcast.Broadcasted)
    value = Broadcast.materialize(source)
    value isa Number ? fill!(target, value) : copy!(target, value)
end

for f in (:+, :-)
    @eval Base.$f(a::NDArray, b::NDArray) = (same_size(a, b); broadcasted($f, a, b))
end
for f in (:+, :-, :*)
    @eval Base.$f(x::NDArray, number::Real) = broadcasted($f, x, number)
    @eval Base.$f(number::Real, x::NDArray) = broadcasted($f, number, x)
end
Base.:/(x::NDArray, number::Real) = x ./ number
Base.:-(x::NDArray) = .-x

"The product of a matrix with a matrix or a vector."
function Base.:*(a::NDArray{<:Any,2}, b::Union{NDArray{<:Any,1},NDArray{<:Any,2}})
    size(a, 2) == size(b, 1) || throw(DimensionMismatch(
        "the sizes $(size(a)) and $(size(b)) do not fit: $(size(a, 2)) != $(size(b, 1))"))
    # The runtime sees both transposed, and (AB)' = B'A'.
    adopt() do result
        @call matmul(stream_for(a)::Opaque, b::Opaque, a::Opaque, false::Bool, false::Bool,
                     result::Ptr{Opaque})
    end
end

"""
    sum(x::NDArray; dims = :)

With `dims`, queue a sum and give an `NDArray` in which those dimensions have size 1. Without
`dims`, wait and give a number.
"""
function Base.sum(x::NDArray{T,N}; dims=:) where {T,N}
    dims isa Colon || all(>=(1), dims) || throw(ArgumentError("dims must be 1 or more, not $dims"))
    chosen = Int64[N - dim for dim in 1:N if dims isa Colon || dim in dims]
    isempty(chosen) && !(dims isa Colon) && return copy(x, context(x))
    total = adopt() do result
        @call sum(stream_for(x)::Opaque, x::Opaque, chosen::Ptr{Int64}, length(chosen)::Csize_t,
                  true::Bool, result::Ptr{Opaque})
    end
    dims isa Colon ? only(Array(total)) : total
end
