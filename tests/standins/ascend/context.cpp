#include <sys/stat.h>

#include <cstdio>
#include <utility>

#include "standins/ascend/state.h"

namespace standin::ascend {
namespace {

thread_local Context* thread_context = nullptr;
thread_local std::string refusal;

struct Messages {
  std::string of_process;
};

bool has(const std::string& text) { return state().config.find(text) != std::string::npos; }

std::string& messages() {
  thread_local std::string of_thread;
  return has(R"("err_msg_mode": "1")") ? the<Messages>().of_process : of_thread;
}

int call_at_any_time(const char* name, const std::function<void()>& body) {
  const int status = enter(name, kBadArgument, body);
  if (status == 0 || status == 107002) return status;
  const auto lock = take_lock();
  messages() += std::string("EZ9999: ") + name + " failed. " + std::exchange(refusal, {}) + "\n";
  return status;
}

void require_device(int device) {
  require(device >= 0 && device < setting("DEVICES", 2), "the device does not exist", 107001);
}

std::string read_config(const char* path) {
  if (path == nullptr || *path == '\0') return "";
  struct stat status{};
  require(stat(path, &status) == 0, "the file does not exist");
  require((status.st_mode & 0077U) == 0, "other users can read the file");
  std::string text(status.st_size, '\0');
  std::FILE* file = std::fopen(path, "r");
  require(file != nullptr, "the file cannot be read");
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

}  // namespace

int call(const char* name, const std::function<void()>& body) {
  return call_at_any_time(name, [&] {
    require(state().started_at_depth >= 0, "aclInit has not been called");
    require(state().started_at_depth == fork_depth(), "the process was forked after aclInit");
    body();
  });
}

void refuse(int status, std::string message) {
  refusal = std::move(message);
  throw Refusal{status};
}

Context& current() {
  require(thread_context != nullptr, "the thread has no context", 107002);
  return *thread_context;
}

void check_health(const Context& context) {
  if (context.stops_on_failure && context.health.fault != 0) throw Refusal{context.health.fault};
}

ACL_EXPORT int aclInit(const char* path) {
  if (const auto lock = take_lock();
      std::exchange(state().tried_at_depth, fork_depth()) == fork_depth() - 1) {
    report(__func__, "the process was forked after a call of aclInit");
  }
  return call_at_any_time(__func__, [&] {
    if (state().started_at_depth >= 0) throw Refusal{100002};
    state().config = read_config(path);
    state().config_path = path != nullptr ? path : "";
    require(!has("dump_scene") || has(R"("dump_scene": "lite_exception")"), "unknown dump_scene");
    require(!has("dump_scene") || has("dump_path"), "dumps would go to the working directory");
    state().started_at_depth = fork_depth();
  });
}

ACL_EXPORT const char* aclGetRecentErrMsg() {
  thread_local std::string kept;
  const auto lock = take_lock();
  kept = std::exchange(messages(), {});
  return kept.empty() ? nullptr : kept.c_str();
}

ACL_EXPORT const char* aclrtGetSocName() {
  const auto lock = take_lock();
  if (setting("CHIP", 910) == 93) return "Ascend910_9391";
  return is_310p() ? "Ascend310P3" : "Ascend910B3";
}

ACL_EXPORT int aclrtGetDeviceCount(std::uint32_t* count) {
  return call_at_any_time(__func__, [&] {
    *count = setting("DEVICES", 2);
    if (*count == 0) throw Refusal{207004};
  });
}

ACL_EXPORT int aclrtSetDevice(std::int32_t device) {
  return call(__func__, [&] {
    require_device(device);
    thread_context = &state().contexts[device];
    thread_context->device = device;
  });
}

ACL_EXPORT int aclrtGetCurrentContext(void** context) {
  return call(__func__, [&] {
    if (thread_context == nullptr) throw Refusal{107002};
    *context = thread_context;
  });
}

ACL_EXPORT int aclrtSetCurrentContext(void* context) {
  return call(__func__, [&] {
    for (auto& [device, known] : state().contexts) {
      if (&known == context) thread_context = &known;
    }
    require(context != nullptr && thread_context == context, "the context does not exist");
  });
}

ACL_EXPORT int aclrtDeviceCanAccessPeer(std::int32_t* can, std::int32_t device, std::int32_t peer) {
  return call(__func__, [&] {
    require_device(device);
    require_device(peer);
    require(device != peer, "a device is not its own peer");
    *can = static_cast<std::int32_t>(setting("PEER_ACCESS", 1));
  });
}

ACL_EXPORT int aclrtDeviceEnablePeerAccess(std::int32_t peer, std::uint32_t flags) {
  return call(__func__, [&] {
    require_device(peer);
    require(flags == 0 && peer != current().device, "the flags are not 0, or the peer is itself");
    require(setting("PEER_ACCESS", 1) != 0, "the devices cannot be peers");
    current().peers.insert(peer);
  });
}

/// For tests: the JSON that `aclInit` read, and where it was.
ACL_EXPORT const char* standin_acl_config() { return state().config.c_str(); }
ACL_EXPORT const char* standin_acl_config_path() { return state().config_path.c_str(); }

}  // namespace standin::ascend
