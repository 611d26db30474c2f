const free_stream = symbol(:stream_free)
const free_event = symbol(:event_free)

"""
    Stream(ctx = current_context(); priority = 0, name = "")
    Stream(f, ctx = current_context(); ...)

A queue of work on one device, run in order. A lower priority number is more urgent. The do-block
form calls `f(stream)` with a new stream selected; `stream() do ... end` selects an existing one.
Both also select its context, give the block's value, and do not wait.
"""
mutable struct Stream <: Handle
    handle::Opaque
    const context::Context

    Stream(handle::Opaque, ctx::Context) = owning(new(handle, runner(ctx)), free_stream)
end

function Stream(ctx::Context=current_context(); priority::Integer=0, name::AbstractString="")
    handle = output(Opaque) do stream
        @call stream_create(ctx.device_type::Int32, ctx.device_id::Int32, priority::Int32,
                            name::Cstring, stream::Ptr{Opaque})
    end
    Stream(handle, ctx)
end

function Stream(f::Function, ctx::Context=current_context(); options...)
    stream = Stream(ctx; options...)
    stream(() -> f(stream))
end

"Innermost last."
const selected_streams = ScopedValue(Stream[])

function (stream::Stream)(f)
    @with selected_context => stream.context selected_streams => [selected_streams[]; stream] f()
end

context(stream::Stream) = stream.context
stream_id(stream) = output(id -> @call(stream_id(stream::Opaque, id::Ptr{UInt64})), UInt64)
Base.show(io::IO, stream::Stream) = print(io, "Stream($(stream.context), id=$(stream_id(stream)))")

const default_streams = OncePerProcess(() -> Base.Lockable(Dict{Context,Stream}()))

"The stream on which this task's ops for a context run."
function current_stream(ctx::Context=current_context())
    ctx = runner(ctx)
    for stream in Iterators.reverse(selected_streams[])
        stream.context == ctx && return stream
    end
    lock(default_streams()) do streams
        get!(streams, ctx) do
            handle = output(Opaque) do stream
                @call stream_default(ctx.device_type::Int32, ctx.device_id::Int32,
                                     stream::Ptr{Opaque})
            end
            Stream(handle, ctx)
        end
    end
end

"Returns the stream, once work can be queued on it without blocking the thread."
function with_room(stream::Stream)
    capturing() && return stream  # Captured work is not queued.
    poll() do
        output(answer -> @call(stream_has_room(stream::Opaque, answer::Ptr{Bool})), Bool)
    end
    stream
end

"""
    Event(; timing = false)
    Event(f, stream = current_stream())

A place in a stream; one that was never recorded is complete. The do-block form runs `f()` with the
stream selected, and gives an event after that work, which `elapsed_time(event)` times.
"""
mutable struct Event <: Handle
    handle::Opaque
    start::Union{Event,Nothing}

    function Event(; timing::Bool=false)
        handle = output(event -> @call(event_create(timing::UInt32, event::Ptr{Opaque})), Opaque)
        owning(new(handle, nothing), free_event)
    end
end

function Event(f::Function, stream::Stream=current_stream())
    event = Event(timing=true)
    event.start = record(Event(timing=true), stream)
    stream(f)
    record(event, stream)
end

Base.show(io::IO, ::Event) = print(io, "Event()")

"Place an event after the work queued so far on a stream, and return the event."
function record(event::Event, stream::Stream=current_stream())
    @call event_record(event::Opaque, with_room(stream)::Opaque)
    event
end

"Whether the work queued on a stream, or before an event's latest record, is complete."
Base.isready(stream::Stream) =
    output(answer -> @call(stream_query(stream::Opaque, answer::Ptr{Bool})), Bool)
Base.isready(event::Event) =
    output(answer -> @call(event_query(event::Opaque, answer::Ptr{Bool})), Bool)

"Make a stream's later work run after an event's latest record. The task does not wait."
wait_event(stream::Stream, event::Event) =
    @call stream_wait_event(with_room(stream)::Opaque, event::Opaque)

"Make a stream's later work run after all that is queued on another. The task does not wait."
wait_stream(stream::Stream, other::Stream) =
    @call stream_wait_stream(with_room(stream)::Opaque, other::Opaque)

"""
    synchronize(stream_or_event = current_stream(); timeout = Inf)

Wait for the work so far, while other tasks run. Throws `MXError` if that work failed, or after
`timeout` seconds. The task polls: by yielding for 5 ms, and then every millisecond.
"""
function synchronize(event::Event; timeout::Real=Inf)
    timeout >= 0 || throw(ArgumentError("timeout must be 0 or more seconds, not $timeout"))
    capturing() || poll(() -> isready(event), timeout)  # In a capture, the next call throws.
    @call event_synchronize(event::Opaque, 0.0::Cdouble)
end

function synchronize(stream::Stream=current_stream(); timeout::Real=Inf)
    event = Event()
    @call event_record(event::Opaque, stream::Opaque)
    synchronize(event; timeout)
end

"""
    elapsed_time(start, stop)
    elapsed_time(event)

Wait for two timed events, and give the signed milliseconds between them; or the time that the work
of an event's do-block took.
"""
function elapsed_time(start::Event, stop::Event)
    foreach(synchronize, (start, stop))
    output(time -> @call(event_elapsed(start::Opaque, stop::Opaque, time::Ptr{Cdouble})), Cdouble)
end

function elapsed_time(event::Event)
    event.start === nothing &&
        throw(ArgumentError("this event has no do-block to time; pass a start and a stop event"))
    elapsed_time(event.start, event)
end
