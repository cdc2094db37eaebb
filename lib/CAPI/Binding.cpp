// The C API of bindings and launches.

#include "Handles.h"
#include "kernelfuse/Runtime/DLPack.h"
#include "kernelfuse/Runtime/Operands.h"

using namespace kernelfuse;
using namespace kernelfuse::capi;

/// Pinned and managed memory can be reached from the host and from every GPU.
static bool isReachable(DLDevice memory, DLDevice from) {
  unsigned type = toNumber(memory.device_type);
  return type == kDLCUDAHost || type == kDLCUDAManaged ||
         (type == from.device_type && (type == kDLCPU || memory.device_id == from.device_id));
}

static std::string describe(DLDevice place) {
  unsigned type = toNumber(place.device_type);
  if (type == kDLCPU)
    return "the host";
  return type == kDLCUDA ? concatenate("GPU ", place.device_id)
                         : concatenate("a device of DLPack type ", type);
}

static Status refuseTemporaries(size_t bytes) {
  return makeError(StatusCode::OutOfMemory, "the caller's allocator has no ", bytes,
                   " bytes for temporaries; use smaller sizes");
}

Result<std::vector<Tensor>> capi::readOperands(const char *function, const format::PlanT &plan,
                                               const Device *device, const DLTensor *tensors,
                                               size_t count, bool areResults) {
  std::vector<Tensor> views;
  KERNELFUSE_TRY(areResults ? checkResultCount(plan, count) : checkArgumentCount(plan, count));
  views.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    KERNELFUSE_REQUIRE(tensors);
    auto refuse = [&](const auto &...cause) {
      return invalidInput(areResults ? "result " : "argument ", i, " of '", plan.name, "' ",
                          cause...);
    };
    Result<Tensor> view = fromDLPack(tensors[i]);
    if (!view.ok())
      return refuse(getErrorText(view.getStatus()));
    bool isScalar = !areResults && plan.arguments[i]->scalar;
    if (isScalar || (device && !view->isEmpty())) {
      DLDevice wanted = isScalar ? DLDevice{kDLCPU, 0} : getPlace(*device);
      if (!isReachable(tensors[i].device, wanted))
        return refuse(isScalar ? "is a scalar on " : "is on ", ::describe(tensors[i].device),
                      "; put it on ", ::describe(wanted));
    }
    views.push_back(std::move(*view));
  }
  if (areResults && count < plan.results.size())
    views.resize(plan.results.size(), AssertionFlags::getPlaceholder());
  return views;
}

KfStatus kfExecutableLaunch(const KfExecutable *executable, const DLTensor *arguments,
                            size_t argumentCount, const DLTensor *results, size_t resultCount,
                            const KfLaunchOptions *options, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(executable);
    const Executable &target = *executable->executable;
    KERNELFUSE_LET(given, readOptions(options));
    KERNELFUSE_LET(in, readOperands(function, target.getPlan(), &target.getDevice(), arguments,
                                    argumentCount, /*areResults=*/false));
    KERNELFUSE_LET(out, readOperands(function, target.getPlan(), &target.getDevice(), results,
                                     resultCount, /*areResults=*/true));
    Launcher::Lender lend;
    if (given.lend)
      lend = [&given](size_t bytes) -> Result<void *> {
        if (void *memory = given.lend(given.user, bytes))
          return memory;
        return refuseTemporaries(bytes);
      };
    return executable->launcher->launch(std::move(in), std::move(out), given.stream, lend);
  });
}

KfStatus kfBindingCreate(const KfExecutable *executable, const DLTensor *arguments,
                         size_t argumentCount, const DLTensor *results, size_t resultCount,
                         KfBinding **binding, KfDiagnostics **diagnostics) {
  return create(__func__, binding, diagnostics, [&](const char *function) -> Result<KfBinding> {
    KERNELFUSE_REQUIRE(executable);
    const Executable &target = *executable->executable;
    KERNELFUSE_LET(in, readOperands(function, target.getPlan(), &target.getDevice(), arguments,
                                    argumentCount, /*areResults=*/false));
    KERNELFUSE_LET(out, readOperands(function, target.getPlan(), &target.getDevice(), results,
                                     resultCount, /*areResults=*/true));
    KERNELFUSE_LET(bound, Binding::create(executable->executable, std::move(in), std::move(out)));
    return KfBinding{std::move(bound)};
  });
}

KfStatus kfBindingUpdate(KfBinding *binding, const DLTensor *arguments, size_t argumentCount,
                         const DLTensor *results, size_t resultCount, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(binding);
    const Executable &target = binding->binding.getExecutable();
    KERNELFUSE_LET(in, readOperands(function, target.getPlan(), &target.getDevice(), arguments,
                                    argumentCount, /*areResults=*/false));
    KERNELFUSE_LET(out, readOperands(function, target.getPlan(), &target.getDevice(), results,
                                     resultCount, /*areResults=*/true));
    return binding->binding.update(std::move(in), std::move(out));
  });
}

void kfBindingDestroy(KfBinding *binding) { delete binding; }

KfStatus kfBindingLaunch(KfBinding *binding, KfStream stream, KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(binding);
    return binding->binding.launch(stream);
  });
}

KfStatus kfBindingSetTemporaries(KfBinding *binding, const KfTemporaries *temporaries,
                                 KfDiagnostics **diagnostics) {
  return guard(__func__, diagnostics, [&](const char *function) -> Status {
    KERNELFUSE_REQUIRE(binding);
    KERNELFUSE_LET(given, readOptions(temporaries));
    if (given.memory && given.allocate)
      return invalidInput("temporaries were given both memory and an allocator; give one of them");
    Temporaries source{given.memory, given.bytes};
    if (given.allocate)
      source.allocate = [given](size_t bytes) -> Result<Memory> {
        void *memory = given.allocate(given.user, bytes);
        if (!memory)
          return refuseTemporaries(bytes);
        return Memory(memory, [given, bytes](void *dropped) {
          if (given.release)
            given.release(given.user, dropped, bytes);
        });
      };
    return binding->binding.setTemporaries(std::move(source));
  });
}

size_t kfBindingGetTemporaryBytes(const KfBinding *binding) {
  return binding ? binding->binding.getTemporaryBytes() : 0;
}
size_t kfBindingGetScratchBytes(const KfBinding *binding) {
  return binding ? binding->binding.getScratchBytes() : 0;
}
size_t kfBindingGetLaunchCount(const KfBinding *binding) {
  return binding ? binding->binding.getLaunches().size() : 0;
}

const KfLaunch *kfBindingGetLaunch(KfBinding *binding, size_t index) {
  if (index >= kfBindingGetLaunchCount(binding))
    return nullptr;
  const Launch &launch = binding->binding.getLaunches()[index];
  const format::KernelT &kernel = *launch.description;
  uint32_t bytes = kernel.parameters.empty()
                       ? 0
                       : kernel.parameters.back().offset() + kernel.parameters.back().size();
  binding->lastAsked = {kernel.name.c_str(), kernel.schedule.c_str(), bytes,
                        launch.grid,         kernel.threads,          launch.after.data(),
                        launch.after.size()};
  return &binding->lastAsked;
}
