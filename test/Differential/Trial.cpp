// Runs a program with random layouts, tiles, budgets and scheduler seeds, and compares the results.

#include "Trial.h"

#include "Builder.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>
#include <iostream>

namespace kernelfuse::differential {

Trial::Trial(uint64_t seed, const Settings &settings)
    : seed(seed), settings(settings), random(seed),
      device(
          KfDeviceOptions{.size = sizeof(KfDeviceOptions), .kind = settings.device, .seed = seed}) {
}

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

kf::Program Trial::compile(const GeneratedProgram &generated, KfGradient gradient) {
  KfCompileOptions options{.size = sizeof options,
                           .device = device.get(),
                           .parameterBudget = random.among({0, 0, 0, 0, 8, 40, 96, 160, 320}),
                           .gradient = gradient};
  std::string tuning;
  if (!random.oneIn(4))
    tuning = concatenate("tile-threads=", random.among({32, 32, 64, 128}),
                         ",tile-elements=", random.among({1, 2, 4, 4, 8, 16}),
                         ",prefetch-bytes=", random.among({0, 2048}),
                         ",busy-threads=", random.among({0, 0, 1, 64}),
                         ",near-elements=", seed % 4 == 0 ? 16 : 0);
  // Chunks and tasks that the CPU has only for far larger shapes.
  if (settings.device == KfDeviceCpu && !tuning.empty()) {
    tuning = concatenate("task-elements=", random.among({0, 1, 100}));
    if (chunk == 0)
      tuning += concatenate(",chunk=", random.among({0, 1, 64}));
  }
  if (chunk > 0)
    tuning += concatenate(tuning.empty() ? "" : ",", "chunk=", chunk);
  // The simulator takes minutes over a cluster for each of very many short lines.
  bool allowsClusters = settings.device == KfDeviceCuda ||
                        llvm::all_of(generated.arguments, [](const auto &argument) {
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
  if (settings.shows)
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

kf::Tensors toDLPack(const Operands &operands) {
  kf::Tensors tensors;
  for (const Operand &operand : operands)
    tensors.push_back(kernelfuse::toDLPack(operand.view, {kDLCPU, 0}));
  return tensors;
}

Result<Operands> evaluate(const kf::Program &program, const kf::Tensors &arguments) {
  Operands results;
  for (const kf::Tensor &inferred : program.inferResults(arguments)) {
    KERNELFUSE_LET(result, allocateOnHost(*fromDLPack(inferred.dtype), inferred.shape));
    results.push_back({std::move(result)});
  }
  kf::Binding(kf::Executable(program, kf::Device(KfDeviceReference)), arguments, toDLPack(results))
      .launch();
  return results;
}

/// The first byte of the first f64 that is off by more than the tolerance of the largest, or of 1.
static std::optional<size_t> findFarReal(const std::vector<char> &found,
                                         const std::vector<char> &wanted, double tolerance) {
  std::vector<double> a(found.size() / sizeof(double)), b(a.size());
  std::memcpy(a.data(), found.data(), found.size());
  std::memcpy(b.data(), wanted.data(), found.size());
  double largest = 1;
  for (double value : b)
    largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < a.size(); ++i)
    if (!(std::abs(a[i] - b[i]) <= tolerance * largest))
      return i * sizeof(double);
  return std::nullopt;
}

Status Trial::run() {
  GeneratedProgram generated = generateProgram(random, settings.maxElements, Arithmetic::Exact);
  description = generated.text;
  kf::Program program = compile(generated);
  isPacked = random.oneIn(2);
  std::deque<Buffer> buffers;
  for (auto [argument, alias] : llvm::zip_equal(generated.arguments, generated.aliases))
    buffers.emplace_back(layOut(argument.element, argument.shape, alias < 0)).isScalar =
        argument.isScalar;
  return compare(program, program, std::move(buffers), generated.aliases);
}

Status Trial::compare(const kf::Program &program, const kf::Program &oracle,
                      const Operands &arguments, double tolerance) {
  isPacked = random.oneIn(2);
  std::deque<Buffer> buffers;
  for (const Operand &argument : arguments) {
    Buffer &buffer =
        buffers.emplace_back(layOut(argument.view.type, argument.view.shape, /*mayRepeat=*/false));
    buffer.isScalar = argument.isScalar;
    const char *packed = static_cast<const char *>(argument.view.data);
    spread(packed, buffer.bytes.data() + buffer.offset, buffer.view);
  }
  return compare(program, oracle, std::move(buffers), {}, tolerance);
}

Status Trial::compare(const kf::Program &program, const kf::Program &oracle,
                      std::deque<Buffer> buffers, const Shape &aliases, double tolerance) {
  kf::Tensors arguments, results;
  for (Buffer &buffer : buffers)
    arguments.push_back(buffer.in(buffer.bytes.data()));
  KERNELFUSE_LET(expected, evaluate(oracle, arguments));

  std::vector<size_t> homes;
  for (const OwnedTensor &result : expected) {
    size_t argument = std::ranges::find(aliases, std::ssize(homes)) - aliases.begin();
    homes.push_back(argument < aliases.size() && !random.oneIn(4) ? argument : buffers.size());
    if (homes.back() == buffers.size())
      buffers.push_back(layOut(result.view.type, result.view.shape, /*mayRepeat=*/false));
  }
  for (Buffer &buffer : buffers)
    buffer.onDevice = device.allocate(buffer.bytes.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!buffers[i].isScalar)
      arguments[i] = buffers[i].in(buffers[i].onDevice.get(), device.getPlace());
  for (size_t home : homes)
    results.push_back(buffers[home].in(buffers[home].onDevice.get(), device.getPlace()));
  kf::Binding binding(kf::Executable(program, device), arguments, results);
  for (const KfLaunch &launch : binding.getLaunches())
    launches.emplace_back(launch.kernel, launch.schedule);
  std::string explanation = program.emitChosen(KfOutputExplanation, arguments, results);
  if (settings.shows)
    std::cerr << description.substr(description.rfind("--tune")) << explanation;
  for (llvm::StringRef line : llvm::split(explanation, '\n'))
    if (line.consume_front("  these states are "))
      forms.push_back(line.str());
    else if (line.starts_with("  the step is a cascade") && !forms.empty())
      forms.emplace_back("a cascade");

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
      if (found == wanted)
        continue;
      std::optional<size_t> byte = std::ranges::mismatch(found, wanted).in1 - found.begin();
      if (tolerance > 0 && buffers[i].view.type == ElementType::F64)
        byte = findFarReal(found, wanted, tolerance);
      if (byte)
        return invalidInput("buffer ", i, " differs from the reference's at byte ", *byte,
                            " in run ", replay);
    }
  }
  return {};
}

} // namespace kernelfuse::differential
