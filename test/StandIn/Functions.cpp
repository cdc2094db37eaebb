// The driver's functions, with the rules that the real one has.

#include "State.h"

#include "Runtime/Cuda/Driver.h"

#include <cstring>
#include <elf.h>

namespace kernelfuse::standin {
namespace {

State &state() { return getState(); }
CUcontext current() { return static_cast<CUcontext>(getCurrent()); }
CUstream resolve(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY ? current()->legacy.get() : stream;
}

template <typename T, typename Value>
CUresult give(T *to, Value value) {
  *to = std::move(value);
  return CUDA_SUCCESS;
}

std::shared_ptr<Work> enqueue(CUstream stream, std::function<void()> action,
                              std::shared_ptr<Work> also = nullptr) {
  return stream->last =
             std::make_shared<Work>(Work{{stream->last, std::move(also)}, std::move(action)});
}

CUresult enqueueTransfer(CUstream stream, CUdeviceptr address, std::function<void()> action) {
  if (resolve(stream)->capture)
    return state().violate("a capture gets a node that is no kernel");
  auto buffer = std::prev(state().handles.upper_bound(reinterpret_cast<void *>(address)));
  enqueue(
      resolve(stream), [alive = std::weak_ptr(buffer->second.object), action = std::move(action)] {
        alive.expired() ? void(state().violate("memory is written after it was freed")) : action();
      });
  return CUDA_SUCCESS;
}

CUresult await(const std::shared_ptr<Work> &work) {
  finish(work);
  return state().hasFaulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

KernelNode toNode(CUfunction function, unsigned grid, unsigned threads, void **parameters) {
  if (grid == 0 || threads != function->description->threads || function->context != current())
    state().violate("a launch has no blocks, the wrong threads, or another context's kernel");
  Launch launch{function->kernel, function->description, grid};
  for (const format::Parameter &parameter : function->description->parameters)
    std::memcpy(&launch.values.emplace_back(), *parameters++, parameter.size());
  return {function->module, launch};
}

KernelNode toNode(const CUDA_KERNEL_NODE_PARAMS &node) {
  return toNode(node.func, node.gridDimX, node.blockDimX, node.kernelParams);
}

/// Each has the signature of the version that the runtime asks for.
struct Functions {
  static CUresult cuInit(unsigned) {
    return state().setup.capabilities.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
  }
  static CUresult cuGetErrorName(CUresult result, const char **name) {
    return give(name, result == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR");
  }
  static CUresult cuGetErrorString(CUresult, const char **text) {
    return give(text, "the stand-in says no");
  }

  static CUresult cuDeviceGetCount(int *count) {
    return give(count, static_cast<int>(state().setup.capabilities.size()));
  }
  // A handle is not its ordinal.
  static CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return ordinal < std::ssize(state().setup.capabilities) ? give(device, ordinal + 100)
                                                            : CUDA_ERROR_INVALID_DEVICE;
  }
  static CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    int capability = state().setup.capabilities.at(device - 100);
    return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10
                                                                                 : capability % 10);
  }
  static CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ++state().primaries[device - 100].second;
    return give(context, state().getPrimary(device - 100));
  }
  static CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return state().primaries[device - 100].second-- > 0
               ? CUDA_SUCCESS
               : state().violate("a context is released twice");
  }
  static CUresult cuCtxGetCurrent(CUcontext *context) { return give(context, current()); }
  static CUresult cuCtxGetDevice(CUdevice *device) {
    return give(device, current()->ordinal + 100);
  }
  static CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    return give(id, context->id);
  }
  static CUresult cuCtxPushCurrent(CUcontext context) {
    return give(&getThread().contexts.emplace_back(), context);
  }
  static CUresult cuCtxPopCurrent(CUcontext *context) {
    *context = current();
    getThread().contexts.pop_back();
    return CUDA_SUCCESS;
  }
  static CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return give(mode, std::exchange(getThread().mode, *mode));
  }

  static CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    auto size = static_cast<int64_t>(bytes);
    if (size > state().setup.memoryBytes - state().usedBytes)
      return CUDA_ERROR_OUT_OF_MEMORY;
    state().usedBytes += size;
    Memory memory = *state().simulator->allocate(bytes);
    Memory counted(memory.get(), [memory, size](void *) mutable {
      state().usedBytes -= size;
      memory.reset();
    });
    return give(address, reinterpret_cast<CUdeviceptr>(state().add("memory", counted)));
  }
  static CUresult cuMemFree(CUdeviceptr address) {
    return state().remove(reinterpret_cast<void *>(address));
  }
  static CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
    return give(address, state().add("pinned memory", *state().simulator->allocate(bytes)));
  }
  static CUresult cuMemFreeHost(void *address) { return state().remove(address); }
  static CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                                  CUstream stream) {
    return enqueueTransfer(stream, to,
                           [=] { std::memset(reinterpret_cast<void *>(to), value, bytes); });
  }
  static CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                                    CUstream stream) {
    // A copy from pageable memory may wait for the stream's earlier work.
    auto after = state().handles.upper_bound(from);
    bool isPinned = after != state().handles.begin() &&
                    std::string_view(std::prev(after)->second.kind) == "pinned memory";
    if (!isPinned && resolve(stream)->last && !resolve(stream)->last->after.empty() &&
        resolve(stream)->isBlocking)
      return state().violate("pageable memory is copied behind other work");
    // Nothing promises that even pageable memory is read before the call returns.
    return enqueueTransfer(stream, to,
                           [=] { std::memcpy(reinterpret_cast<void *>(to), from, bytes); });
  }
  static CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    // Into pageable memory, it has finished when it returns.
    CUresult result = enqueueTransfer(
        stream, from, [=] { std::memcpy(to, reinterpret_cast<void *>(from), bytes); });
    return result == CUDA_SUCCESS ? await(resolve(stream)->last) : result;
  }

  static CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    int gpu = state().setup.capabilities.at(current()->ordinal), target = 0;
    const char *text = static_cast<const char *>(image);
    bool isCubin = std::strncmp(text, ELFMAG, SELFMAG) == 0;
    if (isCubin) {
      const auto *header = static_cast<const Elf64_Ehdr *>(image);
      bool isFromCuda13 = header->e_ident[EI_ABIVERSION] >= 8;
      target = static_cast<int>(header->e_flags >> (isFromCuda13 ? 8 : 0) & 0xff);
      if (state().setup.version < 13000)
        return state().setup.version < 12040 ? CUDA_ERROR_INVALID_SOURCE : CUDA_ERROR_INVALID_IMAGE;
    } else {
      target = std::stoi(std::strstr(text, ".target sm_") + std::strlen(".target sm_"));
    }
    if (target > gpu || (isCubin && target / 10 != gpu / 10))
      return CUDA_ERROR_NO_BINARY_FOR_GPU;
    state().loads.push_back(concatenate(isCubin ? "cubin" : "ptx", " sm_", target));
    return give(module, state().add("module", std::make_shared<CUmod_st>()));
  }
  static CUresult cuModuleUnload(CUmodule module) { return state().remove(module); }
  static CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!state().kernels.contains(name))
      return CUDA_ERROR_NOT_FOUND;
    auto [owner, index] = state().kernels[name];
    module->function = std::make_unique<CUfunc_st>(CUfunc_st{
        module, current(), *owner->getKernel(index), owner, owner->getPlan().kernels[index].get()});
    return give(function, module->function.get());
  }
  static CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                               const CUlaunchConfig *config) {
    unsigned blocks = function->description->cluster_blocks;
    if (config->gridDimX % blocks != 0 || config->blockDimX != function->description->threads)
      return state().violate("the occupancy of another launch is asked for");
    return give(clusters, static_cast<int>(state().setup.clusterBlocks / blocks));
  }
  static CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned, unsigned,
                                 unsigned threads, unsigned, unsigned, unsigned, CUstream stream,
                                 void **parameters, void **) {
    std::optional<Capture> &capture = resolve(stream)->capture;
    if (!capture) {
      CUgraph_st alone{{toNode(function, grid, threads, parameters)}};
      enqueue(resolve(stream), [alone] { run(alone); });
      return CUDA_SUCCESS;
    }
    KernelNode &node =
        capture->graph->nodes.emplace_back(toNode(function, grid, threads, parameters));
    node.launch.after.assign(capture->frontier.begin(), capture->frontier.end());
    capture->frontier = {capture->graph->nodes.size() - 1};
    return CUDA_SUCCESS;
  }

  static CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return give(stream, state().add("stream", std::make_shared<CUstream_st>(CUstream_st{
                                                  current(), flags == CU_STREAM_DEFAULT})));
  }
  static CUresult cuStreamDestroy(CUstream stream) { return state().remove(stream); }
  static CUresult cuStreamSynchronize(CUstream stream) {
    return resolve(stream)->capture ? state().violate("a capturing stream is waited for")
                                    : await(resolve(stream)->last);
  }
  static CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    return give(id, resolve(stream)->id);
  }
  static CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    std::optional<Capture> &capture = resolve(stream)->capture;
    if (capture.has_value() != event->frontier.has_value())
      return state().violate("an event crosses the bounds of a capture");
    if (capture)
      capture->frontier.insert(event->frontier->begin(), event->frontier->end());
    else
      enqueue(resolve(stream), nullptr, event->work);
    return CUDA_SUCCESS;
  }
  static CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    if (resolve(stream)->context != current())
      return state().violate("a stream is used in another context", CUDA_ERROR_INVALID_CONTEXT);
    if (resolve(stream) == resolve(nullptr) &&
        std::ranges::any_of(state().capturing, &CUstream_st::isBlocking))
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return give(status, resolve(stream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                 : CU_STREAM_CAPTURE_STATUS_NONE);
  }
  static CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status,
                                         cuuint64_t *, CUgraph *graph, const CUgraphNode **edges,
                                         size_t *count) {
    if (edges || count)
      return state().violate("edges are asked for without their data", CUDA_ERROR_LOSSY_QUERY);
    *graph = resolve(stream)->capture->graph.get();
    return give(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  }
  static CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *, size_t count,
                                                    unsigned flags) {
    resolve(stream)->capture->frontier.clear();
    return count == 0 && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES
               ? CUDA_SUCCESS
               : state().violate("the stand-in only clears dependencies");
  }

  static CUresult cuEventCreate(CUevent *event, unsigned) {
    return give(event, state().add("event", std::make_shared<CUevent_st>()));
  }
  static CUresult cuEventDestroy(CUevent event) { return state().remove(event); }
  static CUresult cuEventRecord(CUevent event, CUstream stream) {
    const std::optional<Capture> &capture = resolve(stream)->capture;
    return give(event, capture ? CUevent_st{nullptr, capture->frontier}
                               : CUevent_st{resolve(stream)->last});
  }
  static CUresult cuEventQuery(CUevent event) {
    return event->work && !event->work->after.empty() ? CUDA_ERROR_NOT_READY : await(nullptr);
  }
  static CUresult cuEventSynchronize(CUevent event) { return await(event->work); }

  static CUresult cuGraphCreate(CUgraph *graph, unsigned) {
    return give(graph, state().add("graph", std::make_shared<CUgraph_st>()));
  }
  static CUresult cuGraphDestroy(CUgraph graph) { return state().remove(graph); }
  // A node's handle is its number, from 1.
  static CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                       size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
    Launch &launch = graph->nodes.emplace_back(toNode(*parameters)).launch;
    for (CUgraphNode earlier : std::span(after, count))
      launch.after.push_back(reinterpret_cast<uintptr_t>(earlier) - 1);
    if (std::set(after, after + count).size() != count)
      return state().violate("an edge is given twice");
    return give(node, reinterpret_cast<CUgraphNode>(graph->nodes.size()));
  }
  static CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                              unsigned long long) {
    return give(instance, state().add("instance", std::make_shared<CUgraphExec_st>(
                                                      CUgraphExec_st{graph, *graph})));
  }
  static CUresult cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                                 const CUDA_KERNEL_NODE_PARAMS *parameters) {
    if (!state().handles.contains(instance->source))
      return state().violate("a node is updated after its graph was destroyed");
    KernelNode &old = instance->graph.nodes.at(reinterpret_cast<uintptr_t>(node) - 1),
               fresh = toNode(*parameters);
    fresh.launch.after = old.launch.after;
    return give(&old, fresh);
  }
  static CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
    if (resolve(stream)->capture)
      return state().violate("a graph is launched into a capture",
                             CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return give(
        &instance->last,
        enqueue(resolve(stream), [graph = instance->graph] { run(graph); }, instance->last));
  }
  static CUresult cuGraphExecDestroy(CUgraphExec instance) { return state().remove(instance); }

  static CUresult cuUserObjectCreate(CUuserObject *object, void *payload, CUhostFn destroy,
                                     unsigned, unsigned) {
    std::shared_ptr<void> owned(payload, [destroy](void *dropped) {
      getThread().isInCallback = true;
      destroy(dropped);
      getThread().isInCallback = false;
    });
    return give(object, state().add("user object",
                                    std::make_shared<CUuserObject_st>(CUuserObject_st{owned})));
  }
  static CUresult cuUserObjectRelease(CUuserObject object, unsigned) {
    return state().remove(object);
  }
  static CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned,
                                          unsigned flags) {
    graph->objects.push_back(object->payload);
    return flags == CU_GRAPH_USER_OBJECT_MOVE ? state().remove(object) : CUDA_SUCCESS;
  }
};

