// Reads the symbols of PTX, and holds its declarations to the rules that ptxas has for one file.

#include "PtxDeclarations.h"
#include "kernelfuse/Link/NativeCode.h"
#include "kernelfuse/Support/Capability.h"
#include "kernelfuse/Support/Encoding.h"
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
    for (size_t start = starts.pop_back_val(); declared.size() > start;)
      declared.pop_back_val()->pop_back();
  }
  size_t getDepth() const { return starts.size(); }
  void declare(const Declarator &declarator) {
    Counts &counts = (declarator.count ? stems : names)[declarator.name.text];
    counts.push_back(std::max(declarator.count.value_or(1), counts.empty() ? 0 : counts.back()));
    declared.push_back(&counts);
  }
  bool has(StringRef name) const {
    StringRef stem = name.rtrim("0123456789");
    int64_t number = 0;
    return getCount(names, name) > 0 ||
           (!name.substr(stem.size()).getAsInteger(10, number) && number < getCount(stems, stem));
  }

private:
  /// For each declaration in force, how many names it and those before it cover.
  using Counts = SmallVector<int64_t, 1>;
  static int64_t getCount(const StringMap<Counts> &map, StringRef name) {
    auto found = map.find(name);
    return found == map.end() || found->second.empty() ? 0 : found->second.back();
  }

  StringMap<Counts> names, stems;
  SmallVector<Counts *> declared;
  SmallVector<size_t> starts;
};

class Reader {
public:
  explicit Reader(NativeCode &code)
      : code(code), symbols(code.unit.symbols), in(code.file.contents) {}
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
  int64_t readParameters(Symbol &function, std::vector<size_t> &types);
  void readBody(size_t function);
  void readStatement();
  size_t declare(Symbol symbol, bool isExtern);
  void use(const Token &name, bool isCall);

  NativeCode &code;
  std::vector<Symbol> &symbols;
  PtxStream in;
  StringMap<size_t> numbers;
  DenseSet<size_t> externFunctions, aliases;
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
  if (linkage == ".weak" || linkage == ".common")
    return Symbol::Linkage::Weak;
  return isLinkage(linkage) ? Symbol::Linkage::Strong : Symbol::Linkage::Local;
}

void Reader::giveUp(const Token &at, std::string text) {
  if (std::exchange(code.isWhole, false))
    code.problems.push_back(
        {{locate(in.bad.value_or(at)), in.bad ? in.bad->text.str() : std::move(text)}, {}});
}

size_t Reader::declare(Symbol symbol, bool isExtern) {
  auto [entry, isNew] = numbers.try_emplace(symbol.name, symbols.size());
  size_t number = entry->second;
  bool isFunction = symbol.kind != Symbol::Kind::Variable,
       wasExtern = externFunctions.contains(number);
  if (isFunction && isExtern)
    externFunctions.insert(number);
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
  else if (isFunction && !known.signature)
    fault = "is called before it is declared; declare it first";
  else if (isFunction && known.isDefined && !aliases.contains(number))
    fault = "is declared after its definition; remove this declaration";
  else if (wasExtern && symbol.isDefined)
    fault = "is defined, but was declared .extern; remove that word";
  else if (isFunction && !known.signature->agreesWith(*symbol.signature))
    fault = concatenate("is ", symbol.signature->describe(), " here, but was declared as ",
                        known.signature->describe(), "; make the two agree");
  if (!fault.empty())
    code.problems.push_back({{symbol.place, quote(symbol.name) + " " + fault},
                             {{known.place, "it first appears here"}}});
  if (symbol.isDefined && !known.isDefined)
    known = std::move(symbol);
  return number;
}

void Reader::use(const Token &name, bool isCall) {
  if (scopes.has(name.text))
    return;
  auto found = numbers.find(name.text);
  // Any other name is a label or a special register. A call of one is a link fault all the same.
  if (found == numbers.end() && (!isCall || name.text.starts_with("%")))
    return;
  size_t number = found == numbers.end() ? declare({.name = name.text.str(), .place = locate(name)},
                                                   /*isExtern=*/false)
                                         : found->second;
  if (used.insert({number, isCall}).second)
    symbols[user].uses.push_back({number, locate(name), isCall, std::nullopt});
}

