// kernel-differential: runs random programs on a device and on the reference, with random layouts,
// tiles, budgets and scheduler seeds, and compares every byte.

#include "Builder.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Runtime/Binding.h"
#include "kernelfuse/Runtime/Cuda/CudaDevice.h"
#include "kernelfuse/Simulator/Simulator.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/CommandLine.h"

#include <atomic>
#include <cstring>
#include <iostream>
#include <map>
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
static cl::opt<bool> show("show", cl::desc("Print each program before it runs"));

namespace {
/// A strided view, and all the bytes around it, on the host and on the device.
struct Buffer {
  Tensor view;
  std::vector<char> bytes;
  int64_t offset = 0;
  Memory onDevice;

  Tensor in(void *base) const {
    return {view.type, static_cast<char *>(base) + offset, view.shape, view.strides};
  }
};

struct Trial {
  explicit Trial(uint64_t seed) : random(seed), seed(seed) {}
  Status run();

  Random random;
  uint64_t seed;
  std::string description;
  std::vector<LaunchSummary> launches;

private:
  Buffer layOut(ElementType type, const Shape &shape, bool mayRepeat);
  Result<Program> compile(const File &source, const Device &device);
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

Result<Program> Trial::compile(const File &source, const Device &device) {
  KERNELFUSE_LET(arch, getArchitectureName(device));
  CompileOptions options{{}, arch, random.among({0, 0, 0, 0, 8, 40, 96, 160, 320}), {}, {}};
  if (!random.oneIn(4))
    options.tiles = {random.among({32, 32, 64, 128}), random.among({1, 2, 4, 4, 8, 16}),
                     random.among({0, 2048}), random.among({0, 0, 1, 64})};
  description += concatenate(
      "// ",
      options.parameterBudget > 0 ? concatenate("--param-budget ", options.parameterBudget) : "",
      " --tile-threads ", options.tiles.threads, " --tile-elements ", options.tiles.elements,
      " --prefetch-bytes ", options.tiles.prefetchBytes, " --busy-threads ",
      options.tiles.busyThreads, "\n");
  return Program::compile(source, options);
}

Status Trial::run() {
  GeneratedProgram generated = generateProgram(random, maxElements);
  description = generated.text;
  File source{"random.mlir", generated.text};
  isPacked = random.oneIn(2);
  std::vector<Buffer> buffers;
  std::vector<Tensor> arguments, results;
  buffers.reserve(generated.arguments.size());
  for (size_t i = 0; i < generated.arguments.size(); ++i)
    buffers.push_back(layOut(generated.arguments[i].element, generated.arguments[i].shape,
                             generated.aliases[i] < 0));
  for (Buffer &buffer : buffers)
    arguments.push_back(buffer.in(buffer.bytes.data()));
  KERNELFUSE_LET(reference, ReferenceProgram::compile(source, {}));
  KERNELFUSE_LET(expected, reference.run(arguments));

  std::vector<size_t> homes;
  for (const OwnedTensor &result : expected) {
    size_t argument =
        std::ranges::find(generated.aliases, std::ssize(homes)) - generated.aliases.begin();
    homes.push_back(argument < generated.aliases.size() && !random.oneIn(4) ? argument
                                                                            : buffers.size());
    if (homes.back() == buffers.size())
      buffers.push_back(layOut(result.view.type, result.view.shape, /*mayRepeat=*/false));
  }
  KERNELFUSE_LET(device, deviceName == "cuda" ? openCudaDevice() : createSimulator(seed));
  for (Buffer &buffer : buffers) {
    KERNELFUSE_LET(memory, device->allocate(buffer.bytes.size()));
    buffer.onDevice = memory;
  }
  for (size_t i = 0; i < arguments.size(); ++i)
    arguments[i] = buffers[i].in(generated.arguments[i].isScalar ? buffers[i].bytes.data()
                                                                 : buffers[i].onDevice.get());
  for (size_t home : homes)
    results.push_back(buffers[home].in(buffers[home].onDevice.get()));
  KERNELFUSE_LET(program, compile(source, *device));
  if (show)
    std::cout << "// seed " << seed << "\n" << description << std::flush;
  KERNELFUSE_LET(binding, Binding::create(program.load(device), arguments, results));
  launches = binding.getLaunches();

  // The second run finds the look-back state as the first left it.
  for (int replay = 0; replay < 2; ++replay) {
    for (Buffer &buffer : buffers)
      KERNELFUSE_TRY(
          device->upload(buffer.onDevice.get(), buffer.bytes.data(), buffer.bytes.size()));
    KERNELFUSE_TRY(binding.launch());
    KERNELFUSE_TRY(device->synchronize(nullptr));
    for (size_t i = 0; i < buffers.size(); ++i) {
      std::vector<char> wanted = buffers[i].bytes, found(wanted.size());
      if (size_t result = std::ranges::find(homes, i) - homes.begin(); result < homes.size()) {
        const char *packed = static_cast<const char *>(expected[result].view.data);
        spread(packed, wanted.data() + buffers[i].offset, buffers[i].view);
      }
      KERNELFUSE_TRY(device->download(found.data(), buffers[i].onDevice.get(), found.size()));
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
  std::atomic<uint64_t> next = 0;
  std::mutex reporting;
  std::map<std::string, int> schedules;
  uint64_t failures = 0;
  auto work = [&] {
    for (uint64_t i = next++; i < count; i = next++) {
      Trial trial(firstSeed + i);
      Status status = trial.run();
      std::scoped_lock lock(reporting);
      for (const LaunchSummary &launch : trial.launches)
        ++schedules[launch.schedule];
      if (status.ok())
        continue;
      ++failures;
      std::cout << "FAILED: " << status.getMessage() << "\n"
                << trial.description
                << "// launches: " << join(trial.launches, &LaunchSummary::kernel)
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
