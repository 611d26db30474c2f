#pragma once

#include <string>
#include <vector>

namespace devhal::bench {

// Each prints Markdown tables.

/// Peak reserved on simulated memory, beside the other kinds and the models of PyTorch.
void print_footprint(const std::vector<std::string>& workloads);
/// The default pool on many draws of each made-up workload, since one says little about a policy.
void print_seeds();
/// How long a workload must be repeated until the pool makes no more driver calls.
void print_settling(const std::vector<std::string>& workloads);
/// Memory and driver calls on a simulated GPU, beside pools that have only pages, of three sizes.
void print_gpu_pages(const std::vector<std::string>& workloads);
/// Time and resident size on real memory, beside the C allocators. One process for each cell.
void print_resident(const std::vector<std::string>& workloads);
/// One cell of that table.
void print_resident_cell(const std::string& allocator, const std::string& workload);
/// Warm allocate and free, beside mimalloc.
void print_pairs();

inline double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }
inline std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace devhal::bench
