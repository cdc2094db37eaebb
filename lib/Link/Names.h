// Symbols' names: which the driver supplies, and which one a user may have meant.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace kernelfuse::link {

/// The demangler recurses on its input.
constexpr size_t longestDemangled = 4096;

/// Whether NVIDIA's driver supplies the function to every kernel that calls it.
bool isProvidedByDriver(llvm::StringRef name);

bool isPtxName(llvm::StringRef name);

class NearNames {
public:
  void add(llvm::StringRef name);
  /// The most alike, apart from mangling and libdevice's prefix. Empty if none is near.
  llvm::StringRef find(llvm::StringRef wanted) const;

private:
  struct Candidate {
    std::string name, base;
  };
  std::vector<Candidate> candidates;
};

} // namespace kernelfuse::link
