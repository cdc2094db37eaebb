// Statuses, diagnostics and files, as they cross from and to C.

#include "Boundary.h"

#include "kernelfuse/Support/Interrupt.h"

#include <memory>
#include <tuple>

using namespace kernelfuse;

struct KfDiagnostics {
  std::vector<Message> messages;
  std::string text;
  std::vector<KfDiagnostic> entries;
};

static_assert(static_cast<int>(StatusCode::InvalidInput) == KfInvalidInput &&
              static_cast<int>(StatusCode::Unavailable) == KfUnavailable &&
              static_cast<int>(StatusCode::OutOfMemory) == KfOutOfMemory &&
              static_cast<int>(StatusCode::DeviceFailure) == KfDeviceFailure &&
              static_cast<int>(StatusCode::BadArtifact) == KfBadArtifact &&
              static_cast<int>(StatusCode::Interrupted) == KfInterrupted);

void kfSetInterruptCheck(int (*check)(void *), void *user) { interruptCheck = {check, user}; }

KfStatus capi::report(const Status &status, KfDiagnostics **diagnostics) noexcept {
  interruptCheck.hasFired = false;
  auto code = static_cast<KfStatus>(status.getCode());
  if (!diagnostics)
    return code;
  *diagnostics = nullptr;
  if (status.ok())
    return code;
  try {
    auto made =
        std::make_unique<KfDiagnostics>(KfDiagnostics{status.getMessages(), status.describe()});
    for (const Message &message : made->messages)
      made->entries.push_back({message.isNote ? KfSeverityNote : KfSeverityError,
                               message.text.c_str(), message.place.file.c_str(), message.place.line,
                               message.place.column});
    *diagnostics = made.release();
    return code;
  } catch (const std::bad_alloc &) {
    return KfOutOfMemory;
  }
}

KfStatus capi::reportException(KfDiagnostics **diagnostics) noexcept {
  std::ignore = report({}, diagnostics);
  try {
    try {
      throw;
    } catch (const std::bad_alloc &) {
      return report(
          makeError(StatusCode::OutOfMemory, "the host has run out of memory; use smaller sizes"),
          diagnostics);
    } catch (const std::exception &error) {
      return report(invalidInput("the call failed: ", error.what(), "; check its sizes and counts"),
                    diagnostics);
    }
  } catch (...) {
    return KfOutOfMemory;
  }
}

Result<File> capi::copyFile(const char *function, const KfFile *file) {
  KERNELFUSE_REQUIRE(file);
  if (file->size > 0)
    KERNELFUSE_REQUIRE(file->data);
  const char *bytes = static_cast<const char *>(file->data);
  return File{file->name ? file->name : "<memory>", {bytes, bytes + file->size}};
}

const char *kfGetVersion(void) { return KERNELFUSE_VERSION; }

const char *kfDiagnosticsGetText(const KfDiagnostics *diagnostics) {
  return diagnostics ? diagnostics->text.c_str() : "";
}

size_t kfDiagnosticsGetCount(const KfDiagnostics *diagnostics) {
  return diagnostics ? diagnostics->entries.size() : 0;
}

const KfDiagnostic *kfDiagnosticsGet(const KfDiagnostics *diagnostics, size_t index) {
  return index < kfDiagnosticsGetCount(diagnostics) ? &diagnostics->entries[index] : nullptr;
}

void kfDiagnosticsDestroy(KfDiagnostics *diagnostics) { delete diagnostics; }