void Reader::readVariables(const Token &linkage) {
  Attributes attributes = in.takeAttributes();
  bool isExtern = linkage == ".extern", isShared = attributes.space == ".shared";
  do {
    Declarator declarator = in.takeDeclarator(attributes);
    if (scopes.getDepth() > 0 && !isExtern) {
      scopes.declare(declarator);
    } else if (!declarator.name.text.empty() && !declarator.count) {
      bool isUnsized = declarator.isArray && declarator.bytes == 0;
      size_t number = declare(
          {.name = declarator.name.text.str(),
           .place = locate(declarator.name),
           .kind = Symbol::Kind::Variable,
           .linkage = getLinkage(linkage),
           .isDefined = !isExtern,
           .isRoot = isExtern && isUnsized,
           .isOptional = isShared,
           .bytes = declarator.bytes,
           .space = attributes.space.str() + (attributes.isManaged ? " .attribute(.managed)" : "")},
          isExtern);

      if (scopes.getDepth() == 0) {
        user = number;
        used.clear();
      }
    }
    // The names in a texture's initialiser are its fields.
    in.skipTo(",", [&](const Token &name) {
      if (attributes.bytes > 0 && !declarator.count)
        use(name, /*isCall=*/false);
    });
  } while (in.take(","));
}

static Slot getSlot(const Attributes &attributes, const Declarator &declarator) {
  Slot slot{Slot::Kind::Integer, attributes.bytes, std::nullopt};
  // The linker tells floats from bits only at these two widths.
  if (attributes.type == ".f32" || attributes.type == ".f64")
    slot.kind = Slot::Kind::Float;
  else if (!attributes.type.text.starts_with(".u") && !attributes.type.text.starts_with(".s"))
    slot.kind = Slot::Kind::Bits;
  if (declarator.isArray)
    slot.count = declarator.bytes / std::max<int64_t>(attributes.bytes, 1);
  return slot;
}

/// Adds them to the signature, and the offsets of their types to `types`. Gives their bytes.
int64_t Reader::readParameters(Symbol &function, std::vector<size_t> &types) {
  ParameterLayout layout;
  if (!in.take("("))
    return 0;
  do {
    Attributes attributes = in.takeAttributes();
    Declarator declarator = in.takeDeclarator(attributes);
    in.skipTo(",");
    if (attributes.space.empty())
      continue;
    if (function.kind == Symbol::Kind::Kernel &&
        (attributes.space != ".param" || (declarator.isArray && declarator.bytes == 0)))
      code.problems.push_back(
          {{locate(declarator.name),
            "a kernel's parameter must be a .param of a stated size; make it one"},
           {}});
    scopes.declare(declarator);
    layout.append(declarator.bytes, attributes.alignment);
    function.signature->slots.push_back(getSlot(attributes, declarator));
    types.push_back(attributes.type.offset);
  } while (in.take(","));
  in.take(")");
  return layout.getBytes();
}

void Reader::readFunction(const Token &linkage) {
  Symbol function{.kind = in.advance() == ".entry" ? Symbol::Kind::Kernel : Symbol::Kind::Function,
                  .linkage = getLinkage(linkage),
                  .signature = Signature()};
  bool isNested = scopes.getDepth() > 0;
  if (in.take(".attribute"))
    in.skipList();
  scopes.open();
  std::vector<size_t> types;
  readParameters(function, types);
  function.signature->slots.resize(1);
  types.resize(1);
  Token name = in.is(Kind::Name) ? in.advance() : in.token;
  function.name = name.text.str();
  function.place = locate(name);
  int64_t bytes = readParameters(function, types);
  function.bytes = function.kind == Symbol::Kind::Kernel ? bytes : 0;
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
  else if (isExtern)
    code.externs.push_back({number, std::move(types)});
  scopes.close();
}

void Reader::readAlias() {
  Token alias = in.advance();
  in.take(",");
  auto found = numbers.find(alias.text);
  if (found == numbers.end() || !in.is(Kind::Name))
    return;
  user = found->second;
  aliases.insert(user);
  used.clear();
  symbols[user].isDefined = true;
  symbols[user].isRoot = false;
  use(in.advance(), /*isCall=*/true);
}

