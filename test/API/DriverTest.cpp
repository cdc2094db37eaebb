// What the runtime asks of the driver, and how it bears the driver's failures. For the stand-in.

#include "Harness.h"
#include "StandIn/StandIn.h"

#include <set>
#include <thread>

namespace kernelfuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const std::string &getArtifact() {
  static const std::string bytes =
      compile(branchesProgram, tinyTiles).emit(KfOutputStrippedArtifact);
  announce(branchesProgram, tinyTiles);
  return bytes;
}

TEST(Driver, MissingOldOrEmptyIsUnavailableAndAutoFallsBack) {
  for (const auto &[setup, message] :
       {std::pair<standin::Setup, const char *>{{.version = 0}, "is a stub"},
        {{.version = 11080}, "too old: it has CUDA 11.8; install version 530"},
        {{.capabilities = {}}, "CUDA_ERROR_NO_DEVICE"},
        {{.capabilities = {70}}, "the GPU is sm_70, and sm_75 is the oldest"}}) {
    standin::configure(setup);
    EXPECT_THAT(errorOf([] { kf::Device{KfDeviceCuda}; }, KfUnavailable), HasSubstr(message));
    EXPECT_EQ(kf::Device().getKind(), KfDeviceCpu);
  }
}

void runBranches(const kf::Device &device, const kf::Program &program, KfStream stream = nullptr) {
  Branches operands(device, 100);
  operands.bind(kf::Executable(program, device), 100).launch(stream);
  device.synchronize(stream);
  EXPECT_TRUE(operands.holds(100));
}

TEST(Driver, AnyOrdinalAndTheCallersContextServe) {
  standin::configure({.capabilities = {90, 90, 90}});
  kf::Program program = kf::Program::load(getArtifact());
  EXPECT_THAT(errorOf([] { kf::Device(KfDeviceCuda, 3); }, KfUnavailable),
              HasSubstr("there is no GPU 3"));
  kf::Device last(KfDeviceCuda, 2);
  EXPECT_EQ(last.getPlace().device_id, 2);
  runBranches(last, program);

  std::shared_ptr<void> context = standin::createContext(1),
                        stream = standin::createStream(context.get());
  kf::Device given(KfDeviceOptions{.size = sizeof(KfDeviceOptions), .context = context.get()});
  EXPECT_EQ(given.getPlace().device_id, 1);
  runBranches(given, program, stream.get());

  standin::setCurrent(context.get());
  runBranches(kf::Device(KfDeviceCuda, 1), program, stream.get());
  runBranches(last, program);
  EXPECT_EQ(standin::getCurrent(), context.get());
  standin::setCurrent(nullptr);
}

TEST(Driver, GetsTheNewestCubinThatRunsOrElsePtx) {
  const char *source =
      "func.func @same(%x: tensor<4xi32>) -> tensor<4xi32> { return %x : tensor<4xi32> }";
  kf::Program program = kf::Program::load(compile(source, "", nullptr, "sm_90,sm_80").emit());
  auto bind = [&] {
    kf::Device device(KfDeviceCuda);
    Integers in(device, 4), out(device, 4);
    kf::Binding(kf::Executable(program, device), {in}, {out});
  };
  for (const auto &[setup, loaded] :
       {std::pair<standin::Setup, const char *>{{.capabilities = {80}}, "cubin sm_80"},
        {{.capabilities = {89}}, "cubin sm_80"},
        {{.capabilities = {90}}, "cubin sm_90"},
        {{.capabilities = {120}}, "ptx sm_90"},
        {{.version = 12010}, "ptx sm_90"},
        {{.version = 12080}, "ptx sm_90"}}) {
    standin::configure(setup);
    bind();
    EXPECT_THAT(standin::getLoads(), ElementsAre(loaded));
  }
  standin::configure({.capabilities = {75}});
  EXPECT_THAT(errorOf(bind, KfBadArtifact),
              HasSubstr("'same' is compiled for sm_80 and later, but the GPU is sm_75; compile "
                        "with --arch sm_75"));
}

