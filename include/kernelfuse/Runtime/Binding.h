// An executable with its operands: the chosen variants, their scratch and their graph.
#pragma once

#include "kernelfuse/Runtime/Executable.h"

namespace kernelfuse {

using Allocator = std::function<Result<Memory>(size_t bytes)>;

/// Where a binding's temporaries live: in the caller's memory, or in memory from the caller's
/// allocator, or else in the device's.
struct Temporaries {
  void *memory = nullptr;
  size_t bytes = 0;
  Allocator allocate;
};

/// Use a binding from one thread at a time. The operands' memory must outlive its runs; scalars
/// are read when they are bound.
class Binding {
public:
  /// Checks the operands, chooses the variants, and loads their kernels.
  static Result<Binding> create(std::shared_ptr<const Executable> executable,
                                std::vector<Tensor> arguments, std::vector<Tensor> results);

  Binding(Binding &&) noexcept;
  Binding &operator=(Binding &&) noexcept;
  ~Binding();

  /// Binds other operands for the launches to come. After a failure the old ones still hold.
  Status update(std::vector<Tensor> arguments, std::vector<Tensor> results);
  /// If it has temporaries of its own, it waits for its runs and drops those.
  Status setTemporaries(Temporaries source);

  /// Replays the binding's graph on the stream. If the stream is capturing, adds the kernels to
  /// that capture instead, with scratch of their own that lives as long as the captured graph.
  Status launch(Stream stream = nullptr);

  /// Whether these are its operands, with the same values for the scalars.
  bool holds(std::span<const Tensor> arguments, std::span<const Tensor> results) const;
  const Executable &getExecutable() const;
  /// Without their values.
  std::span<const Launch> getLaunches() const;
  int64_t getTemporaryBytes() const;
  /// Temporaries, look-back state, constants and argument tables.
  int64_t getScratchBytes() const;

private:
  struct State;
  explicit Binding(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace kernelfuse
