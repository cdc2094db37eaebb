// The CPU as a device of the runtime. A launch's grid is its number of tasks.

#include "kernelfuse/Cpu/CpuDevice.h"

#include "kernelfuse/Cpu/CodeGenerator.h"
#include "kernelfuse/Cpu/Threads.h"
#include "kernelfuse/Host/HostJit.h"
#include "kernelfuse/Runtime/HostDevice.h"
#include "kernelfuse/Target/CpuKernel.h"

#include "llvm/ADT/StringExtras.h"

#include <atomic>
#include <xmmintrin.h>

namespace kernelfuse::cpu {
namespace {

struct CpuKernel final : Kernel {
  std::unique_ptr<HostJit> code;
  Entry *entry = nullptr;
  size_t scratchBytes = 0;
};

/// Each thread keeps the largest that it has needed. Null if there is no memory.
void *getScratch(size_t bytes) {
  thread_local std::unique_ptr<void, void (*)(void *)> memory(nullptr, std::free);
  thread_local size_t size = 0;
  if (bytes > size || !memory) {
    size = std::max<size_t>(bytes, cacheLineBytes);
    memory.reset(std::aligned_alloc(cacheLineBytes, size));
  }
  return memory.get();
}

// UBSan would look for a signature in the bytes before generated code, which may not be mapped.
[[clang::no_sanitize("function")]] size_t askForScratch(void *query) {
  return reinterpret_cast<ScratchQuery *>(query)();
}

/// A caller may flush subnormals, as PyTorch can, and then its tasks would differ from the others'.
[[clang::no_sanitize("function")]] void runTask(const CpuKernel &kernel, const Launch &launch,
                                                uint32_t task, void *scratch) {
  unsigned own = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  kernel.entry(launch.values.data(), task, scratch);
  _mm_setcsr(own);
}

class CpuDevice final : public HostDevice {
public:
  explicit CpuDevice(unsigned threads) : threads(threads) {}

  Result<std::shared_ptr<Kernel>> load(const KernelImage &image) override {
    KERNELFUSE_LET(code, HostJit::load(llvm::toStringRef(image.binary), findFunction));
    KERNELFUSE_LET(entry, code->find(image.name));
    KERNELFUSE_LET(query, code->find(getScratchQueryName(image.name)));
    auto kernel = std::make_shared<CpuKernel>();
    kernel->code = std::move(code);
    kernel->entry = reinterpret_cast<Entry *>(entry);
    kernel->scratchBytes = askForScratch(query);
    return std::shared_ptr<Kernel>(kernel);
  }

  Status execute(const Run &run) override {
    for (const Launch &launch : run.launches) {
      const auto &kernel = static_cast<const CpuKernel &>(*launch.kernel);
      std::atomic<bool> lacksMemory = false;
      runTasks(launch.grid, threads, [&](uint32_t task) {
        if (void *scratch = getScratch(kernel.scratchBytes))
          runTask(kernel, launch, task, scratch);
        else
          lacksMemory = true;
      });
      if (lacksMemory)
        return makeError(StatusCode::DeviceFailure, "the host has no memory for the ",
                         kernel.scratchBytes, " bytes that each thread of '",
                         launch.description->name, "' needs; use smaller states");
    }
    return {};
  }

private:
  unsigned threads;
};

} // namespace
} // namespace kernelfuse::cpu

kernelfuse::Result<std::shared_ptr<kernelfuse::Device>> kernelfuse::openCpuDevice() {
  KERNELFUSE_LET(threads, cpu::countThreads());
  return std::shared_ptr<Device>(std::make_shared<cpu::CpuDevice>(threads));
}
