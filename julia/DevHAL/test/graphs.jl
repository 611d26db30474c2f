@context DEVICE.device_type @testset "a replay gives the values of a direct run" begin
    scale = Kernel("scale(T* x, T a)", "x[i] *= a;")
    x, weight, side = mx.zeros(2), NDArray(Float32[1 2; 3 4]), Stream()
    function step()
        y = side(() -> weight * x) .+ NDArray(Float32[10, 20])
        scale(y, 2; items=2)
        y
    end
    graph = Graph(step)
    @test context(graph) == DEVICE
    @test_throws "not been replayed" Array(graph.value)
    for batch in ([1, 2], [3, 4], [5, 6])
        copy!(x, batch)
        @test Array(@cpu 5 replay(graph)) == Array(step())
    end
    @test_throws "belongs to cpu:1" replay(graph, Stream(cpu(1)))
    outer = Graph(() -> replay(graph) .+ 1)
    finalize(graph)
    @test Array(replay(outer, side)) == [55, 119]
    @test_throws "is null" replay(graph)

    empty = Graph(() -> :value)
    @test (context(empty), sizeof(empty), replay(empty)) == (nothing, 0, :value)
end

@testset "a graph's temporaries share one block, even those that have grown old" begin
    ctx = cpu(11)
    x = mx.ones(UInt8, (MiB,), ctx)
    graph = Graph() do
        y = x
        for i in 1:8
            y = y .+ 1
            i == 4 && (GC.gc(false); GC.gc(false))  # This makes y old.
        end
        y
    end
    @test sizeof(graph) == 2MiB && memory_stats(ctx).allocated == 4MiB
    @test all(==(9), Array(replay(graph)))
end

@context DEVICE.device_type @testset "a wait or a read in a capture throws at once" begin
    x, busy = mx.ones(2), Stream()
    local flood
    graph = held(busy) do _
        pending = record(Event(), busy)
        flood = @async busy(() -> foreach(_ -> fill!(x, 1), 1:1100))
        yield()  # The queue is now full, which does not hold up a capture.
        Graph() do
            y = busy(() -> x .+ 1)
            for refused in (() -> Array(y), () -> Array(x), () -> sum(x), () -> repr(x),
                            () -> synchronize(y), synchronize, () -> synchronize(pending),
                            () -> elapsed_time(pending, pending), () -> Event(() -> x))
                @test_throws "while a graph is captured" refused()
            end
            @test_throws "capturing another graph" Graph(() -> x .+ 1)
            y .* 3
        end
    end
    wait(flood)
    @test Array(replay(graph)) == [6, 6]

    @test_throws "boom" Graph(() -> (fill!(x, 5); error("boom")))
    @test Array(x) == [1, 1]
end

@context DEVICE.device_type @testset "other tasks and finalizers are no part of a capture" begin
    total, finalized = mx.zeros(1), mx.zeros(1)
    add(number) = (total .+= number; nothing)
    @noinline drop_garbage() = (finalizer(_ -> fill!(finalized, 7), Ref(0)); nothing)
    fill!(finalized, 0)  # A finalizer cannot wait for the first lookup of a function.
    local inner
    graph = fetch(Threads.@spawn Graph() do
        thread = Threads.threadid()
        @test current_task().sticky
        add(1)
        wait(Threads.@spawn add(10))
        wait(@async add(100))
        inner = fetch(@async Graph(() -> add(1000)))
        drop_garbage()
        GC.gc()
        add(2)
        Threads.threadid() == thread
    end)
    @test (Array(total), Array(finalized)) == ([110], [7])
    fill!(finalized, 0)
    @test replay(graph) && (Array(total), Array(finalized)) == ([113], [0])
    replay(inner)
    @test Array(total) == [1113]
end