TEST(Driver, ClustersThatDoNotFitArePassedOver) {
  const char *source = R"(
func.func @rest(%x: tensor<200xi32>) -> tensor<200xi32> {
  %total = kernel.reduce add %x axes = [0] : (tensor<200xi32>) -> tensor<1xi32>
  %y = kernel.scan add %x axis = 0 init(%total) : (tensor<200xi32>, tensor<1xi32>) -> tensor<200xi32>
  return %y : tensor<200xi32>
})";
  kf::Program program =
      kf::Program::load(compile(source, "tile-threads=32,tile-elements=1").emit());
  for (auto [room, schedule] : {std::pair{8U, "row"}, {4U, "look-back"}}) {
    standin::configure({.clusterBlocks = room});
    kf::Device device(KfDeviceCuda);
    Integers in(device, 200, 1), out(device, 200);
    kf::Binding binding(kf::Executable(program, device), {in}, {out});
    EXPECT_STREQ(binding.getLaunches().front().schedule, schedule);
    binding.launch();
    device.synchronize();
    Values wanted(200);
    std::iota(wanted.begin(), wanted.end(), 201);
    EXPECT_EQ(out.get(), wanted);
  }
}

TEST(Driver, ConstantsOutliveTheProgramUntilTheyAreCopied) {
  const char *source = R"(
!T = tensor<3xi32>
func.func @add(%x: !T) -> !T {
  %c = arith.constant dense<[1, 2, 3]> : !T
  %y = arith.addi %x, %c : !T
  return %y : !T
})";
  kf::Device device(KfDeviceCuda);
  Integers in(device, 3, 10), out(device, 3);
  kf::Binding(kf::Executable(kf::Program::load(compile(source).emit()), device), {in}, {out})
      .launch();
  std::vector<Values> inItsPlace(1000, Values(3, -1));
  device.synchronize();
  EXPECT_EQ(out.get(), (Values{11, 12, 13}));
}

TEST(Driver, AFailedUploadHasLetGoOfItsSource) {
  kf::Device device(KfDeviceCuda);
  Integers buffer(device, 3, 1);
  std::set<std::string> failed;
  for (int64_t call = 0; !failed.contains(""); ++call) {
    Values source(3, 1);
    standin::configure({.failingCall = call});
    KfStatus status =
        kfDeviceUpload(device.get(), buffer.view.data, source.data(), 3 * sizeof(int32_t), nullptr);
    EXPECT_EQ(status == KfOk, standin::getFailedCall().empty());
    failed.insert(standin::getFailedCall());
    standin::configure({});
    std::ranges::fill(source, -1);
    EXPECT_EQ(buffer.get(), Values(3, 1));
  }
  EXPECT_THAT(failed, ::testing::Contains("cuStreamSynchronize"));
}

TEST(Driver, AnAllocatorMayOpenADeviceWhileTheLastOneCloses) {
  static void *lent = nullptr;
  auto temporaries = kf::defaults<KfTemporaries>();
  temporaries.allocate = [](void *device, size_t bytes) {
    kfDeviceAllocate(static_cast<KfDevice *>(device), bytes, &lent, nullptr);
    return lent;
  };
  temporaries.release = [](void *, void *, size_t) {
    kf::Device another(KfDeviceCuda);
    lent = nullptr;
  };
  {
    kf::Device device(KfDeviceCuda);
    Branches operands(device, 100);
    kf::Binding binding =
        operands.bind(kf::Executable(kf::Program::load(getArtifact()), device), 100);
    temporaries.user = device.get();
    binding.setTemporaries(temporaries);
    binding.launch();
    EXPECT_NE(lent, nullptr);
  }
  EXPECT_EQ(lent, nullptr);
}

