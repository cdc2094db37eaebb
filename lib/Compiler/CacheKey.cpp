// What the cache knows a compilation by.

#include "CacheKey.h"

#include "kernelfuse/Cpu/CodeGenerator.h"
#include "kernelfuse/Link/LinkedModule.h"
#include "kernelfuse/Target/Assembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"

#include <link.h>

namespace kernelfuse {

/// A file that is too large to read for this is known by where it is and when it was written.
static std::string identify(const std::string &path) {
  llvm::sys::fs::file_status status;
  if (llvm::sys::fs::status(path, status))
    return {};
  return concatenate(path, " ", status.getSize(), " ",
                     status.getLastModificationTime().time_since_epoch().count());
}

/// The notes of the binary that holds this code, of which one is the linker's digest of it. They
/// are read from memory, as the file may have been replaced since it was loaded.
static std::string identifyBuild() {
  std::string identity;
  dl_iterate_phdr(
      [](dl_phdr_info *binary, size_t, void *result) {
        std::string notes;
        bool isOurs = false;
        for (const Elf64_Phdr &segment : std::span(binary->dlpi_phdr, binary->dlpi_phnum)) {
          uintptr_t start = binary->dlpi_addr + segment.p_vaddr;
          isOurs |= reinterpret_cast<uintptr_t>(&identifyBuild) - start < segment.p_memsz;
          if (segment.p_type == PT_NOTE)
            notes.append(reinterpret_cast<const char *>(start), segment.p_memsz);
        }
        if (isOurs)
          *static_cast<std::string *>(result) = notes;
        return static_cast<int>(isOurs);
      },
      &identity);
  return identity;
}

std::string getCacheKey(const File &source, const CompileOptions &options,
                        const InstructionSet *cpu) {
  llvm::BLAKE3 digest;
  auto add = [&](const std::string &part) {
    digest.update(std::to_string(part.size()) + ":");
    digest.update(part);
  };
  for (const std::string &part :
       {identifyBuild(), identify(link::findLibdevice()), source.name, options.entry, options.arch,
        std::to_string(options.parameterBudget), options.tuning})
    add(part);
  add(cpu ? concatenate(cpu->name.str(), " ", cpu::getProcessorName()) : "");
  add(source.contents);
  for (const File &library : options.libraries) {
    add(library.name);
    add(library.contents);
  }
  for (const std::string &path : getJitLinkPaths())
    add(identify(path));
  return llvm::toHex(digest.final<20>(), /*LowerCase=*/true);
}

} // namespace kernelfuse
