#pragma once

#include "core/driver.h"
#include "drivers/ascend/view.h"

namespace devhal::detail::ascend {

/// The elementwise operators of aclnn that we use.
enum class Operator : std::uint8_t {
  // One input.
  cast,
  neg,
  abs,
  exp,
  relu,
  // Two inputs.
  add,
  sub,
  mul,
  div,
  maximum,
  bit_and,
  bit_or,
  greater_equal,
  not_equal,
  /// Three inputs: a condition, the value where it holds, and the value elsewhere.
  where,
};

/// One call of an operator, without the place of its result. The inputs have one rank, and
/// broadcast where an extent is 1.
struct Step {
  Operator op;
  DType dtype;  ///< Of the result.
  Views in;
};

/// One pass over a kernel's operators, which either measures them or queues them. The device's
/// context must be current.
///
/// The workspace holds our temporaries, and after them what aclnn asks for. The operators run in
/// order, so they share that part.
class Pass {
 public:
  /// With no stream it only measures.
  Pass(acl::Stream stream, Workspace workspace) : stream_(stream), workspace_(workspace) {}

  /// The bytes of workspace that the operators so far take.
  std::size_t workspace_bytes() const { return needed_; }

  /// Runs a step into `out`, whose elements are taken for the step's dtype, of the same size.
  void write(const Step& step, View out);
  /// Runs a step into a new temporary.
  View keep(const Step& step);

  void fill(const View& out, Value value);
  /// Sums over the middle axis of three.
  void sum(const View& in, const View& out);
  void matmul(const Views& views, bool in_hf32);

  /// New contiguous elements, with the extents of `like`.
  View temporary(DType dtype, View like);
  /// A temporary of one element that holds `value`, with the rank of `like`.
  View constant(DType dtype, Value value, View like);

  /// Runs `body`, and lets later operators reuse the temporaries that it made.
  template <class Body>
  void in_scope(Body body) {
    const std::size_t used = used_;
    body();
    used_ = used;
  }

 private:
  void require(std::size_t bytes);
  template <class... Arguments>
  void call(const aclnn::Operator<Arguments...>& op, std::type_identity_t<Arguments>... arguments);

  const aclnn::Api& api_ = aclnn::api();
  acl::Stream stream_;
  Workspace workspace_;
  std::size_t used_ = 0;
  std::size_t needed_ = 0;
};

}  // namespace devhal::detail::ascend
