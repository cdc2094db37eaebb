// The flags and the exit conventions that kernel-compile and kernel-run share.

#include "Client/CommandLine.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

namespace cl = llvm::cl;

namespace kernelfuse::tools {

cl::OptionCategory &getMainCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

static cl::list<std::string> paths(cl::Positional, cl::OneOrMore, cl::desc("FILE"),
                                   cl::cat(getMainCategory()));
static cl::opt<std::string> entry("entry", cl::value_desc("name"), cl::cat(getMainCategory()),
                                  cl::desc("The function to take (default: the only public one)"));
static cl::list<std::string> arch(
    "arch", cl::value_desc("sm_NN[,sm_NN]"), cl::cat(getMainCategory()),
    cl::desc(
        "The architectures (default: $KERNELFUSE_ARCH, a PTX file's own, the GPU's, or sm_90)"));
static cl::opt<int64_t>
    budget("param-budget", cl::value_desc("bytes"), cl::cat(getMainCategory()),
           cl::desc("The most parameter bytes for one kernel (default: the target's limit)"));
static cl::list<std::string>
    libraries("link", cl::value_desc("library"), cl::cat(getMainCategory()),
              cl::desc("LLVM IR, bitcode, PTX or a cubin that defines externs; may be repeated"));
static ChoiceFlag<KfGradient> gradient(
    "gradient", cl::ValueOptional, cl::cat(getMainCategory()),
    cl::desc("Compile a derivative instead of the program"),
    cl::values(clEnumValN(KfGradientReverse, "", ""),
               clEnumValN(KfGradientReverse, "reverse", "From cotangents to gradients (default)"),
               clEnumValN(KfGradientForward, "forward", "From tangents to tangents"),
               clEnumValN(KfGradientPrimal, "primal", "The results, and the values to save"),
               clEnumValN(KfGradientBackward, "backward", "The gradients, from the saved values")));
static cl::list<int64_t> gradientArguments(
    "wrt", cl::CommaSeparated, cl::value_desc("N[,N]"), cl::cat(getMainCategory()),
    cl::desc("The arguments to differentiate by, from 0 (default: all that are floats)"));
static cl::list<int64_t> gradientResults(
    "of", cl::CommaSeparated, cl::value_desc("N[,N]"), cl::cat(getMainCategory()),
    cl::desc("The results to differentiate, from 0 (default: all that are floats)"));
static cl::list<int64_t> mappedArguments(
    "vmap", cl::CommaSeparated, cl::value_desc("N[,N]"), cl::cat(getMainCategory()),
    cl::desc("Run the program for each slice of these arguments, which get an extra leading axis"));

static cl::opt<std::string> cacheFolder("cache-dir", cl::value_desc("folder"),
                                        cl::cat(getMainCategory()),
                                        cl::desc("Where to keep plans and kernels for later runs "
                                                 "(default: $KERNELFUSE_CACHE_DIR, else nowhere)"));
static cl::opt<int64_t> cacheBytes("cache-bytes", cl::value_desc("bytes"),
                                   cl::cat(getMainCategory()),
                                   cl::desc("The most that the cache may hold (default: 256 MiB)"));
static cl::list<std::string>
    tuning("tune", cl::value_desc("name=N[,name=N]"), cl::cat(getMainCategory()),
           cl::desc("Internal: options of kernel-choose-variants, in place of its rules"));

const std::string &getInputPath() { return paths.front(); }

Result<File> readInputFile() {
  if (paths.size() > 1)
    return invalidInput("there are two files, '", paths[0], "' and '", paths[1],
                        "'; give one, put a flag such as --input before each value, and write "
                        "literals and --gradient=MODE without spaces");
  return readFile(paths.front());
}

Result<std::unique_ptr<CompileFlags>> readCompileFlags() {
  if (budget.getNumOccurrences() > 0 && budget == 0)
    return invalidInput(
        "--param-budget is 0, and no kernel fits that; give more bytes, or leave it out");
  auto flags = std::make_unique<CompileFlags>();
  for (const std::string &path : libraries) {
    KERNELFUSE_LET(library, readFile(path));
    flags->libraries.push_back(view(flags->files.emplace_back(std::move(library))));
  }
  flags->architectures = llvm::join(arch, ",");
  flags->tuning = llvm::join(tuning, ",");
  KfCompileOptions &options = flags->options;
  options.entry = entry.c_str();
  options.architectures = flags->architectures.c_str();
  options.parameterBudget = budget;
  options.libraries = flags->libraries.data();
  options.libraryCount = flags->libraries.size();
  options.cacheDirectory = cacheFolder.getNumOccurrences() > 0
                               ? cacheFolder.c_str()
                               : std::getenv("KERNELFUSE_CACHE_DIR");
  options.cacheBytes = cacheBytes;
  options.tuning = flags->tuning.c_str();
  options.gradient = gradient;
  options.gradientArguments = (&gradientArguments)->data();
  options.gradientArgumentCount = gradientArguments.size();
  options.gradientResults = (&gradientResults)->data();
  options.gradientResultCount = gradientResults.size();
  options.mappedArguments = (&mappedArguments)->data();
  options.mappedArgumentCount = mappedArguments.size();
  return flags;
}

std::string findCompileFlag() {
  for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
           std::addressof(arch), &budget, std::addressof(libraries), std::addressof(tuning),
           &gradient, std::addressof(gradientArguments), std::addressof(gradientResults),
           std::addressof(mappedArguments)})
    if (flag->getNumOccurrences() > 0)
      return "--" + flag->ArgStr.str();
  return {};
}

int runTool(int argc, char **argv, const char *overview, Status (*tool)()) {
  cl::HideUnrelatedOptions(getMainCategory());
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << "Kernelfuse " << kfGetVersion() << "\n"; });
  cl::ParseCommandLineOptions(argc, argv, overview);
  try {
    Status status = tool();
    if (status.ok())
      return 0;
    llvm::errs() << status.describe() << "\n";
  } catch (const kf::Error &error) {
    llvm::errs() << error.what() << "\n";
  }
  return 1;
}

} // namespace kernelfuse::tools
