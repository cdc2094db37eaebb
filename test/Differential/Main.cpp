// kernel-differential: runs random programs on a device and on the reference, with random layouts,
// tiles, budgets and scheduler seeds, and compares every byte.

#include "Builder.h"
#include "kernelfuse/Runtime/DLPack.h"
#include "kernelfuse/kernelfuse.hpp"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/CommandLine.h"

#include <atomic>
#include <cstring>
#include <deque>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>

namespace cl = llvm::cl;
using namespace kernelfuse;
using namespace kernelfuse::differential;

static cl::opt<std::string> deviceName("device", cl::init("sim"), cl::desc("sim or cuda"));
static cl::opt<uint64_t> firstSeed("first", cl::desc("The first seed"));
static cl::opt<uint64_t> count("count", cl::init(100), cl::desc("The number of programs"));
static cl::opt<unsigned> jobs("jobs", cl::init(1), cl::desc("The number of threads"));
static cl::opt<int64_t> maxElements("max-elements", cl::init(8192),
                                    cl::desc("About the largest tensor"));
static cl::opt<bool> show("show", cl::desc("Print each program before it is compiled"));

namespace {
/// A strided view, and all the bytes around it, on the host and on the device.
struct Buffer {
  Tensor view;
  std::vector<char> bytes;
  int64_t offset = 0;
  Memory onDevice;

  DLTensor in(void *base, DLDevice place = {kDLCPU, 0}) const {
    DLTensor tensor = toDLPack(view, place);
    tensor.data = base;
    tensor.byte_offset = offset;
    return tensor;
  }
};

struct Trial {
  explicit Trial(uint64_t seed) : random(seed), seed(seed) {}
  Status run();

  Random random;
  uint64_t seed;
  std::string description;
  /// The kernel and the schedule of each.
  std::vector<std::pair<std::string, std::string>> launches;

private:
  Buffer layOut(ElementType type, const Shape &shape, bool mayRepeat);
  kf::Program compile(const GeneratedProgram &generated, const kf::Device &device);
  bool isPacked = true;
};
} // namespace

static uint64_t toSmallFloat(int64_t value, ElementType type) {
  using llvm::APFloat;
  std::array semantics{&APFloat::IEEEhalf(), &APFloat::BFloat(), &APFloat::IEEEsingle(),
                       &APFloat::IEEEdouble()};
  return APFloat(*semantics[static_cast<int>(type) - static_cast<int>(ElementType::F16)], value)
      .bitcastToAPInt()
      .getZExtValue();
}

Buffer Trial::layOut(ElementType type, const Shape &shape, bool mayRepeat) {
  Buffer buffer{{type, nullptr, shape, getPackedStrides(shape)}, {}, 0, nullptr};
  int64_t elements = *countElements(shape), size = getByteSize(type);
  if (!isPacked && random.oneIn(2)) {
    Shape order = random.permutation(shape.size());
    if (random.oneIn(2))
      std::ranges::sort(order, std::greater());
    elements = random.among({1, 1, 1, 2});
    for (int64_t d : order) {
      buffer.view.strides[d] = elements * random.among({1, 1, 1, 1, -1, mayRepeat ? 0 : 1});
      buffer.offset +=
          buffer.view.strides[d] < 0 ? elements * std::max<int64_t>(shape[d] - 1, 0) : 0;
      elements = elements * shape[d] + (d == order[0] ? random.among({0, 0, 1, 16}) : 0);
    }
    int64_t skipped = random.among({0, 0, 1, 16});
    elements = std::max(elements, buffer.offset) + skipped;
    buffer.offset = (buffer.offset + skipped) * size;
  }
  buffer.bytes.resize(std::max<int64_t>(elements, 1) * size);
  for (size_t at = 0; at < buffer.bytes.size(); at += size) {
    uint64_t bits = isFloat(type) ? toSmallFloat(random.below(8), type) : random.bits();
    bits = type == ElementType::I1 ? bits % 3 == 0 : bits;
    std::memcpy(&buffer.bytes[at], &bits, size);
  }
  description += concatenate("//   ", describe(type, shape), ", strides ",
                             list(buffer.view.strides), ", at byte ", buffer.offset, "\n");
  return buffer;
}

