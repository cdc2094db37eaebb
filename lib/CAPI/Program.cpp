// The C API of programs and executables, as far as it needs no compiler.

#include "Handles.h"
#include "kernelfuse/Artifact/Artifact.h"
#include "kernelfuse/Runtime/DLPack.h"
#include "kernelfuse/Runtime/Operands.h"

#include <cstdio>
#include <system_error>

using namespace kernelfuse;
using namespace kernelfuse::capi;

KfProgram::KfProgram(std::shared_ptr<const format::PlanT> plan) : plan(std::move(plan)) {
  auto describe = [](const auto &operand) {
    return KfOperand{toDLPack(operand->type), static_cast<int32_t>(operand->shape.size()),
                     operand->shape.data(), operand->scalar, operand->alias};
  };
  std::ranges::transform(this->plan->arguments, std::back_inserter(arguments), describe);
  std::ranges::transform(this->plan->results, std::back_inserter(results), describe);
  results.resize(countCallersResults(*this->plan));
  // A scalar result is a tensor of rank 0 like any other.
  for (KfOperand &result : results)
    result.isScalar = 0;
}

Result<KfProgram> capi::loadArtifact(const File &file) {
  KERNELFUSE_LET(artifact, readArtifact(file.contents, file.name));
  KfProgram program({artifact, artifact->targets.front()->plan.get()});
  program.artifact = artifact;
  return program;
}

KfStatus kfProgramLoad(const KfFile *artifact, KfProgram **program, KfDiagnostics **diagnostics) {
  return create(__func__, program, diagnostics, [&](const char *function) -> Result<KfProgram> {
    KERNELFUSE_LET(file, copyFile(function, artifact));
    return loadArtifact(file);
  });
}

/// It stops early at a file that is no artifact, which may be endless.
static Result<File> readArtifactFile(const char *path) {
  File file{path, {}};
  std::unique_ptr<FILE, int (*)(FILE *)> stream(std::fopen(path, "rbe"), std::fclose);
  std::vector<char> chunk(1 << 16);
  for (bool more = stream != nullptr; more;) {
    size_t bytes = std::fread(chunk.data(), 1, chunk.size(), stream.get());
    file.contents.append(chunk.data(), bytes);
    more = bytes == chunk.size() && looksLikeArtifact(file.contents);
  }
  if (!stream || std::ferror(stream.get()))
    return invalidInput("cannot read '", path, "': ", std::generic_category().message(errno),
                        "; check the path");
  return file;
}

KfStatus kfProgramLoadFile(const char *path, KfProgram **program, KfDiagnostics **diagnostics) {
  return create(__func__, program, diagnostics, [&](const char *function) -> Result<KfProgram> {
    KERNELFUSE_REQUIRE(path);
    KERNELFUSE_LET(file, readArtifactFile(path));
    return loadArtifact(file);
  });
}

void kfProgramDestroy(KfProgram *program) { delete program; }

const char *kfProgramGetName(const KfProgram *program) {
  return program ? program->plan->name.c_str() : "";
}
size_t kfProgramGetArgumentCount(const KfProgram *program) {
  return program ? program->arguments.size() : 0;
}
size_t kfProgramGetResultCount(const KfProgram *program) {
  return program ? program->results.size() : 0;
}

const KfOperand *kfProgramGetArgument(const KfProgram *program, size_t index) {
  return index < kfProgramGetArgumentCount(program) ? &program->arguments[index] : nullptr;
}

const KfOperand *kfProgramGetResult(const KfProgram *program, size_t index) {
  return index < kfProgramGetResultCount(program) ? &program->results[index] : nullptr;
}

KfStatus kfProgramInferResults(const KfProgram *program, const DLTensor *arguments,
                               size_t argumentCount, DLTensor *results, size_t resultCount,
                               KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(program);
    const format::PlanT &plan = *program->plan;
    KERNELFUSE_LET(given, readOperands(function, plan, nullptr, arguments, argumentCount,
                                       /*areResults=*/false));
    KERNELFUSE_LET(shapes, inferResultShapes(plan, given));
    KERNELFUSE_TRY(checkResultCount(plan, resultCount));
    for (size_t i = 0; i < resultCount; ++i) {
      KERNELFUSE_REQUIRE(results);
      if (!shapes[i].empty() && (!results[i].shape || results[i].ndim < std::ssize(shapes[i])))
        return invalidInput("result ", i, " of '", plan.name, "' has rank ", shapes[i].size(),
                            "; point its shape to room for so many sizes, and set its ndim");
    }
    for (size_t i = 0; i < resultCount; ++i) {
      results[i].dtype = program->results[i].dtype;
      results[i].ndim = program->results[i].rank;
      std::ranges::copy(shapes[i], results[i].shape);
    }
    return {};
  });
}

Result<std::shared_ptr<Executable>> capi::loadOnDevice(const KfProgram &program,
                                                       const KfDevice &device) {
  return program.artifact && device.kind == KfDeviceCuda
             ? Executable::fromArtifact(device.device, program.artifact)
             : loadWithCompiler(program, device);
}

KfStatus kfExecutableCreate(const KfProgram *program, KfDevice *device, KfExecutable **executable,
                            KfDiagnostics **diagnostics) {
  return create(__func__, executable, diagnostics,
                [&](const char *function) -> Result<KfExecutable> {
                  KERNELFUSE_REQUIRE(program);
                  KERNELFUSE_REQUIRE(device);
                  KERNELFUSE_LET(loaded, loadOnDevice(*program, *device));
                  return KfExecutable{loaded};
                });
}

void kfExecutableDestroy(KfExecutable *executable) { delete executable; }
