# DEVHAL_TEST_DEVICE=gpu adds the examples that need a GPU, and runs the arrays' tests there.
# Start Julia with two or more threads.

using DevHAL
using Serialization
using Test

const ON_GPU = get(ENV, "DEVHAL_TEST_DEVICE", "cpu") == "gpu"
const DEVICE = ON_GPU ? gpu() : cpu()
const MiB = 1 << 20
const CHECKOUT = normpath(@__DIR__, "..", "..", "..")

get!(ENV, "DEVHAL_CPU_CACHE", joinpath(CHECKOUT, "build", "cpu-kernels"))

printed(x) = sprint(show, MIME"text/plain"(), x)
fails(kind) = error -> error isa MXError && error.kind == kind
caught(f) = try f() catch error; error end

"Runs `f(open)` while a function on the stream, which writes `x` if that is given, is stuck."
function held(f, stream, writes...)
    semaphore = Libc.malloc(64)  # Never freed: the stream may still be leaving it.
    @ccall sem_init(semaphore::Ptr{Cvoid}, 0::Cint, 0::Cuint)::Cint
    handles = Ptr{Cvoid}[x.handle for x in writes]
    launch = Libc.Libdl.dlsym(mx.library(), :devhal_stream_launch)
    @test 0 == @ccall $launch(stream::Ptr{Cvoid}, cglobal(:sem_wait)::Ptr{Cvoid},
                              semaphore::Ptr{Cvoid}, C_NULL::Ptr{Cvoid}, C_NULL::Ptr{Cvoid},
                              0::Csize_t, handles::Ptr{Ptr{Cvoid}}, length(handles)::Csize_t)::Int32
    open() = @ccall sem_post(semaphore::Ptr{Cvoid})::Cint
    try
        f(open)
    finally
        open()
    end
end