/// Puts a packed tensor's elements where a strided view has them.
static void spread(const char *&packed, char *to, const Tensor &view, size_t d = 0) {
  int64_t size = getByteSize(view.type);
  if (d == view.shape.size()) {
    std::memcpy(to, std::exchange(packed, packed + size), size);
    return;
  }
  for (int64_t i = 0; i < view.shape[d] && !view.isEmpty(); ++i)
    spread(packed, to + i * view.strides[d] * size, view, d + 1);
}

kf::Program Trial::compile(const GeneratedProgram &generated, const kf::Device &device) {
  KfCompileOptions options{.size = sizeof options,
                           .device = device.get(),
                           .parameterBudget = random.among({0, 0, 0, 0, 8, 40, 96, 160, 320})};
  std::string tuning;
  if (!random.oneIn(4))
    tuning = concatenate("tile-threads=", random.among({32, 32, 64, 128}),
                         ",tile-elements=", random.among({1, 2, 4, 4, 8, 16}),
                         ",prefetch-bytes=", random.among({0, 2048}),
                         ",busy-threads=", random.among({0, 0, 1, 64}),
                         ",near-elements=", seed % 4 == 0 ? 16 : 0);
  // The simulator takes minutes over a cluster for each of very many short lines.
  bool allowsClusters =
      deviceName == "cuda" || llvm::all_of(generated.arguments, [](const auto &argument) {
        return llvm::product_of(argument.shape) <= 8192;
      });
  // Schedules and tiles that the rules choose only for far larger shapes.
  std::string plain = tuning;
  if (!tuning.empty() && random.oneIn(3))
    tuning +=
        concatenate(",schedule=", std::array{"row", "row", "walk", "look_back"}[random.below(4)],
                    ",run=", random.among({1, 2, 4, 8}), ",stripes=", random.among({1, 2, 3}),
                    ",column-lanes=", random.among({1, 2, 8}),
                    ",blocks=", std::min(random.among({1, 2, 8}), allowsClusters ? 8 : 1),
                    ",group=", random.among({1, 4, 32}), ",staged=", random.below(2),
                    ",reloads=", random.below(2), ",bulk=", random.below(2),
                    ",levels=", random.among({1, 2, 3}));
  options.tuning = tuning.c_str();
  description += concatenate(
      "// ",
      options.parameterBudget > 0 ? concatenate("--param-budget ", options.parameterBudget) : "",
      " --tune=", tuning, "\n");
  if (show)
    std::cout << "// seed " << seed << "\n" << description << std::flush;
  try {
    return kf::Program::compile(generated.text, options, "random.mlir");
  } catch (const kf::Error &error) {
    // A tile that was drawn may not fit a wide state. One that the rules choose must.
    if (tuning == plain || !std::strstr(error.what(), "the tile is too large"))
      throw;
  }
  options.tuning = plain.c_str();
  description += "// That tile is too large, so the options from `schedule` on are left out.\n";
  return kf::Program::compile(generated.text, options, "random.mlir");
}