bool hasAny(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return name.find(part) != name.npos; });
}

bool isFallible(std::string_view name) {
  return !hasAny(name, {"Destroy", "Release", "Free", "Unload", "Pop", "GetError", "Occupancy"});
}

/// The rules that hold for whole classes of functions. Gives what the call fails with, if it does.
CUresult admit(const char *name) {
  State &all = state();
  Thread &thread = getThread();
  ++all.calls[name];
  if (thread.isInCallback)
    all.violate(concatenate(name, " is called by the destructor of a user object"));
  if (!current() && !hasAny(name, {"Init", "GetError", "cuDevice", "GetCurrent", "GetId", "Push"}))
    return all.violate(concatenate(name, " is called with no context"), CUDA_ERROR_INVALID_CONTEXT);
  for (CUstream stream : all.capturing) {
    bool isOwn = stream->capture->thread == std::this_thread::get_id();
    bool isStrict =
        isOwn ? stream->capture->mode != Mode::Relaxed : stream->capture->mode == Mode::Global;
    if (hasAny(name, {"Free", "Unload"}) ||
        (isStrict && thread.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
         hasAny(name, {"Alloc", "Load", "Synchronize", "Query"})))
      all.violate(concatenate(name, " is called during a capture"));
  }
  bool restoresMode = hasAny(name, {"Exchange"}) && thread.mode == CU_STREAM_CAPTURE_MODE_RELAXED;
  if (!isFallible(name) || restoresMode || all.callCount++ != all.setup.failingCall)
    return CUDA_SUCCESS;
  all.failedCall = name;
  return all.callCount % 2 ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY;
}

