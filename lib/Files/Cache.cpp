// A folder of entries that any number of processes may share.

#include "kernelfuse/Files/Cache.h"

#include "kernelfuse/Files/Files.h"

#include <algorithm>
#include <filesystem>

namespace fs = std::filesystem;

namespace kernelfuse {

static constexpr std::string_view prefix = "kernelfuse-entry-";

std::string Cache::getPath(const std::string &key) const {
  return concatenate(folder, "/", prefix, key);
}

std::optional<std::string> Cache::get(const std::string &key) const {
  if (!isOn())
    return std::nullopt;
  Result<File> entry = readFile(getPath(key));
  if (!entry.ok())
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(getPath(key), fs::file_time_type::clock::now(), ignored);
  return std::move(entry->contents);
}

void Cache::put(const std::string &key, std::string_view contents) const {
  if (!isOn())
    return;
  // Entries are code that will be run, so a new folder is its owner's alone.
  if (std::error_code error; fs::create_directories(folder, error))
    fs::permissions(folder, fs::perms::owner_all, error);
  if (Outputs outputs;
      std::ssize(contents) <= maxBytes && outputs.add(getPath(key), {contents}).ok())
    std::ignore = outputs.commit();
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
  for (; total > maxBytes; entries.pop_back()) {
    fs::remove(entries.back().path, error);
    total -= entries.back().bytes;
  }
}

} // namespace kernelfuse
