// The steps of linking. Conflicts are judged on the files as they were read. What is undefined is
// judged after optimisation, as calls appear and vanish late.

#include "Libdevice.h"
#include "Merge.h"
#include "State.h"
#include "kernelfuse/Support/Capability.h"

#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace kernelfuse::link {

using State = LinkedModule::State;

bool isNative(const File &library) { return isElf(library) || isPtx(library); }

/// nvJitLink keeps each function whose address is taken, even by what it drops.
static void markAddressesAsRoots(Unit &unit) {
  for (Symbol &user : unit.symbols)
    for (const Use &use : user.uses)
      if (Symbol &used = unit.symbols[use.symbol];
          !use.isCall && used.kind == Symbol::Kind::Function)
        (user.kind == Symbol::Kind::Variable ? user : used).isRoot = true;
}

/// Gives whether the symbols of all are known.
bool State::readLibraries(ArrayRef<File> files) {
  bool areWhole = true;
  for (const File &file : files) {
    // Build systems often name a library twice.
    if (any_of(ArrayRef(files.begin(), &file), [&](const File &other) {
          return sys::path::remove_leading_dotslash(other.name) ==
                     sys::path::remove_leading_dotslash(file.name) &&
                 other.contents == file.contents;
        }))
      continue;
    if (isNative(file)) {
      report(natives.emplace_back(isElf(file) ? readCubin(file) : readPtx(file)).problems);
      areWhole &= natives.back().isWhole;
      markAddressesAsRoots(natives.back().unit);
    } else if (guard([&] { libraries.push_back(readLLVM(file, *context)); })) {
      report(libraries.back().problems);
      areWhole &= libraries.back().module != nullptr;
    } else {
      return false;
    }
  }
  return areWhole;
}

void State::verifyTargets() {
  // Code with an architecture's own features, as `sm_90a` has, links with plain code for it.
  for (const NativeCode &native : natives)
    if (dropFeatureSuffix(native.target) == destination.assemblerTarget)
      destination.assemblerTarget = native.target;
  StringRef wanted = destination.assemblerTarget;
  int capability = parseCapability(wanted);
  for (const NativeCode &native : natives) {
    if (native.version == 0 ? !cubinRunsOn(native.capability, capability)
                            : native.capability > capability)
      report(
          Problem{{{native.unit.name},
                   concatenate("this is for ", native.target, ", and cannot run on ", wanted.str(),
                               "; make it again for that, or give --arch ", native.target)},
                  {}});
  }
}

void State::verifyBudget() {
  int64_t budget = destination.budget;
  int64_t limit = isPtx ? getParameterLimit(natives.front().version, natives.front().capability)
                        : maxParameterBytes;
  for (const Symbol &kernel : getProgram().symbols) {
    if (kernel.kind != Symbol::Kind::Kernel || !kernel.isDefined ||
        kernel.bytes <= std::min(budget, limit))
      continue;
    bool needsNewer = kernel.bytes > limit && kernel.bytes <= maxParameterBytes;
    report(Problem{
        {kernel.place,
         describeExcess("kernel " + quote(kernel.name), kernel.bytes, std::min(budget, limit),
                        needsNewer ? "for more, use .version 8.1 and .target sm_70, or later ones"
                                   : "")},
        {}});
  }
}

/// A call that disagreed with libdevice would be undefined, and so be optimised away.
std::unique_ptr<Module> State::checkLibdevice(Graph &graph) {
  if (isPtx && libraries.empty())
    return nullptr;
  if (none_of(make_first_range(graph.getUndefined()), isLibdeviceName))
    return nullptr;
  Result<std::unique_ptr<Module>> libdevice = openLibdevice(*context);
  if (!libdevice.ok())
    report(libdevice.getStatus());
  if (!libdevice.ok() || !*libdevice)
    return nullptr;
  for (const auto &[name, edge] : graph.getUndefined())
    if (const Function *defined = (*libdevice)->getFunction(name);
        defined && isLibdeviceName(name)) {
      graph.checkAgreement(edge, readSymbol(*defined, {"libdevice"}));
      inLibdevice.insert(name);
    }
  return std::move(*libdevice);
}

void State::exportToNatives(const Graph &graph) {
  auto isNativeUnit = [&](const Unit *unit) {
    return any_of(natives, [&](const NativeCode &native) { return unit == &native.unit; });
  };
  for (const NativeCode &native : natives)
    for (const Symbol &symbol : native.unit.symbols)
      if (const Unit *owner = graph.find(symbol.name).unit;
          owner && !isNativeUnit(owner) && symbol.linkage != Symbol::Linkage::Local &&
          graph.getImports().contains(symbol.name))
        exported.push_back(symbol.name);
}

