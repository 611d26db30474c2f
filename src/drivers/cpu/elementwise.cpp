#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "drivers/cpu/kernels.h"
#include "drivers/cpu/odometer.h"
#include "drivers/cpu/streaming.h"

namespace devhal::detail::cpu {
namespace {

/// Rows shorter than this are too short for a call each, and are gathered into tiles.
constexpr std::int64_t kShortRow = 32;
constexpr std::int64_t kTile = 512;

const std::byte* input(const BuiltinOp& kernel, int i) {
  return kernel.immediate_input == i ? kernel.immediate.data() : kernel.in[i].pointer();
}

/// An op over consecutive outputs, for inputs that each either advance or stay.
class Row {
 public:
  Row(const BuiltinOp& kernel, const Loops& loops, bool a_moves, bool b_moves) {
    const bool binary = input_count(kernel.op) == 2;
    const bool constant = !a_moves && !(binary && b_moves);
    if (constant) fill_ = loops.fill(kernel.dtype);
    if (kernel.op == Op::cast) {
      map_ = loops.cast(kernel.dtype, kernel.input_dtype);
    } else if (!binary || a_moves == b_moves) {
      map_ = loops.map(kernel.op, kernel.dtype, Still::neither);
    } else {
      map_ = loops.map(kernel.op, kernel.dtype, a_moves ? Still::b : Still::a);
    }
  }

  void operator()(std::byte* out, const std::byte* a, const std::byte* b,
                  std::int64_t count) const {
    if (fill_ == nullptr) return map_(out, a, b, count);
    alignas(8) std::array<std::byte, 8> value;
    map_(value.data(), a, b, 1);
    fill_(out, value.data(), nullptr, count);
  }

 private:
  MapLoop map_;
  MapLoop fill_ = nullptr;
};

/// Computes a row through a buffer in the first cache, and streams it out from there.
void stream_row(const BuiltinOp& kernel, const Row& row, std::byte* out, const std::byte* a,
                const std::byte* b, std::int64_t count) {
  // Short blocks and a short reach keep reads under way while the stores drain.
  constexpr std::int64_t kBlock = 512, kReach = 1024;
  alignas(64) std::array<std::byte, kBlock> buffer;
  const std::int64_t width = width_of(kernel.dtype), in_width = width_of(kernel.input_dtype);
  const std::int64_t a_step = kernel.axes.back().stride[0] * in_width;
  const std::int64_t b_step = kernel.axes.back().stride[1] * in_width;
  const std::int64_t full = kBlock / width;
  std::int64_t size = bytes_to_line(out) == 0 ? full : bytes_to_line(out) / width;
  for (std::int64_t i = 0; i < count; i += size, size = full) {
    size = std::min(size, count - i);
    for (std::int64_t byte = i * in_width; byte < (i + size) * in_width; byte += 64) {
      if (a_step != 0) __builtin_prefetch(a + byte + kReach);
      if (b_step != 0) __builtin_prefetch(b + byte + kReach);
    }
    row(buffer.data(), a + i * a_step, b + i * b_step, size);
    stream_bytes(out + i * width, buffer.data(), size * width);
  }
}

/// Computes the outputs [begin, end), a row at a time.
void run_rows(const BuiltinOp& kernel, const Loops& loops, std::int64_t begin, std::int64_t end,
              bool streamed) {
  const Axis& last = kernel.axes.back();
  const Row row(kernel, loops, last.stride[0] != 0, last.stride[1] != 0);
  const std::int64_t in_width = width_of(kernel.input_dtype);
  Odometer outer({kernel.axes.data(), kernel.axes.size() - 1}, begin / last.extent);
  for (std::int64_t column = begin % last.extent; begin < end; column = 0, outer.advance()) {
    const std::int64_t count = std::min(last.extent - column, end - begin);
    std::byte* out = kernel.out.pointer() + begin * width_of(kernel.dtype);
    const std::byte* a = input(kernel, 0) + (outer.offset(0) + column * last.stride[0]) * in_width;
    const std::byte* b = input(kernel, 1) + (outer.offset(1) + column * last.stride[1]) * in_width;
    streamed ? stream_row(kernel, row, out, a, b, count) : row(out, a, b, count);
    begin += count;
  }
  if (streamed) end_streaming();
}

/// One input, as seen by a tile of consecutive outputs.
class TileInput {
 public:
  TileInput(const BuiltinOp& kernel, int which, std::span<const Axis> tile_axes, std::int64_t size)
      : base_(input(kernel, which)), width_(width_of(kernel.input_dtype)) {
    if (which >= input_count(kernel.op)) return;
    Odometer walk(tile_axes, 0);
    for (std::int64_t i = 0; i < size; ++i, walk.advance()) {
      offsets_[i] = walk.offset(which);
      still_ = still_ && offsets_[i] == 0;
      dense_ = dense_ && offsets_[i] == i;
    }
  }

  bool moves() const { return !still_; }

