#include "drivers/cpu/memory/host_memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "drivers/cpu/memory/cgroup.h"

namespace devhal::detail::cpu {
namespace {

TEST(HostMemory, AMoveCarriesThePagesAndLeavesNoHole) {
  const auto memory = make_host_memory();
  VirtualMemory* pages = memory->virtual_memory();
  ASSERT_NE(pages, nullptr);
  const std::size_t page = memory->traits().page_size;
  const std::uintptr_t base = pages->reserve(8 * page);
  auto* bytes = reinterpret_cast<volatile char*>(base);
  EXPECT_EQ(base % page, 0U);
  ASSERT_TRUE(pages->map(base, page) && pages->map(base + 4 * page, page));
  bytes[0] = 1;
  bytes[4 * page] = 2;
  ASSERT_EQ(pages->move(base + 4 * page, base + page, page), page);
  // These two are now separate mappings to the kernel.
  ASSERT_EQ(pages->move(base, base + 6 * page, 2 * page), 2 * page);
  EXPECT_EQ(bytes[6 * page], 1);
  EXPECT_EQ(bytes[7 * page], 2);
  pages->unmap(base + 6 * page, 2 * page);
  EXPECT_EQ(msync(reinterpret_cast<void*>(base), 8 * page, MS_ASYNC), 0) << "there is a hole";
  pages->unreserve(base, 8 * page);
}

class Cgroup : public ::testing::Test {
 protected:
  void write(const std::string& path, const char* text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  const std::string root = ::testing::TempDir() + "cgroup" + std::to_string(getpid());
};

TEST_F(Cgroup, TheTightestAncestorSetsTheLimitsInVersion2) {
  write("/proc/self/cgroup", "0::/pod/job\n");
  write("/proc/self/mountinfo", "30 23 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  write("/cg/pod/job/memory.max", "max\n");
  write("/cg/pod/job/cpu.max", "max 100000\n");
  EXPECT_FALSE(cgroup_memory(root) || cgroup_cores(root));
  write("/cg/pod/job/cpu.max", "400000 100000\n");
  write("/cg/pod/cpu.max", "150000 100000\n");
  write("/cg/pod/memory.max", "1000\n");
  write("/cg/pod/memory.current", "700\n");
  write("/cg/pod/memory.stat", "active_file 50\ninactive_file 200\n");
  EXPECT_EQ(cgroup_cores(root), 1.5);
  EXPECT_EQ(cgroup_memory(root).value().total, 1000U);
  EXPECT_EQ(cgroup_memory(root).value().free, 500U);
}

TEST_F(Cgroup, AContainersMountStartsPartwayDownInVersion1) {
  write("/proc/self/cgroup", "5:cpuset:/x\n4:memory:/docker/a/job\n3:cpu,cpuacct:/docker/a\n");
  write("/proc/self/mountinfo",
        "1 0 0:1 /docker/a /mem rw - cgroup cgroup rw,memory\n"
        "2 0 0:2 /docker/a /cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("/mem/memory.limit_in_bytes", "9223372036854771712\n");
  write("/mem/job/memory.limit_in_bytes", "4096\n");
  write("/cpu/cpu.cfs_period_us", "100000\n");
  write("/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_FALSE(cgroup_cores(root));
  write("/cpu/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cgroup_cores(root), 3);
  EXPECT_EQ(cgroup_memory(root).value().total, 4096U);
}

}  // namespace
}  // namespace devhal::detail::cpu
