// One random program, run on a device and on the reference.
#pragma once

#include "Generator.h"
#include "kernelfuse/Runtime/DLPack.h"
#include "kernelfuse/kernelfuse.hpp"

#include <deque>

namespace kernelfuse::differential {

struct Settings {
  KfDeviceKind device;
  int64_t maxElements;
  /// Print each program before it is compiled.
  bool shows;
};

/// A strided view, and all the bytes around it, on the host and on the device.
struct Buffer {
  Tensor view;
  std::vector<char> bytes;
  int64_t offset = 0;
  Memory onDevice;
  /// A scalar argument stays on the host.
  bool isScalar = false;

  DLTensor in(void *base, DLDevice place = {kDLCPU, 0}) const {
    DLTensor tensor = kernelfuse::toDLPack(view, place);
    tensor.data = base;
    tensor.byte_offset = offset;
    return tensor;
  }
};

/// A packed value on the host.
struct Operand : OwnedTensor {
  bool isScalar = false;
};
using Operands = std::vector<Operand>;

/// On the reference.
Result<Operands> evaluate(const kf::Program &program, const kf::Tensors &arguments);
kf::Tensors toDLPack(const Operands &operands);

class Trial {
public:
  Trial(uint64_t seed, const Settings &settings);
  Status run();
  // Gradients.cpp
  Status runGradient();
  Status runLoop();

  const uint64_t seed;
  std::string description;
  /// The kernel and the schedule of each.
  std::vector<std::pair<std::string, std::string>> launches;
  /// The closed forms by which its loops were split.
  std::vector<std::string> forms;

private:
  /// The operands of each derivative, by KfGradient.
  using Derivations = std::array<Operands, 5>;
  Result<Derivations> checkDerivatives(const GeneratedProgram &generated);
  KfGradient chooseGradient();

  Buffer layOut(ElementType type, const Shape &shape, bool mayRepeat);
  kf::Program compile(const GeneratedProgram &generated, KfGradient gradient = KfGradientNone);
  /// `buffers` holds the arguments. Without a tolerance, every byte must agree.
  Status compare(const kf::Program &program, const kf::Program &oracle, std::deque<Buffer> buffers,
                 const Shape &aliases, double tolerance = 0);
  Status compare(const kf::Program &program, const kf::Program &oracle, const Operands &arguments,
                 double tolerance);

  Settings settings;
  Random random;
  kf::Device device;
  bool isPacked = true;
  /// The option `chunk`.
  int64_t chunk = 0;
};

} // namespace kernelfuse::differential
