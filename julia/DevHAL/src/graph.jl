const free_graph = symbol(:graph_free)

"""
    Graph(f)

Records the work that `f()` queues in this task, in place of running it. `replay` runs that work.
The graph keeps alive all that it uses.

    graph = Graph() do
        mx.relu.(weight * x)
    end
    copy!(x, batch)
    y = replay(graph)

- Only this package's calls in the task that runs `f` are recorded. Other tasks, even those that `f`
  starts, and the collector's finalizers run their work as usual.
- The task stays on its thread for good, as after `@async`. To avoid that, capture in another task.
- `synchronize`, `Array(x)`, `sum(x)`, printing an array and recording a timed event throw
  `MXError`, and the capture can go on. An exception that leaves `f` cancels the capture.
- The capture ends with a full garbage collection, so that unreachable arrays share one block of
  `sizeof(graph)` bytes. Julia runs no finalizers while the task holds a lock; a temporary array
  then keeps its own memory, unless `f` calls `finalize` on it.
- The collector frees a graph, or `finalize(graph)` does at once. Queued replays are unharmed.
"""
mutable struct Graph <: Handle
    handle::Opaque
    value::Any

    function Graph(f)
        handle = output(graph -> @call(graph_create(graph::Ptr{Opaque})), Opaque)
        graph = owning(new(handle, nothing), free_graph)
        # This is never undone, since a task that `f` starts with `@async` relies on it too.
        current_task().sticky = true
        Threads.atomic_add!(open_captures, 1)
        try
            task_local_storage(() -> capture(f, graph), CAPTURING, true)
        catch
            finalize(graph)  # This cancels the capture.
            rethrow()
        finally
            Threads.atomic_sub!(open_captures, 1)
        end
        count_bytes(graph, sizeof(graph))
        graph
    end
end

function capture(f, graph::Graph)
    @call graph_begin(graph::Opaque)
    graph.value = @noinline f()  # Inlined, its dead variables could stay rooted in this frame.
    # An array is a temporary only if its finalizer has run. A quick collection would miss those
    # that an earlier one in the block has made old.
    GC.gc(true)
    @call graph_end(graph::Opaque)
end

"The bytes of the one block that holds a graph's temporaries."
Base.sizeof(graph::Graph) =
    Int(output(bytes -> @call(graph_nbytes(graph::Opaque, bytes::Ptr{Csize_t})), Csize_t))

"Where a graph's work runs, or `nothing` if it has none."
function context(graph::Graph)
    type, id = Ref{Int32}(), Ref{Int32}()
    @call graph_device(graph::Opaque, type::Ptr{Int32}, id::Ptr{Int32})
    type[] == 0 ? nothing : Context(type[], id[])
end

Base.show(io::IO, ::Graph) = print(io, "Graph()")

"""
    replay(graph, [stream])

Queue a graph's work on a stream, or on the current one of its context. Gives the value of the
graph's block, whose arrays each replay overwrites.
"""
function replay(graph::Graph, stream::Stream)
    @call graph_replay(with_room(stream)::Opaque, graph::Opaque)
    graph.value
end

function replay(graph::Graph)
    ctx = context(graph)
    ctx === nothing ? graph.value : replay(graph, current_stream(ctx))
end