TEST(Driver, InstantiatesOnceWhileTheEdgesHold) {
  kf::Device device(KfDeviceCuda);
  kf::Executable executable(kf::Program::load(getArtifact()), device);
  Branches operands(device, 2000), others(device, 2000);
  kf::Binding binding = operands.bind(executable, 5);
  for (int32_t length : {5, 2000, 31, 700, 2000}) {
    const Branches &now = length % 2 ? operands : others;
    now.update(binding, length, -length);
    for (int replay = 0; replay < 2; ++replay) {
      now.down.clear();
      binding.launch();
      device.synchronize();
      EXPECT_TRUE(now.holds(length, -length));
    }
  }
  EXPECT_EQ(standin::countCalls("cuGraphInstantiateWithFlags"), 1);

  int64_t before = standin::countCalls("cuGraphExecKernelNodeSetParams") +
                   standin::countCalls("cuMemsetD8Async");
  others.update(binding, 2000, -2000);
  binding.launch();
  binding.launch();
  device.synchronize();
  EXPECT_EQ(standin::countCalls("cuGraphExecKernelNodeSetParams") +
                standin::countCalls("cuMemsetD8Async"),
            before);

  // An empty branch has no nodes.
  int32_t zero = 0;
  binding.update({others.x, others.y.first(0), scalar(zero)},
                 {others.down, others.flipped.first(0)});
  binding.launch();
  binding.launch();
  device.synchronize();
  EXPECT_EQ(standin::countCalls("cuGraphInstantiateWithFlags"), 2);
  EXPECT_TRUE(others.holds(2000));
}

TEST(Driver, AShortPlanOnNewOperandsNeedsNoGraph) {
  kf::Device device(KfDeviceCuda);
  kf::Executable executable(kf::Program::load(compile(sumProgram).emit()), device);
  Integers ones(device, 50, 1), out(device, 50);
  for (int64_t length = 1; length <= 50; ++length)
    executable.launch({ones.first(length)}, {out.first(length)});
  EXPECT_EQ(standin::countCalls("cuLaunchKernel"), 50);
  EXPECT_EQ(standin::countCalls("cuGraphCreate"), 0);

  // The latest 16 have bindings, which need no update however they alternate.
  for (int round = 0; round < 3; ++round)
    for (int64_t length = 35; length <= 50; ++length)
      executable.launch({ones.first(length)}, {out.first(length)});
  EXPECT_EQ(standin::countCalls("cuGraphLaunch"), 3 * 16);
  EXPECT_EQ(standin::countCalls("cuGraphExecKernelNodeSetParams"), 0);
  device.synchronize();
  EXPECT_EQ(out.get(), multiples(50));
}

TEST(Driver, ARetryOnANewStreamStillWaitsForTheRunBefore) {
  kf::Device device(KfDeviceCuda);
  kf::Executable executable(kf::Program::load(compile(sumProgram).emit()), device);
  std::set<std::string> failed;
  for (int64_t call = 0; !failed.contains(""); ++call) {
    std::shared_ptr<void> first = createStream(), second = createStream();
    Integers ones(device, 4, 1), once(device, 4), twice(device, 4);
    kf::Binding binding(executable, {ones}, {once});
    binding.launch(first.get());
    binding.update({once}, {twice});
    standin::configure({.failingCall = call});
    try {
      binding.launch(second.get());
    } catch (const kf::Error &) {
      binding.launch(second.get());
    }
    std::string name = standin::getFailedCall();
    failed.insert(name);
    standin::configure({});
    device.synchronize(second.get());
    EXPECT_EQ(twice.get(), (Values{1, 3, 6, 10})) << name;
  }
  EXPECT_THAT(failed, ::testing::Contains("cuStreamWaitEvent"));
}

TEST(Driver, FirstCallInEachModeOfCaptureAddsBranchesThatOutliveEverything) {
  kf::Program program = kf::Program::load(getArtifact());
  kf::Device device(KfDeviceCuda);
  Branches operands(device, 2000);
  std::shared_ptr<void> stream = createStream();
  for (standin::Mode mode :
       {standin::Mode::Global, standin::Mode::ThreadLocal, standin::Mode::Relaxed}) {
    standin::beginCapture(stream.get(), mode);
    for (int32_t k : {1, 2})
      operands.bind(kf::Executable(program, kf::Device(KfDeviceCuda)), 2000, k)
          .launch(stream.get());
    standin::Captured graph = standin::endCapture(stream.get());
    EXPECT_EQ(graph.edges, (decltype(graph.edges){{}, {0}, {}, {1, 2}, {3}, {1, 2}}));
    for (int replay = 0; replay < 2; ++replay) {
      device.trim();
      operands.down.clear();
      graph.replay();
      EXPECT_TRUE(operands.holds(2000, 2));
    }
  }
}

