// The error for a symbol that a kernel needs and cannot have, with the way out.
#pragma once

#include "Graph.h"
#include "Names.h"

#include <functional>

namespace kernelfuse::link {

class UndefinedReporter {
public:
  struct Search {
    std::vector<const Unit *> units;
    /// As users know them.
    std::vector<std::string> places;
    /// Where libdevice was looked for, if it was wanted and not found.
    std::vector<std::string> missingLibdevice;
    /// More names that could be meant. It is asked once, and only if there is an error.
    std::function<std::vector<std::string>()> listOtherNames;
  };
  explicit UndefinedReporter(Search search) : search(std::move(search)) {}

  Problem describe(const Graph &graph, const Graph::Edge &edge);
  /// For what exists, but cannot run on the host.
  static Problem describeGpuOnly(const Graph &graph, const Graph::Edge &edge,
                                 llvm::StringRef owner);

private:
  std::optional<Message> suggest(llvm::StringRef name);

  Search search;
  NearNames visible;
  llvm::StringMap<const Symbol *> definitions;
  int suggestions = 0;
};

} // namespace kernelfuse::link
