// The tokens of PTX as a stream, and the declarations of variables and parameters in it.
#pragma once

#include "PtxLexer.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>

namespace kernelfuse::link {

/// What comes before the names in a declaration.
struct Attributes {
  llvm::StringRef space;
  Token type;
  bool isManaged = false;
  int64_t bytes = 0, alignment = 1;
};

struct Declarator {
  Token name;
  /// 0 for an array of no stated size.
  int64_t bytes = 0;
  bool isArray = false;
  /// For `name<count>`, which declares so many names that end in a number.
  std::optional<int64_t> count;
};

/// No method fails: each takes what it knows, and leaves the rest.
class PtxStream {
public:
  explicit PtxStream(std::string &text) : lexer(text) { advance(); }

  Token advance();
  bool take(llvm::StringRef spelling) { return token == spelling && (advance(), true); }
  bool is(Token::Kind kind) const { return token.kind == kind; }
  bool atEnd() const { return is(Token::Kind::End); }
  std::optional<int64_t> takeInteger();
  /// Goes on to the next of the `stops` that is outside any brackets, or to a bracket that closes,
  /// or to a semicolon. `visit` sees each name on the way.
  void skipTo(llvm::StringRef stops, llvm::function_ref<void(const Token &)> visit = nullptr);
  /// Skips a list in parentheses, if one is next.
  void skipList();

  Attributes takeAttributes();
  Declarator takeDeclarator(const Attributes &attributes);

  Token token;
  /// What the lexer refused, if anything. The stream ends there.
  std::optional<Token> bad;

private:
  PtxLexer lexer;
};

bool isStateSpace(const Token &token);

} // namespace kernelfuse::link
