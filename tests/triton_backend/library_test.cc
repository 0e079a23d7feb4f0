// libtriton_kaldi.so itself, with the real engine and its threads.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/files.h"
#include "support/status.h"
#include "support/temp_dir.h"
#include "triton_backend/dispatcher.h"
#include "triton_backend/host.h"

namespace parley::triton {
namespace {

namespace fs = std::filesystem;

template <typename Function>
void Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw std::runtime_error(std::string(name) + " is missing");
}

EntryPoints EntryPointsOf(void* library) {
  EntryPoints found{};
  Find(library, "TRITONBACKEND_Initialize", found.initialize);
  Find(library, "TRITONBACKEND_Finalize", found.finalize);
  Find(library, "TRITONBACKEND_ModelInitialize", found.model_initialize);
  Find(library, "TRITONBACKEND_ModelFinalize", found.model_finalize);
  Find(library, "TRITONBACKEND_ModelInstanceInitialize", found.instance_initialize);
  Find(library, "TRITONBACKEND_ModelInstanceFinalize", found.instance_finalize);
  Find(library, "TRITONBACKEND_ModelInstanceExecute", found.execute);
  return found;
}

Request Recording() {
  serving::Tensor audio{.name = "AUDIO", .type = serving::DataType::kBytes, .shape = {1, 1}};
  serving::AppendBytesElement(test::Must(ReadFile("examples/sample.flac", 1 << 20)), audio.data);
  return {.inputs = {{.tensor = std::move(audio)}}};
}

class Library : public testing::Test {
 protected:
  static void SetUpTestSuite() { cache.emplace(); }
  static void TearDownTestSuite() { cache.reset(); }

  void Load(int instances) {
    const char* model = std::getenv("PARLEY_TEST_MODEL");
    if (model == nullptr) throw std::runtime_error("PARLEY_TEST_MODEL is not set; use ./dev test");
    setenv("PARLEY_CACHE", cache->path().c_str(), 1);
    const fs::path path = fs::read_symlink("/proc/self/exe").parent_path() / PARLEY_TRITON_PLUGIN;
    library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw std::runtime_error(dlerror());
    host.emplace(EntryPointsOf(library));
    host->model.folder = model;
    host->backend.config.json = R"({"cmdline": {"threads": "2"}})";
    EXPECT_EQ(host->Load("{}", instances), absl::OkStatus());
  }

  // As Triton does, while the plug-in's threads are still there.
  void TearDown() override {
    host.reset();
    if (library != nullptr) dlclose(library);
  }

  static inline std::optional<test::TempDir> cache;
  void* library = nullptr;
  std::optional<Host> host;
};

TEST_F(Library, TranscribesAndFinishesItsWorkBeforeItIsUnloaded) {
  const std::string words(
      absl::StripAsciiWhitespace(test::Must(ReadFile("examples/sample.txt", 1 << 20))));
  Load(2);
  const Request& first = *host->Execute({Recording()})[0];
  host->WaitForRelease(first);
  EXPECT_EQ(LastText(first), words);

  const auto running = host->Execute({Recording(), Recording(), Recording()}, 1);
  host->Unload();
  for (const Request* request : running) EXPECT_EQ(LastText(*request), words);
  EXPECT_THAT(host->instances[1].batches, testing::ElementsAre(3));
}

TEST_F(Library, MakesTritonWaitWhileTooManyRequestsDo) {
  Load(1);
  std::vector<Request> chunks(Dispatcher::kMaxWaiting + 200, Chunk(1U, 0, std::vector<float>(80)));
  chunks.front().flags = kSequenceStart;
  const auto sent = host->Execute(std::move(chunks));
  {
    const std::lock_guard lock(host->mutex);
    EXPECT_TRUE(sent[199]->released);
  }
  host->Unload();
  for (const Request* request : sent) ASSERT_EQ(request->success, true);
}

}  // namespace
}  // namespace parley::triton
