@context DEVICE.device_type @testset "a kernel takes arrays and numbers, on any stream" begin
    mix = Kernel("mix(const T* x, T* y, float a, int b, uint64 c, bool d)",
                 "if (d) y[i] += twice(a) * x[i] + b + (float)(c >> 61);";
                 header="float twice(float a) { return a + a; }")
    x, y, other = NDArray(Float32[1 2; 3 4]), mx.zeros(2, 2), Stream()
    @cpu 5 mix(x, y, 3 // 2, Int8(-2), typemax(UInt64), true; items=3)
    @test Array(y) == [8 11; 14 0] && nameof(mix) == :mix

    sent = IOBuffer()
    serialize(sent, mix)
    finalize(mix)
    received = deserialize(seekstart(sent))
    held(other) do _
        received(x, y, 0, 1, 0, true; items=4, stream=other)
        @test caught(() -> synchronize(y; timeout=0.01)) |> fails(:timeout)
    end
    @test Array(y) == [9 12; 15 1]
end

@context DEVICE.device_type @testset "a kernel runs in groups, or on its target's grid" begin
    x, y = NDArray(Float32[1 2 3; 4 5 6]), mx.zeros(3)
    Kernel("sums(const float* x, out float* y)",
           "float total = sum_over(j, 2, x[i * 2 + j]); once { y[i] = total; }")(x, y; groups=3)
    own = Kernel("own(out float* x)"; cpu="x[i] = 7;", cuda="x[blockIdx.y * 2 + threadIdx.x] = 8;")
    own(x; items=6, grid=(1, 3), block=2)
    @test Array(y) == [5, 7, 9] && Array(x) == fill(ON_GPU ? 8 : 7, 2, 3)
end

@testset "a wrong kernel or call throws its cause" begin
    kernel, x = Kernel("f(float* x, int n)", "x[i] = missing;"), mx.ones(2)
    @test caught(() -> Kernel("f(real* x)", "")) |> fails(:value)
    @test_throws "missing" kernel(x, 1; items=2)
    @test caught(() -> kernel(x, 1.5; items=2)) |> fails(:type)
    @test caught(() -> kernel(x, 2^40; items=2)) |> fails(:overflow)
    @test_throws "not a Vector" kernel([1f0], 1; items=2)
    @test_throws "how often" kernel(x, 1)
    @test_throws "below 0" kernel(x, 1; groups=-1)
    @test_throws "not both" kernel(x, 1; items=2, groups=2)
    @test_throws "one to three" kernel(x, 1; grid=(1, 1, 1, 1), block=1)
    @test_throws "belongs to cpu:1" kernel(x, 1; items=2, stream=Stream(cpu(1)))
    finalize(x)
    @test_throws "is null" kernel(x, 1; items=2)
end

@testset "the collector runs while a kernel compiles" begin
    mktempdir() do folder
        # The compiler waits in a pipe that it includes, until the gate's process ends.
        pipe, x = joinpath(folder, "gate.h"), mx.zeros(1)
        run(`mkfifo $pipe`)
        script = raw"""exec 3>"$0"; rm "$0"; : >"$0"; echo compiling; read -r line"""
        gate = open(`timeout 60 sh -c $script $pipe`, "r+")
        kernel = Kernel("slow(out float* x)", "x[i] = 1;"; header="#include \"$pipe\"")
        call = Threads.@spawn kernel(x; items=1)
        @test readline(gate) == "compiling"
        GC.gc(false)
        println(gate, "go on")
        @test success(gate)
        wait(call)
        @test Array(x) == [1]
    end
end
