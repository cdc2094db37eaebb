// A folder of entries that any number of processes may share.

#include "kernelfuse/Files/Cache.h"

#include "kernelfuse/Files/Files.h"

#include <algorithm>
#include <filesystem>

namespace fs = std::filesystem;

namespace kernelfuse {

static constexpr std::string_view prefix = "kernelfuse-entry-";
/// Pruning lists every entry. So it is done about this many times while the bound's worth of bytes
/// is written, which makes its cost for each write independent of the number of entries.
static constexpr int64_t prunings = 128;
/// It leaves this fraction of the bound free, which the writes until the next one all but never
/// fill.
static constexpr int64_t headroom = 8;

std::string Cache::getPath(const std::string &key) const {
  return concatenate(folder, "/", prefix, key);
}

std::optional<std::string> Cache::get(const std::string &key) const {
  if (!isOn())
    return std::nullopt;
  Result<File> entry = readFile(getPath(key));
  if (!entry.ok() || !entry->contents.ends_with("\n" + key))
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(getPath(key), fs::file_time_type::clock::now(), ignored);
  entry->contents.resize(entry->contents.size() - key.size() - 1);
  return std::move(entry->contents);
}

void Cache::put(const std::string &key, std::string_view contents) const {
  if (!isOn())
    return;
  // Entries are code that will be run, so a new folder is its owner's alone.
  if (std::error_code error; fs::create_directories(folder, error))
    fs::permissions(folder, fs::perms::owner_all, error);
  int64_t bytes = std::ssize(contents) + 1 + std::ssize(key);
  if (Outputs outputs; bytes <= maxBytes && outputs.add(getPath(key), {contents, "\n", key}).ok())
    std::ignore = outputs.commit();
  // Keys are digests, so they can stand in for a count that processes would have to share.
  if (std::hash<std::string>()(key) % ((std::max<int64_t>(maxBytes, 0) / prunings) + 1) <
      static_cast<size_t>(bytes))
    prune();
}

/// What a killed writer has left counts as an entry that is never used again.
void Cache::prune() const {
  struct Entry {
    fs::file_time_type used;
    fs::path path;
    int64_t bytes;
  };
  std::vector<Entry> entries;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    if (!next->path().filename().string().starts_with(prefix))
      continue;
    std::error_code gone;
    Entry entry{next->last_write_time(gone), next->path(),
                static_cast<int64_t>(next->file_size(gone))};
    if (!gone)
      total += entries.emplace_back(std::move(entry)).bytes;
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  for (; !entries.empty() && total > maxBytes - (maxBytes / headroom); entries.pop_back()) {
    fs::remove(entries.back().path, error);
    total -= entries.back().bytes;
  }
}

} // namespace kernelfuse
