// Runs one program on one device, from any thread.
#pragma once

#include "Operands.h"

#include <optional>
#include <span>

namespace kernelfuse::python {

/// Words that kernels may set, in memory that the host can read.
using Flags = nanobind::ndarray<nanobind::numpy, int64_t, nanobind::ndim<1>, nanobind::c_contig>;

class Runner {
public:
  /// Each flag is the argument with that number, and the result that this aliases, if any. Callers
  /// leave those out. The program and the device must outlive the runner.
  Runner(const kf::Program &program, const kf::Device &device, const Flags &flags,
         const std::vector<size_t> &flagArguments);

  /// `values` are the arguments and then the results. `allocate` gives that many bytes, which may
  /// be reused in stream order once it is dropped. With none, the temporaries are the runtime's.
  void run(const nanobind::list &values, uintptr_t stream, nanobind::handle allocate);
  /// The same, with no need of Python.
  void launch(const kf::Tensors &given, const KfLaunchOptions &options) const;
  /// The layouts of all operands of the latest `run`.
  std::optional<nanobind::list> listLatest() const;

  bool isFlag(size_t operand) const;
  std::span<int64_t> getFlags() const { return {flags.data(), flags.size()}; }

  const kf::Program &program;
  const kf::Device &device;
  const kf::Executable executable;

private:
  kf::Tensors addFlags(const kf::Tensors &given) const;

  Flags flags;
  /// In the order of their places among the operands.
  std::vector<std::pair<size_t, DLTensor>> flagOperands;
  std::optional<Operands> latest;
};

} // namespace kernelfuse::python
