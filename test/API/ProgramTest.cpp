// Options, diagnostics, signatures and files, through the C API.

#include "Harness.h"

#include <cstring>
#include <filesystem>

namespace kernelfuse::testing {
namespace {

TEST(Diagnostics, HaveTheirPartsWhateverTheFileIsCalled) {
  const char *name = "a: error: b\nc.mlir";
  try {
    kf::Program::compile("func.func @f(%x: f32) -> i32 {\n  return %x : i32\n}",
                         kf::defaults<KfCompileOptions>(), name);
    FAIL();
  } catch (const kf::Error &error) {
    const KfDiagnostics *all = error.getDiagnostics();
    ASSERT_EQ(kfDiagnosticsGetCount(all), 2U);
    const KfDiagnostic &first = *kfDiagnosticsGet(all, 0), &second = *kfDiagnosticsGet(all, 1);
    EXPECT_STREQ(first.file, name);
    EXPECT_EQ(std::tuple(first.severity, first.line, first.column),
              std::tuple(KfSeverityError, 2U, 10U));
    EXPECT_THAT(first.text, ::testing::StartsWith("use of value '%x' expects different type"));
    EXPECT_EQ(std::pair(second.severity, second.line), std::pair(KfSeverityNote, 1U));
    EXPECT_EQ(kfDiagnosticsGet(all, 2), nullptr);
  }
}

TEST(Diagnostics, OfABindingNameTheProgramsLine) {
  kf::Program program = kf::Program::load(
      compile(R"(func.func @add(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %s = arith.addi %x, %y : tensor<?xi32>
  return %s : tensor<?xi32>
})")
          .emit(KfOutputStrippedArtifact));
  kf::Tensor two{.dtype = i32, .shape = {2}}, three{.dtype = i32, .shape = {3}};
  EXPECT_THAT(errorOf([&] { program.inferResults({two, three}); }),
              HasSubstr("test.mlir:2:8: error: operands 0 and 1 have sizes 2 and 3"));
}

TEST(Options, MayBeShorterOrLongerThanOurs) {
  KfFile source{nullptr, sumProgram, std::strlen(sumProgram)};
  struct {
    KfCompileOptions known;
    int64_t later;
  } options{};
  auto tryWith = [&](size_t size) {
    options.known.size = size;
    KfProgram *program = nullptr;
    KfStatus status = kfCompile(&source, &options.known, &program, nullptr);
    EXPECT_EQ(program != nullptr, status == KfOk);
    kfProgramDestroy(program);
    return status;
  };
  EXPECT_EQ(tryWith(0), KfInvalidInput);
  EXPECT_EQ(tryWith(sizeof options), KfOk);
  options.later = 1;
  EXPECT_EQ(tryWith(sizeof options), KfUnavailable);
  options.known.architectures = "sm_1";
  EXPECT_EQ(tryWith(offsetof(KfCompileOptions, architectures)), KfOk);
  EXPECT_EQ(tryWith(sizeof options.known), KfInvalidInput);
}

TEST(Handles, NullIsRefusedByNameOrIgnored) {
  KfProgram *program = nullptr;
  KfBinding *binding = nullptr;
  EXPECT_THAT(errorOf([&] { kf::call(kfCompile, nullptr, nullptr, &program); }),
              HasSubstr("kfCompile got null for 'file'"));
  EXPECT_THAT(errorOf([&] { kf::call(kfDeviceOpen, nullptr, nullptr); }),
              HasSubstr("kfDeviceOpen got null"));
  EXPECT_THAT(
      errorOf([&] { kf::call(kfBindingCreate, nullptr, nullptr, 0, nullptr, 0, &binding); }),
      HasSubstr("null for 'executable'"));
  EXPECT_EQ(kfBindingLaunch(nullptr, nullptr, nullptr), KfInvalidInput);
  EXPECT_EQ(kfProgramGetArgument(nullptr, 0), nullptr);
  kfProgramDestroy(nullptr);
  kfDiagnosticsDestroy(nullptr);
}

TEST(Options, OutOfRangeAreRefusedByName) {
  EXPECT_THAT(errorOf([] { kf::Device(KfDeviceCpu).allocate(~size_t{0}); }, KfOutOfMemory),
              HasSubstr("no device has"));
  auto options = kf::defaults<KfCompileOptions>();
  options.cacheBytes = -1;
  EXPECT_THAT(errorOf([&] { kf::Program::compile(sumProgram, options); }),
              HasSubstr("the cache is bounded by -1 bytes"));
  kf::Program program = compile(sumProgram);
  EXPECT_THAT(errorOf([&] { program.emit(static_cast<KfOutputKind>(KfOutputSignature + 1)); }),
              HasSubstr("there is no kind of output"));
  EXPECT_THAT(
      errorOf([&] { kf::Program::compile(program.emit(), kf::defaults<KfCompileOptions>()); }),
      HasSubstr("give it to kfProgramLoad"));
  EXPECT_EQ(kfDeviceGetCapability(kf::Device(KfDeviceSim).get()), 0);

  kf::Tensor given{.dtype = i32, .shape = {2}};
  DLTensor argument = given, noRoom = given;
  noRoom.ndim = 0;
  noRoom.shape = nullptr;
  EXPECT_THAT(
      errorOf([&] { kf::call(kfProgramInferResults, program.get(), &argument, 1, &noRoom, 1); }),
      HasSubstr("point its shape to room for so many sizes"));
}

TEST(Programs, AGridPastTheLimitIsRefused) {
  auto at = [](uintptr_t address) {
    return kf::Tensor{reinterpret_cast<void *>(address), {kDLCPU, 0}, i32, {int64_t{1} << 47}};
  };
  kf::Executable executable(compile(sumProgram), kf::Device(KfDeviceSim));
  EXPECT_THAT(errorOf([&] { kf::Binding(executable, {at(1ULL << 50)}, {at(1ULL << 51)}); }),
              HasSubstr("blocks, and a grid holds 2^31 - 1"));
}

TEST(Programs, AMissingToolkitIsNoFaultOfTheirs) {
  const char *source = R"(func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
})";
  const char *old = std::getenv("KERNELFUSE_CUDA_ROOT");
  std::string kept = old ? old : "";
  setenv("KERNELFUSE_CUDA_ROOT", "/nowhere", 1);
  EXPECT_THAT(errorOf([&] { compile(source).emit(KfOutputPtx); }, KfUnavailable),
              HasSubstr("libdevice, which was not found"));
  old ? setenv("KERNELFUSE_CUDA_ROOT", kept.c_str(), 1) : unsetenv("KERNELFUSE_CUDA_ROOT");
}

