// The C API of the compiler, which is in libkernelfuse. The conventions are those of runtime.h.
#ifndef KERNELFUSE_COMPILER_H
#define KERNELFUSE_COMPILER_H

// NOLINTBEGIN(modernize-use-using): this is C.

#include "kernelfuse/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Which derivative of the program to compile in its place.
typedef enum KfGradient {
  KfGradientNone = 0,
  /// It takes the arguments and a cotangent for each float result, and gives the gradients.
  KfGradientReverse = 1,
  /// It takes the arguments and their tangents, and gives a tangent for each float result.
  KfGradientForward = 2,
  /// The program itself, with further results that are worth keeping for the next.
  KfGradientPrimal = 3,
  /// It takes the arguments, all those results and then the cotangents, and gives the gradients.
  KfGradientBackward = 4,
} KfGradient;

typedef struct KfCompileOptions {
  size_t size;
  /// By default, the only public function.
  const char *entry;
  /// As in "sm_80,sm_90". By default $KERNELFUSE_ARCH, or that of `device`, or the module's own, or
  /// sm_90.
  const char *architectures;
  /// The device that the program is meant for.
  const KfDevice *device;
  /// The most parameter bytes for one kernel. By default, the target's limit.
  int64_t parameterBudget;
  /// LLVM IR, bitcode, PTX or relocatable cubins that define externs.
  const KfFile *libraries;
  size_t libraryCount;
  /// Where plans and kernels are kept between processes. By default, nowhere.
  const char *cacheDirectory;
  /// The most that the cache may hold. By default, 256 MiB.
  int64_t cacheBytes;
  /// Internal: overrides of the rules that choose tiles, as in "tile-threads=128,tile-elements=8".
  const char *tuning;
  KfGradient gradient;
  /// The numbers of the arguments to differentiate by. By default, all that are floats.
  const int64_t *gradientArguments;
  size_t gradientArgumentCount;
  /// These arguments, and the results, get a further axis 0, and the program runs for each slice.
  /// With a gradient, that is what is mapped.
  const int64_t *mappedArguments;
  size_t mappedArgumentCount;
  /// The numbers of the results to differentiate. By default, all that are floats.
  const int64_t *gradientResults;
  size_t gradientResultCount;
} KfCompileOptions;

/// `source` is MLIR text or bytecode. The plan is made, and its budget and links are verified. Each
/// kernel is generated when a binding first needs it, or when the program is emitted.
KfStatus kfCompile(const KfFile *source, const KfCompileOptions *options, KfProgram **program,
                   KfDiagnostics **diagnostics);

typedef enum KfOutputKind {
  KfOutputArtifact = 0,
  /// Without the program's source and libraries, and so for GPUs alone.
  KfOutputStrippedArtifact = 1,
  KfOutputPtx = 2,
  KfOutputCubin = 3,
  KfOutputLLVM = 4,
  /// Text that says what fused, what did not and why, and what each kernel moves and takes.
  KfOutputExplanation = 5,
  /// A JSON object with the milliseconds that each stage has taken so far, for the plan and for the
  /// kernels of bindings and artifacts.
  KfOutputTimes = 6,
  /// MLIR text of the program, or of the one that the options have derived from it.
  KfOutputSource = 7,
  /// A JSON object with the operands' types, and the results' sizes as expressions.
  KfOutputSignature = 8,
} KfOutputKind;

typedef struct KfBytes KfBytes;

/// A zero byte follows the data.
const char *kfBytesGetData(const KfBytes *bytes);
size_t kfBytesGetSize(const KfBytes *bytes);
void kfBytesDestroy(KfBytes *bytes);

/// These four take a program from kfCompile.
KfStatus kfProgramEmit(const KfProgram *program, KfOutputKind kind, KfBytes **bytes,
                       KfDiagnostics **diagnostics);
/// The PTX, cubin, LLVM IR or explanation of only those kernels that a binding of these operands
/// would launch. It needs no device, and reads the data of scalars alone.
KfStatus kfProgramEmitChosen(const KfProgram *program, KfOutputKind kind, const DLTensor *arguments,
                             size_t argumentCount, const DLTensor *results, size_t resultCount,
                             KfBytes **bytes, KfDiagnostics **diagnostics);
/// Generates those same kernels now, so that a binding on a GPU finds them ready. Other threads may
/// use the program meanwhile.
KfStatus kfProgramPrepare(const KfProgram *program, const DLTensor *arguments, size_t argumentCount,
                          const DLTensor *results, size_t resultCount, KfDiagnostics **diagnostics);
/// The file appears whole, or not at all.
KfStatus kfProgramSave(const KfProgram *program, KfOutputKind kind, const char *path,
                       KfDiagnostics **diagnostics);

typedef enum KfFileKind {
  KfFileProgram = 0,
  KfFileArtifact = 1,
  /// LLVM IR, bitcode or PTX.
  KfFileKernels = 2,
  KfFileCubin = 3,
} KfFileKind;

/// By the name's ending, and by how the contents start.
KfFileKind kfFileGetKind(const KfFile *file);

/// Links and checks another producer's kernels, and emits them as PTX, a cubin or LLVM IR.
KfStatus kfCompileKernels(const KfFile *source, const KfCompileOptions *options, KfOutputKind kind,
                          KfBytes **bytes, KfDiagnostics **diagnostics);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-use-using)

#endif
