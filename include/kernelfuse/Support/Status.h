// Errors as values, for the runtime and for the compiler's callers.
#pragma once

#include "kernelfuse/Support/Message.h"

#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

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
  /// An artifact is damaged, is too new, or does not suit the device.
  BadArtifact,
  /// The caller's check has asked for that.
  Interrupted,
};

class [[nodiscard]] Status {
public:
  Status() = default;
  Status(StatusCode code, std::vector<Message> messages)
      : code(code), messages(std::move(messages)) {}

  bool ok() const { return code == StatusCode::Ok; }
  StatusCode getCode() const { return code; }
  /// An error, and then notes and further errors.
  const std::vector<Message> &getMessages() const { return messages; }
  /// All the messages, one a line.
  std::string describe() const {
    std::string text;
    for (const Message &message : messages)
      text += (text.empty() ? "" : "\n") + message.describe();
    return text;
  }

  Status with(const std::vector<Message> &more) && {
    messages.insert(messages.end(), more.begin(), more.end());
    return std::move(*this);
  }

private:
  StatusCode code = StatusCode::Ok;
  std::vector<Message> messages;
};

template <typename... Parts>
std::string concatenate(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
Status makeError(StatusCode code, const Parts &...parts) {
  return {code, {{{}, concatenate(parts...)}}};
}

template <typename... Parts>
Status invalidInput(const Parts &...parts) {
  return makeError(StatusCode::InvalidInput, parts...);
}

template <typename... Parts>
Status invalidInputAt(Place place, const Parts &...parts) {
  return {StatusCode::InvalidInput, {{std::move(place), concatenate(parts...)}}};
}

template <typename... Parts>
Message makeNote(const Parts &...parts) {
  return {{}, concatenate(parts...), /*isNote=*/true};
}

/// The text of the first error, so that it can become part of another.
inline const std::string &getErrorText(const Status &status) {
  return status.getMessages().front().text;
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
