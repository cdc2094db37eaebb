// C++17 over the C API: handles that own themselves, and errors as exceptions. All but `compile`,
// `emit` and `save` work with libkernelfuse-runtime alone.
#pragma once

#include "kernelfuse/compiler.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kf {

class Error : public std::runtime_error {
public:
  /// Takes over the diagnostics.
  Error(KfStatus status, KfDiagnostics *diagnostics)
      : std::runtime_error(kfDiagnosticsGetText(diagnostics)), status(status),
        diagnostics(diagnostics, kfDiagnosticsDestroy) {}

  KfStatus getStatus() const { return status; }
  const KfDiagnostics *getDiagnostics() const { return diagnostics.get(); }

private:
  KfStatus status;
  std::shared_ptr<KfDiagnostics> diagnostics;
};

/// Calls a function of the C API with all but its diagnostics.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
  KfDiagnostics *diagnostics = nullptr;
  if (KfStatus status = function(arguments..., &diagnostics); status != KfOk)
    throw Error(status, diagnostics);
}

template <typename T, void (*Destroy)(T *)>
class Handle {
public:
  T *get() const { return handle.get(); }

protected:
  template <typename Function, typename... Arguments>
  void create(Function function, Arguments... arguments) {
    T *created = nullptr;
    call(function, arguments..., &created);
    handle.reset(created);
  }

private:
  std::unique_ptr<T, void (*)(T *)> handle{nullptr, Destroy};
};

/// A struct of options, with its size set and all else at its default.
template <typename Options>
Options defaults() {
  Options options{};
  options.size = sizeof options;
  return options;
}

using Shape = std::vector<int64_t>;

/// A DLTensor that holds its own shape and strides.
struct Tensor {
  void *data = nullptr;
  DLDevice device{kDLCPU, 0};
  DLDataType dtype{};
  Shape shape{};
  /// In elements. None means row-major order.
  Shape strides{};

  /// It points into this object.
  operator DLTensor() const {
    auto list = [](const Shape &values) {
      return values.empty() ? nullptr : const_cast<int64_t *>(values.data());
    };
    return {data, device, static_cast<int32_t>(shape.size()), dtype, list(shape), list(strides), 0};
  }
};

using Tensors = std::vector<DLTensor>;

class Device : public Handle<KfDevice, kfDeviceDestroy> {
public:
  explicit Device(const KfDeviceOptions &options) { create(kfDeviceOpen, &options); }
  explicit Device(KfDeviceKind kind = KfDeviceAuto, int32_t ordinal = 0)
      : Device(KfDeviceOptions{sizeof(KfDeviceOptions), kind, ordinal, nullptr, 0}) {}

  KfDeviceKind getKind() const { return kfDeviceGetKind(get()); }
  DLDevice getPlace() const { return kfDeviceGetPlace(get()); }

  /// The memory must not outlive the device.
  std::shared_ptr<void> allocate(size_t bytes) const {
    void *memory = nullptr;
    call(kfDeviceAllocate, get(), bytes, &memory);
    return {memory, [device = get()](void *dropped) { kfDeviceFree(device, dropped); }};
  }
  void upload(void *to, const void *from, size_t bytes) const {
    call(kfDeviceUpload, get(), to, from, bytes);
  }
  void download(void *to, const void *from, size_t bytes) const {
    call(kfDeviceDownload, get(), to, from, bytes);
  }
  void synchronize(KfStream stream = nullptr) const { call(kfDeviceSynchronize, get(), stream); }
  void trim() const { call(kfDeviceTrim, get()); }
};

class Bytes : public Handle<KfBytes, kfBytesDestroy> {
public:
  template <typename Function, typename... Arguments>
  explicit Bytes(Function function, Arguments... arguments) {
    create(function, arguments...);
  }
  std::string_view view() const { return {kfBytesGetData(get()), kfBytesGetSize(get())}; }
};

class Program : public Handle<KfProgram, kfProgramDestroy> {
public:
  static Program compile(std::string_view source,
                         const KfCompileOptions &options = defaults<KfCompileOptions>(),
                         const char *name = nullptr) {
    KfFile file{name, source.data(), source.size()};
    return Program(kfCompile, &file, &options);
  }
  static Program load(std::string_view artifact, const char *name = nullptr) {
    KfFile file{name, artifact.data(), artifact.size()};
    return Program(kfProgramLoad, &file);
  }
  static Program loadFile(const std::string &path) {
    return Program(kfProgramLoadFile, path.c_str());
  }

  std::string emit(KfOutputKind kind = KfOutputArtifact) const {
    return std::string(Bytes(kfProgramEmit, get(), kind).view());
  }
  std::string emitChosen(KfOutputKind kind, const Tensors &arguments,
                         const Tensors &results) const {
    return std::string(Bytes(kfProgramEmitChosen, get(), kind, arguments.data(), arguments.size(),
                             results.data(), results.size())
                           .view());
  }
  void save(const std::string &path, KfOutputKind kind = KfOutputArtifact) const {
    call(kfProgramSave, get(), kind, path.c_str());
  }

  /// Each with its type and shape. Its data and device are for the caller to set.
  std::vector<Tensor> inferResults(const Tensors &arguments) const {
    std::vector<Tensor> results(kfProgramGetResultCount(get()));
    for (size_t i = 0; i < results.size(); ++i) {
      results[i].dtype = kfProgramGetResult(get(), i)->dtype;
      results[i].shape.resize(static_cast<size_t>(kfProgramGetResult(get(), i)->rank));
    }
    Tensors views(results.begin(), results.end());
    call(kfProgramInferResults, get(), arguments.data(), arguments.size(), views.data(),
         views.size());
    return results;
  }

private:
  template <typename Function, typename... Arguments>
  explicit Program(Function function, Arguments... arguments) {
    create(function, arguments...);
  }
};

class Executable : public Handle<KfExecutable, kfExecutableDestroy> {
public:
  Executable(const Program &program, const Device &device) {
    create(kfExecutableCreate, program.get(), device.get());
  }
  void launch(const Tensors &arguments, const Tensors &results,
              const KfLaunchOptions &options = defaults<KfLaunchOptions>()) const {
    call(kfExecutableLaunch, get(), arguments.data(), arguments.size(), results.data(),
         results.size(), &options);
  }
};

class Binding : public Handle<KfBinding, kfBindingDestroy> {
public:
  Binding(const Executable &executable, const Tensors &arguments, const Tensors &results) {
    create(kfBindingCreate, executable.get(), arguments.data(), arguments.size(), results.data(),
           results.size());
  }
  void update(const Tensors &arguments, const Tensors &results) {
    call(kfBindingUpdate, get(), arguments.data(), arguments.size(), results.data(),
         results.size());
  }
  void setTemporaries(const KfTemporaries &temporaries) {
    call(kfBindingSetTemporaries, get(), &temporaries);
  }
  void launch(KfStream stream = nullptr) { call(kfBindingLaunch, get(), stream); }

  size_t getTemporaryBytes() const { return kfBindingGetTemporaryBytes(get()); }
  size_t getScratchBytes() const { return kfBindingGetScratchBytes(get()); }
  /// They last until the binding is updated.
  std::vector<KfLaunch> getLaunches() {
    std::vector<KfLaunch> launches(kfBindingGetLaunchCount(get()));
    for (size_t i = 0; i < launches.size(); ++i)
      launches[i] = *kfBindingGetLaunch(get(), i);
    return launches;
  }
};

} // namespace kf
