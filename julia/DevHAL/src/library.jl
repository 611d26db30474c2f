# Finding libdevhal, and calling its C ABI.

const BUILT_LIBRARY = normpath(@__DIR__, "..", "deps", "libdevhal.so")

const library = OncePerProcess{Ptr{Cvoid}}() do
    path = get(ENV, "DEVHAL_LIBRARY", isfile(BUILT_LIBRARY) ? BUILT_LIBRARY : "libdevhal.so")
    try
        Libc.Libdl.dlopen(path)
    catch cause
        error("DevHAL needs libdevhal: run `make julia` in devhal's checkout, or set " *
              "DEVHAL_LIBRARY to its path.\n" * sprint(showerror, cause))
    end
end

const symbols = Dict{Symbol,OncePerProcess{Ptr{Cvoid}}}()

"A function that gives the address of `devhal_<name>`, which it looks up once."
function symbol(name)
    get!(symbols, name) do
        OncePerProcess{Ptr{Cvoid}}(() -> Libc.Libdl.dlsym(library(), "devhal_$name"))
    end
end

const STATUSES = (:value, :type, :index, :overflow, :timeout, :device, :out_of_memory, :other,
                  :race)

"""
An error from the runtime. Its `kind` is `:value`, `:type`, `:index`, `:overflow`, `:timeout`,
`:device` (queued work failed), `:out_of_memory`, `:race` or `:other`.
"""
struct MXError <: Exception
    msg::String
    kind::Symbol
end

Base.showerror(io::IO, error::MXError) = print(io, "MXError: ", error.msg)

const last_error = symbol(:last_error)
const name_running_task = symbol(:name_running_task)

"A key in the local storage of a task that is capturing a graph. No other task inherits it."
const CAPTURING = :devhal_capturing
"While this is 0, a call need not look for that key."
const open_captures = Threads.Atomic{Int}(0)

"Whether the running code is in a `Graph` block. A finalizer that interrupts the block is not."
capturing() = open_captures[] > 0 && !GC.in_finalizer() && haskey(task_local_storage(), CAPTURING)

# The runtime records the calls that bear the name of a capturing task. A thread has that name only
# during such a call, in which no other task and no finalizer can run.
function enter_capture()
    address = name_running_task()
    GC.enable_finalizers(false)
    ccall(address, Int32, (UInt,), pointer_from_objref(current_task()))
end

function leave_capture()
    ccall(name_running_task(), Int32, (UInt,), 0)
    GC.enable_finalizers(true)
end

"""
`@call name(argument::Type, ...)` calls `devhal_name`, and throws if it fails. Other threads may
collect garbage meanwhile.
"""
macro call(call)
    address, arguments = gensym(:address), call.args[2:end]
    # An argument may yield, or make calls of its own, so all are evaluated first.
    names = [gensym(:argument) for _ in arguments]
    bindings = [:($name = $(argument.args[1])) for (name, argument) in zip(names, arguments)]
    typed = [:($name::$(argument.args[2])) for (name, argument) in zip(names, arguments)]
    foreign = Expr(:call, Expr(:$, address), typed...)
    esc(quote
        let $address = $(symbol(call.args[1]))(), $(bindings...)
            # The message belongs to the thread, so nothing may yield before it is read.
            local message, captured = $last_error(), capturing()
            captured && enter_capture()
            try
                local status = @ccall gc_safe = true $foreign::Int32
                status == 0 || throw(MXError(unsafe_string(ccall(message, Cstring, ())),
                                             get(STATUSES, status, :other)))
            finally
                captured && leave_capture()
            end
            nothing
        end
    end)
end

"The value that `call` stores through the reference that it is given."
function output(call, ::Type{T}) where {T}
    reference = Ref{T}()
    call(reference)
    reference[]
end

"An object with a `handle` field, which `ccall` keeps alive during a call."
abstract type Handle end

Base.unsafe_convert(::Type{Ptr{Cvoid}}, object::Handle) = object.handle

const Opaque = Ptr{Cvoid}

"Gives an object a finalizer that calls `free`, one of `symbol`'s functions."
function owning(object::Handle, free)
    address = free()  # Now, since a finalizer may not wait for a lock.
    finalizer(object) do dying
        handle, dying.handle = dying.handle, C_NULL
        ccall(address, Int32, (Opaque,), handle)
    end
end

# A copy of the handle would be freed twice.
Base.deepcopy_internal(object::Handle, ::IdDict) = object

"""
Lets other tasks run until `ready()`, or for `timeout` seconds. Returns whether it became true.
"""
function poll(ready, timeout=Inf)
    start = time_ns()
    while !ready()
        waited = (time_ns() - start) / 1e9
        waited >= timeout && return false
        # The shortest sleep is over a millisecond.
        waited < 0.005 ? yield() : sleep(0.001)
    end
    true
end
