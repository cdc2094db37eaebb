// Runs an executable on whatever operands each call brings.
#pragma once

#include "kernelfuse/Runtime/Binding.h"

#include <list>

namespace kernelfuse {

/// An allocator hands a loop the same few addresses in turn. So a binding is kept for each of the
/// latest sets of operands, and a call that finds its own has nothing to check or update.
/// It may be shared between threads.
class Launcher {
public:
  /// Gives memory for the temporaries of one run.
  using Lender = std::function<Result<void *>(size_t bytes)>;

  explicit Launcher(std::shared_ptr<const Executable> executable)
      : executable(std::move(executable)) {}

  /// With no lender, the temporaries are the device's.
  Status launch(std::vector<Tensor> arguments, std::vector<Tensor> results, Stream stream,
                const Lender &lend);

private:
  struct Slot {
    Binding binding;
    void *lent = nullptr;
    size_t lentBytes = 0;
  };
  Result<Slot *> bind(std::vector<Tensor> arguments, std::vector<Tensor> results);

  std::shared_ptr<const Executable> executable;
  std::mutex running;
  /// The latest first.
  std::list<Slot> slots;
};

} // namespace kernelfuse
