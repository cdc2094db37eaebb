// Prepares PTX and cubins for nvJitLink.

#include "Reconcile.h"

#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/Architecture.h"

#include "llvm/ADT/StringSet.h"

using namespace llvm;

namespace kernelfuse::link {

static bool isFloat(const Slot &slot) { return slot.kind == Slot::Kind::Float; }

/// `.b32` and `.f32` travel alike, and producers write either for a float, but the linker wants
/// one. So each declaration takes its definition's. Gives the functions that it has changed.
static DenseSet<const Symbol *> adoptTypes(const NativeCode &code, const Graph &graph,
                                           std::string &text) {
  DenseSet<const Symbol *> adopted;
  for (const NativeCode::Extern &declared : code.externs) {
    const Symbol &symbol = code.unit.symbols[declared.symbol],
                 *definition = graph.find(symbol.name).symbol;
    if (!definition || !definition->signature || !symbol.signature ||
        !symbol.signature->agreesWith(*definition->signature))
      continue;
    adopted.insert(&symbol);
    for (auto [offset, own, its] :
         zip(declared.types, symbol.signature->slots, definition->signature->slots))
      if (isFloat(own) != isFloat(its))
        text[offset + 1] = isFloat(its) ? 'f' : 'b';
  }
  return adopted;
}

static bool linkerAccepts(const Symbol &symbol, const Symbol &definition) {
  if (symbol.kind == Symbol::Kind::Variable || definition.kind == Symbol::Kind::Variable)
    return symbol.space == definition.space &&
           (symbol.bytes == 0 || symbol.bytes == definition.bytes);
  return !symbol.signature || !definition.signature ||
         (symbol.signature->agreesWith(*definition.signature) &&
          std::ranges::equal(symbol.signature->slots, definition.signature->slots, {}, isFloat,
                             isFloat));
}

static std::string describe(const Symbol &symbol) {
  return symbol.signature ? symbol.signature->describe()
                          : concatenate(symbol.space, " of ", symbol.bytes, " bytes");
}

/// Even in dead code, and in a weak definition that gives way.
static void findMismatches(const Unit &unit, const Graph &graph,
                           const DenseSet<const Symbol *> &adopted,
                           std::vector<Problem> &problems) {
  DenseSet<size_t> used;
  for (const Symbol &symbol : unit.symbols)
    for (const Use &use : symbol.uses)
      used.insert(use.symbol);
  for (auto [number, symbol] : enumerate(unit.symbols)) {
    const Symbol *definition = graph.find(symbol.name).symbol;
    bool reachesLinker =
        symbol.isDefined || symbol.kind == Symbol::Kind::Variable || used.contains(number);
    if (definition && reachesLinker && symbol.linkage != Symbol::Linkage::Local &&
        !adopted.contains(&symbol) && !linkerAccepts(symbol, *definition))
      problems.push_back(
          {{symbol.place,
            concatenate(quote(symbol.name), " is ", describe(symbol), " here, but is defined as ",
                        describe(*definition), "; make the two agree")},
           {{definition->place, "it is defined here"}}});
  }
}

/// The linker wants a definition for each extern variable, though it is unused or is shared memory
/// of a stated size. ptxas makes them itself, and so does this.
static std::string defineLooseVariables(ArrayRef<const NativeCode *> codes, const Graph &graph) {
  std::string text;
  StringSet<> defined;
  for (const NativeCode *code : codes)
    for (const Symbol &symbol : code->unit.symbols)
      if (symbol.kind == Symbol::Kind::Variable && symbol.linkage == Symbol::Linkage::Strong &&
          !graph.find(symbol.name).symbol && (symbol.bytes > 0 || symbol.space != ".shared") &&
          defined.insert(symbol.name).second)
        text += concatenate(".visible ", symbol.space, " .align 128 .b8 ", symbol.name, "[",
                            std::max<int64_t>(symbol.bytes, 1), "];\n");
  const Architecture &oldest = Architecture::getOldest();
  return text.empty()
             ? text
             : concatenate(".version ", oldest.ptxVersion / 10, ".", oldest.ptxVersion % 10,
                           "\n.target ", oldest.getName(), "\n.address_size 64\n", text);
}

Reconciled reconcile(ArrayRef<const NativeCode *> codes, const Graph &graph) {
  Reconciled all;
  for (const NativeCode *code : codes)
    findMismatches(code->unit, graph,
                   adoptTypes(*code, graph, all.inputs.emplace_back(code->file).contents),
                   all.problems);
  if (std::string loose = defineLooseVariables(codes, graph); !loose.empty())
    all.inputs.push_back({"unused variables", loose});
  return all;
}

} // namespace kernelfuse::link
