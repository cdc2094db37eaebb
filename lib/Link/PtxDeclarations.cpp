// The tokens of PTX as a stream, and the declarations of variables and parameters in it.

#include "PtxDeclarations.h"

#include "kernelfuse/Support/Hardware.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace kernelfuse::link {

using Kind = Token::Kind;

/// Sizes stop here, far past any limit, so that no sum of them overflows.
static constexpr uint64_t largest = uint64_t{1} << 36;

static int64_t multiply(uint64_t one, uint64_t other) {
  return static_cast<int64_t>(std::min(SaturatingMultiply(one, other), largest));
}

bool isStateSpace(const Token &token) {
  return token.kind == Kind::Directive &&
         is_contained({".global", ".const", ".shared", ".local", ".param", ".reg", ".tex"},
                      token.text.split(':').first);
}

Token PtxStream::advance() {
  Token taken = std::exchange(token, lexer.next());
  if (is(Kind::Bad))
    bad = std::exchange(token, lexer.next());
  return taken;
}

std::optional<int64_t> PtxStream::takeInteger() {
  if (take("WARP_SZ"))
    return warpLanes;
  uint64_t value = 0;
  if (!is(Kind::Number) || advance().text.rtrim('U').getAsInteger(/*Radix=*/0, value))
    return std::nullopt;
  return std::min(value, largest);
}

void PtxStream::skipTo(StringRef stops, function_ref<void(const Token &)> visit) {
  for (size_t depth = 0; !atEnd() && token != ";"; advance()) {
    if (is(Kind::Name) && visit)
      visit(token);
    if (!is(Kind::Sign))
      continue;
    bool closes = StringRef(")]}").contains(token.text);
    if (depth == 0 && (closes || stops.contains(token.text)))
      return;
    depth += StringRef("([{").contains(token.text);
    depth -= closes;
  }
}

void PtxStream::skipList() {
  if (!take("("))
    return;
  skipTo("");
  take(")");
}

/// As in `.b32`, `.bf16` and `.f16x2`. 0 for anything else.
static int64_t getTypeBytes(StringRef type) {
  unsigned lanes = type.consume_back("x2") ? 2 : 1, bits = 0;
  bool isType = type.consume_front(".bf") || type.consume_front(".b") || type.consume_front(".u") ||
                type.consume_front(".s") || type.consume_front(".f");
  return isType && !type.getAsInteger(10, bits) && bits <= 128 ? lanes * bits / 8 : 0;
}

Attributes PtxStream::takeAttributes() {
  Attributes found;
  unsigned lanes = 1;
  while (is(Kind::Directive)) {
    Token directive = advance();
    StringRef rest = directive.text;
    if (directive == ".align") {
      // After the type it is about what a pointer points to.
      int64_t alignment = takeInteger().value_or(1);
      found.alignment =
          found.type.text.empty() ? std::max(found.alignment, alignment) : found.alignment;
    } else if (directive == ".attribute" && take("(")) {
      found.isManaged = token == ".managed";
      skipTo("");
      take(")");
    } else if (found.space.empty() && isStateSpace(directive)) {
      found.space = rest.split(':').first;
    } else if (getTypeBytes(rest) > 0 || rest.ends_with("ref") || rest == ".pred") {
      found.type = directive;
    } else if (is_contained({".v2", ".v4", ".v8"}, rest)) {
      lanes = rest.back() - '0';
    }
  }
  found.bytes = getTypeBytes(found.type.text) * lanes;
  found.alignment = std::max(found.alignment, found.bytes);
  return found;
}

Declarator PtxStream::takeDeclarator(const Attributes &attributes) {
  Declarator found{is(Kind::Name) ? advance() : Token(), attributes.bytes, false, std::nullopt};
  if (take("<")) {
    found.count = takeInteger();
    take(">");
  }
  while (take("[")) {
    found.isArray = true;
    found.bytes = multiply(found.bytes, takeInteger().value_or(0));
    skipTo("");
    take("]");
  }
  return found;
}

} // namespace kernelfuse::link
