// Reads the symbols of PTX, and holds its declarations to the rules that ptxas has for one file.

#include "PtxDeclarations.h"
#include "kernelfuse/Link/NativeCode.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace kernelfuse::link {

using Kind = Token::Kind;

namespace {
/// The names that a function's blocks declare, which hide the file's.
class Scopes {
public:
  void open() { starts.push_back(declared.size()); }
  void close() {
    for (size_t start = starts.pop_back_val(); declared.size() > start;) --*declared.pop_back_val();
  }
  size_t getDepth() const { return starts.size(); }
  void declare(const Declarator &declarator) {
    ++*declared.emplace_back(&(declarator.count ? stems : names)[declarator.name.text]);
  }
  bool has(StringRef name) const { return names.lookup(name) > 0 || stems.lookup(name.rtrim("0123456789")) > 0; }

private:
  StringMap<int> names, stems;
  SmallVector<int *> declared;
  SmallVector<size_t> starts;
};

class Reader {
public:
  explicit Reader(NativeCode &code) : code(code), symbols(code.unit.symbols), in(code.file.contents) {}
  void readFile();

private:
  Place locate(const Token &token) const { return {code.unit.name, token.line, token.column}; }
  void giveUp(const Token &at, std::string text);
  void readHeader();
  bool skipUnterminated();
  void skipSection();
  void readDeclaration();
  void readVariables(const Token &linkage);
  void readFunction(const Token &linkage);
  void readAlias();
  std::string readParameters(Symbol &function, ParameterLayout &layout);
  void readBody(size_t function);
  void readStatement();
  size_t declare(Symbol symbol, bool isExtern);
  void use(const Token &name, bool isCall);

  NativeCode &code;
  std::vector<Symbol> &symbols;
  PtxStream in;
  StringMap<size_t> numbers;
  DenseSet<size_t> externFunctions;
  Scopes scopes;
  /// The symbol whose body or initialiser is being read, and the uses that it has so far.
  size_t user = 0;
  DenseSet<std::pair<size_t, char>> used;
};
} // namespace

static bool isLinkage(const Token &token) {
  return token == ".extern" || token == ".visible" || token == ".weak" || token == ".common";
}

static Symbol::Linkage getLinkage(const Token &linkage) {
  if (linkage == ".weak" || linkage == ".common") return Symbol::Linkage::Weak;
  return isLinkage(linkage) ? Symbol::Linkage::Strong : Symbol::Linkage::Local;
}

void Reader::giveUp(const Token &at, std::string text) {
  if (std::exchange(code.isWhole, false))
    code.problems.push_back({{locate(in.bad.value_or(at)), in.bad ? in.bad->text.str() : std::move(text)}, {}});
}

size_t Reader::declare(Symbol symbol, bool isExtern) {
  auto [entry, isNew] = numbers.try_emplace(symbol.name, symbols.size());
  size_t number = entry->second;
  bool isFunction = symbol.kind != Symbol::Kind::Variable, wasExtern = externFunctions.contains(number);
  if (isFunction && isExtern) externFunctions.insert(number);
  if (isNew) {
    symbols.push_back(std::move(symbol));
    return number;
  }

  Symbol &known = symbols[number];
  std::string fault;
  if (known.isDefined && symbol.isDefined)
    fault = "is defined twice; remove one definition";
  else if (known.kind != symbol.kind)
    fault = "is declared as two kinds of thing; rename one";
  else if (isFunction && known.isDefined)
    fault = "is declared after its definition; remove this declaration";
  else if (wasExtern && symbol.isDefined)
    fault = "is defined, but was declared .extern; remove that word";
  else if (isFunction && known.signature && !known.signature->agreesWith(*symbol.signature))
    fault = concatenate("is ", symbol.signature->text, " here, but was declared as ", known.signature->text, "; make the two agree");
  if (!fault.empty())
    code.problems.push_back({{symbol.place, quote(symbol.name) + " " + fault}, {{known.place, "it first appears here"}}});
  if (symbol.isDefined && !known.isDefined) known = std::move(symbol);
  return number;
}