Status Trial::run() {
  GeneratedProgram generated = generateProgram(random, maxElements);
  description = generated.text;
  kf::Device device(KfDeviceOptions{.size = sizeof(KfDeviceOptions),
                                    .kind = deviceName == "cuda" ? KfDeviceCuda : KfDeviceSim,
                                    .seed = seed});
  kf::Program program = compile(generated, device);
  isPacked = random.oneIn(2);
  std::deque<Buffer> buffers;
  kf::Tensors arguments, results;
  for (size_t i = 0; i < generated.arguments.size(); ++i)
    buffers.push_back(layOut(generated.arguments[i].element, generated.arguments[i].shape,
                             generated.aliases[i] < 0));
  for (Buffer &buffer : buffers)
    arguments.push_back(buffer.in(buffer.bytes.data()));
  std::vector<OwnedTensor> expected;
  for (const kf::Tensor &inferred : program.inferResults(arguments)) {
    KERNELFUSE_LET(result, allocateOnHost(*fromDLPack(inferred.dtype), inferred.shape));
    results.push_back(toDLPack(expected.emplace_back(std::move(result)).view, {kDLCPU, 0}));
  }
  kf::Binding(kf::Executable(program, kf::Device(KfDeviceCpu)), arguments,
              std::exchange(results, {}))
      .launch();

  std::vector<size_t> homes;
  for (const OwnedTensor &result : expected) {
    size_t argument =
        std::ranges::find(generated.aliases, std::ssize(homes)) - generated.aliases.begin();
    homes.push_back(argument < generated.aliases.size() && !random.oneIn(4) ? argument
                                                                            : buffers.size());
    if (homes.back() == buffers.size())
      buffers.push_back(layOut(result.view.type, result.view.shape, /*mayRepeat=*/false));
  }
  for (Buffer &buffer : buffers)
    buffer.onDevice = device.allocate(buffer.bytes.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!generated.arguments[i].isScalar)
      arguments[i] = buffers[i].in(buffers[i].onDevice.get(), device.getPlace());
  for (size_t home : homes)
    results.push_back(buffers[home].in(buffers[home].onDevice.get(), device.getPlace()));
  kf::Binding binding(kf::Executable(program, device), arguments, results);
  for (const KfLaunch &launch : binding.getLaunches())
    launches.emplace_back(launch.kernel, launch.schedule);

  // The second run finds the look-back state as the first left it.
  for (int replay = 0; replay < 2; ++replay) {
    for (Buffer &buffer : buffers)
      device.upload(buffer.onDevice.get(), buffer.bytes.data(), buffer.bytes.size());
    binding.launch();
    device.synchronize();
    for (size_t i = 0; i < buffers.size(); ++i) {
      std::vector<char> wanted = buffers[i].bytes, found(wanted.size());
      if (size_t result = std::ranges::find(homes, i) - homes.begin(); result < homes.size()) {
        const char *packed = static_cast<const char *>(expected[result].view.data);
        spread(packed, wanted.data() + buffers[i].offset, buffers[i].view);
      }
      device.download(found.data(), buffers[i].onDevice.get(), found.size());
      if (found != wanted)
        return invalidInput("buffer ", i, " differs from the reference's at byte ",
                            std::ranges::mismatch(found, wanted).in1 - found.begin(), " in run ",
                            replay);
    }
  }
  return {};
}

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv,
                              "Compares a device with the reference, on random programs\n");
  // It keeps the context open between trials.
  kf::Device opener(deviceName == "cuda" ? KfDeviceCuda : KfDeviceSim);
  std::atomic<uint64_t> next = 0;
  std::mutex reporting;
  std::map<std::string, int> schedules;
  uint64_t failures = 0;
  auto work = [&] {
    for (uint64_t i = next++; i < count; i = next++) {
      Trial trial(firstSeed + i);
      std::string failure;
      try {
        failure = trial.run().describe();
      } catch (const kf::Error &error) {
        failure = error.what();
      }
      std::scoped_lock lock(reporting);
      for (const auto &[kernel, schedule] : trial.launches)
        ++schedules[schedule];
      if (failure.empty())
        continue;
      ++failures;
      std::cout << "FAILED: " << failure << "\n"
                << trial.description << "// launches: "
                << join(trial.launches, [](const auto &launch) { return launch.first; })
                << "\n// again: " << argv[0] << " --device " << deviceName << " --max-elements "
                << maxElements << " --count 1 --first " << trial.seed << "\n\n"
                << std::flush;
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(jobs);
  for (unsigned i = 0; i < jobs; ++i)
    threads.emplace_back(work);
  for (std::thread &thread : threads)
    thread.join();
  std::cout << count - failures << " of " << count << " programs agree. Launches: "
            << join(schedules,
                    [](const auto &entry) { return concatenate(entry.second, " ", entry.first); })
            << "\n";
  return failures == 0 ? 0 : 1;
}