void State::merge(const Graph &graph, std::unique_ptr<Module> libdevice) {
  Module &module = *program.module;
  mergeLibraries(program, libraries, graph, exported);
  if (libdevice && !destination.findOnHost)
    Linker::linkModules(module, std::move(libdevice), Linker::LinkOnlyNeeded);
  resolveWeakDeclarations(module, graph);
  if (!destination.optimizes)
    return;
  backend = std::make_unique<Backend>(module, *destination.architecture,
                                      isPtx ? destination.architecture->getName()
                                            : destination.assemblerTarget);
  backend->optimize(exported);
}

UndefinedReporter State::createReporter() {
  UndefinedReporter::Search search{withNatives({&program.unit}), {}, {}, {}};
  for (const LLVMCode &library : libraries)
    search.units.push_back(&library.unit);
  for (const Unit *unit : search.units)
    if (unit != &program.unit && unit != &getProgram())
      search.places.push_back(unit->name);
  if (!isPtx)
    search.places.insert(search.places.begin(), "libdevice");
  if (!isPtx && !destination.findOnHost && findLibdevice().empty())
    search.missingLibdevice = getLibdevicePaths();
  search.listOtherNames = [this] {
    std::vector<std::string> names{"vprintf"};
    if (isPtx)
      return names;
    if (Result<std::unique_ptr<Module>> libdevice = openLibdevice(*context);
        libdevice.ok() && *libdevice)
      for (const Function &function : **libdevice)
        if (isLibdeviceName(function.getName()))
          names.push_back(function.getName().str());
    return names;
  };
  return UndefinedReporter(std::move(search));
}

void State::verifyOptimized(const Graph &before) {
  Unit linked = readSymbols(*program.module, program.unit.name,
                            [&](const auto &, const auto *, const auto *) { return place; });
  for (Symbol &symbol : linked.symbols)
    symbol.isRoot = symbol.isDefined;
  bool isHost = destination.findOnHost != nullptr;
  Graph after(isHost ? std::vector<const Unit *>{&linked} : withNatives({&linked}));
  needsNatives = isPtx || any_of(make_first_range(after.getImports()),
                                 [&](StringRef name) { return after.find(name).unit; });

  UndefinedReporter reporter = createReporter();
  auto getMissing = isHost ? &Graph::getImports : &Graph::getUndefined;
  for (StringRef name : make_first_range((after.*getMissing)())) {
    if (isHost && destination.findOnHost(name))
      continue;
    const Graph &graph = (before.*getMissing)().contains(name) ? before : after;
    const Graph::Edge &edge = (graph.*getMissing)().find(name)->second;
    const Unit *owner = before.find(name).unit;
    if (isHost && (owner || inLibdevice.contains(name) || isProvidedByDriver(name)))
      report(UndefinedReporter::describeGpuOnly(
          graph, edge, owner ? StringRef(owner->name) : "NVIDIA's toolkit"));
    else
      report(reporter.describe(graph, edge));
  }

  // A function that is not inlined may take all the registers that a thread can have.
  if (needsNatives)
    for (Function &function : *program.module)
      function.removeFnAttr("nvvm.minctasm");
}

mlir::LogicalResult LinkedModule::link(ArrayRef<File> libraries, const Destination &destination) {
  State &s = *state;
  s.destination = destination;
  if (destination.assemblerTarget.empty())
    s.destination.assemblerTarget = destination.architecture->getName();
  s.verifyBudget();
  if (!s.readLibraries(libraries))
    return mlir::failure();
  if (!destination.findOnHost)
    s.verifyTargets();

  std::vector<const Unit *> units{&s.program.unit};
  for (const LLVMCode &library : s.libraries)
    units.push_back(&library.unit);
  Graph graph(s.withNatives(units));
  std::unique_ptr<Module> libdevice = s.checkLibdevice(graph);
  s.report(graph.getConflicts());
  if (!graph.getConflicts().empty()) {
    // Nothing can be merged, so what is undefined is judged as it stands.
    UndefinedReporter reporter = s.createReporter();
    for (const auto &[name, edge] : graph.getUndefined())
      if (!s.inLibdevice.contains(name) && !name.starts_with("__nvvm_"))
        s.report(reporter.describe(graph, edge));
    return mlir::failure();
  }

  if (!destination.findOnHost)
    s.exportToNatives(graph);
  if (s.guard([&] { s.merge(graph, std::move(libdevice)); }))
    s.verifyOptimized(graph);
  return mlir::failure(s.hasFailed);
}

} // namespace kernelfuse::link
