#include <algorithm>
#include <cstring>

#include "standins/ascend/compute.h"
#include "standins/ascend/state.h"
#include "standins/common/memory.h"

namespace standin::ascend {
namespace {

constexpr int kBadParameter = 161002;
constexpr int kRuntimeError = 361001;
constexpr int kInnerError = 561000;

struct Scalar {
  DType dtype;
  std::uint64_t bits = 0;
};

struct Executor {
  std::string name;
  std::function<void(const std::vector<Tensor>&)> compute;
  std::vector<const void*> handles;  ///< Of its tensors, which must last until it is queued.
  std::uint64_t workspace;
  std::shared_ptr<Scalar> fill;
  bool repeatable = true;
  bool claimed = false;  ///< Whether the caller has asked to manage it.
};

/// The live objects of one type, by their handles.
template <class T>
struct Table {
  struct Entry {
    T value;
    Counted counted{std::is_same_v<T, Executor> ? "executor" : "descriptor"};
  };
  std::map<const void*, std::unique_ptr<Entry>> entries;

  void* add(T value) {
    auto* entry = new Entry{std::move(value)};
    entries[entry].reset(entry);
    return entry;
  }
  T& operator[](const void* handle) {
    require(entries.contains(handle), "a descriptor or executor does not exist, or was freed");
    return entries[handle]->value;
  }
  T take(const void* handle) {
    T value = (*this)[handle];
    entries.erase(handle);
    return value;
  }
};

template <class T>
Table<T>& all() {
  return the<Table<T>>();
}

DType dtype_of(int code) {
  using enum DType;
  const std::map<int, DType> known = {{0, float32},   {1, float16}, {2, int8},     {3, int32},
                                      {4, uint8},     {9, int64},   {11, float64}, {12, bool_},
                                      {27, bfloat16}, {6, int16}};
  require(known.contains(code), "the dtype is unknown");
  return known.at(code);
}

bool has_kernel(Op op, DType dtype) {
  if (is_310p() && dtype == DType::bfloat16) return false;
  switch (op) {
    case Op::neg: return dtype != DType::uint8 && dtype != DType::bool_;
    case Op::relu: return dtype != DType::float64 && dtype != DType::uint8 && dtype != DType::bool_;
    case Op::exp:
    case Op::div: return is_floating(dtype);
    case Op::matmul:
      return is_310p() ? dtype == DType::float16 : is_floating(dtype) && dtype != DType::float64;
    default: return true;
  }
}

/// Broadcasts the first `axes` axes of a shape with those of another.
Extents broadcast(Extents shape, const Extents& other, std::size_t axes) {
  require(other.size() == shape.size(), "the stand-in takes operands of one rank");
  for (std::size_t i = 0; i < axes; ++i) {
    require(shape[i] == other[i] || shape[i] == 1 || other[i] == 1, "no broadcast");
    shape[i] = std::max(shape[i], other[i]);
  }
  return shape;
}

void check_shapes(Op op, const Tensor& a, const Tensor& b, const Tensor& out) {
  Extents shape = a.shape;
  if (op == Op::sum) {
    require(shape.size() == 3, "the stand-in sums only over the middle axis of three");
    shape.erase(shape.begin() + 1);
  } else if (input_count(op) == 2) {
    const std::size_t batch = shape.size() - (op == Op::matmul ? 2 : 0);
    shape = broadcast(shape, b.shape, batch);
    if (op == Op::matmul) {
      require(shape.back() == b.shape[batch], "the inner extents differ");
      shape.back() = b.shape.back();
    }
  }
  require(shape == out.shape, "the output has the wrong shape", kBadParameter);
}

/// The first phase of every operator. `prepare` checks the arguments, and says what to compute.
int plan(const char* name, const std::vector<const void*>& handles, std::uint64_t* workspace,
         void** executor, const std::function<void(Executor&)>& prepare) {
  return call(name, [&] {
    current();
    Executor made{name, {}, handles, static_cast<std::uint64_t>(setting("EXTRA_WORKSPACE", 0)), {}};
    for (const void* handle : handles) {
      const Tensor& tensor = all<Tensor>()[handle];
      require(tensor.shape.size() <= 8, "too many axes", kBadParameter);
      // aclnn works on contiguous, aligned copies.
      if (!tensor.contiguous() || tensor.offset != 0) {
        made.workspace += size_of(tensor.shape) * itemsize(tensor.dtype);
      }
    }
    prepare(made);
    *workspace = made.workspace;
    *executor = all<Executor>().add(std::move(made));
  });
}

/// Plans one of devhal's ops. `check` sees to the arguments that are not tensors.
int plan(const char* name, Op op, const std::vector<const void*>& handles, std::uint64_t* workspace,
         void** executor, const std::function<void(Executor&)>& check = {}) {
  return plan(name, handles, workspace, executor, [&](Executor& made) {
    made.compute = [op, on_310p = is_310p()](auto& tensors) { compute(op, tensors, on_310p); };
    made.repeatable = op != Op::cast;
    const Tensor& out = all<Tensor>()[handles.back()];
    for (const void* handle : handles) {
      const Tensor& tensor = all<Tensor>()[handle];
      if (!has_kernel(op, tensor.dtype)) refuse(kBadParameter, "The dtype is not supported.");
      require(op != Op::matmul || tensor.shape.size() <= 6, "too many axes", kBadParameter);
      require(op == Op::cast || op == Op::sum || tensor.dtype == out.dtype, "the dtypes differ");
    }
    if (op >= Op::sum) made.workspace += 4096;
    if (handles.size() > 1) {
      check_shapes(op, all<Tensor>()[handles[0]], all<Tensor>()[handles[1]], out);
    }
    if (check) check(made);
  });
}

int plan(const char* name, Logic logic, const std::vector<const void*>& handles,
         std::uint64_t* workspace, void** executor) {
  return plan(name, handles, workspace, executor, [&](Executor& made) {
    made.compute = [logic](auto& tensors) { compute(logic, tensors); };
    const Tensor& out = all<Tensor>()[handles.back()];
    Tensor a = all<Tensor>()[handles.end()[-3]];
    const Tensor& b = all<Tensor>()[handles.end()[-2]];
    const bool compares = logic == Logic::greater_equal || logic == Logic::not_equal;
    require(a.dtype == b.dtype && out.dtype == (compares ? DType::bool_ : a.dtype),
            "the dtypes differ");
    const bool on_bits = logic == Logic::bit_and || logic == Logic::bit_or;
    if (!has_kernel(Op::cast, a.dtype) || (on_bits && is_floating(a.dtype))) {
      refuse(kBadParameter, "The dtype is not supported.");
    }
    if (logic == Logic::where) {
      const Tensor& condition = all<Tensor>()[handles[0]];
      require(condition.dtype == DType::bool_, "the condition is not bool", kBadParameter);
      a.shape = broadcast(a.shape, condition.shape, a.shape.size());
    }
    check_shapes(Op::add, a, b, out);
  });
}

/// aclnn gives one code for whatever the runtime refuses, a fault included.
Queue& queue_for_launch(const void* stream) {
  try {
    return queue_of(stream);
  } catch (const Refusal&) {
    throw Refusal{kRuntimeError};
  }
}

int run(const char* name, void* workspace, std::uint64_t bytes, void* handle, void* stream) {
  const int status = call(name, [&] {
    Queue& queue = queue_for_launch(stream);
    const Executor& executor = all<Executor>()[handle];
    require(executor.name == name + std::string("GetWorkspaceSize"), "another op's executor");
    require(!executor.claimed, "the stand-in does not run repeatable executors");
    require(bytes >= executor.workspace && number(workspace) % 64 == 0,
            "the workspace is too small, or not aligned");
    const auto lease = std::make_shared<Lease>();
    const int device = current().device;
    std::byte* scratch = bytes == 0 ? nullptr : lease->resolve(device, number(workspace), bytes);
    std::vector<Tensor> tensors;
    if (const auto& fill = executor.fill) {
      tensors.push_back({fill->dtype, {}, {}, 0, 0, 0, reinterpret_cast<std::byte*>(&fill->bits)});
    }
    for (const void* each : executor.handles) {
      Tensor& tensor = tensors.emplace_back(all<Tensor>()[each]);
      tensor.host = lease->resolve(device, tensor.storage, tensor.storage_bytes + 32);
    }
    queue.push("kernel", [=, work = executor.compute, keep = std::pair(lease, executor.fill)] {
      if (scratch != nullptr) std::memset(scratch, 0xcd, bytes);
      work(tensors);
    });
  });
  const auto lock = take_lock();
  all<Executor>().entries.erase(handle);
  return status;
}

auto alpha_is_one(const void* alpha) {
  return [alpha](Executor&) {
    const Scalar& scalar = all<Scalar>()[alpha];
    require(!is_floating(scalar.dtype) && scalar.bits == 1, "the stand-in takes an alpha of 1");
  };
}

void require_dtype(int code, const void* out) {
  require(dtype_of(code) == all<Tensor>()[out].dtype, "the output has another dtype");
}

}  // namespace

ACL_EXPORT void* aclCreateTensor(const std::int64_t* shape, std::uint64_t rank, int dtype,
                                 const std::int64_t* strides, std::int64_t offset, int format,
                                 const std::int64_t* storage_shape, std::uint64_t storage_rank,
                                 void* data) {
  void* handle = nullptr;
  call(__func__, [&] {
    require(format == 2 && number(data) % 32 == 0, "the format is not ND, or the data unaligned");
    std::int64_t last = offset;
    for (std::uint64_t i = 0; i < rank; ++i) {
      require(shape[i] > 0 && strides[i] >= 0, "an extent or a stride is out of range");
      last += (shape[i] - 1) * strides[i];
    }
    const std::int64_t stored = size_of({storage_shape, storage_shape + storage_rank});
    require(offset >= 0 && last < stored, "the view is not within the storage");
    handle = all<Tensor>().add({dtype_of(dtype),
                                {shape, shape + rank},
                                {strides, strides + rank},
                                offset,
                                number(data),
                                stored * itemsize(dtype_of(dtype))});
  });
  return handle;
}

ACL_EXPORT void* aclCreateScalar(void* value, int dtype) {
  void* handle = nullptr;
  call(__func__, [&] {
    Scalar scalar{dtype_of(dtype)};
    std::memcpy(&scalar.bits, value, itemsize(scalar.dtype));
    handle = all<Scalar>().add(scalar);
  });
  return handle;
}

ACL_EXPORT void* aclCreateIntArray(const std::int64_t* values, std::uint64_t count) {
  void* handle = nullptr;
  call(__func__, [&] { handle = all<Extents>().add({values, values + count}); });
  return handle;
}

#define DESTRUCTOR(name, Type)                             \
  ACL_EXPORT int name(const void* handle) {                \
    return call(#name, [&] { all<Type>().take(handle); }); \
  }
DESTRUCTOR(aclDestroyTensor, Tensor)
DESTRUCTOR(aclDestroyScalar, Scalar)
DESTRUCTOR(aclDestroyIntArray, Extents)

ACL_EXPORT int aclSetAclOpExecutorRepeatable(const void* handle) {
  return call(__func__, [&] {
    Executor& executor = all<Executor>()[handle];
    executor.claimed = true;
    if (!executor.repeatable) refuse(kInnerError, "An executor that copies cannot be repeated.");
  });
}

ACL_EXPORT int aclDestroyAclOpExecutor(const void* handle) {
  return call(__func__, [&] {
    require(all<Executor>().take(handle).claimed, "aclSetAclOpExecutorRepeatable was not called");
  });
}

/// Defines the second phase, and begins the first.
#define OPERATOR(name, ...)                                                                 \
  ACL_EXPORT int name(void* workspace, std::uint64_t bytes, void* executor, void* stream) { \
    return run(#name, workspace, bytes, executor, stream);                                  \
  }                                                                                         \
  ACL_EXPORT int name##GetWorkspaceSize(__VA_ARGS__, std::uint64_t* bytes, void** executor)
#define UNARY(name, op) \
  OPERATOR(name, void* x, void* out) { return plan(__func__, op, {x, out}, bytes, executor); }
#define BINARY(name, op)                                     \
  OPERATOR(name, void* a, void* b, void* out) {              \
    return plan(__func__, op, {a, b, out}, bytes, executor); \
  }

UNARY(aclnnAbs, Op::abs)
UNARY(aclnnExp, Op::exp)
UNARY(aclnnNeg, Op::neg)
UNARY(aclnnRelu, Op::relu)
BINARY(aclnnDiv, Op::div)
BINARY(aclnnMaximum, Op::maximum)
BINARY(aclnnMul, Op::mul)
BINARY(aclnnBitwiseAndTensor, Logic::bit_and)
BINARY(aclnnBitwiseOrTensor, Logic::bit_or)
BINARY(aclnnGeTensor, Logic::greater_equal)
BINARY(aclnnNeTensor, Logic::not_equal)

OPERATOR(aclnnSWhere, void* condition, void* a, void* b, void* out) {
  return plan(__func__, Logic::where, {condition, a, b, out}, bytes, executor);
}

OPERATOR(aclnnAdd, void* a, void* b, void* alpha, void* out) {
  return plan(__func__, Op::add, {a, b, out}, bytes, executor, alpha_is_one(alpha));
}

OPERATOR(aclnnSub, void* a, void* b, void* alpha, void* out) {
  return plan(__func__, Op::sub, {a, b, out}, bytes, executor, alpha_is_one(alpha));
}

OPERATOR(aclnnCast, void* x, int dtype, void* out) {
  return plan(__func__, Op::cast, {x, out}, bytes, executor, [&](Executor&) {
    const Tensor& input = all<Tensor>()[x];
    require(input.dtype != DType::bool_ || input.contiguous(), "a bool input is not contiguous",
            kBadParameter);
    require_dtype(dtype, out);
  });
}

OPERATOR(aclnnInplaceFillScalar, void* out, void* value) {
  return plan(__func__, Op::cast, {out}, bytes, executor,
              [&](Executor& made) { made.fill = std::make_shared<Scalar>(all<Scalar>()[value]); });
}

OPERATOR(aclnnReduceSum, void* x, void* axes, bool keep, int dtype, void* out) {
  return plan(__func__, Op::sum, {x, out}, bytes, executor, [&](Executor&) {
    require(!keep && all<Extents>()[axes] == Extents{1}, "the stand-in drops the middle axis");
    require(itemsize(dtype_of(dtype)) != 2, "the sum might be kept in 16 bits");
    require_dtype(dtype, out);
  });
}

OPERATOR(aclnnMatmul, void* a, void* b, void* out, std::int8_t math) {
  return plan(__func__, Op::matmul, {a, b, out}, bytes, executor, [&](Executor& made) {
    if (math == 0) return;
    require(math == 3 && all<Tensor>()[out].dtype == DType::float32,
            "the cubeMathType is neither exact nor HF32 for float32");
    made.workspace += 4096;  // A plan for one precision must not serve the other.
    made.compute = [](auto& tensors) { compute(Op::matmul, tensors, false, true); };
  });
}

}  // namespace standin::ascend