TEST(Driver, AChainIsCapturedWithNoEvents) {
  kf::Device device(KfDeviceCuda);
  Integers in(device, 50, 1), out(device, 50);
  kf::Binding binding(kf::Executable(kf::Program::load(compile(sumProgram).emit()), device), {in},
                      {out});
  std::shared_ptr<void> stream = createStream();
  standin::beginCapture(stream.get(), standin::Mode::Global);
  binding.launch(stream.get());
  standin::endCapture(stream.get()).replay();
  EXPECT_EQ(standin::countCalls("cuEventCreate"), 0);
  EXPECT_EQ(out.get(), multiples(50));
}

TEST(Driver, FreesNothingWhileABlockingStreamIsCaptured) {
  kf::Device device(KfDeviceCuda);
  kf::Program program = kf::Program::load(getArtifact());
  std::shared_ptr<void> captured = standin::createStream(nullptr, /*isBlocking=*/true),
                        own = createStream();
  standin::beginCapture(captured.get(), standin::Mode::Global);
  std::jthread([&] {
    for (int round = 0; round < 20; ++round)
      runBranches(device, program, own.get());
    Branches operands(device, 4);
    EXPECT_THAT(errorOf([&] { operands.bind(kf::Executable(program, device), 4).launch(); }),
                HasSubstr("another stream is capturing"));
    errorOf([&] { device.allocate(size_t{1} << 40); }, KfOutOfMemory);
  }).join();
  standin::endCapture(captured.get());
  EXPECT_EQ(standin::countCalls("cuMemFree"), 0);
  device.synchronize();
  EXPECT_GT(standin::countCalls("cuMemFree"), 0);
}

TEST(Driver, NoMemoryIsAStatusAndDroppedMemoryIsTriedFirst) {
  standin::configure({.memoryBytes = 5 * 8000 + 4000});
  kf::Device device(KfDeviceCuda);
  kf::Executable executable(kf::Program::load(getArtifact()), device);
  Branches operands(device, 2000);
  kf::Binding binding = operands.bind(executable, 2000);
  {
    Integers hog(device, 2000);
    EXPECT_THAT(errorOf([&] { binding.launch(); }, KfOutOfMemory),
                HasSubstr("could not allocate 8192 bytes on the GPU"));
  }
  standin::configure({.memoryBytes = 6 * 8000});
  binding.launch();
  device.synchronize();
  EXPECT_TRUE(operands.holds(2000));
}

TEST(Driver, OutgrownScratchMakesRoomForTheNew) {
  standin::configure({.memoryBytes = 6 * 8000});
  kf::Device device(KfDeviceCuda);
  Branches operands(device, 2000);
  kf::Binding binding =
      operands.bind(kf::Executable(kf::Program::load(getArtifact()), device), 1800);
  binding.launch();
  operands.update(binding, 2000, 0);
  binding.launch();
  device.synchronize();
  EXPECT_TRUE(operands.holds(2000));
}

// The stand-in objects to a copy from pageable memory behind other work.
TEST(Driver, TablesAreUploadedFromPinnedMemoryThatIsUsedAgain) {
  kf::Device device(KfDeviceCuda);
  kf::Program program = compile(twoSumsProgram, tinyTiles);
  announce(twoSumsProgram, tinyTiles);
  Integers ones(device, 100, 1), one(device, 100), other(device, 100);
  kf::Binding binding({program, device}, {ones, ones}, {one, other});
  for (int size = 60; size <= 100; ++size) {
    binding.update({ones.first(size), ones}, {one.first(size), other});
    binding.launch();
    if (size % 2 == 0)
      device.synchronize();
  }
  EXPECT_EQ(one.get(), multiples(100));
  EXPECT_THAT(standin::countCalls("cuMemHostAlloc"),
              ::testing::AllOf(::testing::Gt(0), ::testing::Le(4)));
}

