// What the verifier knows of a module, whether that is LLVM IR, PTX or a cubin.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace kernelfuse::link {

struct Problem {
  Message error;
  std::vector<Message> notes;
  StatusCode code = StatusCode::InvalidInput;
};

/// A result or a parameter, as PTX passes it.
struct Slot {
  /// Bits stand for either of the others.
  enum class Kind { Bits, Integer, Float };
  Kind kind = Kind::Bits;
  /// Of a scalar, or of an array's element. A function with no result has one of 0 bytes.
  int64_t bytes = 0;
  /// For an array.
  std::optional<int64_t> count;

  bool agreesWith(const Slot &other) const {
    return bytes == other.bytes && count == other.count &&
           (kind == other.kind || kind == Kind::Bits || other.kind == Kind::Bits);
  }
  /// As in `.b8[2]`.
  std::string describe() const;
};

struct Signature {
  /// The result, and then each parameter.
  std::vector<Slot> slots;
  /// Its type in LLVM IR, if it has one. Between two such, it is these that must agree.
  std::string type;

  bool agreesWith(const Signature &other) const;
  /// As in `(.b32, .b64) -> (.f32)`.
  std::string describeSlots() const;
  std::string describe() const { return type.empty() ? describeSlots() : type; }
};

struct Use {
  /// Among the symbols of the same unit.
  size_t symbol;
  Place place;
  bool isCall = false;
  /// For a call that does not go by the symbol's own.
  std::optional<Signature> signature;
};

struct Symbol {
  enum class Kind { Function, Kernel, Variable };
  enum class Linkage { Local, Weak, Strong };

  std::string name;
  Place place;
  Kind kind = Kind::Function;
  Linkage linkage = Linkage::Strong;
  bool isDefined = false;
  /// Whether it is needed even if nothing uses it.
  bool isRoot = false;
  /// Whether it needs no definition, as dynamic shared memory does not.
  bool isOptional = false;
  /// A variable's size, or a kernel's parameter bytes. 0 if it is not known.
  int64_t bytes = 0;
  /// A variable's state space, as PTX declares it. LLVM IR leaves it empty.
  std::string space;
  std::optional<Signature> signature;
  /// By its body or its initialiser.
  std::vector<Use> uses;
};

struct Unit {
  std::string name;
  std::vector<Symbol> symbols;
};

/// As in `'f(int)' (_Z1fi)`.
std::string quote(llvm::StringRef name);

} // namespace kernelfuse::link
