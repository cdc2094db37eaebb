// The symbols of all the units that are linked together, and what their roots reach.
#pragma once

#include "kernelfuse/Link/Symbols.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

namespace kernelfuse::link {

/// The units must outlive the graph.
class Graph {
public:
  explicit Graph(llvm::ArrayRef<const Unit *> units);

  struct Definition {
    const Unit *unit = nullptr;
    const Symbol *symbol = nullptr;
  };
  /// The one that other units get: a strong one, or else the first. Null members if there is none.
  Definition find(llvm::StringRef name) const { return definitions.lookup(name); }

  /// A use by something that is reached. A root has neither user nor use.
  struct Edge {
    const Symbol *user = nullptr;
    const Use *use = nullptr;
    /// As the user's unit has it.
    const Symbol *used = nullptr;

    const Place &getPlace() const { return use ? use->place : used->place; }
  };
  /// For each name that is needed and that nothing defines, the use that is nearest to a kernel.
  const llvm::MapVector<llvm::StringRef, Edge> &getUndefined() const { return undefined; }
  /// The same for each name that a unit needs from outside itself, defined or not.
  const llvm::MapVector<llvm::StringRef, Edge> &getImports() const { return imports; }

  /// Strong definitions that meet, and uses that disagree with their definition.
  llvm::ArrayRef<Problem> getConflicts() const { return conflicts; }

  /// Adds a conflict if they disagree.
  void checkAgreement(const Edge &edge, const Symbol &definition);

  /// How the edge's user is reached from a kernel.
  std::vector<Message> describePath(const Edge &edge) const;

private:
  struct Reached {
    const Unit *unit;
    Edge by;
    const Symbol *root;
  };
  void define(const Unit &unit, const Symbol &symbol);
  void follow(const Unit &unit, const Edge &edge);

  llvm::StringMap<Definition> definitions;
  llvm::MapVector<const Symbol *, Reached> reached;
  llvm::MapVector<llvm::StringRef, Edge> undefined, imports;
  std::vector<Problem> conflicts;
  /// The declarations that a conflict has been reported for.
  llvm::DenseSet<const Symbol *> disagreeing;
};

} // namespace kernelfuse::link
