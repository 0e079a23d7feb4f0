// The search's data in device memory.
#pragma once

#include <cstdint>

#include "nn/gpu/kernel.h"
#include "speech/kaldi/search/frame_search.h"
#include "speech/kaldi/search/static_graph.h"

namespace parley::speech::gpu {

using nn::gpu::Word64;

inline constexpr int kBlockThreads = 512;  // of the block that searches one stream
inline constexpr uint32_t kEpsilonBit = uint32_t{1} << 31;
inline constexpr uint32_t kLinkWords = sizeof(Link) / sizeof(uint32_t);
inline constexpr uint32_t kSideLinkWords = sizeof(SideLink) / sizeof(uint32_t);

inline constexpr uint32_t kMarkWords = 2;  // the pruning's scratch for each node

// Kernels read and write these as words, since a GPU cannot load their unaligned fields.
static_assert(StaticGraph::kHeadSize == 3 && StaticGraph::kArcSize == 5);
static_assert(kLinkWords == 5 && kSideLinkWords == 7);

// A StaticGraph's blocks. A state is the index of its block, with kEpsilonBit for kHasEpsilons, and
// an arc is the index of its first word.
struct GraphView {
  PARLEY_KERNEL const uint32_t* Head(uint32_t state) const {
    return words + (state & ~kEpsilonBit);
  }
  PARLEY_KERNEL uint32_t EmittingCount(uint32_t state) const { return Head(state)[0]; }
  PARLEY_KERNEL uint32_t EpsilonCount(uint32_t state) const {
    return (state & kEpsilonBit) == 0 ? 0 : Head(state)[1];
  }
  PARLEY_KERNEL uint32_t Emitting(uint32_t state, uint32_t n) const {
    return (state & ~kEpsilonBit) + 3 + 5 * n;
  }
  PARLEY_KERNEL uint32_t Epsilon(uint32_t state, uint32_t n) const {
    return Emitting(state, EmittingCount(state) + n);
  }

  PARLEY_KERNEL uint32_t Next(uint32_t arc) const {
    return words[arc] | (words[arc + 1] & kEpsilonBit);
  }
  PARLEY_KERNEL uint32_t Pdf(uint32_t arc) const {
    return words[arc + 2] & ((1 << ArcLabels::kPdfBits) - 1);
  }
  PARLEY_KERNEL float Cost(uint32_t arc) const { return nn::gpu::FromBits(words[arc + 4]); }

  PARLEY_KERNEL void WriteLink(uint32_t from, uint32_t arc, float acoustic_cost,
                               uint32_t* to) const {
    to[0] = from;
    for (int i = 1; i < 4; ++i) to[i] = words[arc + 1 + i];  // the labels and the cost
    to[4] = nn::gpu::BitsOf(acoustic_cost);
  }

  const uint32_t* words;
};

// An entry of a Frontier.
struct ActiveToken {
  uint32_t state;
  float cost;
  uint32_t node;
};

// An arc that may give a token its cost.
struct Candidate {
  uint32_t arc;
  uint32_t from;  // in the frontier if the arc emits, else in the table
  float cost;
};

// An entry of the hash table of a frame's tokens. An empty one has all bits set.
struct Token {
  Word64 best;  // the cost and the arc of the best candidate, packed so that the least is the best
  uint32_t state;
  uint32_t node;  // until it is numbered, whether it waits for its epsilon arcs to be followed
};

// A stream's part of a launch.
struct Task {
  const float* scores;
  int frames;
  uint32_t first_active;  // in Batch::frontiers
  uint32_t active;
  uint32_t first_node;
  float beam;
};

struct Outcome {
  double gain;  // of Frontier::best_cost
  int frames;   // fewer than the task's if no path went on, or if Batch::links was full
  int narrowed_frames;
  uint32_t first_active;  // in Batch::new_frontiers
  uint32_t active;
  float beam;
  bool alive;
};

// Where a frame's nodes, then its side links, and until it is pruned its marks lie.
struct Layer {
  PARLEY_KERNEL Word64 link_words() const {
    return Word64{nodes} * kLinkWords + Word64{side_links} * kSideLinkWords;
  }

  uint32_t first_word;
  uint32_t nodes;
  uint32_t side_links;
};

struct Totals {
  Word64 link_words;  // asked for, which may be more than link_room
  uint32_t kept_words;
  uint32_t active;
};

struct Batch {
  // Threads that find the table not yet full may all add a token.
  PARLEY_KERNEL uint32_t token_room() const { return max_tokens + kBlockThreads; }

  GraphView graph;
  SearchOptions options;
  uint32_t max_tokens;
  uint32_t max_candidates;
  uint32_t table_size;  // a power of two
  int width;            // of a row of scores
  int max_frames;

  const Task* tasks;
  const ActiveToken* frontiers;

  Outcome* outcomes;
  Layer* layers;  // max_frames for each task
  Totals* totals;
  ActiveToken* new_frontiers;
  uint32_t* links;
  uint32_t* kept_links;  // what the pruning leaves of them
  uint32_t link_room;    // of each

  // Scratch memory, with a part for each task.
  Token* tables;          // table_size, all empty between launches
  Candidate* candidates;  // max_candidates
  ActiveToken* active;    // token_room
  uint32_t* numbers;      // kLists lists of token_room
  static constexpr int kLists = 4;
};

// Searches the frames of tasks 0 to count - 1.
void LaunchSearch(nn::gpu::Stream& stream, const Batch& batch, int count);
// Drops the links of those frames that lead to no token within the lattice beam, which are most, so
// that the host need not fetch them. The layers and the new frontiers then refer to kept_links.
void LaunchPruning(nn::gpu::Stream& stream, const Batch& batch, int count);

}  // namespace parley::speech::gpu
