#pragma once

// What passes between the stand-in and a user's kernel that it compiled for the host. Both include
// this file, and the kernel has no standard library.

namespace standin::cuda {

struct Dim {
  unsigned x = 1, y = 1, z = 1;
};

/// The CUDA thread that is running. A `site` numbers the place of a call in the kernel's source.
struct UserThread {
  Dim index, block_index, block_size, grid_size;
  void (*barrier)(int site);
  /// Gives the `value` of the warp's lane `from`.
  unsigned long long (*shuffle)(int site, unsigned mask, unsigned long long value, unsigned from);
};

struct UserParameter {
  unsigned bytes;
  unsigned pointee_alignment;  ///< 0 unless the parameter is a pointer.
};

/// A compiled kernel exports one of these as `standin_kernel`.
struct UserKernel {
  /// Runs one thread. Each argument is at the start of a word.
  void (*run)(const UserThread* thread, const unsigned long long* arguments);
  unsigned parameter_count;
  const UserParameter* parameters;
};

}  // namespace standin::cuda
