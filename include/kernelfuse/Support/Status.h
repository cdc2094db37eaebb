// Errors as values, for the runtime and for the compiler's callers.
#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <utility>

namespace kernelfuse {

enum class StatusCode {
  Ok,
  /// A program, an option, a file or a binding is at fault.
  InvalidInput,
  /// There is no driver, GPU or toolkit, or it is too old.
  Unavailable,
  OutOfMemory,
  /// The device failed, or a kernel faulted on it.
  DeviceFailure,
};

class [[nodiscard]] Status {
public:
  Status() = default;
  Status(StatusCode code, std::string message) : code(code), message(std::move(message)) {}

  bool ok() const { return code == StatusCode::Ok; }
  StatusCode getCode() const { return code; }
  /// One or more lines, each of the form `[place: ]severity: text`.
  const std::string &getMessage() const { return message; }

private:
  StatusCode code = StatusCode::Ok;
  std::string message;
};

template <typename... Parts>
std::string concatenate(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
Status makeError(StatusCode code, const Parts &...parts) {
  return {code, concatenate("error: ", parts...)};
}

template <typename... Parts>
Status invalidInput(const Parts &...parts) {
  return makeError(StatusCode::InvalidInput, parts...);
}

/// The message of an error that has no place, without its severity, so that it can be given one.
inline std::string getErrorText(const Status &status) {
  std::string_view severity = "error: ";
  return status.getMessage().substr(status.getMessage().starts_with(severity) ? severity.size()
                                                                              : 0);
}

/// A value, or the reason why there is none.
template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : value(std::move(value)) {}
  Result(Status status) : status(std::move(status)) {}

  bool ok() const { return value.has_value(); }
  const Status &getStatus() const { return status; }
  T &operator*() { return *value; }
  T *operator->() { return &*value; }

private:
  std::optional<T> value;
  Status status;
};

} // namespace kernelfuse

#define KERNELFUSE_TRY(expression)                                                                 \
  do {                                                                                             \
    if (::kernelfuse::Status tried = (expression); !tried.ok())                                    \
      return tried;                                                                                \
  } while (false)

/// Declares `name` as the value of a Result, or returns its error.
#define KERNELFUSE_LET(name, expression)                                                           \
  auto name##Result = (expression);                                                                \
  if (!name##Result.ok())                                                                          \
    return name##Result.getStatus();                                                               \
  auto &name = *name##Result // NOLINT(bugprone-macro-parentheses): a declaration
