// Splits PTX into tokens, and clears it of what NVIDIA's assemblers refuse in comments and strings.

#include "PtxLexer.h"
#include "kernelfuse/Support/Encoding.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace kernelfuse::link {

using Kind = Token::Kind;

static bool continuesName(char c) { return isAlnum(c) || c == '_' || c == '$'; }

PtxLexer::PtxLexer(std::string &text) : text(text) {
  // NVRTC counts the terminator in the size of its PTX, and so it is often saved. Old editors
  // end a file with ^Z.
  text.resize(StringRef(text).rtrim(StringRef("\0\x1a \t\r\n", 6)).size());
  if (text.find('\n') == std::string::npos)
    std::ranges::replace(text, '\r', '\n');
  text += '\n';
  if (StringRef mark = byteOrderMark; StringRef(text).starts_with(mark)) {
    text.replace(0, mark.size(), mark.size(), ' ');
    lineStart = mark.size();
    at = lineStart;
  }
}

void PtxLexer::skipInComment(size_t end) {
  for (; at < end; ++at) {
    if (text[at] == '\n') {
      ++line;
      lineStart = at + 1;
    } else if (!isPrint(text[at]) && text[at] != '\t') {
      text[at] = ' ';
    }
  }
}

bool PtxLexer::skipSpace(Token &start) {
  for (;;) {
    start = {Kind::End, {}, at, line, static_cast<unsigned>(at - lineStart + 1)};
    StringRef rest = StringRef(text).substr(at);
    if (isSpace(peek())) {
      skipInComment(at + 1);
    } else if (rest.starts_with("//") || rest.starts_with("@@DWARF")) {
      skipInComment(at + rest.find('\n'));
    } else if (!rest.starts_with("/*")) {
      return true;
    } else if (size_t end = rest.find("*/", 2); end != StringRef::npos) {
      skipInComment(at + end + 2);
    } else {
      return false;
    }
  }
}

/// Strings only name files and hold pragmas, so their odd bytes can be replaced.
void PtxLexer::takeString() {
  for (++at; peek() != '"' && peek() != '\n'; ++at) {
    // ptxas takes an escaped quote, and nvJitLink does not. The last on a line is no escape.
    if (peek() == '\\' && peek(1) == '"' && text[text.find_first_of("\"\n", at + 2)] == '"')
      text[at + 1] = '_';
    else if (peek() == '\\' && peek(1) == '\\')
      ++at;
    else if (!isPrint(peek()))
      text[at] = '_';
  }
  at += peek() == '"';
}

Token PtxLexer::next() {
  Token token;
  auto refuse = [&](StringRef cause) {
    at = text.size();
    token.kind = Kind::Bad;
    token.text = cause;
    return token;
  };
  if (!skipSpace(token))
    return refuse("this comment never ends; close it, or save the whole file again");
  if (at == text.size())
    return token;
  char first = peek();
  if (!isPrint(first))
    return refuse("PTX is ASCII outside its comments, and this byte is not; remove it");

  if (first == '"') {
    token.kind = Kind::String;
    takeString();
  } else if (isDigit(first)) {
    token.kind = Kind::Number;
    while (continuesName(peek()) || (peek() == '.' && isDigit(peek(1))))
      ++at;
  } else if (continuesName(first) || ((first == '.' || first == '%') && continuesName(peek(1)))) {
    token.kind = first == '.' ? Kind::Directive : Kind::Name;
    // A qualifier, as in `.shared::cta`, is part of its directive.
    do
      at += peek() == ':' ? 2 : 1;
    while (continuesName(peek()) || (first == '.' && peek() == ':' && peek(1) == ':'));
  } else {
    token.kind = Kind::Sign;
    ++at;
  }
  token.text = StringRef(text).slice(token.offset, at);
  return token;
}

} // namespace kernelfuse::link