TEST(Driver, AFaultingKernelIsAStatus) {
  kf::Device device(KfDeviceCuda);
  Branches operands(device, 100);
  // No buffer lies this low, so the view overlaps none.
  operands.x.view.data =
      reinterpret_cast<void *>(uintptr_t{4096}); // NOLINT(performance-no-int-to-ptr)
  operands.bind(kf::Executable(kf::Program::load(getArtifact()), device), 100).launch();
  EXPECT_THAT(errorOf([&] { device.synchronize(); }, KfDeviceFailure),
              HasSubstr("a kernel faulted"));
  EXPECT_THAT(standin::takeViolations(), ::testing::Contains(HasSubstr("outside any buffer")));
}

/// Calls every function that the runtime knows. What fails is done once more, and must then work.
void exercise(const kf::Program &program, void *context, std::vector<kf::Error> &errors) {
  auto attempt = [&](auto work) {
    try {
      return work();
    } catch (const kf::Error &error) {
      errors.push_back(error);
      return work();
    }
  };
  std::shared_ptr<void> stream = createStream(), other = createStream();
  standin::setCurrent(context);
  attempt([] { kf::Device{KfDeviceCuda}; });
  standin::setCurrent(nullptr);
  kf::Device device = attempt([] { return kf::Device(KfDeviceCuda); });
  Branches operands = attempt([&] { return Branches(device, 70); });
  kf::Executable executable(program, device);
  {
    kf::Binding binding = attempt([&] { return operands.bind(executable, 40); });
    for (void *own : {stream.get(), other.get()})
      attempt([&] { binding.launch(own); });
    attempt([&] { operands.update(binding, 70, 3); });
    for (void *own : {other.get(), stream.get()})
      attempt([&] { binding.launch(own); });
    attempt([&] { device.synchronize(stream.get()); });
    EXPECT_TRUE(attempt([&] { return operands.holds(70, 3); }));

    attempt([&] { operands.update(binding, 60, 4); });
    standin::beginCapture(stream.get(), standin::Mode::Global);
    attempt([&] { binding.launch(stream.get()); });
    standin::endCapture(stream.get()).replay();
    EXPECT_TRUE(attempt([&] { return operands.holds(60, 4); }));
    attempt([&] { binding.launch(other.get()); });
  }
  void *flag = nullptr;
  attempt([&] { kf::call(kfDeviceAllocateHost, device.get(), 8, &flag); });
  kfDeviceFree(device.get(), flag);
  attempt([&] { device.trim(); });
}

TEST(Driver, EachCallFailsInTurnWithAStatusAndNoLeak) {
  kf::Program program = kf::Program::load(getArtifact());
  std::set<std::string> failed;
  std::shared_ptr<void> context = standin::createContext(0);
  for (int64_t call = 0;; ++call) {
    standin::configure({.failingCall = call});
    std::vector<kf::Error> errors;
    ASSERT_NO_THROW(exercise(program, context.get(), errors))
        << standin::getFailedCall() << " as call " << call;
    std::string name = standin::getFailedCall();
    if (name.empty())
      break;
    SCOPED_TRACE(name + " as call " + std::to_string(call));
    failed.insert(name);
    ASSERT_LE(errors.size(), 1U);
    for (const kf::Error &error : errors)
      EXPECT_THAT(error.what(), ::testing::ContainsRegex("^error: .+; .+"));
    // What could not be closed then is closed by the next device.
    standin::configure({});
    for (void *each : {context.get(), static_cast<void *>(nullptr)})
      kf::Device(KfDeviceOptions{.size = sizeof(KfDeviceOptions), .context = each});
    ASSERT_THAT(standin::takeViolations(), IsEmpty());
    ASSERT_THAT(standin::getLiveHandles(), IsEmpty());
  }
  EXPECT_THAT(standin::getFallibleCalls(), ::testing::IsSubsetOf(failed));
}

} // namespace
} // namespace kernelfuse::testing
