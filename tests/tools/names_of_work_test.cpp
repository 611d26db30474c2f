// The tools name the work of a C++ program.

#include <alloca.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

#include "support/streams.h"

namespace devhal::testing {
namespace {

class Naming : public OnTestDevice {
 protected:
  Naming() { configure({.hazards = Hazards::check}); }
  ~Naming() override { configure({.hazards = Hazards::order}); }
};

int helper_line = 0;

[[gnu::always_inline]] inline void write_inlined(const Stream& stream, const Tensor& x) {
  helper_line = __LINE__ + 1;
  stream.launch([] {}, {}, {x});
}

[[gnu::noinline]] void write_called(const Stream& stream, const Tensor& x) {
  helper_line = __LINE__ + 1;
  stream.launch([] {}, {}, {x});
}

/// Whether a report has the helper's line, and a caller on the line after that.
bool shows_caller(const std::string& text, int line) {
  const std::string place = std::string(__FILE__).substr(std::string(__FILE__).rfind('/')) + ":";
  std::istringstream lines(text);
  for (std::string last, next; std::getline(lines, next); last = next) {
    if (last.find(place + std::to_string(helper_line) + " ") != last.npos &&
        next.find("called from ") != next.npos &&
        next.find(place + std::to_string(line) + " ") != next.npos) {
      return true;
    }
  }
  return false;
}

TEST_F(Naming, ARaceShowsWhoCalledAnInlinedHelper) {
  const Tensor x = empty({4}, DType::float32, test_host());
  const int line = __LINE__ + 1;
  write_inlined(Stream(), x);
  const std::string text = message_of<RaceError>([&] { write_inlined(Stream(), x); });
  EXPECT_TRUE(shows_caller(text, line) && shows_caller(text, line + 1)) << text;
}

#if defined(__x86_64__)
TEST_F(Naming, ARaceShowsWhoCalledAHelperWithNoFramePointer) {
  for (int round = 0; round < 2; ++round) {  // The second does not unwind.
    const Tensor x = empty({4}, DType::float32, test_host());
    const int line = __LINE__ + 1;
    write_called(Stream(), x);
    const std::string text = message_of<RaceError>([&] { write_called(Stream(), x); });
    EXPECT_TRUE(shows_caller(text, line) && shows_caller(text, line + 1)) << text;
  }
}
#endif

[[gnu::noinline]] void write_below(std::size_t bytes, const Stream& stream, const Tensor& x) {
  void* const scratch = std::memset(alloca(bytes), 1, bytes);
  asm volatile("" : : "r"(scratch) : "memory");
  stream.launch([] {}, {}, {x});
}

TEST_F(Naming, AFrameThatShrinksLeadsToNoReadBeyondTheStack) {
  std::jthread([] {
    const Tensor x = empty({4}, DType::float32, test_host());
    write_below(std::size_t{4} << 20, Stream(test_device()), x);
    const std::string text =
        message_of<RaceError>([&] { write_below(16, Stream(test_device()), x); });
    EXPECT_NE(text.find("write_below", text.find("second:")), text.npos) << text;
  }).join();
}

TEST_F(Naming, ARangeMarksTheStreamsOfItsOwnThreadsWork) {
  const std::string path = ::testing::TempDir() + "devhal-naming-" + std::to_string(getpid());
  {
    const Trace trace(path);
    const TraceRange range("step");
    Stream().launch([] {});
    std::ignore = ones({4});
    std::jthread([] { Stream(test_device()).launch([] {}); }).join();
  }
  std::ifstream file(path);
  int spans = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.find(R"json("name":"step (work)")json") != line.npos) ++spans;
  }
  unlink(path.c_str());
  EXPECT_EQ(spans, 2);
}

}  // namespace
}  // namespace devhal::testing
