#include "drivers/ascend/pass.h"

#include <algorithm>

#include "base/text.h"

namespace devhal::detail::ascend {

void Pass::require(std::size_t bytes) {
  needed_ = std::max(needed_, bytes);
  if (bytes <= workspace_.bytes) return;
  throw DeviceError(concat("aclnn now wants a workspace of ", bytes, " bytes, and had asked for ",
                           workspace_.bytes,
                           "; set CANN's options, such as determinism, before the first op"));
}

template <class... Arguments>
void Pass::call(const aclnn::Operator<Arguments...>& op,
                std::type_identity_t<Arguments>... arguments) {
  std::uint64_t bytes = 0;
  aclnn::Executor executor = nullptr;
  op.plan(arguments..., &bytes, &executor);
  if (stream_ == nullptr || used_ + bytes > workspace_.bytes) {
    // The manual pairs these two. The first may refuse, and the second frees it all the same.
    // CANN's source allows that from 8.5 on; 8.1 to 8.3 are unchecked.
    acl::tolerate(api_.aclSetAclOpExecutorRepeatable.attempt(executor));
    acl::tolerate(api_.aclDestroyAclOpExecutor.attempt(executor));
    return require(used_ + bytes);
  }
  void* scratch = bytes == 0 ? nullptr : (workspace_.address + used_).pointer();
  const acl::Result result = op.run.attempt(scratch, bytes, executor, stream_);
  if (result == acl::Result::success) return;
  // aclnn hides an earlier fault behind a code of its own. The stream tells the true one.
  auto status = acl::StreamStatus::not_ready;
  acl::api().aclrtStreamQuery(stream_, &status);
  acl::throw_failure(op.run.name, result);
}

void Pass::write(const Step& step, View out) {
  out.dtype = step.dtype;
  const auto in = [&](std::size_t i) { return tensor(step.in[i]); };
  const auto to = tensor(out);
  switch (step.op) {
    case Operator::cast: return call(api_.aclnnCast, in(0), data_type(out.dtype), to);
    case Operator::neg: return call(api_.aclnnNeg, in(0), to);
    case Operator::abs: return call(api_.aclnnAbs, in(0), to);
    case Operator::exp: return call(api_.aclnnExp, in(0), to);
    case Operator::relu: return call(api_.aclnnRelu, in(0), to);
    case Operator::add: return call(api_.aclnnAdd, in(0), in(1), one(), to);
    case Operator::sub: return call(api_.aclnnSub, in(0), in(1), one(), to);
    case Operator::mul: return call(api_.aclnnMul, in(0), in(1), to);
    case Operator::div: return call(api_.aclnnDiv, in(0), in(1), to);
    case Operator::maximum: return call(api_.aclnnMaximum, in(0), in(1), to);
    case Operator::bit_and: return call(api_.aclnnBitwiseAndTensor, in(0), in(1), to);
    case Operator::bit_or: return call(api_.aclnnBitwiseOrTensor, in(0), in(1), to);
    case Operator::greater_equal: return call(api_.aclnnGeTensor, in(0), in(1), to);
    case Operator::not_equal: return call(api_.aclnnNeTensor, in(0), in(1), to);
    case Operator::where: return call(api_.aclnnSWhere, in(0), in(1), in(2), to);
  }
}

View Pass::keep(const Step& step) {
  const std::size_t inputs = step.op <= Operator::relu ? 1 : step.op == Operator::where ? 3 : 2;
  View shape = step.in[0];
  for (std::size_t input = 1; input < inputs; ++input) {
    for (std::size_t i = 0; i < shape.dimensions.size(); ++i) {
      std::int64_t& extent = shape.dimensions[i].extent;
      extent = std::max(extent, step.in[input].dimensions[i].extent);
    }
  }
  View result = temporary(step.dtype, shape);
  write(step, result);
  return result;
}

void Pass::fill(const View& out, Value value) {
  call(api_.aclnnInplaceFillScalar, tensor(out), scalar(value, out.dtype));
}

void Pass::sum(const View& in, const View& out) {
  call(api_.aclnnReduceSum, tensor(in), int_array(std::array<std::int64_t, 1>{1}), false,
       data_type(out.dtype), tensor(out));
}

void Pass::matmul(const Views& views, bool in_hf32) {
  call(api_.aclnnMatmul, tensor(views[0]), tensor(views[1]), tensor(views[2]),
       in_hf32 ? aclnn::kUseHf32 : aclnn::kKeepDType);
}

View Pass::temporary(DType dtype, View like) {
  constexpr std::size_t kPadding = 32, kGrain = 512;
  std::int64_t size = 1;
  for (std::size_t i = like.dimensions.size(); i-- > 0; size *= like.dimensions[i].extent) {
    like.dimensions[i].stride = size;
  }
  like.dtype = dtype;
  like.address = workspace_.address.flat() + used_;
  used_ += (size * itemsize(dtype) + kPadding + kGrain - 1) / kGrain * kGrain;
  require(used_);
  return like;
}

View Pass::constant(DType dtype, Value value, View like) {
  for (auto& dimension : like.dimensions) dimension.extent = 1;
  View result = temporary(dtype, like);
  fill(result, value);
  return result;
}

}  // namespace devhal::detail::ascend
