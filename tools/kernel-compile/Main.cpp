// kernel-compile: from a program to an artifact, PTX, a cubin or LLVM IR.

#include "Client/CommandLine.h"
#include "Client/Progress.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

namespace cl = llvm::cl;
using namespace kernelfuse;
using namespace kernelfuse::tools;

static const char *const overview = R"(Compiles a program of kernel ops into fused GPU kernels.

FILE is MLIR, in kernel ops, linalg, TOSA or StableHLO, or - for standard input. It may
also be LLVM IR, bitcode or PTX from any producer, whose kernels then get the same link
and parameter checks.

  kernel-compile examples/cumsum_f32.mlir --arch sm_80,sm_90 -o cumsum.kfa
  kernel-compile examples/ema.mlir --arch sm_80 --emit ptx
  kernel-compile examples/softmax.mlir --explain
  kernel-compile kernels.ptx -o /dev/null
)";

static ChoiceFlag<KfOutputKind>
    emit("emit", cl::desc("What to write"), cl::cat(getMainCategory()),
         cl::values(clEnumValN(KfOutputArtifact, "artifact",
                               "The plan and its kernels, for kernel-run (default)"),
                    clEnumValN(KfOutputPtx, "ptx", "The PTX of every kernel"),
                    clEnumValN(KfOutputCubin, "cubin",
                               "Every kernel, assembled (default for LLVM IR and PTX)"),
                    clEnumValN(KfOutputLLVM, "llvm", "The linked and optimised LLVM IR")));
static cl::opt<std::string> output("o", cl::value_desc("OUT"), cl::cat(getMainCategory()),
                                   cl::desc("Where to write (default: standard output for text, "
                                            "else FILE's stem with .kfa or .cubin)"));
static cl::alias longOutput("output", cl::aliasopt(output));
static cl::opt<bool> explain("explain", cl::cat(getMainCategory()),
                             cl::desc("Say what fused and how it runs; alone, write nothing else"));

static cl::opt<bool>
    strip("strip", cl::cat(getMainCategory()),
          cl::desc("Leave the source and libraries out of the artifact, which then needs a GPU"));

/// What --emit asks for, or else the extension of the output.
static KfOutputKind getKind(KfOutputKind otherwise) {
  if (emit.getNumOccurrences() > 0)
    return emit;
  return llvm::StringSwitch<KfOutputKind>(llvm::sys::path::extension(output))
      .Case(".ptx", KfOutputPtx)
      .Case(".cubin", KfOutputCubin)
      .Case(".ll", KfOutputLLVM)
      .Default(otherwise);
}

static std::string getOutputPath(KfOutputKind kind) {
  if (!output.empty())
    return output;
  if (kind == KfOutputPtx || kind == KfOutputLLVM || getInputPath() == "-")
    return "-";
  return llvm::sys::path::stem(getInputPath()).str() + (kind == KfOutputCubin ? ".cubin" : ".kfa");
}

static Status compile() {
  KERNELFUSE_LET(flags, readCompileFlags());
  KERNELFUSE_LET(source, readInputFile());
  KfFile file = view(source);
  KfFileKind holds = kfFileGetKind(&file);
  if (holds == KfFileCubin || holds == KfFileArtifact)
    return invalidInput("'", source.name, "' is compiled already; give it ",
                        holds == KfFileCubin ? "with --link" : "to kernel-run");
  KfOutputKind kind = getKind(holds == KfFileKernels ? KfOutputCubin : KfOutputArtifact);
  if (strip && (holds == KfFileKernels || kind != KfOutputArtifact))
    return invalidInput("--strip is for a program's artifact; leave it out");
  Outputs outputs;
  std::optional<Progress> progress(std::in_place);
  if (holds == KfFileKernels) {
    if (explain || *flags->options.entry)
      return invalidInput("--explain and --entry are for programs, and '", source.name,
                          "' holds kernels; leave them out");
    kf::Bytes compiled(kfCompileKernels, &file, &flags->options, kind);
    progress.reset();
    KERNELFUSE_TRY(outputs.add(getOutputPath(kind), {compiled.view()}));
    return outputs.commit();
  }

  kf::Program program = kf::Program::compile(source.contents, flags->options, file.name);
  bool emits = !explain || strip || emit.getNumOccurrences() > 0 || !output.empty();
  std::string emitted = emits ? program.emit(strip ? KfOutputStrippedArtifact : kind) : "";
  std::string explanation = explain ? program.emit(KfOutputExplanation) : "";
  progress.reset();
  if (emits)
    KERNELFUSE_TRY(outputs.add(getOutputPath(kind), {emitted}));
  if (explain && emits && getOutputPath(kind) == "-")
    llvm::errs() << explanation;
  else if (explain)
    KERNELFUSE_TRY(outputs.add("-", {explanation}));
  return outputs.commit();
}

int main(int argc, char **argv) { return runTool(argc, argv, overview, compile); }
