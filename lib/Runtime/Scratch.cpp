// Lays out the temporaries, look-back state and constants of a selection's launches.

#include "Scratch.h"

#include <algorithm>
#include <map>
#include <set>

namespace kernelfuse {

using format::AllocationKind;

/// Past this, memory counts for more than parallel branches: kernels that move so much fill the
/// chip.
static constexpr int64_t unsharedBytes = int64_t{64} << 20;
/// These bound the search for bytes that can be shared at no cost, which keeps it linear.
static constexpr size_t searchedNodes = 256, searchedRanges = 8;

namespace {
/// Hands out ranges to the nodes in order.
class Arena {
public:
  explicit Arena(Selection &selection) : selection(selection), nodes(selection.nodes) {}

  /// The smallest free range that fits and whose last users come before the node, or else a new
  /// one.
  int64_t take(int64_t bytes, uint32_t node);
  void give(int64_t offset, int64_t bytes, std::vector<uint32_t> users) {
    if (bytes > 0)
      free.emplace(bytes, Free{offset, std::move(users)});
  }
  int64_t getBytes() const { return end; }

private:
  struct Free {
    int64_t offset;
    std::vector<uint32_t> users;
  };
  bool follows(uint32_t node, std::span<const uint32_t> users);

  void addEdges(uint32_t node, std::span<const uint32_t> users);

  const Selection &selection;
  std::vector<LaunchNode> &nodes;
  /// By size.
  std::multimap<int64_t, Free> free;
  int64_t end = 0;
  /// The nearest of the nodes that `searched` follows.
  std::set<uint32_t, std::greater<>> ancestors;
  std::optional<uint32_t> searched;
};
} // namespace

bool Arena::follows(uint32_t node, std::span<const uint32_t> users) {
  if (std::exchange(searched, node) != node) {
    ancestors = {nodes[node].after.begin(), nodes[node].after.end()};
    for (auto next = ancestors.begin(); next != ancestors.end() && ancestors.size() < searchedNodes;
         ++next)
      ancestors.insert(nodes[*next].after.begin(), nodes[*next].after.end());
  }
  return std::ranges::all_of(users, [&](uint32_t user) { return ancestors.contains(user); });
}

/// The first node of a dispatch takes what all its cohorts use, so each of them gets that node's
/// edges.
void Arena::addEdges(uint32_t node, std::span<const uint32_t> users) {
  auto getDispatch = [&](uint32_t number) {
    return selection.cohorts[nodes[number].cohort].dispatchNumber;
  };
  bool startsDispatch = node == 0 || getDispatch(node - 1) != getDispatch(node);
  for (uint32_t next = node; next == node || (startsDispatch && next < nodes.size() &&
                                              getDispatch(next) == getDispatch(node));
       ++next)
    if (next == node || nodes[next].cohort != nodes[next - 1].cohort) {
      nodes[next].after.insert(nodes[next].after.end(), users.begin(), users.end());
      sortDistinct(nodes[next].after);
    }
  ancestors.insert(users.begin(), users.end());
}

int64_t Arena::take(int64_t bytes, uint32_t node) {
  auto smallest = free.lower_bound(bytes), fit = smallest;
  size_t tried = 0;
  while (fit != free.end() && !follows(node, fit->second.users))
    fit = ++tried < searchedRanges ? std::next(fit) : free.end();
  if (fit == free.end()) {
    if (smallest == free.end() || end + bytes <= unsharedBytes)
      return std::exchange(end, end + bytes);
    fit = smallest;
    addEdges(node, fit->second.users);
  }
  auto range = free.extract(fit);
  give(range.mapped().offset + bytes, range.key() - bytes, std::move(range.mapped().users));
  return range.mapped().offset;
}

/// Every launch of a batch counts as a user of all that the members' values point into.
template <typename Visit>
static void forEachAllocation(const Selection &selection, const LaunchNode &node, Visit visit) {
  std::ranges::for_each(selection.cohorts[node.cohort].dispatch->allocations, visit);
  std::ranges::for_each(selection.getLaunch(node).allocations, visit);
}

Result<ScratchLayout> layOutScratch(const format::PlanT &plan, Selection &selection) {
  std::vector<LaunchNode> &nodes = selection.nodes;
  ScratchLayout layout{std::vector<int64_t>(plan.allocations.size(), -1)};
  std::vector<std::vector<uint32_t>> users(plan.allocations.size());
  for (uint32_t node = 0; node < nodes.size(); ++node)
    forEachAllocation(selection, nodes[node], [&](uint32_t index) {
      if (plan.allocations[index]->kind == AllocationKind::Temporary)
        users[index].push_back(node);
    });

  Arena temporaries(selection);
  bool fits = true;
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    forEachAllocation(selection, nodes[node], [&](uint32_t index) {
      int64_t bytes = selection.bytes[index];
      fits &= bytes <= maxScratchBytes - temporaries.getBytes() - layout.lastingBytes;
      if (fits && layout.offsets[index] < 0)
        layout.offsets[index] =
            users[index].empty() ? std::exchange(layout.lastingBytes, layout.lastingBytes + bytes)
                                 : temporaries.take(bytes, node);
    });
    if (!fits)
      return makeError(StatusCode::OutOfMemory, "'", plan.name,
                       "' needs more scratch memory than any device has; use smaller sizes");
    forEachAllocation(selection, nodes[node], [&](uint32_t index) {
      if (users[index].empty() || users[index].back() != node)
        return;
      std::vector<uint32_t> last = std::exchange(users[index], {});
      // To follow this node is to follow those too.
      std::erase_if(
          last, [&](uint32_t user) { return std::ranges::binary_search(nodes[node].after, user); });
      temporaries.give(layout.offsets[index], selection.bytes[index], std::move(last));
    });
  }
  layout.temporaryBytes = temporaries.getBytes();
  return layout;
}

} // namespace kernelfuse
