// Refuses deep nesting before it can overflow the stack.

#include "kernelfuse/Compiler/Nesting.h"

#include "kernelfuse/Support/Limits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace kernelfuse {

static Status checkBrackets(StringRef text, const std::string &name) {
  int64_t depth = 0;
  unsigned line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (text.substr(i).starts_with("//")) {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (text.substr(i).starts_with("->")) {
      ++i;
    } else if (StringRef(")]}>").contains(c)) {
      depth = std::max<int64_t>(depth - 1, 0);
    } else if (StringRef("([{<").contains(c) && ++depth > maxNesting) {
      return invalidInputAt({name, line}, "brackets nest deeper than the limit of ", maxNesting,
                            "; flatten the program");
    }
    line += c == '\n';
  }
  return {};
}

/// The reader of bytecode does not recurse. Its errors are left to the caller's own reading.
static Status checkOps(llvm::MemoryBufferRef bytes, const DialectRegistry &dialects) {
  MLIRContext context(dialects, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  Block top;
  std::ignore = readBytecodeFile(bytes, &top, ParserConfig(&context, /*verifyAfterParse=*/false));
  std::vector<std::pair<Operation *, int64_t>> ops;
  for (Operation &op : top)
    ops.emplace_back(&op, 0);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Region &region : ops[i].first->getRegions())
      for (Operation &op : region.getOps())
        ops.emplace_back(&op, ops[i].second + 1);
  bool isDeep = !ops.empty() && ops.back().second > maxNesting;
  // From the inside, as destruction recurses too.
  for (Operation *op : llvm::make_first_range(llvm::reverse(ops))) {
    op->dropAllUses();
    op->erase();
  }
  return isDeep ? invalidInputAt({bytes.getBufferIdentifier().str()},
                                 "ops nest deeper than the limit of ", maxNesting,
                                 "; flatten the program")
                : Status();
}

Status checkNesting(std::string_view contents, const std::string &name,
                    const DialectRegistry &dialects) {
  llvm::MemoryBufferRef bytes(contents, name);
  return isBytecode(bytes) ? checkOps(bytes, dialects) : checkBrackets(contents, name);
}

} // namespace kernelfuse
