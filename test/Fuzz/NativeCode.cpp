// A libFuzzer target for the readers of PTX and cubins, and the graph of what they read.

#include "kernelfuse/Link/NativeCode.h"

#include "Link/Graph.h"

using namespace kernelfuse;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  File file{"fuzzed", {data, data + size}};
  link::NativeCode code = link::isElf(file) ? link::readCubin(file) : link::readPtx(file);
  for (link::Symbol &symbol : code.unit.symbols)
    symbol.isRoot |= symbol.isDefined;
  link::Graph graph({&code.unit});
  for (const auto &[name, edge] : graph.getUndefined())
    graph.describePath(edge);

  // Mended PTX has the same symbols, and needs no more mending than a trim.
  if (code.isWhole && !link::isElf(file)) {
    link::NativeCode again = link::readPtx(code.file);
    if (llvm::StringRef(again.file.contents).rtrim() !=
            llvm::StringRef(code.file.contents).rtrim() ||
        again.unit.symbols.size() != code.unit.symbols.size())
      std::abort();
  }
  return 0;
}
