// The C API of the runtime: devices, artifacts, bindings and launches. It is in both
// libkernelfuse-runtime and libkernelfuse. docs/embedding.md is the guide.
//
// - A function that can fail gives a status. Its last parameter may be null, and otherwise receives
//   diagnostics to be destroyed, or null on success. After a failure, a handle that it would have
//   made is null.
// - A struct that starts with `size` can grow. Zero it, set `size` to its sizeof, and then set the
//   fields that you need: 0 is always the default. Null stands for all defaults.
// - Handles keep what they need of each other, so they may be destroyed in any order, also while
//   their work is in flight or a stream is capturing. Destroying null does nothing.
// - A binding is for one thread at a time. All other handles may be shared between threads.
#ifndef KERNELFUSE_RUNTIME_H
#define KERNELFUSE_RUNTIME_H

// NOLINTBEGIN(modernize-use-using): this is C.

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "kernelfuse/dlpack/dlpack.h"
#endif

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// As in "0.1.0".
const char *kfGetVersion(void);

// Errors

typedef enum KfStatus {
  KfOk = 0,
  /// A program, an option, a file or an operand is at fault.
  KfInvalidInput = 1,
  /// There is no driver, GPU, toolkit or compiler, or it is too old.
  KfUnavailable = 2,
  KfOutOfMemory = 3,
  /// The device failed, or a kernel faulted on it.
  KfDeviceFailure = 4,
  /// An artifact is cut short, damaged, too new or stripped, or is for a later GPU.
  KfBadArtifact = 5,
  /// The check of `kfSetInterruptCheck` has asked for that. The call may be made again.
  KfInterrupted = 6,
} KfStatus;

/// While this thread compiles, simulates or runs the reference, it often calls `check`, and stops
/// if that gives anything but 0. Results are then unspecified. Null removes the check.
void kfSetInterruptCheck(int (*check)(void *user), void *user);

typedef enum KfSeverity { KfSeverityError = 0, KfSeverityNote = 1 } KfSeverity;

typedef struct KfDiagnostic {
  KfSeverity severity;
  const char *text;
  /// Empty, or 0, where it is not known.
  const char *file;
  uint32_t line, column;
} KfDiagnostic;

typedef struct KfDiagnostics KfDiagnostics;

/// All of them, one a line, as the tools print them.
const char *kfDiagnosticsGetText(const KfDiagnostics *diagnostics);
size_t kfDiagnosticsGetCount(const KfDiagnostics *diagnostics);
/// Null past the end, as with every list here.
const KfDiagnostic *kfDiagnosticsGet(const KfDiagnostics *diagnostics, size_t index);
void kfDiagnosticsDestroy(KfDiagnostics *diagnostics);

// Devices

typedef enum KfDeviceKind {
  /// A GPU where there is one, else the CPU.
  KfDeviceAuto = 0,
  KfDeviceCuda = 1,
  /// The generated kernels on a simulated GPU, over host memory. It needs libkernelfuse.
  KfDeviceSim = 2,
  /// Vector code on the host's threads, over host memory. It needs libkernelfuse.
  KfDeviceCpu = 3,
  /// The program op by op, in plain loops over host memory. It needs libkernelfuse.
  KfDeviceReference = 4,
} KfDeviceKind;

typedef struct KfDeviceOptions {
  size_t size;
  KfDeviceKind kind;
  /// The GPU. This thread's current context is taken if it is on that GPU, and else the primary
  /// one, which the CUDA runtime API uses.
  int32_t ordinal;
  /// A CUcontext to take instead. A context of the caller's must outlive all handles that use it.
  void *context;
  /// For the simulator's scheduler.
  uint64_t seed;
} KfDeviceOptions;

typedef struct KfDevice KfDevice;
/// A CUstream or cudaStream_t of the device's context. Null is the legacy default stream.
typedef void *KfStream;

KfStatus kfDeviceOpen(const KfDeviceOptions *options, KfDevice **device,
                      KfDiagnostics **diagnostics);
void kfDeviceDestroy(KfDevice *device);

/// Never KfDeviceAuto.
KfDeviceKind kfDeviceGetKind(const KfDevice *device);
/// Where its tensors are.
DLDevice kfDeviceGetPlace(const KfDevice *device);
/// As in 90 for sm_90, or 0 if it is no GPU.
int32_t kfDeviceGetCapability(const KfDevice *device);

