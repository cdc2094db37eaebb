// kernel-run: runs a program or an artifact on literals and .npy files.

#include "Client/CommandLine.h"
#include "Literal.h"
#include "Npy.h"
#include "Runner.h"
#include "kernelfuse/Runtime/DLPack.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

namespace cl = llvm::cl;
using namespace kernelfuse;
using namespace kernelfuse::tools;

static const char *const overview =
    R"(Runs a program of kernel ops, or an artifact from kernel-compile.

A VALUE is a .npy file, or a literal: 11xi32=1, 2x2xf32=1,2,3,4 or f32=0.5.
i8=@FILE takes the raw bytes of a file as a vector, and 2x3xf32=@FILE in that shape.
Results without an --output are printed one a line, as literals.

  kernel-run examples/cumsum_i32.mlir --input 11xi32=1
  kernel-run examples/ema.mlir --device sim --input x.npy --output h.npy --report run.json
)";

static ChoiceFlag<KfDeviceKind> device(
    "device", cl::desc("Where to run"), cl::cat(getMainCategory()),
    cl::values(clEnumValN(KfDeviceAuto, "auto", "cuda where there is a GPU, else cpu (default)"),
               clEnumValN(KfDeviceCuda, "cuda", "The GPU"),
               clEnumValN(KfDeviceSim, "sim", "The generated kernels, on a simulated GPU"),
               clEnumValN(KfDeviceCpu, "cpu", "Vector code on the host's threads"),
               clEnumValN(KfDeviceReference, "reference", "The program op by op, in plain loops")));
static cl::list<std::string> inputs("input", cl::value_desc("VALUE"), cl::cat(getMainCategory()),
                                    cl::desc("The next argument"));
static cl::list<std::string> outputPaths("output", cl::value_desc("OUT.npy"),
                                         cl::cat(getMainCategory()),
                                         cl::desc("Where the next result goes"));
static cl::alias shortOutput("o", cl::aliasopt(outputPaths));
static cl::opt<std::string>
    reportPath("report", cl::value_desc("OUT.json"), cl::cat(getMainCategory()),
               cl::desc("Where to write the launches, scratch bytes and times"));
static cl::opt<bool>
    explain("explain", cl::cat(getMainCategory()),
            cl::desc("Before the results, describe the kernels that these inputs take"));
static cl::opt<uint64_t> seed("seed", cl::cat(getMainCategory()),
                              cl::desc("The seed of the simulator's scheduler (default: 0)"));

static Result<OwnedTensor> readValue(const std::string &value, ElementType wanted) {
  if (looksLikeLiteral(value))
    return parseLiteral(value);
  if (value != "-" && !llvm::sys::fs::exists(value)) {
    if (double number = 0; !value.empty() && llvm::to_float(value, number))
      return invalidInput("'", value, "' has no type; write it as ", getName(wanted), "=", value);
    if (!value.ends_with(".npy"))
      return invalidInput("'", value,
                          "' is neither a file nor a literal; write a literal as in 2x2x",
                          getName(wanted), "=1,2,3,4");
  }
  KERNELFUSE_LET(file, readFile(value));
  return readNpy(file, wanted);
}

static Status checkPaths(const KfProgram *program) {
  const char *name = kfProgramGetName(program);
  if (size_t count = kfProgramGetArgumentCount(program); inputs.size() != count)
    return invalidInput("'", name, "' takes ", count, " argument(s), but got ", inputs.size(),
                        "; give one --input for each");
  if (size_t count = kfProgramGetResultCount(program); outputPaths.size() > count)
    return invalidInput("'", name, "' has ", count, " result(s), but got ", outputPaths.size(),
                        " paths; give at most one --output for each");
  llvm::StringSet<> taken{reportPath};
  for (const std::string &output : outputPaths)
    if (output != "/dev/null" && !taken.insert(output).second)
      return invalidInput("the output path '", output,
                          "' is empty or is given twice; give each its own");
  return {};
}

static Result<kf::Program> openProgram(Runner &runner) {
  KERNELFUSE_LET(flags, readCompileFlags());
  KERNELFUSE_LET(source, readInputFile());
  KfFile file = view(source);
  KfFileKind holds = kfFileGetKind(&file);
  if (holds == KfFileProgram)
    return runner.compile(source, flags->options);
  if (holds != KfFileArtifact)
    return invalidInput(
        "'", source.name,
        "' holds kernels, and no program to run; give it with --link, or to kernel-compile");
  if (std::string flag = findCompileFlag(); !flag.empty())
    return invalidInput("'", source.name, "' is compiled already; give ", flag,
                        " to kernel-compile instead");
  kf::Program program = kf::Program::load(source.contents, file.name);
  if (std::string_view entry = flags->options.entry;
      !entry.empty() && entry != kfProgramGetName(program.get()))
    return invalidInput("artifact '", source.name, "' holds '", kfProgramGetName(program.get()),
                        "' alone; leave out --entry");
  return program;
}

static Status run() {
  Runner runner(device, seed);
  KERNELFUSE_LET(program, openProgram(runner));
  runner.load(program);
  KERNELFUSE_TRY(checkPaths(program.get()));

  std::vector<Memory> memories;
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Result<OwnedTensor> value =
        readValue(inputs[i], *fromDLPack(kfProgramGetArgument(program.get(), i)->dtype));
    if (!value.ok())
      return makeError(value.getStatus().getCode(), "argument ", i, ": ",
                       getErrorText(value.getStatus()));
    arguments.push_back(value->view);
    memories.push_back(value->memory);
  }
  KERNELFUSE_LET(results, runner.run(program, arguments, /*warm=*/!reportPath.empty()));

  Outputs outputs;
  std::string printed = explain ? runner.explain(program) : "";
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &result = results[i].view;
    std::string_view bytes(static_cast<const char *>(result.data),
                           *countElements(result.shape) * getByteSize(result.type));
    if (i < outputPaths.size())
      KERNELFUSE_TRY(outputs.add(outputPaths[i], {getNpyHeader(result), bytes}));
    else
      printed += printLiteral(result) + "\n";
  }
  KERNELFUSE_TRY(outputs.add("-", {printed}));
  if (!reportPath.empty())
    KERNELFUSE_TRY(outputs.add(reportPath, {runner.getReport()}));
  return outputs.commit();
}

int main(int argc, char **argv) { return runTool(argc, argv, overview, run); }
