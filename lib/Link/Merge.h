// Merges libraries of LLVM IR into a module.
#pragma once

#include "Graph.h"
#include "LLVMReader.h"

namespace kernelfuse::link {

/// Takes from the libraries what the module and the `exported` names need. Each name gets the
/// definition that `graph` gives it. Errors go to the context's handler.
void mergeLibraries(LLVMCode &program, llvm::MutableArrayRef<LLVMCode> libraries,
                    const Graph &graph, llvm::ArrayRef<std::string> exported);

/// A weak declaration that nothing defines has no address, so code that tests for it goes.
void resolveWeakDeclarations(llvm::Module &module, const Graph &graph);

} // namespace kernelfuse::link