/// Memory, for callers that have no other way to it. It lasts until it is freed or the device's
/// handle is destroyed. Copies have finished when they return, and wait for no stream.
KfStatus kfDeviceAllocate(KfDevice *device, size_t bytes, void **memory,
                          KfDiagnostics **diagnostics);
/// Memory that both kernels and the host can use, as for a flag that the host reads with no wait.
/// On a GPU it is pinned, and its tensors are on `kDLCUDAHost`.
KfStatus kfDeviceAllocateHost(KfDevice *device, size_t bytes, void **memory,
                              KfDiagnostics **diagnostics);
void kfDeviceFree(KfDevice *device, void *memory);
KfStatus kfDeviceUpload(KfDevice *device, void *to, const void *from, size_t bytes,
                        KfDiagnostics **diagnostics);
KfStatus kfDeviceDownload(KfDevice *device, void *to, const void *from, size_t bytes,
                          KfDiagnostics **diagnostics);

/// It also reports an assertion on a program's data that has failed in a run on the GPU, unless a
/// later launch of that binding has. On the other devices, the launch itself reports it.
KfStatus kfDeviceSynchronize(KfDevice *device, KfStream stream, KfDiagnostics **diagnostics);
/// Waits for the work of destroyed bindings, and gives back all memory and kernels that are no
/// longer used. That also happens by itself, later. Not for while a stream is capturing.
KfStatus kfDeviceTrim(KfDevice *device, KfDiagnostics **diagnostics);

// Programs

typedef struct KfFile {
  /// For messages. It may be null.
  const char *name;
  const void *data;
  size_t size;
} KfFile;

/// The code of i1, which older DLPack headers do not name. It has 8 bits.
enum { KfDLBool = 6 };

typedef struct KfOperand {
  DLDataType dtype;
  int32_t rank;
  /// -1 where a size is dynamic.
  const int64_t *shape;
  /// A scalar argument is a tensor of rank 0 in host memory, which is read when it is bound.
  int32_t isScalar;
  /// For an argument, the result that may share its memory, or -1.
  int32_t alias;
} KfOperand;

/// A compiled program, which belongs to no device. It comes from an artifact, or from kfCompile.
typedef struct KfProgram KfProgram;

/// The bytes are copied.
KfStatus kfProgramLoad(const KfFile *artifact, KfProgram **program, KfDiagnostics **diagnostics);
KfStatus kfProgramLoadFile(const char *path, KfProgram **program, KfDiagnostics **diagnostics);
void kfProgramDestroy(KfProgram *program);

const char *kfProgramGetName(const KfProgram *program);
size_t kfProgramGetArgumentCount(const KfProgram *program);
size_t kfProgramGetResultCount(const KfProgram *program);
const KfOperand *kfProgramGetArgument(const KfProgram *program, size_t index);
const KfOperand *kfProgramGetResult(const KfProgram *program, size_t index);

/// Checks the arguments, and sets each result's dtype, ndim and shape. On entry, a result's shape
/// points to room for as many sizes as its ndim says. Of the arguments' data, only scalars are
/// read.
KfStatus kfProgramInferResults(const KfProgram *program, const DLTensor *arguments,
                               size_t argumentCount, DLTensor *results, size_t resultCount,
                               KfDiagnostics **diagnostics);

// Executables

/// A program on one device. It loads each kernel when a binding first needs it.
typedef struct KfExecutable KfExecutable;

KfStatus kfExecutableCreate(const KfProgram *program, KfDevice *device, KfExecutable **executable,
                            KfDiagnostics **diagnostics);
void kfExecutableDestroy(KfExecutable *executable);

typedef struct KfLaunchOptions {
  size_t size;
  KfStream stream;
  /// Gives memory for this run's temporaries, aligned to 16 bytes, or null if it has none. It is
  /// called at most once, by the launch, which it must not make again. Later work on the stream may
  /// use the memory. By default, the temporaries are the runtime's.
  void *(*lend)(void *user, size_t bytes);
  void *user;
} KfLaunchOptions;