void Reader::use(const Token &name, bool isCall) {
  if (scopes.has(name.text)) return;
  auto found = numbers.find(name.text);
  // Any other name is a label or a special register. A call of one is a link fault all the same.
  if (found == numbers.end() && (!isCall || name.text.starts_with("%"))) return;
  size_t number = found == numbers.end() ? declare({.name = name.text.str(), .place = locate(name)}, /*isExtern=*/false) : found->second;
  if (used.insert({number, isCall}).second) symbols[user].uses.push_back({number, locate(name), isCall, std::nullopt});
}

void Reader::readVariables(const Token &linkage) {
  Attributes attributes = in.takeAttributes();
  bool isExtern = linkage == ".extern", isShared = attributes.space == ".shared";
  do {
    Declarator declarator = in.takeDeclarator(attributes);
    if (scopes.getDepth() > 0 && !isExtern) {
      scopes.declare(declarator);
    } else if (!declarator.name.text.empty()) {
      bool isUnsized = declarator.isArray && declarator.bytes == 0;
      size_t number = declare({.name = declarator.name.text.str(), .place = locate(declarator.name),
                               .kind = Symbol::Kind::Variable, .linkage = getLinkage(linkage), .isDefined = !isExtern,
                               .isRoot = isExtern && isUnsized, .isOptional = isShared, .bytes = declarator.bytes}, isExtern);
      if (isExtern && !isUnsized) code.externs.push_back({number, linkage.offset, in.token.offset + 1});
      if (scopes.getDepth() == 0) {
        user = number;
        used.clear();
      }
    }
    in.skipTo(",", [&](const Token &name) { use(name, /*isCall=*/false); });
  } while (in.take(","));
}

/// Adds their sizes to the signature, and gives their types.
std::string Reader::readParameters(Symbol &function, ParameterLayout &layout) {
  SmallVector<std::string> types;
  if (in.take("(")) {
    do {
      Attributes attributes = in.takeAttributes();
      Declarator declarator = in.takeDeclarator(attributes);
      in.skipTo(",");
      if (attributes.space.empty()) continue;
      scopes.declare(declarator);
      layout.append(declarator.bytes, attributes.alignment);
      function.signature->bytes.push_back(declarator.bytes);
      types.push_back(declarator.bytes == attributes.bytes || attributes.bytes == 0
                          ? attributes.type.str()
                          : concatenate(attributes.type.str(), "[", declarator.bytes / attributes.bytes, "]"));
    } while (in.take(","));
    in.take(")");
  }
  return "(" + join(types, ", ") + ")";
}

void Reader::readFunction(const Token &linkage) {
  Symbol function{.kind = in.advance() == ".entry" ? Symbol::Kind::Kernel : Symbol::Kind::Function,
                  .linkage = getLinkage(linkage), .signature = Signature()};
  bool isNested = scopes.getDepth() > 0;
  if (in.take(".attribute")) in.skipList();
  scopes.open();
  ParameterLayout results, parameters;
  std::string gives = readParameters(function, results);
  function.signature->bytes = {results.getBytes()};
  Token name = in.is(Kind::Name) ? in.advance() : in.token;
  function.name = name.text.str();
  function.place = locate(name);
  function.signature->text = readParameters(function, parameters) + " -> " + gives;
  function.bytes = function.kind == Symbol::Kind::Kernel ? parameters.getBytes() : 0;
  // Among the directives before a body, only a pragma ends with a semicolon.
  while (in.is(Kind::Directive) || in.is(Kind::Number) || in.token == ",")
    if (in.advance() == ".pragma") {
      in.skipTo("");
      in.take(";");
    }

  bool isExtern = linkage == ".extern", hasBody = in.token == "{" && !isNested;
  function.isDefined = hasBody;
  // ptxas holds a file to each function that it promises.
  function.isRoot = !hasBody && !isExtern;
  if (name.kind != Kind::Name)
    giveUp(name, "a function's name is missing here; mend the declaration");
  else if (size_t number = declare(std::move(function), isExtern); hasBody)
    readBody(number);
  scopes.close();
}

void Reader::readAlias() {
  Token alias = in.advance();
  in.take(",");
  auto found = numbers.find(alias.text);
  if (found == numbers.end() || !in.is(Kind::Name)) return;
  user = found->second;
  used.clear();
  symbols[user].isDefined = true;
  symbols[user].isRoot = false;
  use(in.advance(), /*isCall=*/true);
}

