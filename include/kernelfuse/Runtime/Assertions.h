// The flags by which kernels say that an assertion on their data has failed.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"

#include <mutex>

namespace kernelfuse {

/// Those of one binding: a byte for each assertion, which both kernels and the host can reach.
struct AssertionFlags {
  std::shared_ptr<const format::PlanT> plan;
  Memory memory;

  /// What stands for a flag among the results until `place` gives it memory.
  static Tensor getPlaceholder() { return {ElementType::I8, nullptr, {1}, {1}}; }
  /// Points the plan's last results to the flags.
  void place(std::span<Tensor> results) const;
  /// The first failure, which is then forgotten.
  Status take() const;
};

/// The flags of a device whose runs end after their launches have returned.
class AssertionWatch {
public:
  void add(AssertionFlags flags);
  Status take();

private:
  std::mutex changing;
  std::vector<AssertionFlags> all;
};

} // namespace kernelfuse
