#include <nanobind/stl/pair.h>

#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "parley/chat.h"
#include "parley/models.h"
#include "task.h"

namespace parley::python {
namespace {

// A str, a list of token ids, or ("image" or "audio", bytes).
using Parts = nb::list;

struct EngineHandle {
  std::shared_ptr<Engine> engine;
};

struct SessionHandle {
  std::shared_ptr<Session> session;
  Sampling suggested;
};

Content ContentOf(const Parts& parts) {
  Content content;
  for (const nb::handle given : parts) {
    if (nb::isinstance<nb::str>(given)) {
      // Unlike a cast, this raises Python's own error for a lone surrogate.
      const auto utf8 = nb::steal<nb::bytes>(PyUnicode_AsUTF8String(given.ptr()));
      if (!utf8.is_valid()) throw nb::python_error();
      content.parts.push_back(Part::Text(std::string(View(utf8))));
      continue;
    }
    Part& part = content.parts.emplace_back();
    if (std::pair<std::string, nb::bytes> file; nb::try_cast(given, file)) {
      part.kind = file.first == "image" ? Part::Kind::kImage : Part::Kind::kAudio;
      part.bytes = View(file.second);
    } else if (nb::isinstance<nb::list>(given) && nb::try_cast(given, part.tokens, false)) {
      part.kind = Part::Kind::kTokens;
    } else {
      throw nb::type_error(
          "content must be a str, a parley.Image, a parley.Audio, token ids, or a list of those");
    }
  }
  return content;
}

DecodeOptions TakeDecodeOptions(Keywords& keywords, const Sampling& suggested) {
  DecodeOptions options{.sampling = suggested};
  Sampling& sampling = options.sampling;
  keywords.Take("max_tokens", options.max_tokens, "an int");
  keywords.Take("max_reasoning_tokens", options.max_reasoning_tokens, "an int");
  keywords.Take("temperature", sampling.temperature, "a float");
  keywords.Take("top_k", sampling.top_k, "an int");
  keywords.Take("top_p", sampling.top_p, "a float");
  keywords.Take("min_p", sampling.min_p, "a float");
  keywords.Take("repetition_penalty", sampling.repetition_penalty, "a float");
  keywords.Take("presence_penalty", sampling.presence_penalty, "a float");
  keywords.Take("frequency_penalty", sampling.frequency_penalty, "a float");
  keywords.Take("logit_bias", sampling.bias, "a dict from token ids to floats");
  keywords.Take("seed", sampling.seed, "an int that is not negative");
  keywords.Take("stop", options.stop_strings, "a list of str");
  int constraints = 0;
  const auto constrain = [&](Constraint constraint) {
    if (++constraints > 1)
      throw nb::value_error("give one of json_schema, regex, choices and grammar");
    options.constraint = std::move(constraint);
  };
  std::string text;
  if (keywords.Take("json_schema", text, "a dict or a str")) constrain(JsonSchema{text});
  if (keywords.Take("regex", text, "a str")) constrain(Regex{text});
  if (keywords.Take("grammar", text, "a str")) constrain(LarkGrammar{text});
  if (Choice choice; keywords.Take("choices", choice.texts, "a list of str")) constrain(choice);
  return options;
}

nb::object UsageTuple(const Usage& usage) {
  using Seconds = std::chrono::duration<double>;
  return nb::make_tuple(usage.prompt_tokens, usage.cached_tokens, usage.output_tokens,
                        Seconds(usage.time_to_first_token()).count(), usage.decode_rate);
}

const char* FinishName(FinishReason reason) {
  if (reason == FinishReason::kLength) return "length";
  return reason == FinishReason::kInterrupted ? "interrupted" : "stop";
}

nb::object CandidateTuple(const Candidate& candidate) {
  const auto pair = [](const ScoredToken& token) {
    return nb::make_tuple(token.id, token.log_probability);
  };
  return nb::make_tuple(
      Text(candidate.text), FinishName(candidate.finish_reason), Text(candidate.reasoning),
      candidate.tokens, ListOf(candidate.scores, [&](const TokenScores& scores) {
        return nb::make_tuple(scores.chosen.log_probability, ListOf(scores.likeliest, pair));
      }));
}

// Gives the candidates, the usage and the tool calls, as ChatTuple does.
nb::object AnswerTuple(const Answer& answer) {
  return nb::make_tuple(ListOf(answer.candidates, CandidateTuple), UsageTuple(answer.usage),
                        nb::list());
}

nb::object ChatTuple(const ChatAnswer& answer) {
  const std::vector<Part>& parts = answer.turn.message.content.parts;
  const std::vector<Candidate> one = {{.text = parts.empty() ? "" : parts.front().bytes,
                                       .finish_reason = answer.finish_reason,
                                       .reasoning = answer.turn.reasoning}};
  return nb::make_tuple(ListOf(one, CandidateTuple), UsageTuple(answer.usage),
                        ListOf(answer.turn.calls, [](const ToolCall& call) {
                          return nb::make_tuple(call.id, call.name, Text(call.arguments));
                        }));
}

nb::object ScoresList(const Scores& scores) {
  return ListOf(scores.targets, [](const TargetScore& target) { return target.log_probability; });
}

nb::object StateTuple(const SessionState& state) {
  const auto message = [](const Message& each) {
    return nb::make_tuple(each.role, ListOf(each.content.parts, [](const Part& part) -> nb::object {
                            if (part.kind == Part::Kind::kText) return Text(part.bytes);
                            return nb::make_tuple(
                                part.kind == Part::Kind::kImage ? "image" : "audio",
                                nb::bytes(part.bytes.data(), part.bytes.size()));
                          }));
  };
  return nb::make_tuple(state.step, ListOf(state.checkpoints, Text),
                        ListOf(state.messages, message));
}

Session::OnPiece SendPieces(const Sender& sender, bool stream) {
  if (!stream) return nullptr;
  return [sender](const Candidate& piece) {
    if (!piece.text.empty()) sender.Item([text = piece.text] { return Text(text); });
  };
}

// `start` gets the sender. The task keeps `owner` alive, whose end would cancel the call.
template <typename Start>
Task Run(const std::shared_ptr<void>& owner, const Start& start) {
  Task task;
  const std::shared_ptr<Call> call = Own(std::make_unique<Call>(start(task.sender())));
  task.cancel = [call, owner] { call->Cancel(); };
  task.interrupt = [call] { call->Interrupt(); };
  return task;
}

// Binds a call that takes one argument and gives its usage.
template <typename Argument>
auto WithUsage(Call (Session::*start)(Argument, Session::Done<Usage>)) {
  return [start](const SessionHandle& self, const Argument& argument) {
    return Run(self.session, [&](const Sender& sender) {
      return (*self.session.*start)(argument, sender.Done<Usage>(UsageTuple));
    });
  };
}

Task Load(const nb::bytes& model, nb::dict given) {
  Keywords keywords(std::move(given));
  EngineOptions options;
  TakeHardware(keywords, options.device, options.precision);
  if (nb::bytes source; keywords.Take("draft_model", source, "a model's name")) {
    options.draft_model = PathOf(source);
  }
  keywords.Take("max_context", options.max_context, "an int");
  keywords.Take("cache_bytes", options.cache_bytes, "an int");
  keywords.Take("image_tiles", options.image_tiles, "an int");
  keywords.Finish();
  return OnThread([source = PathOf(model), options](const Sender& sender, std::stop_token stop) {
    sender.Finish(LoadEngine(source, options, sender.Observer(std::move(stop))),
                  [](std::unique_ptr<Engine> loaded) {
                    return nb::cast(EngineHandle{Own(std::move(loaded))});
                  });
  });
}

SessionHandle OpenSession(const EngineHandle& self,
                          const std::vector<std::pair<std::string, Parts>>& messages,
                          nb::dict given) {
  EnterLibrary();
  Keywords keywords(std::move(given));
  SessionOptions options{.chat_template = self.engine->info().has_chat_template};
  keywords.Take("chat_template", options.chat_template, "a bool");
  keywords.Take("reasoning_effort", options.reasoning_effort, "a str");
  keywords.Take("max_context", options.max_context, "an int");
  keywords.Take("owner", options.owner, "a str");
  keywords.Finish();
  for (const auto& [role, parts] : messages) options.messages.push_back({role, ContentOf(parts)});
  return {Own(Checked(self.engine->OpenSession(std::move(options)))),
          self.engine->info().suggested_sampling};
}

Task RunChat(const EngineHandle& self, const std::string& messages,
             const std::vector<nb::bytes>& images, const std::vector<nb::bytes>& clips,
             const std::string& tools, bool stream, nb::dict given) {
  const auto views = [](const std::vector<nb::bytes>& files) {
    std::vector<std::string_view> all;
    std::ranges::transform(files, std::back_inserter(all), View);
    return all;
  };
  Chat chat{.turns = Checked(ParseMessages(messages, views(images), views(clips))),
            .tools = Checked(ParseTools(tools))};
  Keywords keywords(std::move(given));
  DecodeOptions options = TakeDecodeOptions(keywords, self.engine->info().suggested_sampling);
  keywords.Take("require_call", chat.call_required, "a bool");
  keywords.Take("parallel_calls", chat.parallel_calls, "a bool");
  keywords.Take("reasoning_effort", chat.reasoning_effort, "a str");
  keywords.Finish();
  return Run(nullptr, [&](const Sender& sender) {
    return AnswerChatAsync(*self.engine, std::move(chat), std::move(options),
                           SendPieces(sender, stream), sender.Done<ChatAnswer>(ChatTuple));
  });
}

// Without content, it is Decode.
Task Generate(const SessionHandle& self, const std::optional<Parts>& parts, bool stream,
              nb::dict given) {
  Keywords keywords(std::move(given));
  DecodeOptions options = TakeDecodeOptions(keywords, self.suggested);
  keywords.Take("n", options.candidates, "an int");
  keywords.Take("logprobs", options.log_probabilities, "an int");
  keywords.Finish();
  if (stream && options.candidates != 1)
    throw nb::value_error("a stream has one answer; leave out n");
  return Run(self.session, [&](const Sender& sender) {
    Session::OnPiece on_piece = SendPieces(sender, stream);
    Session::Done<Answer> done = sender.Done<Answer>(AnswerTuple);
    if (!parts) {
      return self.session->DecodeAsync(std::move(options), std::move(on_piece), std::move(done));
    }
    return self.session->GenerateAsync(ContentOf(*parts), std::move(options), std::move(on_piece),
                                       std::move(done));
  });
}

Task Score(const SessionHandle& self, const Parts& prompt, const std::vector<Parts>& targets) {
  std::vector<Content> contents;
  std::ranges::transform(targets, std::back_inserter(contents), ContentOf);
  return Run(self.session, [&](const Sender& sender) {
    return self.session->ScoreAsync(ContentOf(prompt), std::move(contents),
                                    sender.Done<Scores>(ScoresList));
  });
}

Task Rewind(const SessionHandle& self, const std::string& label) {
  return Run(self.session, [&](const Sender& sender) {
    return self.session->RewindAsync(label, [sender](absl::StatusOr<Usage> usage) {
      // An unknown label is no missing file.
      if (absl::IsNotFound(usage.status()))
        usage = absl::InvalidArgumentError(usage.status().message());
      sender.Finish(std::move(usage), UsageTuple);
    });
  });
}

Task Clone(const SessionHandle& self) {
  const auto handle = [suggested = self.suggested](std::unique_ptr<Session> copy) {
    return nb::cast(SessionHandle{Own(std::move(copy)), suggested});
  };
  return Run(self.session, [&](const Sender& sender) {
    return self.session->CloneAsync(sender.Done<std::unique_ptr<Session>>(handle));
  });
}

}  // namespace

void BindGeneration(nb::module_& module) {
  nb::class_<EngineHandle>(module, "Engine")
      .def_static("load", Load)
      .def("context_length",
           [](const EngineHandle& self) { return self.engine->info().context_length; })
      .def("tokenize",
           [](const EngineHandle& self, const std::string& text) {
             return OnThread([engine = self.engine, text](const Sender& sender, const auto&) {
               sender.Finish(engine->Tokenize(text), [](const auto& ids) { return nb::cast(ids); });
             });
           })
      .def("open_session", OpenSession)
      .def("chat", RunChat);
  nb::class_<SessionHandle>(module, "Session")
      .def("prefill",
           [](const SessionHandle& self, const Parts& parts) {
             return WithUsage(&Session::PrefillAsync)(self, ContentOf(parts));
           })
      .def("generate", Generate, nb::arg().none(), nb::arg(), nb::arg())
      .def("score", Score)
      .def("select", WithUsage(&Session::SelectCandidateAsync))
      .def("checkpoint", WithUsage(&Session::CheckpointAsync))
      .def("rewind", Rewind)
      .def("clone", Clone)
      .def("state",
           [](const SessionHandle& self) {
             return Run(self.session, [&](const Sender& sender) {
               return self.session->GetStateAsync(sender.Done<SessionState>(StateTuple));
             });
           })
      .def("stop", [](const SessionHandle& self, bool keep) {
        EnterLibrary();
        keep ? self.session->Interrupt() : self.session->Cancel();
      });
}

}  // namespace parley::python
