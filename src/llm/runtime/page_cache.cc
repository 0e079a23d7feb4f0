#include "llm/runtime/page_cache.h"

#include <ranges>

#include "nn/transformer_ops.h"

namespace parley::llm {
namespace {

using nn::kPageTokens;

int CommonLength(PageCache::Tokens a, PageCache::Tokens b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// Those of the page that starts at `start`.
PageCache::Tokens PageOf(PageCache::Tokens tokens, size_t start) {
  return tokens.subspan(start, std::min<size_t>(kPageTokens, tokens.size() - start));
}

}  // namespace

PageCache::Tokens PageCache::ByTokens::Of(const Page* page) { return page->tokens; }

PageCache::Match PageCache::Find(const std::string& owner, Tokens tokens) {
  Match match;
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return match;
  match.pages.reserve(tokens.size() / kPageTokens + 1);
  for (const Children* choices = &root->second; match.tokens < std::ssize(tokens);) {
    const Tokens wanted = PageOf(tokens, match.tokens);
    // In sorted order, the longest common start is with a neighbour. The earlier one wins a tie,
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

int PageCache::PagesToClaim(const Match& match, int length) const {
  const auto unclaimed =
      std::ranges::count_if(match.pages, [&](const Page* page) { return page->round != round_; });
  const int fresh = (length + kPageTokens - 1) / kPageTokens - match.tokens / kPageTokens;
  return static_cast<int>(unclaimed) + (match.tokens < length ? fresh : 0);
}

void PageCache::Claim(const Match& match, int firm) {
  for (int i = static_cast<int>(match.pages.size()) - 1; i >= 0; --i) {
    Page& page = *match.pages[i];
    if (page.round != round_) {
      page.round = round_;
      page.claimed = 0;
      page.computed = static_cast<int>(page.tokens.size());
    }
    const int used = std::min(kPageTokens, match.tokens - i * kPageTokens);
    page.claimed = std::max(page.claimed, used);
    page.firm = std::max(page.firm, std::min(used, firm - i * kPageTokens));
    by_age_.splice(by_age_.end(), by_age_, page.age);
  }
}

void PageCache::Extend(const std::string& owner, Tokens tokens, int firm, Match& match,
                       std::vector<PageCopy>& copies) {
  while (match.tokens < std::ssize(tokens)) {
    const int kept = match.tokens % kPageTokens;
    const int start = match.tokens - kept;
    Page* page = kept > 0 ? match.pages.back() : nullptr;
    if (page == nullptr || page->firm > kept || page->claimed > kept || !page->children.empty()) {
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
    page->firm = std::clamp(firm - start, page->firm, page->claimed);
    match.tokens = start + page->claimed;
  }
}

PageCache::Page* PageCache::Allocate(const std::string& owner, Page* parent) {
  int index = static_cast<int>(by_age_.size());
  if (index == usable_) {
    const Page& oldest = by_age_.front();
    if (oldest.round == round_) return nullptr;
    index = oldest.index;
    cached_tokens_ -= static_cast<int>(oldest.tokens.size());
    oldest.siblings->erase(oldest.place);
    if (oldest.root && oldest.siblings->empty()) roots_.erase(*oldest.root);
    by_age_.pop_front();
  }
  const auto age = by_age_.emplace(parent == nullptr ? by_age_.end() : parent->age);
  Page& page = *age;
  page.index = index;
  page.age = age;
  page.round = round_;
  if (parent == nullptr) page.root = roots_.try_emplace(owner).first;
  page.siblings = parent == nullptr ? &(*page.root)->second : &parent->children;
  page.place = page.siblings->insert(&page);
  return &page;
}

void PageCache::Rewrite(Page& page, Tokens tokens) {
  auto node = page.siblings->extract(page.place);
  cached_tokens_ += static_cast<int>(std::ssize(tokens) - std::ssize(page.tokens));
  page.tokens.assign(tokens.begin(), tokens.end());
  page.place = page.siblings->insert(std::move(node));
}

std::vector<int32_t> PageCache::IndicesOf(const Match& match) {
  const auto indices = std::views::transform(match.pages, &Page::index);
  return {indices.begin(), indices.end()};
}

}  // namespace parley::llm