/// Enqueues one run on these operands, as a binding of them would. The executable keeps bindings
/// for its latest 16 sets of operands, so a loop pays for checking each set only once.
KfStatus kfExecutableLaunch(const KfExecutable *executable, const DLTensor *arguments,
                            size_t argumentCount, const DLTensor *results, size_t resultCount,
                            const KfLaunchOptions *options, KfDiagnostics **diagnostics);

// Bindings

/// An executable with its operands, and the graph that runs it.
typedef struct KfBinding KfBinding;

/// The descriptors are copied, and their memory must outlive the runs. Null strides mean row-major
/// order. Unsigned integers bind by their bits.
KfStatus kfBindingCreate(const KfExecutable *executable, const DLTensor *arguments,
                         size_t argumentCount, const DLTensor *results, size_t resultCount,
                         KfBinding **binding, KfDiagnostics **diagnostics);
/// Binds other operands for the launches to come, while earlier ones may be in flight. After a
/// failure the old operands still hold.
KfStatus kfBindingUpdate(KfBinding *binding, const DLTensor *arguments, size_t argumentCount,
                         const DLTensor *results, size_t resultCount, KfDiagnostics **diagnostics);
void kfBindingDestroy(KfBinding *binding);

/// Enqueues a run. The runs of one binding never overlap, whichever streams they go to. If the
/// stream is capturing, the kernels join that capture instead, with scratch of their own.
KfStatus kfBindingLaunch(KfBinding *binding, KfStream stream, KfDiagnostics **diagnostics);

/// Where temporaries live, if not in the runtime's memory. They need an alignment of 16 bytes, and
/// hold nothing between runs.
typedef struct KfTemporaries {
  size_t size;
  /// At least kfBindingGetTemporaryBytes of it, which must outlive the runs and captured graphs.
  /// They all use it, so they must not overlap each other.
  void *memory;
  size_t bytes;
  /// Or an allocator, which gives null if it has no memory. A launch calls it, in the device's
  /// context and in the relaxed capture mode. `release` is called once the GPU has finished with
  /// the memory, by some later call on this device, on any thread. Once the binding is destroyed,
  /// that is kfDeviceTrim at the latest. But the driver lets go of a captured graph's memory in its
  /// own time, so `user` must live until each allocation has been released.
  void *(*allocate)(void *user, size_t bytes);
  void (*release)(void *user, void *memory, size_t bytes);
  void *user;
} KfTemporaries;

KfStatus kfBindingSetTemporaries(KfBinding *binding, const KfTemporaries *temporaries,
                                 KfDiagnostics **diagnostics);
size_t kfBindingGetTemporaryBytes(const KfBinding *binding);
/// Temporaries, and what the runtime always owns: look-back state, constants and argument tables.
size_t kfBindingGetScratchBytes(const KfBinding *binding);

typedef struct KfLaunch {
  const char *kernel;
  const char *schedule;
  uint32_t parameterBytes, grid, block;
  /// The earlier launches that it follows.
  const uint32_t *after;
  size_t afterCount;
} KfLaunch;

size_t kfBindingGetLaunchCount(const KfBinding *binding);
/// The struct lasts until the next call on the binding, and what it points to until an update.
const KfLaunch *kfBindingGetLaunch(KfBinding *binding, size_t index);

// Embedded programs

/// An artifact in the data of another program, as `--kernel-lower-to-upstream` leaves it. Its first
/// use opens the device and loads it. Threads may share it, and their runs take turns.
typedef struct KfEmbedded {
  KfFile artifact;
  KfDeviceKind device;
  /// The runtime's. It starts as null.
  void *state;
} KfEmbedded;

/// `words` describes the arguments and then the results. A scalar argument is one word, with its
/// bits at the low end. Any other operand is an address in host memory, and then the sizes and the
/// strides, in elements. This checks the arguments, and sets the results' sizes and row-major
/// strides.
KfStatus kfEmbeddedInferResults(KfEmbedded *embedded, int64_t *words, KfDiagnostics **diagnostics);
/// The run has ended when it returns. For a GPU, it copies the operands there and back.
KfStatus kfEmbeddedRun(KfEmbedded *embedded, const int64_t *words, KfDiagnostics **diagnostics);
/// Gives back what its uses have taken. No other thread may be using it.
void kfEmbeddedClose(KfEmbedded *embedded);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-use-using)

#endif