@testset "DevHAL" begin
    @testset "contexts nest, open nothing, and are restored" begin
        @test printed(mx.current_context()) == "cpu0"
        @test printed(mx.@context mx.GPU 1 begin mx.current_context() end) == "gpu1"
        @test repr(Context(3)) == "cpu_pinned0"
        id = 321
        @gpu id begin
            @test (@cpu 42 current_context()) == cpu(42)
            @test_throws "boom" @context CPU_PINNED error("boom")
            @test (current_context().device_type, current_context().device_id) == (GPU, 321)
            @test_throws MXError mx.zeros(1)
        end
        @test current_context() == cpu()
        @test (@cpu(current_context()), @gpu(current_context())) == (cpu(), gpu())
        @test (() -> (@gpu(current_context()); :went_on))() == :went_on
        @test num_gpus() isa Cint && (num_gpus() > 0 || !ON_GPU)
    end

    @testset "a context and a stream belong to their task, on any thread" begin
        @test Threads.nthreads() > 1
        moved = Threads.Atomic{Bool}(false)
        tasks = map(1:8) do id
            Threads.@spawn @cpu id Stream() do stream
                threads = Set{Int}()
                while !moved[]
                    sleep(0.001)
                    push!(threads, Threads.threadid())
                    context(mx.ones(1)) == cpu(id) && current_stream() === stream || error("lost")
                    length(threads) > 1 && (moved[] = true)
                end
                fetch(Threads.@spawn current_context())
            end
        end
        @test timedwait(() -> all(istaskdone, tasks), 60) == :ok
        moved[] = true
        @test fetch.(tasks) == cpu.(1:8)
    end

    ON_GPU && @testset "the examples of MXNet's page print as shown" begin
        wide = "2×3 NDArray{Float32,2} @ gpu0:\n 0.0f0  0.0f0  0.0f0\n 0.0f0  0.0f0  0.0f0"
        @test printed(mx.@context mx.GPU begin mx.zeros(2, 3) end) == wide
        @test printed(mx.@with_gpu mx.zeros(2, 3)) == wide
        @test printed(@context mx.GPU mx.zeros(3, 2)) ==
              "3×2 NDArray{Float32,2} @ gpu0:\n 0.0f0  0.0f0\n 0.0f0  0.0f0\n 0.0f0  0.0f0"
        @test occursin(r"^\(0x[0-9a-f]{16}, 0x[0-9a-f]{16}\)$", printed(mx.gpu_memory_info()))
        @test issorted(gpu_memory_info())
    end

    @testset "arrays print as in MXNet" begin
        @test repr(NDArray([1 2 3 4])) == "NDArray([1 2 3 4])"
        @test repr(mx.zeros(4)) == "NDArray(Float32[0.0, 0.0, 0.0, 0.0])"
        @test printed(mx.ones(2)) == "2-element NDArray{Float32,1} @ cpu0:\n 1.0f0\n 1.0f0"
        @test printed(mx.ones(Int8, 0, 2)) == "0×2 NDArray{Int8,2} @ cpu0"
    end

    @context DEVICE.device_type @testset "arrays are column-major" begin
        for T in (Bool, Int8, UInt8, Int32, Int64, Float16, Float32, Float64)
            array = T.(reshape(1:24, 2, 3, 4) .% (T == Bool ? 2 : 100))
            x = NDArray(array)
            @test x isa NDArray{T,3} && size(x) == (2, 3, 4) && context(x) == DEVICE
            @test copy(x) == array && Array(mx.ones(T, (2, 1), cpu(1))) == ones(T, 2, 1)
        end
        A, B, v = Float32[1 2 3; 4 5 6], Float32[1 0 2 1; 0 3 1 1; 5 1 0 2], Float32[1, 2, 3]
        a, b = NDArray(A), NDArray(B)
        @test Array(a * b) == A * B && Array(a * NDArray(v)) == A * v
        @test Array(NDArray(A')) == A' && Array(reshape(a, 3, :)) == reshape(A, 3, :)
        @test Array(a .* NDArray(Float32[10, 20])) == A .* [10, 20]
        @test Array(1 - (a + a) / 4 - 2a) == 1 .- (A + A) / 4 - 2A
        @test Array(max.(abs.(-a .+ 3), 1.5) ./ a) == max.(abs.(-A .+ 3), 1.5f0) ./ A
        @test Array(Int32.(mx.relu.(@. -5 + a + a))) == max.(2A .- 5, 0)
        s = 0.75
        @test Array(@. (1 - s) * a + a / sqrt(s + 3.25) - (-s)) == @. 0.75A + s
        @test Array(@. 2 * (1 - s) * s * a * 4) == 1.5A
        @test Array(sum(a; dims=2)) == sum(A; dims=2) && sum(a) === 21f0
        for ctx in (cpu(1), Context(CPU_PINNED), DEVICE)
            moved = copy(a, ctx)
            @test context(moved) == ctx && Array(copy(moved + moved, DEVICE)) == 2A
        end
        view, twin = reshape(a, :), deepcopy(a)
        a .+= a
        twin .= 7
        @test Array(view) == 2vec(A) && Array(twin) == fill(7, 2, 3)
    end

    @testset "bad input says what is wrong, with Julia's dimensions" begin
        a = mx.ones(2, 3)
        @test_throws "(2, 3) and (2, 3) do not fit: 3 != 2" a * a
        @test_throws DimensionMismatch a + mx.ones(2)
        @test_throws DimensionMismatch a .+ mx.ones(3)
        @test_throws "different devices" a + mx.ones((2, 3), cpu(1))
        @test_throws "cannot hold Int128" mx.ones(Int128, 2)
        for T in (Int16, UInt16, UInt32, UInt64, ComplexF32, ComplexF64)
            value = T <: Integer ? typemax(T) : T(1, -2)
            x = fill!(mx.zeros(T, 2, 3), value)
            @test Array(x) == fill(value, 2, 3)
            @test Array(reinterpret(UInt8, x)) == reinterpret(UInt8, fill(value, 2, 3))
            @test_throws "storage dtype" x + x
        end
        @test_throws "Array(x)" sin.(a)
        @test_throws "negative" mx.ones(-1)
        finalize(a)
        @test_throws "is null" Array(a)
    end

    @context DEVICE.device_type @testset "streams and events order and time work" begin
        producer, consumer = Stream(name="producer"), Stream()
        event = held(producer) do _
            x = producer(() -> mx.ones(2, 2))
            event = Event(() -> x .= x * x, consumer)
            @test current_stream() !== consumer && !isready(event) && !isready(producer)
            @test_throws "'producer'" synchronize(producer; timeout=0.001)
            @test caught(() -> synchronize(x; timeout=0.01)) |> fails(:timeout)
            follower = Stream()
            mx.wait_event(follower, event)
            @test !isready(follower)
            event
        end
        @test elapsed_time(event) >= 0 && isready(consumer)
        @test Stream(stream -> (current_stream() === stream, current_context()), cpu(2)) ==
              (true, cpu(2))
    end

    @testset "a wait lets the same thread's other tasks, and the collector, run" begin
        x, writer = mx.ones(2), Stream()
        flood() = writer(() -> foreach(_ -> fill!(x, 1), 1:3000))
        for waiting in (() -> Array(x), () -> synchronize(writer), flood)
            held(writer, x) do open
                task = @async waiting()
                yield()
                GC.gc(false)
                @test !istaskdone(task)
                open()
                wait(task)
            end
        end
    end

    @context DEVICE.device_type @testset "a read does not wait for work queued after it" begin
        for (read, expected) in ((Array, [1, 1]), (sum, 2))
            x, stream = mx.ones(2), current_stream()
            held(stream) do open_first
                task = @async read(x)
                yield()
                held(stream) do open_second
                    fill!(x, 5)
                    # Another thread ends the wait of a read that blocks this one.
                    rescue = Threads.@spawn begin
                        for _ in 1:2000  # Timers may need the blocked thread.
                            istaskdone(task) || Libc.systemsleep(0.01)
                        end
                        in_time = istaskdone(task)
                        open_second()
                        in_time
                    end
                    open_first()
                    @test fetch(task) == expected
                    @test fetch(rescue)
                end
            end
        end
    end

    @testset "garbage is collected before memory runs out, or the machine does" begin
        ctx = ON_GPU ? gpu() : cpu(9)
        mx.configure(ctx; memory_limit="32MiB")
        foreach(_ -> NDArray{UInt8}(undef, (10MiB,), ctx), 1:20)
        @test caught(() -> mx.ones(UInt8, (33MiB,), ctx)) |> fails(:out_of_memory)
        @test sum(mx.ones((3,), ctx)) == 3

        foreach(_ -> NDArray{UInt8}(undef, (64MiB,), cpu(10)), 1:50)
        @test memory_stats(cpu(10)).peak_allocated <= 512MiB
        GC.gc()
        @test empty_cache(cpu(10)) == cpu(10) && memory_stats(cpu(10)).reserved == 0
    end

    include("kernels.jl")
    include("graphs.jl")

    @testset "the examples of the manual print as shown" begin
        page = read(joinpath(CHECKOUT, "docs", "guides", "julia.md"), String)
        examples = collect(eachmatch(r"```julia\n([^`]*)```\n\n```text\n([^`]*)```", page))
        @test length(examples) == 3
        for (source, expected) in examples
            mktemp() do path, file
                redirect_stdout(() -> include_string(Module(), source), file)
                flush(file)
                @test read(path, String) == expected
            end
        end
    end
end
