#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "base/text.h"
#include "devhal/devhal.h"
#include "devhal/mxnet/storage.h"
#include "sharing/ipc/ledger.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;
using ipc::Entry;
using ipc::Ledger;
using mxnet::Storage;

/// The ledger as another process would have it. Its end is that process's.
std::unique_ptr<Ledger> join(const Ledger& owner) {
  auto ledger = std::make_unique<Ledger>(owner.file().reopen());
  ledger->join(ledger->reserve_membership());
  return ledger;
}

TEST(Ledger, NeverRetiresABlockThatIsPassedAroundWithoutAPause) {
  Ledger owner;
  const Entry entry = owner.publish({});
  // Idle members between the two give the block time to move while `retire` goes through the rows.
  std::array<std::unique_ptr<Ledger>, 64> joined;
  for (auto& ledger : joined) ledger = join(owner);
  const std::array peers{joined.front().get(), joined.back().get()};
  owner.send(entry);
  owner.drop(entry);
  std::jthread passer([&](const std::stop_token& stop) {
    std::uint32_t sender = owner.member();
    for (int turn = 0; !stop.stop_requested(); ++turn) {
      Ledger& peer = *peers[turn % 2];
      ASSERT_TRUE(peer.hold(entry) && peer.receive(entry, sender));
      peer.send(entry);
      peer.drop(entry);
      sender = peer.member();
    }
  });
  while (owner.drops() < 200'000) ASSERT_FALSE(owner.retire(entry));
}

TEST(Ledger, HandlesOutliveANormalExitOnlyByTheGrace) {
  Ledger owner;
  for (const std::chrono::milliseconds grace : {0ms, 3'600'000ms}) {
    const Entry entry = owner.publish({});
    auto sender = join(owner);
    sender->hold(entry);
    sender->send(entry);
    sender->leave(getpid(), grace);
    owner.drop(entry);
    owner.sweep_members();
    EXPECT_FALSE(owner.retire(entry));
    sender.reset();
    owner.sweep_members();
    EXPECT_EQ(owner.retire(entry), grace == 0ms);
  }
}

TEST(Ledger, AnExpiredReceiptIsNotGoodForTheMembersNextProcess) {
  Ledger owner;
  const Entry entry = owner.publish({});
  auto sender = join(owner);
  sender->hold(entry);
  const ipc::Receipt expired = sender->send_once(entry);
  sender->leave(getpid(), 0ms);
  sender.reset();
  sender = join(owner);
  sender->hold(entry);
  const ipc::Receipt fresh = sender->send_once(entry);
  EXPECT_FALSE(owner.receive_once(entry, expired));
  EXPECT_TRUE(owner.receive_once(entry, fresh));
}

TEST(Ledger, ARunningSendersHandlesExpireALifetimeAfterItLetsGoOfTheirBlock) {
  Ledger owner;
  const Entry lost = owner.publish({}), kept = owner.publish({}), others = owner.publish({});
  const auto pass = [&](int seconds) {
    for (int second = 0; second < seconds; ++second) owner.expire_handles(1s, 10s);
  };
  const auto peer = join(owner);
  peer->hold(others);
  const ipc::Receipt for_others = peer->send_once(others);
  const ipc::Receipt for_lost = owner.send_once(lost), for_kept = owner.send_once(kept);
  owner.send(lost);
  owner.drop(others);
  pass(100);
  owner.drop(lost);
  pass(10);
  EXPECT_FALSE(owner.retire(lost));

  ASSERT_TRUE(owner.hold(lost));  // Sending it again starts the wait anew.
  owner.send(lost);
  owner.drop(lost);
  pass(10);
  ASSERT_TRUE(peer->hold(lost) && peer->receive(lost, {}));
  pass(1);
  EXPECT_FALSE(peer->receive(lost, {}));

  owner.hold(lost);
  const ipc::Receipt fresh = owner.send_once(lost);
  EXPECT_FALSE(peer->receive_once(lost, for_lost));
  EXPECT_TRUE(peer->receive_once(lost, fresh));
  EXPECT_TRUE(owner.receive_once(kept, for_kept));
  EXPECT_TRUE(owner.receive_once(others, for_others));
}

TEST(Ledger, DoesNotRepeatAnIdWhenASlotHasHadThemAll) {
  Ledger owner;
  std::set<std::int32_t> ids;
  for (std::uint32_t count = 0; count < 3 * (ipc::kEntries / ipc::kSlots); ++count) {
    const Entry entry = owner.publish({});
    ASSERT_TRUE(ids.insert(owner.id_of(entry)).second);
    ASSERT_EQ(owner.entry_of(owner.id_of(entry)), entry);
    owner.drop(entry);
    ASSERT_TRUE(owner.retire(entry));
  }
}

TEST(Ledger, RefusesWhatItCannotCountAndStaysUsable) {
  Ledger owner;
  Entry last = 0;
  for (std::uint32_t count = 0; count < ipc::kSlots; ++count) last = owner.publish({});
  EXPECT_THROW(owner.publish({}), OutOfMemoryError);
  owner.drop(last);
  ASSERT_TRUE(owner.retire(last));
  last = owner.publish({});
  for (int count = 0; count < INT16_MAX; ++count) owner.send(last);
  EXPECT_THROW(owner.send(last), DeviceError);
  EXPECT_TRUE(owner.receive(last, {}));
  owner.send(last);
}

constexpr std::size_t kBytes = 5000;

std::string run_peer(const std::string& arguments) {
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* peer = popen(concat("exec '", STORAGE_PEER, "' ", arguments).c_str(), "r");
  std::array<char, 64> output{};
  std::ignore = std::fread(output.data(), 1, output.size() - 1, peer);
  EXPECT_EQ(pclose(peer), 0);
  return output.data();
}

Storage::Handle attach(int pid, int id, std::size_t bytes = kBytes) {
  Storage::Handle handle{nullptr, bytes, mxnet::Context::CPUShared(0), pid, id};
  Storage::Get()->Alloc(&handle);
  return handle;
}

bool is_full_of(const Storage::Handle& handle, char value) {
  return std::string_view(static_cast<char*>(handle.dptr), handle.size) ==
         std::string(handle.size, value);
}

std::size_t shared_bytes() { return memory_stats(DeviceType::cpu_shared).allocated; }

TEST(SharedStorage, TwoNumbersReachUnrelatedProcessesEvenAfterTheSendersFree) {
  Storage& storage = *Storage::Get();
  const Storage::Handle made = storage.Alloc(kBytes, mxnet::Context::CPUShared(0));
  std::memset(made.dptr, 1, kBytes);
  for (int receiver = 0; receiver < 3; ++receiver) storage.SharedIncrementRefCount(made);
  const std::string add = concat("add ", kBytes, " ", made.shared_pid, " ", made.shared_id);
  run_peer(add);
  EXPECT_TRUE(is_full_of(made, 2));
  storage.Free(made);
  run_peer(add);
  EXPECT_GE(shared_bytes(), kBytes);
  const Storage::Handle again = attach(made.shared_pid, made.shared_id);
  EXPECT_TRUE(is_full_of(again, 3));
  storage.DirectFree(again);
  EXPECT_EQ(shared_bytes(), 0);
}

TEST(SharedStorage, OnlyTheRightNumbersAndSizeAttachAndOnlyOnce) {
  int pid = 0;
  int id = 0;
  std::istringstream(run_peer(concat("make ", kBytes))) >> pid >> id;
  for (int bit = 0; bit < 32; ++bit) EXPECT_THROW(attach(pid, id ^ (1 << bit)), ValueError);
  EXPECT_THROW(attach(0, id), ValueError);  // No ledger has this name.
  EXPECT_THROW(attach(-1, id), ValueError);
  EXPECT_THROW(attach(pid, id, kBytes + 1), ValueError);
  const Storage::Handle first = attach(pid, id);
  EXPECT_THROW(attach(pid, id), ValueError);
  Storage::Get()->SharedIncrementRefCount(first);
  const Storage::Handle second = attach(pid, id);
  Storage::Get()->Free(first);
  EXPECT_TRUE(is_full_of(second, 7));
  Storage::Get()->Free(second);
  EXPECT_THROW(Storage::Get()->Free(second), ValueError);
  EXPECT_THROW(attach(pid, id), ValueError);
}

// The sanitizers' own allocators and threads do not survive such a fork.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/// Keeps adding to `counter`, and uses every kind of lock.
void make_load(const std::stop_token& stop, const Tensor& counter, Event event, unsigned seed) {
  std::minstd_rand random(seed);
  const Tensor one = ones({1});
  for (int round = 0; !stop.stop_requested(); ++round) {
    const Stream stream(Device{});
    const StreamGuard guard(stream);
    for (int step = 0; step < 20; ++step) {
      const Device device = step % 2 == 0 ? DeviceType::cpu : DeviceType::cpu_shared;
      const Tensor scratch = zeros({1 + static_cast<int>(random() % 30'000)}, DType::int8, device);
      const Buffer raw(1 + random() % 3'000'000);
      Storage::Get()->Free(Storage::Get()->Alloc(64, mxnet::Context::CPU()));
      event.record();
      if (step % 8 == 0) counter.copy_(counter + one);
    }
    if (round % 8 == 0) empty_cache();
    stream.synchronize();
    std::this_thread::yield();
  }
}

enum Verdict : std::uint8_t { kWhole, kRaised, kWrong };

Verdict work_in_child(const Tensor& counter, Event event) {
  alarm(60);
  event.record();
  event.synchronize();
  const StreamGuard guard{Stream(Device{})};
  Storage::Get()->Free(Storage::Get()->Alloc(64, mxnet::Context::CPU()));
  const Tensor square = ones({160, 160});
  if (ops::matmul(square, square).to_vector<float>().back() != 160) return kWrong;
  synchronize();
  empty_cache();
  try {
    const std::vector<float> values = counter.to_vector<float>();
    return std::ranges::count(values, values[0]) == counter.size() ? kWhole : kWrong;
  } catch (const DeviceError&) {
    return kRaised;
  }
}

TEST(Fork, ChildrenOfABusyProcessWorkAndSeeNoHalfWrittenTensor) {
  const char* scale = std::getenv("DEVHAL_TEST_SCALE");
  const int forks = 400 * (scale != nullptr ? std::stoi(scale) : 1);
  const Tensor counter = zeros({200'000});
  const Event event({.enable_timing = true});
  const std::jthread first(make_load, counter, event, 1);
  const std::jthread second(make_load, zeros({16}), event, 2);
  std::array<int, 3> verdicts{};
  for (int count = 0; count < forks; ++count) {
    const pid_t child = fork();
    if (child == 0) _exit(work_in_child(counter, event));
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFEXITED(status)) << "signal " << WTERMSIG(status) << " in child " << count;
    ++verdicts.at(WEXITSTATUS(status));
  }
  EXPECT_EQ(verdicts[kWrong], 0);
  EXPECT_GT(verdicts[kWhole], 0);
  EXPECT_GT(verdicts[kRaised], 0);
}

#endif

}  // namespace
}  // namespace devhal::detail
