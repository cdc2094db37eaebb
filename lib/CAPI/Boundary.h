// How calls cross from C: nothing is thrown, and nothing that the caller gives is taken on trust.
#pragma once

#include "kernelfuse/Support/File.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/runtime.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace kernelfuse::capi {

/// Hands the status to the caller.
KfStatus report(const Status &status, KfDiagnostics **diagnostics) noexcept;
/// The same for the exception that is being handled.
KfStatus reportException(KfDiagnostics **diagnostics) noexcept;

/// `work` takes the name of the function, for messages.
template <typename Work>
KfStatus guard(const char *function, KfDiagnostics **diagnostics, Work work) noexcept {
  try {
    return report(work(function), diagnostics);
  } catch (...) {
    return reportException(diagnostics);
  }
}

inline Status refuseNull(const char *function, const char *parameter) {
  return invalidInput(function, " got null for '", parameter, "'; pass a valid pointer");
}

#define KERNELFUSE_REQUIRE(pointer)                                                                \
  do {                                                                                             \
    if (!(pointer))                                                                                \
      return ::kernelfuse::capi::refuseNull(function, #pointer);                                   \
  } while (false)

/// As `guard`, for work that gives a new handle.
template <typename Handle, typename Work>
KfStatus create(const char *function, Handle **handle, KfDiagnostics **diagnostics,
                Work work) noexcept {
  return guard(function, diagnostics, [&](const char *) -> Status {
    KERNELFUSE_REQUIRE(handle);
    *handle = nullptr;
    KERNELFUSE_LET(created, work(function));
    *handle = std::make_unique<Handle>(std::move(created)).release();
    return {};
  });
}

/// A struct from a caller whose header may be older or newer. What only a newer one has must be at
/// its default.
template <typename Options>
Result<Options> readOptions(const Options *given) {
  Options options{};
  if (!given)
    return options;
  constexpr size_t largest = 4096;
  if (given->size < sizeof given->size || given->size > largest)
    return invalidInput("a struct of options has the size ", given->size,
                        "; set its 'size' to its sizeof");
  size_t known = std::min(given->size, sizeof options);
  const char *bytes = reinterpret_cast<const char *>(given);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; }))
    return makeError(StatusCode::Unavailable, "an option is set that Kernelfuse ", kfGetVersion(),
                     " does not have; use a newer library");
  std::memcpy(&options, given, known);
  return options;
}

/// C may pass any integer for an enum, and C++ may not read it as one.
template <typename Enum>
unsigned toNumber(const Enum &given) {
  unsigned number = 0;
  std::memcpy(&number, &given, sizeof number);
  return number;
}

Result<File> copyFile(const char *function, const KfFile *file);

} // namespace kernelfuse::capi
