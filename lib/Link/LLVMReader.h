// Reads modules of LLVM IR, and their symbols.
#pragma once

#include "kernelfuse/Link/Symbols.h"
#include "kernelfuse/Support/File.h"

#include "llvm/IR/Module.h"

namespace kernelfuse::link {

/// Where `user` uses `used`, by the instruction if there is one. With no `used`, where `user` is.
using Locator = llvm::function_ref<Place(
    const llvm::GlobalValue &user, const llvm::GlobalValue *used, const llvm::Instruction *at)>;

/// Without its uses.
Symbol readSymbol(const llvm::GlobalValue &value, Place place);
/// No symbol is a root.
Unit readSymbols(const llvm::Module &module, std::string name, Locator locate);

struct LLVMCode {
  /// Null if it could not be read.
  std::unique_ptr<llvm::Module> module;
  Unit unit;
  std::vector<Problem> problems;
};

/// Text or bitcode. The module is verified, and made a GPU's.
LLVMCode readLLVM(const File &file, llvm::LLVMContext &context);

} // namespace kernelfuse::link
