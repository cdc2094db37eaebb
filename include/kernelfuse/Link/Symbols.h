// What the verifier knows of a module, whether that is LLVM IR, PTX or a cubin.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace kernelfuse::link {

struct Place {
  std::string file;
  /// 0 where there is none.
  unsigned line = 0, column = 0;

  bool operator==(const Place &) const = default;
};

struct Message {
  Place place;
  std::string text;
};

struct Problem {
  Message error;
  std::vector<Message> notes;
};

struct Signature {
  /// As its own format writes it.
  std::string text;
  /// The bytes of the result, or 0, and then of each parameter.
  std::vector<int64_t> bytes;
  /// Between two signatures of LLVM IR the types must agree, and otherwise only the sizes.
  bool isTyped = false;

  bool agreesWith(const Signature &other) const {
    return isTyped && other.isTyped ? text == other.text : bytes == other.bytes;
  }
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
