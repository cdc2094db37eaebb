// Runs one program on one device, from any thread.
#pragma once

#include "Operands.h"
#include "kernelfuse/kernelfuse.hpp"

#include <list>
#include <mutex>
#include <optional>

namespace kernelfuse::python {

/// Words that kernels may set, in memory that the host can read.
using Flags = nanobind::ndarray<nanobind::numpy, int64_t, nanobind::ndim<1>, nanobind::c_contig>;

/// An allocator hands a loop the same few addresses in turn. So a binding is kept for each of the
/// latest sets of operands, and a call that finds its own has no graph to update.
class Runner {
public:
  /// Each flag is one of the program's last arguments, and one of its last results.
  Runner(const kf::Program &program, const kf::Device &device, const Flags &flags);

  /// `values` are the arguments and then the results. `allocate` gives that many bytes, which may
  /// be reused in stream order once it is dropped. If the caller `waits`, it is dropped only when
  /// the kernels have ended.
  void run(const nanobind::list &values, uintptr_t stream, const nanobind::callable &allocate,
           bool waits);
  /// The kernel of each launch of the latest run.
  std::vector<std::string> listKernels();
  /// The kernels that `planned` takes for these values, or else for those of the latest run.
  nanobind::bytes explain(const kf::Program &planned, const std::optional<nanobind::list> &values);

private:
  struct Slot {
    kf::Binding binding;
    Operands operands;
    KfTemporaries lent{};

    void lend(void *memory, size_t bytes);
  };

  /// The arguments and the results, with the flags.
  std::pair<kf::Tensors, kf::Tensors> separate(const Operands &operands);
  Slot &bind(Operands operands);

  const kf::Device &device;
  kf::Executable executable;
  Flags flags;
  /// For each argument but the flags.
  std::vector<bool> scalars;
  std::mutex running;
  /// The latest first.
  std::list<Slot> slots;
};

} // namespace kernelfuse::python
