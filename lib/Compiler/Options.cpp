// Reads and checks the options that are text.

#include "Options.h"

#include "kernelfuse/Link/LinkedModule.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace kernelfuse {

Result<std::vector<std::string>> parseArchitectures(const CompileOptions &options) {
  if (options.arch.empty())
    return std::vector<std::string>(1);
  std::map<int, std::string> names;
  for (llvm::StringRef name : llvm::split(options.arch, ',')) {
    KERNELFUSE_LET(architecture, Architecture::find(name.trim()));
    names[architecture->capability] = architecture->getName();
  }
  auto sorted = llvm::make_second_range(names);
  return std::vector(sorted.begin(), sorted.end());
}

Result<Tuning> parseTuning(const CompileOptions &options) {
  Tuning tuning;
  const std::map<llvm::StringRef, int64_t *> knobs{
#define OPTION(member, name, initial, meaning) {name, &tuning.member},
#include "kernelfuse/Dialect/Plan/Transforms/Tuning.def"
  };
  for (llvm::StringRef setting : llvm::split(options.tuning, ',')) {
    auto [name, value] = setting.split('=');
    auto knob = knobs.find(name);
    if (name == "schedule")
      tuning.schedule = value;
    else if (!setting.empty() &&
             (knob == knobs.end() || !llvm::to_integer(value, *knob->second, 10)))
      return invalidInput("the tuning '", setting.str(),
                          "' is not known; give schedule=NAME, or NAME=INTEGER with one of ",
                          llvm::join(llvm::make_first_range(knobs), ", "));
  }
  // A function that is not inlined may take all the registers that a thread can have.
  if (llvm::any_of(options.libraries, link::isNative) &&
      (tuning.tileThreads <= 0 || tuning.tileThreads > threadsAtMostRegisters))
    tuning.tileThreads = threadsAtMostRegisters;
  return tuning;
}

} // namespace kernelfuse
