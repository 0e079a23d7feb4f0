#include "llm/runtime/slice_planner.h"

#include <algorithm>

namespace parley::llm {
namespace {

constexpr int kRowsOfOldest = Batch::kMaxRows / 4;
constexpr int kOutputsOfOldest = Batch::kMaxOutputs / 4;

struct Candidate {
  std::list<WaitingJob>::iterator job;
  int arrival = 0;
  int rows = 0;  // that it has left
};

int FirmTokens(const WaitingJob& waiting) { return waiting.length() - waiting.job.tentative; }

std::vector<Candidate> Admit(std::list<WaitingJob>& jobs, PageCache& cache) {
  std::vector<Candidate> admitted;
  for (auto job = jobs.begin(); job != jobs.end(); ++job) {
    admitted.push_back({job, static_cast<int>(admitted.size())});
  }
  std::ranges::stable_sort(admitted, {}, [](const Candidate& c) {
    return std::pair(c.job->job.ticket, c.job->job.rank);
  });
  int claimed = 0;
  for (auto candidate = admitted.begin(); candidate != admitted.end(); ++candidate) {
    const WaitingJob& waiting = *candidate->job;
    const PageCache::Match match = cache.Find(waiting.job.owner, waiting.keys);
    claimed += cache.PagesToClaim(match, waiting.length());
    if (candidate == admitted.begin()) cache.Require(claimed);
    if (claimed > cache.usable()) return {admitted.begin(), candidate};
    cache.Claim(match, FirmTokens(waiting));
    candidate->rows = waiting.length() - std::min(match.tokens, waiting.next_output());
  }
  return admitted;
}

void AddRows(const Job& job, int begin, int end, Batch& batch) {
  const int first_row = static_cast<int>(batch.tokens.size());
  batch.tokens.insert(batch.tokens.end(), job.tokens.begin() + begin, job.tokens.begin() + end);
  if (!job.inserts) return;
  for (const Insert& insert : *job.inserts) {
    const int from = std::max(begin, insert.position);
    const int to = std::min(end, insert.position + insert.embeddings->rows);
    if (from >= to) continue;
    const std::span<const float> values = insert.embeddings->values;
    const size_t width = values.size() / insert.embeddings->rows;
    batch.given.push_back({first_row + from - begin,
                           values.subspan((from - insert.position) * width, (to - from) * width)});
  }
}

// The job is looked up again, since it can share what others have just added to this batch.
void AddShare(std::list<WaitingJob>::iterator job, int rows, int outputs, PageCache& cache,
              Slice& slice) {
  Batch& batch = slice.batch;
  const PageCache::Tokens keys = job->keys;
  PageCache::Match match = cache.Find(job->job.owner, keys);
  cache.Claim(match, FirmTokens(*job));
  const int cached = match.tokens;
  const int begin = std::min(cached, job->next_output());
  int end = std::min({job->length(), begin + rows, job->next_output() + outputs});
  cache.Extend(job->job.owner, keys.first(end), FirmTokens(*job), match, batch.copies);
  end = std::min(end, match.tokens);
  job->report.computed_tokens += match.tokens - cached;

  const Slice::Share& share =
      slice.shares.emplace_back(job, PageCache::IndicesOf(match),
                                std::max(0, end - job->next_output()), end == job->length());
  if (end == begin) return;
  const int first_row = static_cast<int>(batch.tokens.size());
  batch.segments.push_back({first_row, end - begin, begin, cached, share.pages});
  AddRows(job->job, begin, end, batch);
  for (int position = end - share.outputs; position < end; ++position) {
    batch.outputs.push_back(first_row + position - begin);
  }
}

}  // namespace

std::vector<PageCache::Key> CacheKeys(const Job& job) {
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  std::vector<PageCache::Key> keys(job.tokens.begin(), job.tokens.end());
  if (!job.inserts) return keys;
  for (const Insert& insert : *job.inserts) {
    for (int row = 0; row < insert.embeddings->rows; ++row) {
      keys[insert.position + row] = static_cast<PageCache::Key>((insert.identity + row) | kSignBit);
    }
  }
  return keys;
}

Slice PlanSlice(std::list<WaitingJob>& jobs, PageCache& cache, size_t growth) {
  cache.NextRound(growth);
  std::vector<Candidate> admitted = Admit(jobs, cache);
  const auto oldest = std::ranges::min(admitted, {}, &Candidate::arrival);
  std::ranges::sort(admitted, {}, [](const Candidate& c) { return std::pair(c.rows, c.arrival); });
  Slice slice;
  slice.shares.reserve(admitted.size());  // segments point into them
  int reserved_rows = std::min(oldest.rows, kRowsOfOldest);
  int reserved_outputs =
      std::min(oldest.job->job.outputs - oldest.job->delivered, kOutputsOfOldest);
  for (const Candidate& candidate : admitted) {
    if (candidate.job == oldest.job) reserved_rows = reserved_outputs = 0;
    const int rows = Batch::kMaxRows - reserved_rows - std::ssize(slice.batch.tokens);
    const int outputs = Batch::kMaxOutputs - reserved_outputs - std::ssize(slice.batch.outputs);
    candidate.job->report.crowded |= admitted.size() < jobs.size();
    if (rows > 0) AddShare(candidate.job, rows, outputs, cache, slice);
  }
  return slice;
}

}  // namespace parley::llm
