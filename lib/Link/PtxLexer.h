// Splits PTX into tokens, and clears it of what NVIDIA's assemblers refuse in comments and strings.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace kernelfuse::link {

struct Token {
  /// A directive starts with a dot. A sign is one character. The text of `Bad` says what is wrong.
  enum class Kind { Name, Directive, Number, String, Sign, Bad, End };
  Kind kind = Kind::End;
  llvm::StringRef text;
  size_t offset = 0;
  unsigned line = 1, column = 1;

  bool operator==(llvm::StringRef spelling) const { return kind != Kind::Bad && text == spelling; }
};

class PtxLexer {
public:
  /// The text is mended in place, byte for byte, so places in it do not move.
  explicit PtxLexer(std::string &text);
  /// After `Bad` comes `End`.
  Token next();

private:
  char peek(size_t ahead = 0) const { return at + ahead < text.size() ? text[at + ahead] : '\0'; }
  /// Gives false for a comment that never ends.
  bool skipSpace(Token &start);
  void skipInComment(size_t end);
  void takeString();

  std::string &text;
  size_t at = 0, lineStart = 0;
  unsigned line = 1;
};

} // namespace kernelfuse::link