TEST(Programs, TellTheirSignatureAndInferShapesWithNoData) {
  kf::Program program = compile(R"(
func.func @grow(%x: tensor<?x3xbf16> {kernel.alias = 1}, %n: index) -> (tensor<?x2xi1>, tensor<?x3xbf16>) {
  %yes = arith.constant true
  %flags = tensor.splat %yes[%n] : tensor<?x2xi1>
  return %flags, %x : tensor<?x2xi1>, tensor<?x3xbf16>
})");
  EXPECT_STREQ(kfProgramGetName(program.get()), "grow");
  const KfOperand &x = *kfProgramGetArgument(program.get(), 0),
                  &n = *kfProgramGetArgument(program.get(), 1);
  EXPECT_EQ(kf::Shape(x.shape, x.shape + x.rank), (kf::Shape{-1, 3}));
  EXPECT_EQ(std::tuple(x.dtype.code, x.alias, x.isScalar, n.isScalar, n.dtype.bits),
            std::tuple(kDLBfloat, 1, 0, 1, 64));

  int64_t count = 7;
  kf::Tensor given{.dtype = x.dtype, .shape = {5, 3}},
      size{.data = &count, .dtype = {kDLUInt, 64, 1}};
  std::vector<kf::Tensor> results = program.inferResults({given, size});
  EXPECT_EQ(results[0].shape, (kf::Shape{7, 2}));
  EXPECT_EQ(results[0].dtype.code, KfDLBool);
  EXPECT_EQ(results[1].shape, (kf::Shape{5, 3}));
  size.device = {kDLCUDA, 0};
  EXPECT_THAT(errorOf([&] { program.inferResults({given, size}); }),
              HasSubstr("is a scalar on GPU 0; put it on the host"));
}

