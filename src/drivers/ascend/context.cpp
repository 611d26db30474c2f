#include "drivers/ascend/context.h"

#include "drivers/ascend/startup.h"

namespace devhal::detail::ascend {

std::string chip_name() {
  const char* name = acl::api().aclrtGetSocName.attempt();
  return name != nullptr ? name : "Ascend";
}

Context::Context(int id) : id_(id) {
  const Current acl;
  acl->aclrtSetDevice(id);
  acl->aclrtGetCurrentContext(&handle_);
  chip_ = chip_name();
}

bool Context::first_generation() const {
  // A bare 910B is of the first generation; the A2 chips are 910B1 to 910B4.
  return (chip_.starts_with("Ascend310") && !chip_.starts_with("Ascend310B")) ||
         chip_ == "Ascend910A" || chip_ == "Ascend910B" || chip_.starts_with("Ascend910Pr");
}

Current::Current() : api_(acl::api()) {
  refuse_after_fork();
  if (!succeeds<acl::Result::no_context>(api_.aclrtGetCurrentContext, &previous_)) {
    previous_ = nullptr;
  }
}

Current::Current(const Context& context) : Current() {
  if (previous_ == context.handle()) {
    previous_ = nullptr;
  } else {
    api_.aclrtSetCurrentContext(context.handle());
  }
}

Current::~Current() {
  if (previous_ != nullptr) api_.aclrtSetCurrentContext.attempt(previous_);
}

}  // namespace devhal::detail::ascend
