// Assembles PTX into a cubin with nvJitLink, which is loaded on first use.

#include "kernelfuse/Target/Assembler.h"

#include "Log.h"
#include "kernelfuse/Target/Toolkit.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Object/ELFObjectFile.h"

#include <dlfcn.h>
#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>

namespace kernelfuse {

namespace {
struct JitLink {
  nvJitLinkResult (*create)(nvJitLinkHandle *, uint32_t, const char **) = nullptr;
  nvJitLinkResult (*destroy)(nvJitLinkHandle *) = nullptr;
  nvJitLinkResult (*addData)(nvJitLinkHandle, nvJitLinkInputType, const void *, size_t,
                             const char *) = nullptr;
  nvJitLinkResult (*complete)(nvJitLinkHandle) = nullptr;
  nvJitLinkResult (*getCubinSize)(nvJitLinkHandle, size_t *) = nullptr;
  nvJitLinkResult (*getCubin)(nvJitLinkHandle, void *) = nullptr;
  nvJitLinkResult (*getErrorLogSize)(nvJitLinkHandle, size_t *) = nullptr;
  nvJitLinkResult (*getErrorLog)(nvJitLinkHandle, char *) = nullptr;
};
} // namespace

std::vector<std::string> getJitLinkPaths() {
  return getToolkitPaths({"lib64/libnvJitLink.so.13", "lib/libnvJitLink.so.13",
                          "lib64/libnvJitLink.so.12", "lib/libnvJitLink.so.12"});
}

static Result<JitLink> loadJitLink() {
  std::vector<std::string> paths = getJitLinkPaths();
  for (const std::string &path : paths) {
    void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library)
      continue;
    auto resolve = [&](const char *name, auto &function) {
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
          dlsym(library, concatenate("nvJitLink", name).c_str()));
      return function != nullptr;
    };
    JitLink jit;
    if (resolve("Create", jit.create) && resolve("Destroy", jit.destroy) &&
        resolve("AddData", jit.addData) && resolve("Complete", jit.complete) &&
        resolve("GetLinkedCubinSize", jit.getCubinSize) &&
        resolve("GetLinkedCubin", jit.getCubin) &&
        resolve("GetErrorLogSize", jit.getErrorLogSize) && resolve("GetErrorLog", jit.getErrorLog))
      return jit;
    dlclose(library);
  }
  return makeError(StatusCode::Unavailable,
                   "a cubin needs nvJitLink, which was not found; install the CUDA "
                   "toolkit and set CUDA_HOME, or emit PTX")
      .with({makeNote("searched ", llvm::join(paths, ", "))});
}

static Status verifyKernels(llvm::ArrayRef<uint8_t> cubin, std::span<const std::string> kernels) {
  llvm::StringSet<> defined;
  auto object = llvm::object::ELF64LEObjectFile::create({llvm::toStringRef(cubin), "cubin"});
  if (object) {
    for (const llvm::object::ELFSymbolRef &symbol : object->symbols())
      if (std::optional<llvm::StringRef> name = llvm::expectedToOptional(symbol.getName());
          name && symbol.getSize() > 0)
        defined.insert(*name);
  } else {
    llvm::consumeError(object.takeError());
  }
  for (const std::string &kernel : kernels)
    if (!defined.contains(kernel))
      return invalidInput("nvJitLink left kernel '", kernel,
                          "' out of its cubin; emit PTX, and check it with ptxas");
  return {};
}

Result<std::vector<uint8_t>> assemble(std::span<const File> inputs, const std::string &target,
                                      std::span<const std::string> kernels, int registerLimit) {
  static Result<JitLink> loaded = loadJitLink();
  KERNELFUSE_TRY(loaded.getStatus());
  const JitLink &jit = *loaded;

  std::vector<std::string> flags{"-arch=" + target, "-no-cache"};
  if (registerLimit > 0)
    flags.push_back(concatenate("-maxrregcount=", registerLimit));
  // A library's own kernels are left out, and with them all that only they need.
  for (const std::string &kernel : inputs.size() > 1 ? kernels : kernels.first(0))
    flags.push_back("-kernels-used=" + kernel);
  auto options = llvm::map_to_vector(flags, [](const std::string &flag) { return flag.c_str(); });
  nvJitLinkHandle handle = nullptr;
  nvJitLinkResult result = jit.create(&handle, options.size(), options.data());
  llvm::scope_exit destroy([&] {
    if (handle)
      jit.destroy(&handle);
  });
  std::vector<uint8_t> cubin;
  size_t bytes = 0;
  // It hands back a cubin even after an error, so every step is checked.
  std::string last;
  for (const File &input : inputs) {
    if (result != NVJITLINK_SUCCESS)
      break;
    last = input.name;
    bool isCubin = input.contents.starts_with(llvm::ELF::ElfMagic);
    result =
        jit.addData(handle, isCubin ? NVJITLINK_INPUT_CUBIN : NVJITLINK_INPUT_PTX,
                    input.contents.c_str(), input.contents.size() + !isCubin, input.name.c_str());
  }
  if (result == NVJITLINK_SUCCESS)
    result = jit.complete(handle);
  if (result == NVJITLINK_SUCCESS)
    result = jit.getCubinSize(handle, &bytes);
  cubin.resize(bytes);
  if (result == NVJITLINK_SUCCESS)
    result = jit.getCubin(handle, cubin.data());

  std::string log;
  if (handle && jit.getErrorLogSize(handle, &bytes) == NVJITLINK_SUCCESS && bytes > 1) {
    log.resize(bytes);
    jit.getErrorLog(handle, log.data());
  }
  if (result != NVJITLINK_SUCCESS || !log.empty())
    return invalidInput("nvJitLink could not assemble for ", target, " (status ",
                        static_cast<int>(result),
                        "); mend what it reports, or use a toolkit that supports this")
        .with(readLog(log.c_str(), last));
  KERNELFUSE_TRY(verifyKernels(cubin, kernels));
  return cubin;
}

} // namespace kernelfuse
