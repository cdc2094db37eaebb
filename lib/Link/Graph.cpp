// Resolves names between units, and walks from the kernels to all that they need.

#include "Graph.h"

#include "Names.h"
#include "kernelfuse/Support/Status.h"

#include <array>

using namespace llvm;

namespace kernelfuse::link {

using Kind = Symbol::Kind;
using Linkage = Symbol::Linkage;

void Graph::define(const Unit &unit, const Symbol &symbol) {
  Definition &known = definitions[symbol.name];
  if (!known.symbol ||
      (known.symbol->linkage == Linkage::Weak && symbol.linkage == Linkage::Strong))
    known = {&unit, &symbol};
  else if (symbol.linkage == Linkage::Strong)
    conflicts.push_back(
        {{symbol.place, quote(symbol.name) +
                            " is defined twice; remove one definition, or make it weak or local"},
         {{known.symbol->place, "it is first defined here"}}});
}

static const char *describe(Kind kind) {
  return std::array{"a function", "a kernel", "a variable"}[static_cast<size_t>(kind)];
}

/// Empty if they agree.
static std::string describeDisagreement(const Graph::Edge &edge, const Symbol &definition) {
  const Symbol &declared = *edge.used;
  bool isCall = edge.use && edge.use->isCall;
  if ((declared.kind == Kind::Variable) != (definition.kind == Kind::Variable) ||
      (isCall && definition.kind != Kind::Function))
    return concatenate("is used as ", describe(isCall ? Kind::Function : declared.kind),
                       ", but is defined as ", describe(definition.kind));
  if (declared.kind == Kind::Variable && declared.bytes > definition.bytes && definition.bytes > 0)
    return concatenate("is declared with ", declared.bytes, " bytes, but is defined with ",
                       definition.bytes);
  const std::optional<Signature> &wanted =
      edge.use && edge.use->signature ? edge.use->signature : declared.signature;
  if (wanted && definition.signature && !wanted->agreesWith(*definition.signature))
    return concatenate(isCall ? "is called as " : "is declared as ", wanted->describe(),
                       !wanted->type.empty() && definition.signature->type.empty()
                           ? ", which in PTX is " + wanted->describeSlots()
                           : "",
                       ", but is defined as ", definition.signature->describe());
  return {};
}

void Graph::checkAgreement(const Edge &edge, const Symbol &definition) {
  std::string text = describeDisagreement(edge, definition);
  if (text.empty() || !disagreeing.insert(edge.used).second)
    return;
  Problem problem{
      {edge.getPlace(), concatenate(quote(definition.name), " ", text, "; make the two agree")},
      describePath(edge)};
  problem.notes.push_back({definition.place, "it is defined here"});
  conflicts.push_back(std::move(problem));
}

void Graph::follow(const Unit &unit, const Edge &edge) {
  const Symbol &used = *edge.used;
  Definition definition =
      used.isDefined && used.linkage != Linkage::Weak ? Definition{&unit, &used} : find(used.name);
  if (definition.symbol ? definition.unit != &unit : !used.isOptional)
    imports.insert({used.name, edge});
  if (!definition.symbol) {
    // The driver patches calls. It gives no addresses.
    bool isProvided = used.kind == Kind::Function && isProvidedByDriver(used.name) &&
                      (!edge.use || edge.use->isCall);
    if (!used.isOptional && !isProvided)
      undefined.insert({used.name, edge});
    return;
  }
  checkAgreement(edge, *definition.symbol);

  const Symbol *root = edge.user ? reached.find(edge.user)->second.root : definition.symbol;
  reached.insert({definition.symbol, {definition.unit, edge, root}});
}

Graph::Graph(ArrayRef<const Unit *> units) {
  for (const Unit *unit : units)
    for (const Symbol &symbol : unit->symbols)
      if (symbol.isDefined && symbol.linkage != Linkage::Local)
        define(*unit, symbol);

  // Breadth first, and from the kernels before any other root, so that paths are short and useful.
  size_t next = 0;
  auto spreadFrom = [&](function_ref<bool(const Symbol &)> isStart) {
    for (const Unit *unit : units)
      for (const Symbol &symbol : unit->symbols)
        if (symbol.isRoot && isStart(symbol))
          follow(*unit, {nullptr, nullptr, &symbol});
    for (; next < reached.size(); ++next) {
      const Symbol *user = reached.getArrayRef()[next].first;
      const Unit &unit = *reached.getArrayRef()[next].second.unit;
      for (const Use &use : user->uses)
        follow(unit, {user, &use, &unit.symbols[use.symbol]});
    }
  };
  spreadFrom([](const Symbol &symbol) { return symbol.kind == Kind::Kernel; });
  spreadFrom([](const Symbol &symbol) { return symbol.isDefined; });
  spreadFrom([](const Symbol &symbol) { return !symbol.isDefined; });
}

std::vector<Message> Graph::describePath(const Edge &edge) const {
  constexpr size_t mostSteps = 16;
  std::vector<Message> notes;
  if (!edge.user)
    return notes;
  const Symbol &root = *reached.find(edge.user)->second.root;
  for (const Symbol *user = edge.user; user != &root;) {
    const Edge &by = reached.find(user)->second.by;
    if (notes.size() == mostSteps) {
      notes.push_back({{}, "the rest of the path is left out"});
      break;
    }
    // A combiner is a function of ours, which a kernel calls from its own place.
    if (by.user != &root || by.getPlace() != root.place || root.place.line == 0)
      notes.push_back(
          {by.getPlace(), concatenate("reached through ", quote(user->name),
                                      by.use->isCall ? ", which is called here"
                                                     : ", whose address is used here")});
    user = by.user;
  }
  if (root.kind == Kind::Kernel)
    notes.push_back({root.place, "reached from kernel " + quote(root.name)});
  return notes;
}

} // namespace kernelfuse::link
