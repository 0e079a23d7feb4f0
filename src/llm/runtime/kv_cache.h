// The index of the paged KV cache: a prefix tree of pages for each owner. Sequences with a common
// prefix share its pages, whoever computed them.
//
// No sequence owns a page. Each round claims the pages that its batch needs, and any others can be
// evicted, least recently used first. A page is extended in place, and copied where a sequence
// diverges from it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "llm/runtime/runtime.h"

namespace parley::llm {

struct PageCopy {
  int from = 0;
  int to = 0;
};

// Not thread-safe.
class KvCache {
  struct Page;

 public:
  // A token's id or, for an inserted embedding, a negative number.
  using Key = int64_t;
  using Tokens = std::span<const Key>;

  // The longest prefix of a sequence that is cached, or that this round will compute.
  struct Match {
    std::vector<Page*> pages;
    int tokens = 0;
  };

  explicit KvCache(int pages) : capacity_(pages), usable_(pages) {}

  int capacity() const { return capacity_; }
  // The pages that this round may claim.
  int usable() const { return usable_; }
  int cached_tokens() const { return cached_tokens_; }

  // Releases all claims. What the last round added now counts as computed. A page takes memory from
  // its first use on, and this round may begin to use only `growth` more.
  void NextRound(size_t growth = SIZE_MAX) {
    ++round_;
    usable_ = static_cast<int>(lru_.size() + std::min(growth, capacity_ - lru_.size()));
  }
  // Lets this round claim that many pages despite `growth`, within the capacity.
  void Require(int pages) { usable_ = std::clamp(pages, usable_, capacity_); }

  Match Find(const std::string& owner, Tokens tokens);
  // An upper bound on the pages that this round must claim to extend the match to `length`.
  int PagesToClaim(const Match& match, int length) const;
  // Keeps the match's pages for this round. Tokens from `committed` on are draft tokens.
  void Claim(const Match& match, int committed);

  // Extends a claimed match to cover `tokens`, which the round must then compute. It stops early if
  // no page is free, or if it would have to copy what is not yet computed.
  void Extend(const std::string& owner, Tokens tokens, int committed, Match& match,
              std::vector<PageCopy>& copies);

  static std::vector<int32_t> IndicesOf(const Match& match);

 private:
  struct ByTokens {
    using is_transparent = void;
    static Tokens Of(Tokens tokens) { return tokens; }
    static Tokens Of(const Page* page);
    template <typename A, typename B>
    bool operator()(const A& a, const B& b) const {
      return std::ranges::lexicographical_compare(Of(a), Of(b));
    }
  };
  using Children = std::multiset<Page*, ByTokens>;
  using Roots = std::map<std::string, Children>;

  struct Page {
    int index = 0;
    std::vector<Key> tokens;
    int committed = 0;  // later tokens are drafts, and may be overwritten
    Children children;
    Children* siblings = nullptr;
    Children::iterator sibling_entry;     // its entry in *siblings
    std::optional<Roots::iterator> root;  // set for a sequence's first page
    std::list<Page>::iterator lru_entry;  // its entry in lru_
    uint64_t round = 0;                   // of its latest claim, to which the next two belong
    int claimed = 0;
    int computed = 0;
  };

  Page* Allocate(const std::string& owner, Page* parent);
  void Rewrite(Page& page, Tokens tokens);

  const int capacity_;
  int usable_;
  Roots roots_;
  std::list<Page> lru_;  // oldest first, and each page before its parent
  uint64_t round_ = 0;
  int cached_tokens_ = 0;
};

}  // namespace parley::llm
