// A tile's constraints and its text.

#include "kernelfuse/Dialect/Plan/IR/Tile.h"

#include "kernelfuse/Support/Hardware.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kernelfuse::plan {

static constexpr std::pair<StringLiteral, int Tile::*> counts[] = {
    {"threads", &Tile::threads},         {"run", &Tile::run},       {"lanes", &Tile::lanes},
    {"stripes", &Tile::stripes},         {"warps", &Tile::warps},   {"columns", &Tile::columns},
    {"columnLanes", &Tile::columnLanes}, {"blocks", &Tile::blocks}, {"repeats", &Tile::repeats}};
static constexpr std::pair<StringLiteral, bool Tile::*> flags[] = {{"across", &Tile::across},
                                                                   {"vector", &Tile::vector},
                                                                   {"staged", &Tile::staged},
                                                                   {"peeled", &Tile::peeled}};

llvm::hash_code hash_value(const Tile &tile) {
  return llvm::hash_combine(tile.threads, tile.run, tile.lanes, tile.stripes, tile.columns);
}

FailureOr<Tile> Tile::parse(AsmParser &parser) {
  Tile tile;
  auto parseField = [&]() -> ParseResult {
    for (auto [name, count] : counts)
      if (succeeded(parser.parseOptionalKeyword(name)))
        return failure(parser.parseEqual() || parser.parseInteger(tile.*count));
    for (auto [name, flag] : flags)
      if (succeeded(parser.parseOptionalKeyword(name))) {
        tile.*flag = true;
        return success();
      }
    return parser.emitError(parser.getCurrentLocation(), "expected a field of a tile");
  };
  if (parser.parseCommaSeparatedList(parseField))
    return failure();
  return tile;
}

void Tile::print(AsmPrinter &printer) const {
  llvm::ListSeparator comma;
  for (auto [name, count] : counts)
    if (this->*count != 1)
      printer << StringRef(comma) << name << " = " << this->*count;
  for (auto [name, flag] : flags)
    if (this->*flag)
      printer << StringRef(comma) << name;
}

LogicalResult Tile::verify(function_ref<InFlightDiagnostic()> emitError) const {
  for (int count : {threads, vector && !across ? run : 1, lanes, warps, staged ? 1 : columns,
                    columnLanes, blocks, repeats})
    if (count <= 0 || count > 1024 || !llvm::isPowerOf2_32(count))
      return emitError() << "a tile's counts must be powers of two up to 1024, but one is "
                         << count;
  if (std::min({run, stripes, columns}) <= 0 || std::max({run, stripes, columns}) > 1024)
    return emitError() << "a tile's run, stripes and columns must be from 1 to 1024";
  if (staged && (vector || repeats > 1 || lanes * columnLanes != warpLanes ||
                 (across && threads != warps * warpLanes)))
    return emitError() << "a staged tile has full warps, and no vectors or repeats";
  if (peeled && (!vector || across))
    return emitError() << "a peeled tile has vectors along its lines";
  if (blocks > 1 && (blocks > maxClusterBlocks || across || threads != warps * lanes))
    return emitError() << "a cluster has up to " << maxClusterBlocks
                       << " blocks, whose tiles are along one line";
  if (repeats > 1 && (warps > 1 || blocks > 1))
    return emitError() << "only a tile whose warps never synchronize can repeat";
  if (threads < warpLanes || lanes * columnLanes > warpLanes)
    return emitError()
           << "a tile needs whole warps, each with room for lanes x columnLanes threads";
  if (!across && columns * columnLanes > 1)
    return emitError() << "only a tile that is across lines can have several columns";
  if (warps > 1 && (lanes * columnLanes != warpLanes || threads != warps * warpLanes))
    return emitError() << "warps that share a line must be full, and must make up the block";
  return success();
}

} // namespace kernelfuse::plan