/// These directives end with their operands, and not with a semicolon.
bool Reader::skipUnterminated() {
  if (!in.take(".loc") && !in.take(".file") && !in.take(".address_size"))
    return false;
  while (in.is(Kind::Number) || in.is(Kind::String) || in.token == "," || in.token == "+" ||
         in.token == "inlined_at" || in.token == "function_name")
    if (in.advance() == "function_name")
      in.advance();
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
  if (in.take(":"))
    return scopes.declare({opcode, 0, false, std::nullopt});
  while (in.is(Kind::Directive))
    in.advance();
  if (opcode == "call") {
    in.skipList();
    in.take(",");
    if (in.is(Kind::Name))
      use(in.advance(), /*isCall=*/true);
  }
  // A label may be used before it is declared.
  bool takesLabels = opcode == "bra" || opcode == "brx";
  in.skipTo("", [&](const Token &name) {
    if (!takesLabels)
      use(name, /*isCall=*/false);
  });
}

void Reader::readBody(size_t function) {
  user = function;
  used.clear();
  size_t depth = scopes.getDepth();
  Token start = in.token;
  do {
    if (in.take("{"))
      scopes.open();
    else if (in.take("}"))
      scopes.close();
    else if (isLinkage(in.token) || isStateSpace(in.token) || in.token == ".func")
      readDeclaration();
    else if (!in.take(";") && !skipUnterminated())
      readStatement();
  } while (scopes.getDepth() > depth && !in.atEnd());
  if (scopes.getDepth() > depth)
    giveUp(start, "this body never ends; close it, or save the whole file again");
  while (scopes.getDepth() > depth)
    scopes.close();
}

void Reader::readDeclaration() {
  Token linkage = in.token;
  while (isLinkage(in.token))
    in.advance();
  if (in.token == ".entry" || in.token == ".func")
    readFunction(linkage);
  else
    readVariables(linkage);
}

void Reader::skipSection() {
  Token start = in.token;
  while (!in.take("}")) {
    if (in.atEnd())
      return giveUp(start, "this section never ends; close it, or save the whole file again");
    in.advance();
  }
}

void Reader::readHeader() {
  if (!in.take(".version"))
    return giveUp(in.token, "this is not PTX, which starts with .version; check the file");
  auto [major, minor] = in.token.text.split('.');
  uint8_t tens = 0, units = 0;
  if (major.getAsInteger(10, tens) || minor.getAsInteger(10, units) || tens == 0)
    return giveUp(in.token, "this is no PTX version; write it as in 8.1");
  code.version = 10 * tens + units;
  in.advance();
  while (in.take(".target") || in.take(",")) {
    StringRef name = in.advance().text;
    if (uint16_t number = 0; (name.consume_front("sm_") || name.consume_front("compute_")) &&
                             !StringRef(dropFeatureSuffix(name)).getAsInteger(10, number)) {
      code.target = "sm_" + name.str();
      code.capability = number;
    }
  }
  if (code.target.empty())
    giveUp(in.token, "PTX needs a target after its version; add one, as in .target sm_90");
}

void Reader::readFile() {
  for (readHeader(); !in.atEnd() && code.isWhole;) {
    if (isLinkage(in.token) || isStateSpace(in.token) || in.token == ".func" ||
        in.token == ".entry")
      readDeclaration();
    else if (in.token == ".section")
      skipSection();
    else if (in.take(".alias"))
      readAlias();
    else if (!skipUnterminated())
      in.advance();
  }
  if (in.bad)
    giveUp(*in.bad, {});
}

bool isPtx(const File &file) {
  if (StringRef(file.name).ends_with_insensitive(".ptx"))
    return true;
  std::string text = file.contents;
  return PtxLexer(text).next() == ".version";
}

NativeCode readPtx(const File &file) {
  NativeCode code{.file = file, .unit = {file.name, {}}};
  if (isUtf16(file.contents)) {
    code.problems.push_back({{{file.name}, utf16Refusal}, {}});
    code.isWhole = false;
    return code;
  }
  Reader(code).readFile();
  return code;
}

} // namespace kernelfuse::link
