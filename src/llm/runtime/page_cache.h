// Which tokens the pages of the KV cache hold: a tree for each owner, in which a page follows the
// page before it. Sequences with the same start share its pages, whoever computed them.
//
// Nothing owns a page. A round claims those that its batch needs, and any others can be taken,
// least recently used first. A page is extended in place, and copied where a sequence departs from
// it.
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
class PageCache {
  struct Page;

 public:
  // A token's id or, for an inserted embedding, a negative number.
  using Key = int64_t;
  using Tokens = std::span<const Key>;

  // The longest start of a sequence that is cached, or that this round will compute.
  struct Match {
    std::vector<Page*> pages;
    int tokens = 0;
  };

  explicit PageCache(int pages) : capacity_(pages), usable_(pages) {}

  int capacity() const { return capacity_; }
  // The pages that this round may claim.
  int usable() const { return usable_; }
  int cached_tokens() const { return cached_tokens_; }

  // Frees all claims. What the last round added now counts as computed. A page takes memory from
  // its first use on, and this round may begin to use only `growth` more.
  void NextRound(size_t growth = SIZE_MAX) {
    ++round_;
    usable_ = static_cast<int>(by_age_.size() + std::min(growth, capacity_ - by_age_.size()));
  }
  // Lets this round claim that many, if the capacity does.
  void Require(int pages) { usable_ = std::clamp(pages, usable_, capacity_); }

  Match Find(const std::string& owner, Tokens tokens);
  // The most pages that claiming the match and extending it to `length` adds to this round's
  // claims.
  int PagesToClaim(const Match& match, int length) const;
  // Tokens from `firm` on are guesses.
  void Claim(const Match& match, int firm);

  // Adds tokens to a claimed match until it covers all of these, which the round must then compute.
  // It stops early if no page is free, or if it would have to copy what is not yet computed.
  void Extend(const std::string& owner, Tokens tokens, int firm, Match& match,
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
    int firm = 0;  // later tokens are only guesses
    Children children;
    Children* siblings = nullptr;
    Children::iterator place;             // among them
    std::optional<Roots::iterator> root;  // for a first page
    std::list<Page>::iterator age;        // its own place in by_age_
    uint64_t round = 0;                   // of its latest claim; the next two are for that round
    int claimed = 0;
    int computed = 0;
  };

  Page* Allocate(const std::string& owner, Page* parent);
  void Rewrite(Page& page, Tokens tokens);

  const int capacity_;
  int usable_;
  Roots roots_;
  std::list<Page> by_age_;  // oldest first, and each page before the one that it follows
  uint64_t round_ = 0;
  int cached_tokens_ = 0;
};

}  // namespace parley::llm
