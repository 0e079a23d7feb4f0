// The most that this x86-64 machine can read, and multiply in int8. Prints one line of JSON.
//
//   machine_limits THREADS BYTES
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

namespace {

using Line = uint64_t __attribute__((vector_size(64)));

constexpr int kPasses = 9;
constexpr int kLinesPerStep = 2;
constexpr int kChains = 12;  // enough independent sums to hide the instruction's latency
constexpr int kSteps = 3'000'000;

// The median time in which all threads do their work once.
double MedianSeconds(int threads, const std::function<void(int thread)>& work) {
  std::vector<std::chrono::steady_clock::time_point> marks;
  marks.reserve(kPasses + 1);
  std::barrier barrier(threads,
                       [&]() noexcept { marks.push_back(std::chrono::steady_clock::now()); });
  std::vector<std::jthread> team;
  team.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      for (int pass = 0; pass <= kPasses; ++pass) {  // the first is a warm-up
        work(thread);
        barrier.arrive_and_wait();
      }
    });
  }
  team.clear();
  std::vector<double> seconds(kPasses);
  for (int pass = 0; pass < kPasses; ++pass) {
    seconds[pass] = std::chrono::duration<double>(marks[pass + 1] - marks[pass]).count();
  }
  std::ranges::sort(seconds);
  return seconds[kPasses / 2];
}

// Reads `streams` runs of `length` lines side by side, and prefetches `ahead` lines early, if any.
__attribute__((target_clones("avx512f", "avx2", "default"))) uint64_t Read(const Line* lines,
                                                                           size_t length,
                                                                           int streams, int ahead) {
  Line sum = {};
  for (size_t at = 0; at < length; at += kLinesPerStep) {
    for (int stream = 0; stream < streams; ++stream) {
      const Line* step = lines + stream * length + at;
      if (ahead > 0) {
        __builtin_prefetch(step + ahead);
        __builtin_prefetch(step + ahead + 1);
      }
      sum ^= step[0] ^ step[1];
    }
  }
  return sum[0] ^ sum[1] ^ sum[2] ^ sum[3] ^ sum[4] ^ sum[5] ^ sum[6] ^ sum[7];
}

struct Bandwidth {
  double bytes_per_second = 0;
  int streams = 0;
  int ahead = 0;
};

Bandwidth BestBandwidth(int threads, const Line* lines, size_t count) {
  Bandwidth best;
  std::atomic<uint64_t> sink = 0;
  for (const int streams : {1, 2, 4, 8, 16}) {
    for (const int ahead : {0, 16, 64}) {
      const size_t length = count / threads / streams / kLinesPerStep * kLinesPerStep;
      const double seconds = MedianSeconds(threads, [&](int thread) {
        sink += Read(lines + length * streams * thread, length, streams, ahead);
      });
      const double rate = length * streams * threads * sizeof(Line) / seconds;
      if (rate > best.bytes_per_second) best = {rate, streams, ahead};
    }
  }
  return best;
}

// In assembly, so that the compiler can neither drop nor merge the instructions.
#define PARLEY_REPEAT(instructions)                                                            \
  for (int step = 0; step < kSteps; ++step) {                                                  \
    asm volatile(".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr" ::              \
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                       "xmm9", "xmm10", "xmm11", "xmm13");                                     \
  }                                                                                            \
  asm volatile("vzeroupper")

void Avx512Vnni(int) { PARLEY_REPEAT("vpdpbusd %%zmm14, %%zmm15, %%zmm\\sum"); }
void AvxVnni(int) { PARLEY_REPEAT("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\sum"); }
void Avx2(int) {
  PARLEY_REPEAT(
      "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\n"
      "vpmaddwd %%ymm12, %%ymm13, %%ymm13\n"
      "vpaddd %%ymm13, %%ymm\\sum, %%ymm\\sum");
}

struct Arithmetic {
  const char* name;
  int bytes;  // of a vector
  void (*run)(int);
};

Arithmetic BestArithmetic() {
  if (__builtin_cpu_supports("avx512vnni")) return {"AVX-512 VNNI", 64, Avx512Vnni};
  if (__builtin_cpu_supports("avxvnni")) return {"AVX-VNNI", 32, AvxVnni};
  return {"AVX2", 32, Avx2};
}

int Fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 3 ? std::strtol(argv[1], nullptr, 10) : 0;
  const int64_t bytes = argc == 3 ? std::strtoll(argv[2], nullptr, 10) : 0;
  if (threads < 1 || bytes < 1) return Fail("usage: machine_limits THREADS BYTES");
  if (!__builtin_cpu_supports("avx2")) return Fail("this processor lacks AVX2");

  const size_t mapped = bytes + (1 << 16);  // with room for the prefetches
  void* memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return Fail("there is not enough memory");
  madvise(memory, mapped, MADV_HUGEPAGE);
  std::memset(memory, 1, mapped);
  const Bandwidth read = BestBandwidth(threads, static_cast<Line*>(memory), bytes / sizeof(Line));

  const Arithmetic arithmetic = BestArithmetic();
  const double operations = 2.0 * arithmetic.bytes * kChains * kSteps * threads;
  std::printf(R"({"bytes_per_second": %.0f, "streams": %d, "prefetch_bytes": %zu, )"
              R"("operations_per_second": %.0f, "instructions": "%s"})"
              "\n",
              read.bytes_per_second, read.streams, read.ahead * sizeof(Line),
              operations / MedianSeconds(threads, arithmetic.run), arithmetic.name);
}
