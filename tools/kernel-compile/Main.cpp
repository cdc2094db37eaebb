// kernel-compile: from a program to an artifact, PTX, a cubin or LLVM IR.

#include "Client/CommandLine.h"
#include "Client/Files.h"
#include "kernelfuse/Artifact/Artifact.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

namespace cl = llvm::cl;
using namespace kernelfuse;
using namespace kernelfuse::tools;

static const char *const overview = R"(Compiles a program of kernel ops into fused GPU kernels.

FILE is MLIR, or - for standard input. It may also be LLVM IR, bitcode or PTX from any
producer, whose kernels then get the same link and parameter checks.

  kernel-compile examples/cumsum_f32.mlir -o cumsum.kfa
  kernel-compile examples/ema.mlir --arch sm_80 --emit ptx
  kernel-compile examples/softmax.mlir --explain
  kernel-compile kernels.ptx -o /dev/null
)";

static cl::opt<std::string> input(cl::Positional, cl::Required, cl::desc("FILE"),
                                  cl::cat(getMainCategory()));
static cl::opt<OutputKind>
    emit("emit", cl::desc("What to write"), cl::cat(getMainCategory()),
         cl::values(clEnumValN(OutputKind::Artifact, "artifact",
                               "The plan and its kernels, for kernel-run (default)"),
                    clEnumValN(OutputKind::Ptx, "ptx", "The PTX of every kernel"),
                    clEnumValN(OutputKind::Cubin, "cubin",
                               "Every kernel, assembled (default for LLVM IR and PTX)"),
                    clEnumValN(OutputKind::LLVM, "llvm", "The linked and optimised LLVM IR")));
static cl::opt<std::string> output("o", cl::value_desc("OUT"), cl::cat(getMainCategory()),
                                   cl::desc("Where to write (default: standard output for text, "
                                            "else FILE's stem with .kfa or .cubin)"));
static cl::opt<bool> explain("explain", cl::cat(getMainCategory()),
                             cl::desc("Say what fused and how it runs; alone, write nothing else"));

static std::string getOutputPath(OutputKind kind) {
  if (!output.empty())
    return output;
  if (kind == OutputKind::Ptx || kind == OutputKind::LLVM || input == "-")
    return "-";
  return llvm::sys::path::stem(input).str() + (kind == OutputKind::Cubin ? ".cubin" : ".kfa");
}

static Status compile() {
  KERNELFUSE_LET(options, getCompileOptions());
  KERNELFUSE_LET(source, readFile(input));
  if (source.contents.starts_with("\177ELF"))
    return invalidInput("'", source.name, "' is compiled already; give it with --link");
  if (looksLikeArtifact(source.contents))
    return invalidInput("'", source.name, "' is compiled already; give it to kernel-run");
  Outputs outputs;
  if (holdsKernels(source)) {
    if (explain || !options.entry.empty())
      return invalidInput("--explain and --entry are for programs, and '", source.name,
                          "' holds kernels; leave them out");
    OutputKind kind = emit.getNumOccurrences() > 0 ? emit : OutputKind::Cubin;
    KERNELFUSE_LET(bytes, compileKernels(source, options, kind));
    KERNELFUSE_TRY(outputs.add(getOutputPath(kind), {bytes}));
    return outputs.commit();
  }

  KERNELFUSE_LET(program, Program::compile(source, options));
  bool emits = !explain || emit.getNumOccurrences() > 0 || !output.empty();
  if (emits) {
    KERNELFUSE_LET(bytes, program.emit(emit));
    KERNELFUSE_TRY(outputs.add(getOutputPath(emit), {bytes}));
  }
  if (explain && emits && getOutputPath(emit) == "-")
    llvm::errs() << program.explain();
  else if (explain)
    KERNELFUSE_TRY(outputs.add("-", {program.explain()}));
  return outputs.commit();
}

int main(int argc, char **argv) { return runTool(argc, argv, overview, compile); }