  /// The first `count` elements of the tile that starts at `offset`, side by side.
  const std::byte* fetch(std::int64_t offset, std::int64_t count) {
    const std::byte* start = base_ + offset * width_;
    if (still_ || dense_) return start;
    if (start == held_ && count <= held_count_) return buffer_.data();
    held_ = start;
    held_count_ = count;
    with_width(width_, [&](auto width) { gather<width>(); });
    return buffer_.data();
  }

 private:
  template <std::int64_t kWidth>
  void gather() {
    const std::byte* from = held_;
#pragma GCC unroll 4
    for (std::int64_t i = 0, count = held_count_; i < count; ++i) {
      std::memcpy(&buffer_[i * kWidth], from + offsets_[i] * kWidth, kWidth);
    }
  }

  const std::byte* base_;
  std::int64_t width_;
  bool still_ = true;
  bool dense_ = true;
  const std::byte* held_ = nullptr;
  std::int64_t held_count_ = 0;
  std::array<std::int64_t, kTile> offsets_;
  alignas(64) std::array<std::byte, kTile * 8> buffer_;
};

/// A tile is some steps of one axis, the split one, with all of the axes inside it.
void run_tiles(const BuiltinOp& kernel, const Loops& loops, Team& team, std::int64_t chunk_size) {
  const std::span<const Axis> axes(kernel.axes.data(), kernel.axes.size());
  // Setting up costs as much as a few tiles, so a small op has small ones.
  const std::int64_t most = std::clamp(kernel.steps() / 16, kShortRow, kTile);
  std::size_t split = axes.size() - 1;
  std::int64_t inner = 1;
  while (split > 0 && inner * axes[split].extent <= most) inner *= axes[split--].extent;
  const Axis& axis = axes[split];
  const std::int64_t steps = std::min(most / inner, axis.extent);
  const std::int64_t tiles_per_axis = ceil_div(axis.extent, steps);
  const std::int64_t tiles = kernel.steps() / (inner * axis.extent) * tiles_per_axis;
  const std::int64_t tiles_per_chunk = chunk_size / (steps * inner);

  team.run(ceil_div(tiles, tiles_per_chunk), [&](std::int64_t chunk) {
    TileInput a(kernel, 0, axes.subspan(split), steps * inner);
    TileInput b(kernel, 1, axes.subspan(split), steps * inner);
    const bool binary = input_count(kernel.op) == 2;
    const Row row(kernel, loops, a.moves(), b.moves());
    const std::int64_t first = chunk * tiles_per_chunk;
    Odometer outer(axes.first(split), first / tiles_per_axis);
    std::int64_t step = first % tiles_per_axis * steps;
    std::int64_t position = (first / tiles_per_axis * axis.extent + step) * inner;
    for (std::int64_t left = std::min(tiles_per_chunk, tiles - first); left > 0; --left) {
      const std::int64_t count = std::min(steps, axis.extent - step) * inner;
      row(kernel.out.pointer() + position * width_of(kernel.dtype),
          a.fetch(outer.offset(0) + step * axis.stride[0], count),
          binary ? b.fetch(outer.offset(1) + step * axis.stride[1], count) : nullptr, count);
      position += count;
      step += steps;
      if (step >= axis.extent) {
        step = 0;
        outer.advance();
      }
    }
  });
}

[[gnu::noinline]] void run_chunks(const BuiltinOp& kernel, const Loops& loops, Team& team) {
  const std::int64_t total = kernel.steps();
  const std::int64_t row = kernel.axes.back().extent;
  const std::int64_t size =
      kChunkBytes / std::max(width_of(kernel.dtype), width_of(kernel.input_dtype));
  if (row < kShortRow && total > 32 * row) return run_tiles(kernel, loops, team, size);
  // In place, the output's lines have been read anyway.
  const bool in_place =
      kernel.out.flat() == kernel.in[0].flat() || kernel.out.flat() == kernel.in[1].flat();
  const std::int64_t width = width_of(kernel.dtype);
  const bool streamed = !in_place && total * width >= kStreamedBytes && row * width >= 2048;
  team.run(ceil_div(total, size), [&](std::int64_t chunk) {
    run_rows(kernel, loops, chunk * size, std::min((chunk + 1) * size, total), streamed);
  });
}

}  // namespace

void run_elementwise(const BuiltinOp& kernel, const Loops& loops, Team& team) {
  const Axis& last = kernel.axes.back();
  if (kernel.axes.size() > 1 || last.extent > kChunkBytes / 8) {
    return run_chunks(kernel, loops, team);
  }
  const Row row(kernel, loops, last.stride[0] != 0, last.stride[1] != 0);
  row(kernel.out.pointer(), input(kernel, 0), input(kernel, 1), last.extent);
}

void run_cast(std::byte* to, DType to_dtype, const std::byte* from, DType from_dtype,
              std::int64_t count, const Loops& loops, Team& team) {
  BuiltinOp cast;
  cast.dtype = to_dtype;
  cast.input_dtype = from_dtype;
  cast.out = address_of(to);
  cast.in[0] = address_of(from);
  cast.axes.push_back({count, {1, 0}});
  run_elementwise(cast, loops, team);
}

}  // namespace devhal::detail::cpu
