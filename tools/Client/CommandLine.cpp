// The flags and the exit conventions that kernel-compile and kernel-run share.

#include "Client/CommandLine.h"

#include "Client/Files.h"

#include "llvm/Support/raw_ostream.h"

namespace cl = llvm::cl;

namespace kernelfuse::tools {

cl::OptionCategory &getMainCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

static cl::opt<std::string> entry("entry", cl::value_desc("name"), cl::cat(getMainCategory()),
                                  cl::desc("The function to take (default: the only public one)"));
static cl::opt<std::string> arch(
    "arch", cl::value_desc("sm_NN"), cl::cat(getMainCategory()),
    cl::desc(
        "The architecture (default: a PTX file's own, the GPU's where one is used, else sm_90)"));
static cl::opt<int64_t>
    budget("param-budget", cl::value_desc("bytes"), cl::cat(getMainCategory()),
           cl::desc("The most parameter bytes for one kernel (default: the target's limit)"));
static cl::list<std::string>
    libraries("link", cl::value_desc("library"), cl::cat(getMainCategory()),
              cl::desc("LLVM IR, bitcode, PTX or a cubin that defines externs; may be repeated"));

static cl::OptionCategory tuning("Tuning (internal; by default, rules choose)");
static cl::opt<int> tileThreads("tile-threads", cl::cat(tuning),
                                cl::desc("The most threads in a block"));
static cl::opt<int> tileElements("tile-elements", cl::cat(tuning),
                                 cl::desc("The most elements that a thread holds"));
static cl::opt<int64_t> prefetchBytes("prefetch-bytes", cl::cat(tuning), cl::init(-1),
                                      cl::desc("How far ahead look-back prefetches"));
static cl::opt<int64_t> busyThreads("busy-threads", cl::cat(tuning),
                                    cl::desc("The threads that fill the chip"));

Result<CompileOptions> getCompileOptions() {
  if (budget.getNumOccurrences() > 0 && budget == 0)
    return invalidInput(
        "--param-budget is 0, and no kernel fits that; give more bytes, or leave it out");
  CompileOptions options{
      entry, arch, budget, {}, {tileThreads, tileElements, prefetchBytes, busyThreads}};
  for (const std::string &path : libraries) {
    KERNELFUSE_LET(library, readFile(path));
    options.libraries.push_back(std::move(library));
  }
  return options;
}

std::string findCompileFlag() {
  for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
           &arch, &budget, std::addressof(libraries), &tileThreads, &tileElements, &prefetchBytes,
           &busyThreads})
    if (flag->getNumOccurrences() > 0)
      return "--" + flag->ArgStr.str();
  return {};
}

int runTool(int argc, char **argv, const char *overview, Status (*tool)()) {
  cl::HideUnrelatedOptions({&getMainCategory(), &tuning});
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << "Kernelfuse " KERNELFUSE_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv, overview);
  Status status = tool();
  if (!status.ok())
    llvm::errs() << status.getMessage() << "\n";
  return status.ok() ? 0 : 1;
}

} // namespace kernelfuse::tools
