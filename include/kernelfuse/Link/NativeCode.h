// Reads the symbols of PTX and of cubins, which only NVIDIA's linker can join to a kernel.
#pragma once

#include "kernelfuse/Link/Symbols.h"
#include "kernelfuse/Support/File.h"

namespace kernelfuse::link {

struct NativeCode {
  /// As the assembler takes it.
  File file;
  Unit unit;
  std::vector<Problem> problems;
  /// Whether it could be read to its end. If not, its symbols mean little.
  bool isWhole = true;

  /// As in `sm_90a`, and as in 90.
  std::string target;
  int capability = 0;
  /// As in 78 for PTX 7.8. A cubin has 0.
  int version = 0;

  /// An extern function's declaration in PTX, with the offset of each slot's type in the text.
  struct Extern {
    size_t symbol;
    std::vector<size_t> types;
  };
  std::vector<Extern> externs;
};

/// By its name's ending, or by how it starts.
bool isPtx(const File &file);
bool isElf(const File &file);

/// It reads declarations and the names in instructions. Other faults are for the assembler to find.
NativeCode readPtx(const File &file);
NativeCode readCubin(const File &file);

} // namespace kernelfuse::link
