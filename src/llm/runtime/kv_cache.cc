#include "llm/runtime/kv_cache.h"

#include <ranges>

#include "nn/transformer_ops.h"

namespace parley::llm {
namespace {

using nn::kPageTokens;

int CommonLength(KvCache::Tokens a, KvCache::Tokens b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// The tokens of the page that starts at `start`.
KvCache::Tokens PageOf(KvCache::Tokens tokens, size_t start) {
  return tokens.subspan(start, std::min<size_t>(kPageTokens, tokens.size() - start));
}

}  // namespace

KvCache::Tokens KvCache::ByTokens::Of(const Page* page) { return page->tokens; }

KvCache::Match KvCache::Find(const std::string& owner, Tokens tokens) {
  Match match;
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return match;
  match.pages.reserve(tokens.size() / kPageTokens + 1);
  for (const Children* choices = &root->second; match.tokens < std::ssize(tokens);) {
    const Tokens wanted = PageOf(tokens, match.tokens);
    // In sorted order, the longest common prefix is with a neighbour. The earlier one wins a tie,
    // since it may end there, and can then be extended.
    const auto after = choices->lower_bound(wanted);
    Page* best = after == choices->begin() ? nullptr : *std::prev(after);
    int common = best == nullptr ? 0 : CommonLength(best->tokens, wanted);
    if (after != choices->end() && CommonLength((*after)->tokens, wanted) > common) {
      best = *after;
      common = CommonLength(best->tokens, wanted);
    }
    if (common == 0) break;
    match.pages.push_back(best);
    match.tokens += common;
    if (common < kPageTokens) break;
    choices = &best->children;
  }
  return match;
}

int KvCache::PagesToClaim(const Match& match, int length) const {
  const auto unclaimed =
      std::ranges::count_if(match.pages, [&](const Page* page) { return page->round != round_; });
  const int fresh = (length + kPageTokens - 1) / kPageTokens - match.tokens / kPageTokens;
  return static_cast<int>(unclaimed) + (match.tokens < length ? fresh : 0);
}

void KvCache::Claim(const Match& match, int committed) {
  for (int i = static_cast<int>(match.pages.size()) - 1; i >= 0; --i) {
    Page& page = *match.pages[i];
    if (page.round != round_) {
      page.round = round_;
      page.claimed = 0;
      page.computed = static_cast<int>(page.tokens.size());
    }
    const int used = std::min(kPageTokens, match.tokens - i * kPageTokens);
    page.claimed = std::max(page.claimed, used);
    page.committed = std::max(page.committed, std::min(used, committed - i * kPageTokens));
    lru_.splice(lru_.end(), lru_, page.lru_entry);
  }
}

void KvCache::Extend(const std::string& owner, Tokens tokens, int committed, Match& match,
                     std::vector<PageCopy>& copies) {
  while (match.tokens < std::ssize(tokens)) {
    const int kept = match.tokens % kPageTokens;
    const int start = match.tokens - kept;
    Page* page = kept > 0 ? match.pages.back() : nullptr;
    if (page == nullptr || page->committed > kept || page->claimed > kept ||
        !page->children.empty()) {
      if (page != nullptr && page->computed < kept) return;
      Page* fresh = Allocate(owner, start == 0 ? nullptr : match.pages[start / kPageTokens - 1]);
      if (fresh == nullptr) return;
      if (page != nullptr) copies.push_back({page->index, fresh->index});
      match.pages.resize(start / kPageTokens);
      page = match.pages.emplace_back(fresh);
    }
    const Tokens own = PageOf(tokens, start);
    Rewrite(*page, own);
    page->computed = std::min(page->computed, kept);
    page->claimed = static_cast<int>(own.size());
    page->committed = std::clamp(committed - start, page->committed, page->claimed);
    match.tokens = start + page->claimed;
  }
}

KvCache::Page* KvCache::Allocate(const std::string& owner, Page* parent) {
  int index = static_cast<int>(lru_.size());
  if (index == usable_) {
    const Page& oldest = lru_.front();
    if (oldest.round == round_) return nullptr;
    index = oldest.index;
    cached_tokens_ -= static_cast<int>(oldest.tokens.size());
    oldest.siblings->erase(oldest.sibling_entry);
    if (oldest.root && oldest.siblings->empty()) roots_.erase(*oldest.root);
    lru_.pop_front();
  }
  const auto lru_entry = lru_.emplace(parent == nullptr ? lru_.end() : parent->lru_entry);
  Page& page = *lru_entry;
  page.index = index;
  page.lru_entry = lru_entry;
  page.round = round_;
  if (parent == nullptr) page.root = roots_.try_emplace(owner).first;
  page.siblings = parent == nullptr ? &(*page.root)->second : &parent->children;
  page.sibling_entry = page.siblings->insert(&page);
  return &page;
}

void KvCache::Rewrite(Page& page, Tokens tokens) {
  auto node = page.siblings->extract(page.sibling_entry);
  cached_tokens_ += static_cast<int>(std::ssize(tokens) - std::ssize(page.tokens));
  page.tokens.assign(tokens.begin(), tokens.end());
  page.sibling_entry = page.siblings->insert(std::move(node));
}

std::vector<int32_t> KvCache::IndicesOf(const Match& match) {
  const auto indices = std::views::transform(match.pages, &Page::index);
  return {indices.begin(), indices.end()};
}

}  // namespace parley::llm
