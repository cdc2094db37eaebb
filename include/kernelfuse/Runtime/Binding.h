// An executable with its operands: the chosen variants, their scratch and their graph.
#pragma once

#include "kernelfuse/Runtime/Executable.h"

namespace kernelfuse {

struct LaunchSummary {
  std::string kernel;
  std::string schedule;
  int64_t parameterBytes = 0;
  int64_t grid = 0;
  int64_t threads = 0;
};

/// Use a binding from one thread at a time. The operands' memory must outlive its runs; scalars
/// are read when it is created.
class Binding {
public:
  /// Checks the operands, chooses the variants, and loads their kernels.
  static Result<Binding> create(std::shared_ptr<const Executable> executable,
                                std::span<const Tensor> arguments, std::span<const Tensor> results);

  Binding(Binding &&) noexcept;
  Binding &operator=(Binding &&) noexcept;
  ~Binding();

  /// Replays the binding's graph on the stream. If the stream is capturing, adds the kernels to
  /// that capture instead, with scratch of their own that lives as long as the captured graph.
  Status launch(Stream stream = nullptr);

  std::vector<LaunchSummary> getLaunches() const;
  int64_t getScratchBytes() const;

private:
  struct State;
  explicit Binding(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace kernelfuse
