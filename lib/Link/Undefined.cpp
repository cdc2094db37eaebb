// The error for a symbol that a kernel needs and cannot have. The back end checks none of them, and
// ptxas names only the first function and merely warns of variables.

#include "Undefined.h"

#include "Libdevice.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace kernelfuse::link {

/// Each search goes through every name.
static constexpr int mostSuggestions = 64;

std::optional<Message> UndefinedReporter::suggest(StringRef name) {
  if (suggestions == mostSuggestions)
    return std::nullopt;
  if (suggestions++ == 0) {
    for (const Unit *unit : search.units)
      for (const Symbol &symbol : unit->symbols) {
        if (!symbol.isDefined || symbol.kind == Symbol::Kind::Kernel)
          continue;
        definitions[symbol.name] = &symbol;
        if (symbol.linkage != Symbol::Linkage::Local || !unit->name.empty())
          visible.add(symbol.name);
      }
    for (const std::string &other : search.listOtherNames())
      visible.add(other);
  }
  if (const Symbol *local = definitions.lookup(name))
    return Message{local->place, "it is defined here, but only for this file; make it visible"};
  StringRef near = visible.find(name);
  if (near.empty())
    return std::nullopt;
  const Symbol *defined = definitions.lookup(near);
  bool lacksMangling = near.starts_with("_Z") && !name.starts_with("_Z");
  return Message{defined ? defined->place : Place(),
                 "did you mean " + quote(near) +
                     (lacksMangling ? "? Use its mangled name, or make it extern \"C\"" : "?")};
}

Problem UndefinedReporter::describe(const Graph &graph, const Graph::Edge &edge) {
  const Symbol &symbol = *edge.used;
  std::string what =
      symbol.kind == Symbol::Kind::Variable ? "undefined variable " : "undefined function ";
  std::string how = edge.use && edge.use->isCall ? "call to " : "use of ";
  Problem problem{
      {edge.getPlace(), (edge.use ? how : "declaration of ") + what + quote(symbol.name)},
      graph.describePath(edge)};
  if (std::optional<Message> near = suggest(symbol.name))
    problem.notes.push_back(*near);

  std::string remedy =
      concatenate(search.places.empty() ? "" : "searched " + join(search.places, ", ") + "; ",
                  edge.use ? "" : "remove it, or ", "define it in a library passed with --link");
  if (isLibdeviceName(symbol.name) && !search.missingLibdevice.empty()) {
    problem.code = StatusCode::Unavailable;
    remedy = "it belongs to libdevice, which was not found; install the CUDA toolkit and set "
             "CUDA_HOME. Searched " +
             join(search.missingLibdevice, ", ");
  } else if (isProvidedByDriver(symbol.name) && symbol.kind == Symbol::Kind::Function) {
    remedy = "the driver supplies it only to direct calls; call it from a function of your own";
  }
  problem.notes.push_back({{}, remedy});
  return problem;
}

Problem UndefinedReporter::describeGpuOnly(const Graph &graph, const Graph::Edge &edge,
                                           StringRef owner) {
  return {{edge.getPlace(),
           concatenate(quote(edge.used->name), " comes from ", owner.str(),
                       ", so it runs only on a GPU; use the device cuda, or link it as LLVM IR")},
          graph.describePath(edge)};
}

} // namespace kernelfuse::link