TEST(Programs, GiveTheSourceAndTheSignatureOfWhatWasDerived) {
  auto options = kf::defaults<KfCompileOptions>();
  int64_t first = 0, second = 1;
  options.gradient = KfGradientReverse;
  options.gradientResults = options.mappedArguments = &second;
  options.gradientArguments = &first;
  options.gradientResultCount = options.mappedArgumentCount = options.gradientArgumentCount = 1;
  const char *source = R"(
func.func @f(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %y = math.exp %x : tensor<?xf32>
  return %x, %y : tensor<?xf32>, tensor<?xf32>
})";
  kf::Program derived = kf::Program::compile(source, options);
  std::string signature = derived.emit(KfOutputSignature);
  EXPECT_THAT(signature, HasSubstr(R"("results":[{"shape":[null,null],)"));
  EXPECT_THAT(signature, HasSubstr(R"("varies":[0,1])"));
  EXPECT_EQ(compile(derived.emit(KfOutputSource).c_str()).emit(KfOutputSignature), signature);
}

TEST(Programs, TellTheTimesOfTheStagesThatHaveRun) {
  kf::Program program = compile(sumProgram);
  std::string early = program.emit(KfOutputTimes), idle = "\"assemble\": 0e-3";
  EXPECT_EQ(early.find("\"plan\": 0e-3"), std::string::npos);
  EXPECT_NE(early.find(idle), std::string::npos);
  program.emit(KfOutputArtifact);
  EXPECT_EQ(program.emit(KfOutputTimes).find(idle), std::string::npos);
}

TEST(Programs, PrepareTheKernelsOfOperandsThatHaveNoData) {
  kf::Program program = compile(sumProgram);
  kf::Tensor x{.data = reinterpret_cast<void *>(1 << 20), .dtype = i32, .shape = {500}}, y = x;
  y.data = reinterpret_cast<void *>(2 << 20);
  DLTensor argument = x, result = y;
  kf::call(kfProgramPrepare, program.get(), &argument, 1, &result, 1);
  std::string times = program.emit(KfOutputTimes);
  EXPECT_EQ(times.find("\"assemble\": 0e-3"), std::string::npos);
  kf::call(kfProgramPrepare, program.get(), &argument, 1, &result, 1);
  EXPECT_EQ(program.emit(KfOutputTimes), times);
  y.shape[0] = 7;
  EXPECT_THAT(errorOf([&] { kf::call(kfProgramPrepare, program.get(), &argument, 1, &result, 1); }),
              HasSubstr("result 0"));
}

TEST(Programs, AreSavedAndLoadedAndRunOnTheCallersOwnHostMemory) {
  std::string path = ::testing::TempDir() + "kernelfuse sum " + std::to_string(getpid()) + ".kfa";
  compile(sumProgram, tinyTiles).save(path);
  kf::Program program = kf::Program::loadFile(path);
  std::filesystem::remove(path);
  for (KfDeviceKind kind : {KfDeviceReference, KfDeviceCpu, KfDeviceSim}) {
    Values in(500, 1), out(500);
    kf::Tensor x{.data = in.data(), .dtype = i32, .shape = {500}}, y = x;
    y.data = out.data();
    kf::Binding(kf::Executable(program, kf::Device(kind)), {x}, {y}).launch();
    EXPECT_EQ(out, multiples(500));
  }
  EXPECT_THAT(errorOf([&] { kf::Program::loadFile(path); }), HasSubstr("No such file"));
  EXPECT_THAT(errorOf([&] { kf::Program::loadFile("/dev/zero"); }, KfBadArtifact),
              HasSubstr("does not start as an artifact does"));
  EXPECT_THAT(errorOf([&] { program.emit(KfOutputPtx); }),
              HasSubstr("was loaded from an artifact"));
}

} // namespace
} // namespace kernelfuse::testing