struct Entry {
  int version;
  void *address;
};

const std::map<std::string, Entry> &getEntries() {
#define KERNELFUSE_ENTRY(name, version)                                                            \
  {#name, {version, reinterpret_cast<void *>(PFN_##name##_v##version{[](auto... arguments) {       \
             std::scoped_lock lock(state().lock);                                                  \
             CUresult refusal = admit(#name);                                                      \
             return refusal != CUDA_SUCCESS ? refusal : Functions::name(arguments...);             \
           }})}},
  static const std::map<std::string, Entry> entries{KERNELFUSE_DRIVER_FUNCTIONS(KERNELFUSE_ENTRY)};
  return entries;
}

} // namespace

std::vector<std::string> getFallibleCalls() {
  std::vector<std::string> names;
  for (const auto &[name, entry] : getEntries())
    if (isFallible(name))
      names.push_back(name);
  return names;
}

} // namespace kernelfuse::standin

using namespace kernelfuse::standin;

CUresult cuDriverGetVersion(int *version) {
  std::scoped_lock lock(state().lock);
  return state().setup.version > 0 ? give(version, state().setup.version) : CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t,
                          CUdriverProcAddressQueryResult *) {
  const Entry &entry = getEntries().at(name);
  return version == entry.version ? give(address, entry.address) : CUDA_ERROR_NOT_FOUND;
}
