// A folder of entries that any number of processes may share, bounded in size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernelfuse {

/// An entry appears whole or not at all, as it is renamed into place. So there are no locks, and
/// nothing that a killed process could leave held. A cache that cannot be used is only slow: no
/// failure is reported. Other files in the folder are left alone.
class Cache {
public:
  /// With no folder it keeps nothing.
  Cache(std::string folder, int64_t maxBytes) : folder(std::move(folder)), maxBytes(maxBytes) {}

  bool isOn() const { return !folder.empty(); }
  /// A key is part of a file's name. The file ends with it too, so one that is renamed is a miss.
  std::optional<std::string> get(const std::string &key) const;
  /// Now and then, it drops the entries that were used longest ago.
  void put(const std::string &key, std::string_view contents) const;

private:
  std::string getPath(const std::string &key) const;
  void prune() const;

  std::string folder;
  int64_t maxBytes;
};

} // namespace kernelfuse
