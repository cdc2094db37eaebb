// Symbols' names: which the driver supplies, and which one a user may have meant.

#include "Names.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Demangle/Demangle.h"

#include <memory>

using namespace llvm;

namespace kernelfuse::link {

/// These are the names that ptxas 13.0 leaves for the driver.
bool isProvidedByDriver(StringRef name) {
  static const StringSet<> functions{"vprintf",
                                     "vfprintf",
                                     "malloc",
                                     "free",
                                     "__assertfail",
                                     "__profile",
                                     "cudaGraphLaunch",
                                     "cudaGraphSetConditional",
                                     "cudaGraphKernelNodeSetParam",
                                     "cudaGraphKernelNodeSetGridDim",
                                     "cudaGraphKernelNodeSetEnabled",
                                     "cudaGraphKernelNodeUpdatesApply"};
  static const StringSet<> nestedLaunches{"GetParameterBuffer", "GetParameterBufferV2",
                                          "LaunchDevice",       "LaunchDeviceV2",
                                          "CtxSynchronize",     "FuncGetAttribute",
                                          "StreamCreate",       "StreamDestroy",
                                          "StreamWaitEvent",    "EventCreate",
                                          "EventRecord",        "EventDestroy",
                                          "DeviceGetName",      "DeviceGetAttribute",
                                          "DeviceGetTotalMem",  "GetDeviceCount",
                                          "GetDevice",          "GetLastError",
                                          "SetLastError",       "GetCacheConfig",
                                          "GetSharedMemConfig", "GetLimit"};
  return functions.contains(name) || name.starts_with("__cuda_syscall") ||
         (name.consume_front("cnp") && nestedLaunches.contains(name));
}

bool isPtxName(StringRef name) {
  return !name.empty() && !isDigit(name.front()) &&
         all_of(name, [](char c) { return isAlnum(c) || c == '_' || c == '$'; });
}

static std::string getBaseName(StringRef name) {
  name.consume_front("__nv_");
  std::string whole = name.str();
  ItaniumPartialDemangler demangler;
  if (!name.starts_with("_Z") || name.size() > longestDemangled ||
      demangler.partialDemangle(whole.c_str()))
    return whole;
  std::unique_ptr<char, decltype(&std::free)> base(demangler.getFunctionBaseName(nullptr, nullptr),
                                                   std::free);
  return base ? base.get() : whole;
}

void NearNames::add(StringRef name) { candidates.push_back({name.str(), getBaseName(name)}); }

StringRef NearNames::find(StringRef wanted) const {
  constexpr size_t mostEdits = 3;
  std::string base = getBaseName(wanted);
  unsigned allowed = std::min((base.size() + 1) / 5 + (base.size() > 5), mostEdits);
  StringRef nearest;
  // Among overloads, the mangled names decide.
  std::pair<unsigned, unsigned> least(allowed + 1, 0);
  for (const Candidate &candidate : candidates) {
    unsigned edits =
        StringRef(base).edit_distance(candidate.base, /*AllowReplacements=*/true, allowed);
    if (edits > allowed || edits > least.first || candidate.name == wanted)
      continue;
    if (std::pair distance(edits, wanted.take_front(256).edit_distance(candidate.name));
        distance < least) {
      least = distance;
      nearest = candidate.name;
    }
  }
  return nearest;
}

} // namespace kernelfuse::link
