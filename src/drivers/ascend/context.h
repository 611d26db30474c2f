#pragma once

#include <string>

#include "drivers/ascend/api/acl.h"
#include "drivers/common/calls.h"

namespace devhal::detail::ascend {

/// The name of the machine's chips, as "Ascend910B3".
std::string chip_name();

/// A reference to a device's default context, which torch_npu and MindSpore share. It is never
/// given back.
class Context {
 public:
  explicit Context(int id);

  int id() const { return id_; }
  acl::Context handle() const { return handle_; }
  const std::string& chip() const { return chip_; }
  /// Whether the chip is a 310, 310P or first-generation 910, rather than an A2 or later.
  bool first_generation() const;

 private:
  int id_;
  acl::Context handle_ = nullptr;
  std::string chip_;
};

/// Makes a context current, and puts back the one that the thread had. ACL cannot go back to
/// having none.
class Current {
 public:
  explicit Current(const Context& context);
  /// For a scope that sets the context by other means.
  Current();
  ~Current();

  const acl::Api* operator->() const { return &api_; }

 private:
  Call call_;
  const acl::Api& api_;
  acl::Context previous_ = nullptr;  ///< Null if there is nothing to put back.
};

/// Runs `step(api)` to give something back.
template <class Step>
void clean_up(const Context& context, Step step) noexcept {
  ignoring_errors([&] {
    const Current acl(context);
    step(acl::api());
  });
}

}  // namespace devhal::detail::ascend
