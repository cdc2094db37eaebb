// Reads the symbols of a relocatable cubin, and their uses from its relocations.

#include "kernelfuse/Link/NativeCode.h"

#include "llvm/ADT/DenseSet.h"

#include "llvm/Object/ELF.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>

using namespace llvm;

namespace kernelfuse::link {

using Elf = object::ELF64LEFile;

/// NVIDIA's bits in a symbol's `st_other`.
static constexpr uint8_t managedBit = 0x04, entryBit = 0x10, sharedBit = 0x40, constantBit = 0x80;

static const char *getSpace(uint8_t bits) {
  if ((bits & (sharedBit | constantBit)) != 0)
    return (bits & sharedBit) != 0 ? ".shared" : ".const";
  return (bits & managedBit) != 0 ? ".global .attribute(.managed)" : ".global";
}

namespace {
class Reader {
public:
  Reader(const Elf &elf, Unit &unit) : elf(elf), unit(unit) {}
  Error read();

private:
  Error readSymbols(const Elf::Elf_Shdr &section);
  Error readPrototypes(const Elf::Elf_Shdr &section);
  template <typename Range>
  Error readUses(const Elf::Elf_Shdr &section, Expected<Range> relocations);

  const Elf &elf;
  Unit &unit;
  StringRef strings;
  /// From the file's symbols to the unit's, which are only the functions and variables.
  std::map<uint64_t, size_t> numbers;
  /// Definitions, by section and offset.
  std::map<std::pair<uint64_t, uint64_t>, size_t> starts;
  DenseSet<std::pair<size_t, size_t>> uses;
};
} // namespace

Error Reader::readSymbols(const Elf::Elf_Shdr &section) {
  Elf::Elf_Sym_Range entries;
  if (Error error = elf.symbols(&section).moveInto(entries))
    return error;
  if (Error error = elf.getStringTableForSymtab(section).moveInto(strings))
    return error;
  for (auto [index, entry] : enumerate(entries)) {
    StringRef name;
    if (Error error = entry.getName(strings).moveInto(name))
      return error;
    if (name.empty() || entry.getType() == ELF::STT_SECTION)
      continue;
    Symbol symbol{.name = name.str(),
                  .place = {unit.name},
                  .kind = Symbol::Kind::Variable,
                  .isDefined = !entry.isUndefined()};
    if (entry.getType() == ELF::STT_FUNC) {
      symbol.kind =
          (entry.st_other & entryBit) != 0 ? Symbol::Kind::Kernel : Symbol::Kind::Function;
    } else {
      symbol.bytes = static_cast<int64_t>(entry.st_size);
      symbol.space = getSpace(entry.st_other);
    }
    if (entry.getBinding() != ELF::STB_GLOBAL)
      symbol.linkage =
          entry.getBinding() == ELF::STB_WEAK ? Symbol::Linkage::Weak : Symbol::Linkage::Local;
    symbol.isOptional =
        symbol.linkage != Symbol::Linkage::Strong || (entry.st_other & sharedBit) != 0;
    if (symbol.isDefined)
      starts.try_emplace({entry.st_shndx, entry.st_value}, unit.symbols.size());
    numbers[index] = unit.symbols.size();
    unit.symbols.push_back(std::move(symbol));
  }
  return Error::success();
}

/// As in `#fib2`: a letter for the result and for each parameter, and a count after an array's.
static std::optional<Signature> parsePrototype(StringRef text) {
  static constexpr StringLiteral letters = "vbhilxfd";
  static constexpr std::array sizes{0, 1, 2, 4, 8, 16, 4, 8};
  Signature signature;
  text = text.split('|').first;
  if (!text.consume_front("#") || text.empty())
    return std::nullopt;
  while (!text.empty()) {
    size_t type = letters.find(text.front());
    if (type == StringRef::npos)
      return std::nullopt;
    Slot &slot = signature.slots.emplace_back(
        Slot{type >= letters.find('f') ? Slot::Kind::Float : Slot::Kind::Bits, sizes[type],
             std::nullopt});
    text = text.drop_front();
    if (uint32_t count = 0; !text.consumeInteger(10, count))
      slot.count = count;
  }
  return signature;
}

/// Each entry is a symbol and a string.
Error Reader::readPrototypes(const Elf::Elf_Shdr &section) {
  ArrayRef<uint8_t> entries;
  if (Error error = elf.getSectionContents(section).moveInto(entries))
    return error;
  for (; entries.size() >= 8; entries = entries.drop_front(8))
    if (auto number = numbers.find(support::endian::read32le(entries.data()));
        number != numbers.end())
      unit.symbols[number->second].signature = parsePrototype(
          strings.substr(support::endian::read32le(entries.data() + 4)).split('\0').first);
  return Error::success();
}

template <typename Range>
Error Reader::readUses(const Elf::Elf_Shdr &section, Expected<Range> relocations) {
  if (!relocations)
    return relocations.takeError();
  for (const auto &relocation : *relocations) {
    auto used = numbers.find(relocation.getSymbol(/*isMips64EL=*/false));
    auto after = starts.upper_bound({section.sh_info, relocation.r_offset});
    if (used == numbers.end() || after == starts.begin() ||
        std::prev(after)->first.first != section.sh_info)
      continue;
    size_t user = std::prev(after)->second;
    bool isCall = unit.symbols[user].kind != Symbol::Kind::Variable &&
                  unit.symbols[used->second].kind == Symbol::Kind::Function;
    if (uses.insert({user, used->second}).second)
      unit.symbols[user].uses.push_back({used->second, {unit.name}, isCall, std::nullopt});
  }
  return Error::success();
}

Error Reader::read() {
  Elf::Elf_Shdr_Range sections;
  if (Error error = elf.sections().moveInto(sections))
    return error;
  const auto *table =
      find_if(sections, [](const auto &section) { return section.sh_type == ELF::SHT_SYMTAB; });
  if (table == sections.end())
    return createStringError("it has no symbol table");
  Error all = readSymbols(*table);
  for (const Elf::Elf_Shdr &section : sections) {
    if (all)
      break;
    if (section.sh_type == ELF::SHT_RELA)
      all = readUses(section, elf.relas(section));
    else if (section.sh_type == ELF::SHT_REL)
      all = readUses(section, elf.rels(section));
    else if (expectedToOptional(elf.getSectionName(section)) == ".nv.prototype")
      all = readPrototypes(section);
  }
  return all;
}

bool isElf(const File &file) { return file.contents.starts_with(ELF::ElfMagic); }

NativeCode readCubin(const File &file) {
  NativeCode code{.file = file, .unit = {file.name, {}}};
  auto refuse = [&](const std::string &cause) {
    code.problems.push_back(
        {{{file.name}, cause + "; make it with nvcc -cubin -rdc=true, or ptxas -c"}, {}});
    code.isWhole = false;
    return code;
  };
  // A copy, as the tables need their alignment.
  std::unique_ptr<MemoryBuffer> bytes = MemoryBuffer::getMemBufferCopy(file.contents);
  Expected<Elf> elf = Elf::create(bytes->getBuffer());
  if (!elf)
    return refuse("this cubin is damaged: " + toString(elf.takeError()));
  const Elf::Elf_Ehdr &header = elf->getHeader();
  if (header.e_machine != ELF::EM_CUDA || header.getFileClass() != ELF::ELFCLASS64)
    return refuse("this object file is not a cubin");
  if (header.e_type != ELF::ET_REL)
    return refuse("this cubin is linked already, so nothing can call into it");
  if (Error error = Reader(*elf, code.unit).read())
    return refuse("this cubin is damaged: " + toString(std::move(error)));

  bool isOld = header.e_ident[ELF::EI_ABIVERSION] <= ELF::ELFABIVERSION_CUDA_V1;
  code.capability =
      static_cast<int>(isOld ? header.e_flags & ELF::EF_CUDA_SM
                             : (header.e_flags & ELF::EF_CUDA_SM_MASK) >> ELF::EF_CUDA_SM_OFFSET);
  code.target = "sm_" + std::to_string(code.capability);
  return code;
}

} // namespace kernelfuse::link
