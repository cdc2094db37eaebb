// Checks and assembles kernels that another compiler, or a person, has written.

#include "Kernels.h"
#include "kernelfuse/Link/NativeCode.h"
#include "kernelfuse/Support/Capability.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace kernelfuse {

bool holdsKernels(const File &source) {
  ArrayRef<uint8_t> bytes = arrayRefFromStringRef(source.contents);
  return sys::path::extension(source.name).equals_insensitive(".ll") ||
         sys::path::extension(source.name).equals_insensitive(".bc") ||
         (bytes.size() >= 4 && isBitcode(bytes.begin(), bytes.end())) || link::isPtx(source);
}

/// Kernels may be for a target with features of its own, as `sm_90a` is, or for one that only the
/// assembler knows. One too old for any assembler that we use is taken for our oldest.
static Result<link::Destination> getDestination(StringRef stated, StringRef requested) {
  if (!requested.empty()) {
    KERNELFUSE_LET(architecture, Architecture::find(dropFeatureSuffix(requested)));
    return link::Destination{
        .architecture = architecture,
        .assemblerTarget =
            (StringRef(dropFeatureSuffix(stated)) == requested ? stated : requested).str()};
  }
  int capability = parseCapability(stated);
  const Architecture &oldest = Architecture::getOldest();
  if (capability < oldest.capability)
    return link::Destination{.architecture = &oldest};
  return link::Destination{.architecture = &Architecture::getForGpu(capability),
                           .assemblerTarget = stated.str()};
}

Result<std::string> compileKernels(const File &source, const CompileOptions &options,
                                   OutputKind kind) {
  if (StringRef(options.arch).contains(','))
    return invalidInput(
        "only a program's artifact holds several architectures; give --arch one of them");
  KERNELFUSE_LET(budget, resolveBudget(options.parameterBudget));
  Session session;
  std::unique_ptr<link::LinkedModule> linked = link::LinkedModule::read(session.context, source);
  if (!linked)
    return session.takeErrors();
  bool isPtx = link::isPtx(source);
  KERNELFUSE_LET(destination, getDestination(linked->getStatedTarget(),
                                             options.arch.empty() && !isPtx ? defaultArchitecture
                                                                            : options.arch));
  destination.budget = budget;

  // The faults of the file come before that of the request.
  KERNELFUSE_LET(output, emitKernels(session, linked.get(), options.libraries, destination, kind));
  if (kind != OutputKind::Ptx && kind != OutputKind::Cubin && kind != OutputKind::LLVM)
    return invalidInput("'", source.name,
                        "' has no plan, so it cannot become an artifact; use --emit cubin or ptx");
  if (kind == OutputKind::LLVM && isPtx)
    return invalidInput("'", source.name,
                        "' is PTX, so it cannot become LLVM IR; use --emit cubin or ptx");
  return output;
}

} // namespace kernelfuse