/// These directives end with their operands, and not with a semicolon.
bool Reader::skipUnterminated() {
  if (!in.take(".loc") && !in.take(".file") && !in.take(".address_size")) return false;
  while (in.is(Kind::Number) || in.is(Kind::String) || in.token == "," || in.token == "+" || in.token == "inlined_at" || in.token == "function_name")
    if (in.advance() == "function_name") in.advance();
  return true;
}

void Reader::readStatement() {
  if (in.take("@")) {
    in.take("!");
    in.advance();
  }
  // The other directives need nothing, not even a list of a call's possible targets.
  if (!in.is(Kind::Name)) {
    in.advance();
    return in.skipTo("");
  }
  Token opcode = in.advance();
  if (in.take(":")) return scopes.declare({opcode, 0, false, std::nullopt});
  while (in.is(Kind::Directive)) in.advance();
  if (opcode == "call") {
    in.skipList();
    in.take(",");
    if (in.is(Kind::Name)) use(in.advance(), /*isCall=*/true);
  }
  // A label may be used before it is declared.
  bool takesLabels = opcode == "bra" || opcode == "brx";
  in.skipTo("", [&](const Token &name) {
    if (!takesLabels) use(name, /*isCall=*/false);
  });
}

void Reader::readBody(size_t function) {
  user = function;
  used.clear();
  size_t depth = scopes.getDepth();
  Token start = in.token;
  do {
    if (in.take("{")) scopes.open();
    else if (in.take("}")) scopes.close();
    else if (isLinkage(in.token) || isStateSpace(in.token) || in.token == ".func") readDeclaration();
    else if (!in.take(";") && !skipUnterminated()) readStatement();
  } while (scopes.getDepth() > depth && !in.atEnd());
  if (scopes.getDepth() > depth) giveUp(start, "this body never ends; close it, or save the whole file again");
  while (scopes.getDepth() > depth) scopes.close();
}

void Reader::readDeclaration() {
  Token linkage = in.token;
  while (isLinkage(in.token)) in.advance();
  if (in.token == ".entry" || in.token == ".func") readFunction(linkage);
  else readVariables(linkage);
}

void Reader::skipSection() {
  Token start = in.token;
  while (!in.take("}")) {
    if (in.atEnd()) return giveUp(start, "this section never ends; close it, or save the whole file again");
    in.advance();
  }
}

void Reader::readHeader() {
  if (!in.take(".version")) return giveUp(in.token, "this is not PTX, which starts with .version; check the file");
  auto [major, minor] = in.token.text.split('.');
  uint8_t tens = 0, units = 0;
  if (major.getAsInteger(10, tens) || minor.getAsInteger(10, units) || tens == 0)
    return giveUp(in.token, "this is no PTX version; write it as in 8.1");
  code.version = 10 * tens + units;
  in.advance();
  while (in.take(".target") || in.take(",")) {
    StringRef name = in.advance().text;
    if (uint16_t number = 0; (name.consume_front("sm_") || name.consume_front("compute_")) && !name.rtrim("af").getAsInteger(10, number)) {
      code.target = "sm_" + name.str();
      code.capability = number;
    }
  }
  if (code.target.empty()) giveUp(in.token, "PTX needs a target after its version; add one, as in .target sm_90");
}

void Reader::readFile() {
  for (readHeader(); !in.atEnd() && code.isWhole;) {
    if (isLinkage(in.token) || isStateSpace(in.token) || in.token == ".func" || in.token == ".entry") readDeclaration();
    else if (in.token == ".section") skipSection();
    else if (in.take(".alias")) readAlias();
    else if (!skipUnterminated()) in.advance();
  }
  if (in.bad) giveUp(*in.bad, {});
}

bool isPtx(const File &file) {
  if (StringRef(file.name).ends_with_insensitive(".ptx")) return true;
  std::string text = file.contents;
  return PtxLexer(text).next() == ".version";
}

NativeCode readPtx(const File &file) {
  NativeCode code{.file = file, .unit = {file.name, {}}};
  if (file.contents.starts_with("\xFF\xFE") || file.contents.starts_with("\xFE\xFF")) {
    code.problems.push_back({{{file.name}, "this file is UTF-16; save it as UTF-8"}, {}});
    code.isWhole = false;
    return code;
  }
  Reader(code).readFile();
  return code;
}

} // namespace kernelfuse::link
