// libdevice's functions, as the host's C library has them.

#include "kernelfuse/Host/HostJit.h"

#include <bit>
#include <cmath>
#include <dlfcn.h>

using namespace llvm;

namespace kernelfuse {

template <typename Function>
static void *getAddress(Function function) {
  return reinterpret_cast<void *>(+function);
}

void *findHostMath(StringRef name) {
  if (!name.consume_front("__nv_"))
    return nullptr;
  name.consume_front("fast_");
  static const StringMap<void *> missingFromLibm{
      {"rsqrt", getAddress([](double x) { return 1 / std::sqrt(x); })},
      {"rsqrtf", getAddress([](float x) { return static_cast<float>(1 / std::sqrt(double{x})); })},
      {"powi", getAddress([](double x, int32_t n) { return std::pow(x, n); })},
      {"powif", getAddress([](float x, int32_t n) { return static_cast<float>(std::pow(x, n)); })},
      {"fdividef", getAddress([](float x, float y) { return x / y; })},
      {"saturatef", getAddress([](float x) { return std::fmin(std::fmax(x, 0.0F), 1.0F); })},
      {"popc", getAddress([](uint32_t x) { return std::popcount(x); })},
      {"popcll", getAddress([](uint64_t x) { return std::popcount(x); })},
      {"clz", getAddress([](uint32_t x) { return std::countl_zero(x); })},
      {"clzll", getAddress([](uint64_t x) { return std::countl_zero(x); })},
  };
  if (void *own = missingFromLibm.lookup(name))
    return own;
  // A handle also finds what its library depends on, and the rest of the C library is not math.
  static void *libm = dlopen("libm.so.6", RTLD_NOW | RTLD_LOCAL);
  void *found = libm ? dlsym(libm, name.str().c_str()) : nullptr;
  Dl_info owner{};
  return found && dladdr(found, &owner) != 0 && StringRef(owner.dli_fname).contains("libm.so")
             ? found
             : nullptr;
}

} // namespace kernelfuse
